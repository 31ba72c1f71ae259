//! Finds the parts of a flood that the model need never read.
//!
//! A *run* is output with nothing but text, harmless controls, SGR, EL and the `ESC ( B` with
//! which terminfo begins a reset of the pen. Once enough lines of a run have scrolled by, the screen
//! and history hold nothing of what came before. So the model can jump to the start of those lines,
//! if it is told what happened to the pen on the way.

use std::collections::VecDeque;

use crate::grid::style::PenChange;
use crate::parse::csi::Csi;
use crate::parse::skim::Skimmed;

/// The least number of bytes between two marks.
const MARK_SPACING: u64 = 16 << 10;
/// The oldest mark is forgotten past this many, which only a model left far behind would reach.
const MAX_MARKS: usize = 4096;

/// A place that the model may jump to: the start of a line in a run.
#[derive(Clone, Copy, Debug)]
struct Mark {
    at: u64,
    /// The line feeds before it, since the scanner began.
    lines: u64,
    run_start: u64,
    /// What the run has done to the pen up to this mark. Applied to the pen of any earlier place in
    /// the run, it gives the pen at the mark.
    pen: PenChange,
}

/// Output that can be left out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Skip {
    pub from: u64,
    pub to: u64,
    pub pen: PenChange,
    /// The skipped output has at least this many lines.
    pub lines: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Flood {
    run_start: u64,
    lines: u64,
    lines_before_run: u64,
    pen: PenChange,
    next_mark: u64,
    marks: VecDeque<Mark>,
}

impl Flood {
    pub fn new(at: u64) -> Flood {
        let mut flood = Flood::default();
        flood.end_run(at);
        flood
    }

    /// Ends the run at a token that the model must read. The next run begins at `end`, after it.
    #[inline]
    pub fn end_run(&mut self, end: u64) {
        self.run_start = self.run_start.max(end);
        self.lines_before_run = self.lines;
        self.pen = PenChange::default();
        self.next_mark = self.run_start + MARK_SPACING;
    }

    #[inline(always)]
    pub fn sgr(&mut self, csi: &Csi) {
        self.pen.add(csi);
    }

    /// Adds to the run some skimmed output in which no sequence moves the cursor.
    pub fn add_skimmed(&mut self, skimmed: &Skimmed<'_>) {
        self.lines += memchr::memchr_iter(b'\n', skimmed.bytes).count() as u64;
        let mut change = PenChange::default();
        skimmed.sgrs_backwards(|sgr| {
            change = change.after(PenChange::of(sgr));
            !change.replaces_pen()
        });
        self.pen = change.after(self.pen);
    }

    /// Notes a line feed that ends at `end`; `returned` if the cursor is now in the first column.
    #[inline]
    pub fn line_feed(&mut self, end: u64, returned: bool) {
        self.lines += 1;
        if end >= self.next_mark && returned {
            self.mark(end);
        }
    }

    #[cold]
    fn mark(&mut self, at: u64) {
        if self.marks.len() == MAX_MARKS {
            self.marks.pop_front();
        }
        self.marks.push_back(Mark {
            at,
            lines: self.lines,
            run_start: self.run_start,
            pen: self.pen,
        });
        self.next_mark = at + MARK_SPACING;
    }

    /// Where the run that is still open began, and how many lines it has.
    pub fn open_run(&self) -> (u64, u64) {
        (self.run_start, self.lines - self.lines_before_run)
    }

    /// The first skip between `from` and `to` that leaves `keep` lines of its run to be read.
    pub fn next_skip(&self, from: u64, to: u64, keep: u64) -> Option<Skip> {
        let mut start = self.marks.partition_point(|mark| mark.at <= from);
        let end = self.marks.partition_point(|mark| mark.at <= to);
        while start < end {
            let first = &self.marks[start];
            let run_end = self.marks.partition_point(|m| m.run_start <= first.run_start).min(end);
            let lines = self.marks[run_end - 1].lines;
            if let Some(cut) = self.marks.range(start..run_end).rfind(|m| m.lines + keep <= lines) {
                return Some(Skip {
                    from: first.run_start.max(from),
                    to: cut.at,
                    pen: cut.pen,
                    lines: cut.lines - first.lines,
                });
            }
            start = run_end;
        }
        None
    }

    /// Forgets the marks that the model has passed.
    pub fn forget(&mut self, up_to: u64) {
        self.marks.drain(..self.marks.partition_point(|mark| mark.at <= up_to));
        if self.marks.is_empty() {
            self.marks = VecDeque::new();
        }
    }
}
