//! A script's output as a stream of plain text.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ptyhost_protocol::{Gap, Layout, Offset, Size, SizeAt};
use tokio::time::Sleep;

use crate::Result;
use crate::streams::logs::LogPiece;
use crate::streams::text::Converter;

/// How long lines are held back in case they are drawn again. A progress bar gives a line this often.
const HOLD_BACK: Duration = Duration::from_secs(5);

type Item = Result<Option<LogPiece>>;

#[derive(Debug)]
pub struct TextStream {
    layout: Layout,
    converter: Converter,
    /// When the lines that are held back are given, if there are any.
    flush: Option<Pin<Box<Sleep>>>,
    /// A gap that is given after the text before it.
    gap: Option<Gap>,
}

impl TextStream {
    pub fn new(terminal: Option<Size>, from: Offset) -> TextStream {
        let size = SizeAt { offset: from, size: terminal.unwrap_or(Size::DEFAULT) };
        let layout = Layout { has_terminal: terminal.is_some(), sizes: vec![size] };
        TextStream { converter: Converter::new(&layout, from), layout, flush: None, gap: None }
    }

    pub fn cursor(&self) -> Offset {
        self.converter.cursor()
    }

    /// `poll_raw` gives the exact output, and `None` for ever after its end.
    pub fn poll_next(
        &mut self,
        cx: &mut Context<'_>,
        mut poll_raw: impl FnMut(&mut Context<'_>) -> Poll<Item>,
    ) -> Poll<Item> {
        let mut text = String::new();
        while text.is_empty() {
            if let Some(gap) = self.gap.take() {
                self.converter = Converter::new(&self.layout, gap.to);
                return Poll::Ready(Ok(Some(LogPiece::Gap(gap))));
            }
            if self.flush.take_if(|timer| timer.as_mut().poll(cx).is_ready()).is_some() {
                self.converter.plain.flush(&mut text);
                continue;
            }
            match ready!(poll_raw(cx))? {
                Some(LogPiece::Data(data)) => {
                    self.flush.get_or_insert_with(|| Box::pin(tokio::time::sleep(HOLD_BACK)));
                    self.converter.feed(&self.layout, &data, &mut text);
                }
                Some(LogPiece::Gap(gap)) => {
                    self.gap = Some(gap);
                    self.converter.plain.flush(&mut text);
                }
                None => {
                    self.converter.plain.flush(&mut text);
                    break;
                }
            }
        }
        Poll::Ready(Ok((!text.is_empty()).then(|| LogPiece::Data(text.into()))))
    }
}
