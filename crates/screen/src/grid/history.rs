//! The rows that have scrolled off the screen: the newest in memory, the rest with the host.

use std::borrow::Cow;

use memchr::{memchr_iter, memrchr, memrchr_iter};

use super::cell::Row;
use super::extras::Extras;
use super::record::{self, Record, records};
use super::reflow::Reflow;
use super::style::Style;

/// The most rows that history keeps.
pub(crate) const MAX_ROWS: usize = 10_000;
/// The most bytes that their records take.
const MAX_BYTES: usize = 4 << 20;
const WHOLE_HISTORY: Limit = Limit { rows: MAX_ROWS, bytes: MAX_BYTES };
/// What stays in memory once history is stored, for a screen that grows to take back.
const KEPT_IN_MEMORY: Limit = Limit { rows: 200, bytes: 16 << 10 };

/// A bound on some records: on their number, and on the bytes that they take.
#[derive(Clone, Copy)]
struct Limit {
    rows: usize,
    bytes: usize,
}

/// Loads the history of the last saved checkpoint. It may be empty or damaged.
pub type Stored<'a> = &'a dyn Fn() -> Vec<u8>;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// Records, oldest first. They may overrun the limits by half, so that trimming is rare.
    recent: Vec<u8>,
    rows: usize,
    /// `Some` if older records are stored with the host. It counts the bytes at the end of those
    /// that were copied into `recent`, and so must not be read from the store again.
    overlap: Option<usize>,
}

impl History {
    /// A history whose records are all stored with the host.
    pub fn stored_elsewhere() -> History {
        History { overlap: Some(0), ..History::default() }
    }

    pub fn push(&mut self, row: &Row, cols: usize, extras: &Extras) {
        record::encode(row, cols, extras, &mut self.recent);
        self.rows += 1;
        if self.rows > MAX_ROWS * 3 / 2 || self.recent.len() > MAX_BYTES * 3 / 2 {
            self.keep_last(WHOLE_HISTORY);
            self.overlap = None;
        }
    }

    fn keep_last(&mut self, limit: Limit) {
        let kept = last_records(&self.recent, limit).len();
        self.recent.drain(..self.recent.len() - kept);
        self.rows = memchr_iter(b'\n', &self.recent).count();
    }

    /// Every record, within the limits.
    pub fn all(&self, stored: Stored<'_>) -> Cow<'_, [u8]> {
        let Some(overlap) = self.overlap.filter(|_| self.rows < MAX_ROWS) else {
            return Cow::Borrowed(last_records(&self.recent, WHOLE_HISTORY));
        };
        let mut all = stored();
        let older = &all[..all.len().saturating_sub(overlap)];
        all.truncate(memrchr(b'\n', older).map_or(0, |at| at + 1));
        all.extend_from_slice(&self.recent);
        let kept = last_records(&all, WHOLE_HISTORY).len();
        all.drain(..all.len() - kept);
        Cow::Owned(all)
    }

    /// Frees all but the newest records. The host must have stored what [`Self::all`] returns.
    pub fn release(&mut self) {
        self.keep_last(KEPT_IN_MEMORY);
        self.recent.shrink_to_fit();
        self.overlap = Some(self.recent.len());
    }

    /// Loads what [`Self::release`] would have kept, if nothing has been loaded or taken yet.
    pub fn recall(&mut self, stored: Stored<'_>) {
        if self.overlap == Some(0) {
            let stored = stored();
            let kept = last_records(&stored, KEPT_IN_MEMORY);
            if kept.ends_with(b"\n") {
                self.recent.splice(..0, kept.iter().copied());
                self.rows += memchr_iter(b'\n', kept).count();
                self.overlap = Some(kept.len());
            }
        }
    }

    /// Removes the records of the last `lines` lines that are in memory, at most `max_rows`.
    pub fn take_back(&mut self, lines: usize, max_rows: usize) -> Vec<u8> {
        let newest = last_records(&self.recent, Limit { rows: max_rows, bytes: MAX_BYTES });
        let (text, _) = last_lines(newest, lines);
        let len = text.len();
        let taken = self.recent.split_off(self.recent.len() - len);
        self.rows -= memchr_iter(b'\n', &taken).count();
        taken
    }

    /// Calls `visit` with each of the last `count` rows, as they are on a screen `cols` wide.
    pub fn for_each_row(
        &self,
        count: usize,
        cols: usize,
        stored: Stored<'_>,
        mut visit: impl FnMut(&Row, &Extras),
    ) {
        if count == 0 {
            return;
        }
        let count = count.min(MAX_ROWS);
        let recent = last_records(&self.recent, WHOLE_HISTORY);
        let (_, recent_lines) = last_lines(recent, count);
        let all = if recent_lines == count { Cow::Borrowed(recent) } else { self.all(stored) };
        let (mut text, _) = last_lines(&all, count);
        let reflowed;
        if records(text).any(|record| record.cols != cols) {
            reflowed = reflow(text, cols);
            text = &reflowed.recent;
        }
        let mut row = Row::default();
        for record in records(last_records(text, Limit { rows: count, bytes: MAX_BYTES })) {
            let mut extras = Extras::default();
            record.decode(&mut row, &mut extras);
            visit(&row, &extras);
        }
    }
}

fn reflow(text: &[u8], cols: usize) -> History {
    let mut history = History::default();
    let mut extras = Extras::default();
    let mut reflow = Reflow::new(cols);
    let mut row = Row::default();
    let mut records = records(text).peekable();
    while let Some(record) = records.next() {
        record.decode(&mut row, &mut extras);
        let goes_on = records.peek().is_some_and(|next| next.continues);
        reflow.push(&row, record.cols, goes_on, 0);
        for finished in reflow.rows.drain(..) {
            history.push(&finished, cols, &extras);
        }
        if extras.needs_collection() {
            extras.collect([&reflow.open].into_iter(), Style::PLAIN);
        }
    }
    history
}

/// The places where the records of `text` begin, last first.
fn record_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    memrchr_iter(b'\n', text).skip(1).map(|at| at + 1).chain([0])
}

/// As many of the last records of `text` as fit in `limit`.
fn last_records(text: &[u8], limit: Limit) -> &[u8] {
    let starts = record_starts(text).take(limit.rows);
    let fitting = starts.take_while(|start| text.len() - start <= limit.bytes);
    &text[fitting.last().unwrap_or(text.len())..]
}

/// The records of the last `count` lines, each with the rows that continue it, and how many lines
/// were found.
fn last_lines(text: &[u8], count: usize) -> (&[u8], usize) {
    let begins_line =
        |start: &usize| Record::parse(&text[*start..]).is_some_and(|record| !record.continues);
    let mut found = 0;
    for start in record_starts(text).filter(begins_line).take(count) {
        found += 1;
        if found == count {
            return (&text[start..], found);
        }
    }
    (text, found)
}
