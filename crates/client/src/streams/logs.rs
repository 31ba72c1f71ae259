//! Output as plain text, with a cursor that gives each byte once.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::StreamExt;
use ptyhost_protocol::{
    Claimed, CommandRecord, ErrorCode, Extent, Gap, Offset, ReadFrom, ReadOptions, State,
};
use serde::Serialize;

use super::ending::impl_stream;
use super::reader::{ReadEvent, Reader};
use super::text::Converter;
use crate::Result;
use crate::machine::Address;

/// How much of the output's end is searched first for the start of a tail.
const FIRST_TAIL_WINDOW: u64 = 16 << 10;

/// Which output is wanted, and in what form.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogOptions {
    /// Begin here: the `next` of an earlier page.
    pub from: Option<Offset>,
    /// Only the last lines.
    pub tail: Option<usize>,
    /// End here, and not at the end of the output.
    pub to: Option<Offset>,
    /// Stop after about this many bytes of raw output.
    pub max_bytes: Option<u64>,
    /// Go on until the program ends.
    pub follow: bool,
    /// Give the exact bytes, not plain text.
    pub raw: bool,
}

impl LogOptions {
    /// Begins at this offset.
    pub fn from(mut self, offset: Offset) -> Self {
        self.from = Some(offset);
        self
    }

    /// Gives only this command's output.
    pub fn command(mut self, command: &CommandRecord) -> Self {
        self.from = self.from.max(Some(command.from));
        self.to = command.to;
        self
    }

    /// Gives only the last lines.
    pub fn tail(mut self, lines: usize) -> Self {
        self.tail = Some(lines);
        self
    }

    /// Stops after about this many bytes of raw output.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = Some(bytes);
        self
    }

    /// Goes on until the program ends.
    pub fn follow(mut self) -> Self {
        self.follow = true;
        self
    }

    /// Gives the exact bytes.
    pub fn raw(mut self) -> Self {
        self.raw = true;
        self
    }
}

/// Part of the output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogPiece {
    /// Plain text, which is UTF-8, or exact bytes.
    Data(Bytes),
    /// Output that the journal no longer has.
    Gap(Gap),
}

/// Output, with the place to go on from.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LogPage {
    /// The text. Bytes that are not UTF-8 are replaced.
    pub text: String,
    /// The exact bytes, if those were asked for.
    #[serde(skip)]
    pub raw: Option<Vec<u8>>,
    /// Where it begins in the raw output.
    pub from: Offset,
    /// Where the next page begins. This never splits a character or a sequence.
    pub next: Offset,
    /// What was asked for and is no longer kept.
    pub gap: Option<Gap>,
    /// The program's state.
    pub state: State,
    /// The end of the output, which is past `next` if there is more to read.
    pub end: Offset,
}

/// A stream of output.
pub struct Logs {
    /// `None` once all that is wanted has been taken in.
    reader: Option<Reader>,
    options: LogOptions,
    extent: Extent,
    converter: Converter,
    /// A gap that is given after the text before it.
    gap: Option<Gap>,
    /// The end of the bytes that have been taken in.
    place: Offset,
    /// How many bytes have been taken in.
    taken: u64,
    has_ended: bool,
}

impl_stream!(Logs, LogPiece);

impl fmt::Debug for Logs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logs")
            .field("reader", &self.reader)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// Where the last `lines` lines are. It reads back from the end in growing steps, so the journal's
/// length does not matter.
async fn find_tail(address: &Address, lines: usize, to: Option<Offset>) -> Result<Range<Offset>> {
    let mut window = FIRST_TAIL_WINDOW;
    loop {
        let options = match to {
            Some(to) => ReadOptions::default().from(to.back(window)).max_bytes(window.min(to.0)),
            None => ReadOptions::default().from(ReadFrom::Last(window)),
        };
        let mut reader = Reader::new(address.clone(), options, Claimed::Output);
        let Extent { from, end, .. } = await_extent(&mut reader).await?;
        let end = to.map_or(end, |to| to.min(end));
        let mut has_all_output = from == Offset(0);
        let mut line_starts = VecDeque::new();
        while let Some(event) = reader.next().await? {
            match event {
                ReadEvent::Gap(_) => has_all_output = true,
                ReadEvent::Output(output) => {
                    for at in memchr::memchr_iter(b'\n', &output.data) {
                        line_starts.push_back(output.offset + (at + 1));
                    }
                    let surplus = line_starts.len().saturating_sub(lines.saturating_add(1));
                    line_starts.drain(..surplus);
                }
                _ => {}
            }
        }
        // A line feed at the very end begins no line.
        line_starts.pop_back_if(|start| *start == end);
        match line_starts.len().checked_sub(lines) {
            Some(extra) => return Ok(line_starts.get(extra).copied().unwrap_or(end)..end),
            None if has_all_output => return Ok(from..end),
            None => window = window.saturating_mul(8),
        }
    }
}

async fn await_extent(reader: &mut Reader) -> Result<Extent> {
    while let Some(event) = reader.next().await? {
        if let ReadEvent::Began(extent) = event {
            return Ok(extent);
        }
    }
    Err(ErrorCode::Protocol.because("the host ended a read that it had not begun"))
}

