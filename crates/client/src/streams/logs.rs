//! Output as plain text, with a cursor that gives each byte once.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use ptyhost_protocol::{Extent, Gap, Offset, ReadFrom, ReadOptions, ReadUntil, State};
use ptyhost_screen::Plain;
use serde::Serialize;

use crate::{ReadEvent, Reader, Result, Session};

/// How much of the output's end is searched first for the start of a tail.
const FIRST_TAIL_WINDOW: u64 = 16 << 10;

/// Which output is wanted, and in what form.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogOptions {
    /// Begin here: the `next` of an earlier page.
    pub from: Option<Offset>,
    /// Only the last lines.
    pub tail: Option<usize>,
    /// Stop after about this many bytes of raw output.
    pub max_bytes: Option<u64>,
    /// Go on until the program ends.
    pub follow: bool,
    /// Give the exact bytes, not plain text.
    pub raw: bool,
}

/// Part of the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogPiece {
    /// Plain text, which is UTF-8, or exact bytes.
    Data(Bytes),
    /// Output that the journal no longer has.
    Gap(Gap),
}

/// Output, with the place to go on from.
#[derive(Clone, Debug, Serialize)]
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
    reader: Option<Reader>,
    options: LogOptions,
    extent: Extent,
    plain: Plain,
    /// The end of the bytes that have been taken in.
    place: Offset,
    /// How many there were.
    taken: u64,
}

impl Session {
    /// Streams output: colours removed and a progress bar's overwrites resolved, unless raw.
    pub async fn logs(&self, options: LogOptions) -> Result<Logs> {
        let mut from = options.from.unwrap_or_default();
        let mut until = ReadUntil::Now;
        if let Some(lines) = options.tail {
            // What comes after the lines were counted would be too many.
            let tail = self.tail(lines).await?;
            from = from.max(tail.start);
            until = ReadUntil::Bytes(tail.end.since(from));
        }
        let until = if options.follow { ReadUntil::Exit } else { until };
        let mut reader =
            self.read(ReadOptions { from: ReadFrom::Offset(from), until, lossless: false });
        let extent = loop {
            if let ReadEvent::Began(extent) = reader.next().await? {
                break extent;
            }
        };
        Ok(Logs {
            reader: Some(reader),
            options,
            extent,
            plain: Plain::default(),
            place: from,
            taken: 0,
        })
    }

    /// Where the last `lines` lines are. It reads back from the end in growing steps, so the
    /// journal's length does not matter.
    async fn tail(&self, lines: usize) -> Result<Range<Offset>> {
        let mut window = FIRST_TAIL_WINDOW;
        loop {
            let mut reader = self.read(ReadOptions {
                from: ReadFrom::Last(window),
                until: ReadUntil::Now,
                lossless: false,
            });
            let (mut starts, mut first, mut end, mut whole) =
                (VecDeque::new(), Offset(0), Offset(0), false);
            loop {
                match reader.next().await? {
                    ReadEvent::Began(extent) => {
                        (first, end, whole) = (extent.from, extent.end, extent.from == Offset(0))
                    }
                    ReadEvent::Gap(_) => whole = true,
                    ReadEvent::Output(output) => {
                        starts.extend(
                            memchr::memchr_iter(b'\n', &output.data)
                                .map(|at| output.offset + (at + 1)),
                        );
                        starts.drain(..starts.len().saturating_sub(lines.saturating_add(1)));
                    }
                    ReadEvent::Liveness(_) => {}
                    ReadEvent::End(_) => break,
                }
            }
            // A line feed at the very end begins no line.
            starts.pop_back_if(|start| *start == end);
            match starts.len().checked_sub(lines) {
                Some(extra) => return Ok(starts.get(extra).copied().unwrap_or(end)..end),
                None if whole => return Ok(first..end),
                None => window = window.saturating_mul(8),
            }
        }
    }
}

impl Logs {
    /// The next piece; `None` after the last. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<LogPiece>> {
        let mut text = String::new();
        while text.is_empty()
            && let Some(reader) = &mut self.reader
        {
            match reader.next().await? {
                ReadEvent::Output(output) if self.options.raw => {
                    return Ok(Some(LogPiece::Data(self.take_raw(output.data))));
                }
                ReadEvent::Output(output) => self.take_text(&output.data, &mut text),
                ReadEvent::Gap(gap) => {
                    (self.plain, self.place) = (Plain::default(), gap.to);
                    return Ok(Some(LogPiece::Gap(gap)));
                }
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
            if self.reader.is_none() || (self.options.follow && self.place >= self.extent.end) {
                self.plain.flush(&mut text);
            }
        }
        Ok((!text.is_empty()).then(|| LogPiece::Data(text.into())))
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
        self.reader.take_if(|_| self.options.max_bytes == Some(self.taken));
        data
    }

    fn take_text(&mut self, mut data: &[u8], text: &mut String) {
        while !data.is_empty() && self.reader.is_some() {
            // A page that ends inside its first character or sequence would never get past it.
            let (part, rest) = data.split_at(self.allowance().clamp(1, data.len()));
            self.plain.feed(part, text);
            self.advance(part.len());
            if self.allowance() == 0 && (self.plain.pending() as u64) < self.taken {
                self.reader = None;
            }
            data = rest;
        }
    }

    /// Where to go on from, to get each byte once.
    pub fn cursor(&self) -> Offset {
        let is_final = self.extent.state != State::Running && self.place >= self.extent.end;
        if is_final { self.place } else { self.place.back(self.plain.pending() as u64) }
    }

    /// The next piece as a page of its own, for a caller that follows.
    pub async fn next_page(&mut self) -> Result<Option<LogPage>> {
        let mut page = self.blank_page();
        Ok(self.next().await?.map(|piece| {
            self.add(&mut page, piece);
            self.finish(page)
        }))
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
        let (from, end) = (self.cursor(), self.extent.end.max(self.place));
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
