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
/// The rows and the bytes that stay in memory once stored, for a screen that grows to take back.
const KEPT_IN_MEMORY: (usize, usize) = (200, 16 << 10);

/// Loads the history of the last saved checkpoint. It may be empty or damaged.
pub type Stored<'a> = &'a dyn Fn() -> Vec<u8>;

#[derive(Debug, Default)]
pub(crate) struct History {
    /// Records, oldest first. They overrun the limits by half, so that trimming is seldom.
    recent: Vec<u8>,
    rows: usize,
    /// If stored records come before `recent`: how many bytes at their end it has taken over.
    overlap: Option<usize>,
}

impl History {
    /// A history that is all in the host's keeping.
    pub fn stored_elsewhere() -> History {
        History { overlap: Some(0), ..History::default() }
    }

    pub fn push(&mut self, row: &Row, cols: usize, extras: &Extras) {
        record::encode(row, cols, extras, &mut self.recent);
        self.rows += 1;
        if self.rows > MAX_ROWS * 3 / 2 || self.recent.len() > MAX_BYTES * 3 / 2 {
            self.keep_last((MAX_ROWS, MAX_BYTES));
            self.overlap = None;
        }
    }

    fn keep_last(&mut self, limits: (usize, usize)) {
        self.recent.drain(..self.recent.len() - last_records(&self.recent, limits).len());
        self.rows = memchr_iter(b'\n', &self.recent).count();
    }

    /// Every record, within the limits.
    pub fn all(&self, stored: Stored<'_>) -> Cow<'_, [u8]> {
        let limits = (MAX_ROWS, MAX_BYTES);
        let Some(overlap) = self.overlap.filter(|_| self.rows < MAX_ROWS) else {
            return Cow::Borrowed(last_records(&self.recent, limits));
        };
        let mut all = stored();
        let older = &all[..all.len().saturating_sub(overlap)];
        all.truncate(memrchr(b'\n', older).map_or(0, |at| at + 1));
        all.extend_from_slice(&self.recent);
        all.drain(..all.len() - last_records(&all, limits).len());
        Cow::Owned(all)
    }

    /// Frees what the host now holds, which is [`Self::all`] as it stands.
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
        let len = last_lines(last_records(&self.recent, (max_rows, MAX_BYTES)), lines).0.len();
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
        let recent = last_records(&self.recent, (MAX_ROWS, MAX_BYTES));
        let enough = last_lines(recent, count).1 == count;
        let all = if enough { Cow::Borrowed(recent) } else { self.all(stored) };
        let mut text = last_lines(&all, count).0;
        let reflowed;
        if records(text).any(|record| record.cols != cols) {
            reflowed = reflow(text, cols);
            text = &reflowed.recent;
        }
        let mut row = Row::default();
        for record in records(last_records(text, (count, MAX_BYTES))) {
            let mut extras = Extras::default();
            record.decode(&mut row, &mut extras);
            visit(&row, &extras);
        }
    }
}

fn reflow(text: &[u8], cols: usize) -> History {
    let (mut history, mut extras) = (History::default(), Extras::default());
    let (mut reflow, mut row) = (Reflow::new(cols), Row::default());
    let mut records = records(text).peekable();
    while let Some(record) = records.next() {
        record.decode(&mut row, &mut extras);
        reflow.push(&row, record.cols, records.peek().is_some_and(|next| next.continues), 0);
        reflow.rows.drain(..).for_each(|row| history.push(&row, cols, &extras));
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

/// As many of the last records of `text` as fit in so many rows and bytes.
fn last_records(text: &[u8], (rows, bytes): (usize, usize)) -> &[u8] {
    let fitting = record_starts(text).take(rows).take_while(|start| text.len() - start <= bytes);
    &text[fitting.last().unwrap_or(text.len())..]
}

/// The records of the last `count` lines, each with the rows that continue it, and how many lines
/// were found.
fn last_lines(text: &[u8], count: usize) -> (&[u8], usize) {
    let begins = |start: &usize| Record::parse(&text[*start..]).is_some_and(|r| !r.continues);
    match record_starts(text).filter(begins).take(count).enumerate().last() {
        Some((index, start)) if index + 1 == count => (&text[start..], count),
        found => (text, found.map_or(0, |(index, _)| index + 1)),
    }
}