impl Logs {
    pub(crate) async fn open(address: &Address, mut options: LogOptions) -> Result<Logs> {
        let mut from = options.from.unwrap_or_default();
        let mut read = ReadOptions::default();
        if let Some(to) = options.to {
            read = read.max_bytes(to.since(from));
            options.follow = false;
        }
        if let Some(lines) = options.tail {
            let tail = find_tail(address, lines, options.to).await?;
            from = from.max(tail.start);
            // Output that has come since the lines were counted would make them too many.
            read = read.max_bytes(tail.end.since(from));
        }
        if options.follow {
            read = read.follow();
        }
        let mut reader = Reader::new(address.clone(), read.from(from), Claimed::Output);
        if !options.raw {
            reader = reader.for_text();
        }
        let mut extent = await_extent(&mut reader).await?;
        extent.end = options.to.map_or(extent.end, |to| to.min(extent.end));
        Ok(Logs {
            converter: Converter::new(reader.layout(), from),
            reader: Some(reader),
            options,
            extent,
            gap: None,
            place: from,
            taken: 0,
            has_ended: false,
        })
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<LogPiece>>> {
        let mut text = String::new();
        while let Some(reader) = &mut self.reader {
            if let Some(gap) = self.gap.take() {
                self.converter = Converter::new(reader.layout(), gap.to);
                self.place = gap.to;
                return Poll::Ready(Ok(Some(LogPiece::Gap(gap))));
            }
            let event = ready!(reader.poll_next_unpin(cx)).transpose()?;
            match event.unwrap_or(ReadEvent::End(None)) {
                ReadEvent::Output(output) if self.options.raw => {
                    let data = self.take_raw(output.data);
                    return Poll::Ready(Ok(Some(LogPiece::Data(data))));
                }
                ReadEvent::Output(output) => self.take_text(&output.data, &mut text),
                ReadEvent::Gap(gap) => self.gap = Some(gap),
                ReadEvent::End(exit) => {
                    if self.options.follow {
                        self.extent.state =
                            if exit.is_some() { State::Exited } else { State::Lost };
                    }
                    self.reader = None;
                }
                ReadEvent::Began(_) | ReadEvent::Liveness(_) => {}
            }
            // Someone who follows wants to see a prompt, though its line is not finished.
            let has_caught_up = self.options.follow && self.place >= self.extent.end;
            if self.reader.is_none() || self.gap.is_some() || has_caught_up {
                self.converter.plain.flush(&mut text);
            }
            if !text.is_empty() {
                return Poll::Ready(Ok(Some(LogPiece::Data(text.into()))));
            }
        }
        Poll::Ready(Ok(None))
    }

    fn allowance(&self) -> usize {
        self.options.max_bytes.map_or(usize::MAX, |most| most.saturating_sub(self.taken) as usize)
    }

    fn advance(&mut self, bytes: usize) {
        self.place += bytes;
        self.taken += bytes as u64;
    }

    fn take_raw(&mut self, mut data: Bytes) -> Bytes {
        data.truncate(self.allowance());
        self.advance(data.len());
        if self.options.max_bytes == Some(self.taken) {
            self.reader = None;
        }
        data
    }

    fn take_text(&mut self, mut data: &[u8], text: &mut String) {
        while !data.is_empty()
            && let Some(reader) = &self.reader
        {
            // A page that ends inside its first character or sequence would never get past it.
            let (part, rest) = data.split_at(self.allowance().clamp(1, data.len()));
            self.converter.feed(reader.layout(), part, text);
            self.advance(part.len());
            if self.allowance() == 0 && (self.converter.plain.pending() as u64) < self.taken {
                self.reader = None;
            }
            data = rest;
        }
    }

    /// Where to go on from, to get each byte once.
    pub fn cursor(&self) -> Offset {
        let is_final = self.extent.state != State::Running && self.place >= self.extent.end;
        if is_final { self.place } else { self.place.back(self.converter.plain.pending() as u64) }
    }

    /// The next piece as a page of its own, for a caller that follows.
    pub async fn next_page(&mut self) -> Result<Option<LogPage>> {
        let mut page = self.blank_page();
        let Some(piece) = self.next().await? else { return Ok(None) };
        self.add(&mut page, piece);
        Ok(Some(self.finish(page)))
    }

    /// All of the rest as one page.
    pub async fn page(mut self) -> Result<LogPage> {
        let mut page = self.blank_page();
        while let Some(piece) = self.next().await? {
            self.add(&mut page, piece);
        }
        Ok(self.finish(page))
    }

    fn finish(&self, page: LogPage) -> LogPage {
        let text =
            page.raw.as_ref().map_or(page.text, |raw| String::from_utf8_lossy(raw).into_owned());
        LogPage {
            text,
            next: self.cursor(),
            state: self.extent.state,
            end: page.end.max(self.place),
            ..page
        }
    }

    fn blank_page(&self) -> LogPage {
        let from = self.cursor();
        let end = self.extent.end.max(self.place);
        LogPage {
            text: String::new(),
            raw: self.options.raw.then(Vec::new),
            from,
            next: from,
            gap: None,
            state: self.extent.state,
            end,
        }
    }

    fn add(&self, page: &mut LogPage, piece: LogPiece) {
        match piece {
            LogPiece::Data(data) => match &mut page.raw {
                Some(raw) => raw.extend_from_slice(&data),
                None => page.text.push_str(&String::from_utf8_lossy(&data)),
            },
            LogPiece::Gap(gap) => {
                page.gap = Some(Gap { from: page.gap.map_or(gap.from, |first| first.from), ..gap });
                if page.next == page.from {
                    page.from = gap.to;
                }
            }
        }
        page.next = self.cursor();
    }
}
