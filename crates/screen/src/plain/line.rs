//! Joins the model's rows into lines.

use std::ops::Range;

use super::writer::Writer;
use crate::grid::cell::Row;
use crate::model::{Model, TAB_FILL};

/// The blank columns that may end a wrapped row: a wide character does not fit in the last one.
const MAX_WRAP_GAP: usize = 1;

/// Whether row `y` is written far enough to have wrapped.
fn is_full(model: &Model, y: usize) -> bool {
    model.screen.rows[y].used().len() + MAX_WRAP_GAP >= model.cols
}

/// Whether row `y` is on the same line as the row above. Its flag is not enough, as that row may
/// since have been erased, or may not scroll with it.
pub(super) fn is_joined(model: &Model, y: usize) -> bool {
    y > 0 && y != model.screen.top && model.screen.rows[y].continues && is_full(model, y - 1)
}

/// The rows of the line that has row `y`.
pub(super) fn rows_of_line(model: &Model, y: usize) -> Range<usize> {
    let start = (0..=y).rfind(|y| !is_joined(model, *y));
    let end = (y + 1..model.rows()).find(|y| !is_joined(model, *y));
    start.unwrap_or(0)..end.unwrap_or(model.rows())
}

/// The rows down to the cursor or to the last text, whichever is lower.
pub(super) fn rows_in_use(model: &Model) -> Range<usize> {
    let last = model.screen.rows.iter().rposition(|row| !row.used().is_empty());
    0..last.unwrap_or(0).max(model.screen.y) + 1
}

/// The text of one or more rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    pub text: String,
    /// [`Row::given`] of the first row, and [`Row::ended`] of the last.
    pub given: u32,
    ended: bool,
    /// The blank columns after the last row's text.
    gap: usize,
}

impl Line {
    /// An empty line that `row` is to begin.
    pub fn starting(row: &Row) -> Line {
        Line { text: String::with_capacity(row.cells.len()), given: row.given, ..Line::default() }
    }

    pub fn may_continue(&self) -> bool {
        self.gap <= MAX_WRAP_GAP
    }

    pub fn push(&mut self, row: &Row, model: &Model) {
        if self.gap > 0 && !row.get(0).is_wide() {
            self.text.push(' ');
        }
        let cells = row.used();
        for cell in cells.iter().filter(|cell| !cell.is_tail()) {
            if let Some(cluster) = model.extras.cluster(*cell) {
                cluster.chars().for_each(|ch| self.push_char(ch));
            } else {
                self.push_char(cell.char());
            }
        }
        self.ended = row.ended;
        self.gap = model.cols - cells.len();
    }

    #[inline]
    fn push_char(&mut self, ch: char) {
        match ch {
            TAB_FILL if self.text.ends_with('\t') => {}
            '\0' | TAB_FILL => self.text.push(' '),
            _ => self.text.push(ch),
        }
    }

    /// Writes what is new of this line, and notes that in `given`.
    pub fn give(&mut self, writer: &mut Writer, finished: bool) {
        if self.text.is_empty() && !self.ended {
            return;
        }
        // A shell pads output that has no newline with spaces, to make it wrap.
        let is_padded = finished && !self.ended && self.gap == 0;
        let text = if is_padded { self.text.trim_end_matches(' ') } else { &self.text };
        self.given = writer.give(text, self.given, finished);
    }
}
