//! Breaks lines again at another width, a row at a time.

use super::cell::{Cell, Row};

/// Where a cell is after the reflow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    /// An index into [`Reflow::rows`].
    pub row: usize,
    /// May be past the end of the row.
    pub col: usize,
}

pub(crate) struct Reflow {
    cols: usize,
    /// The finished rows.
    pub rows: Vec<Row>,
    /// The row being filled.
    pub open: Row,
    /// Whether the last row given goes on in the next.
    joined: bool,
    /// The space that ended that row, which may be mere padding before a wide character.
    padding: Option<Cell>,
}

impl Reflow {
    pub fn new(cols: usize) -> Reflow {
        Reflow { cols, rows: Vec::new(), open: Row::default(), joined: false, padding: None }
    }

    /// Adds a row of a screen `width` wide; `goes_on` if the next row continues it. Returns where
    /// its column `tracked_col` ends up.
    pub fn push(&mut self, row: &Row, width: usize, goes_on: bool, tracked_col: usize) -> Position {
        let first = row.get(0);
        if let Some(last) = self.padding.take() {
            let is_padding = last.is_padding_for(first) || (last.is_blank() && first.is_wide());
            if !is_padding {
                self.add(last);
            }
        }
        if !self.joined {
            self.open.continues = row.continues;
            self.open.given = row.given;
        }
        self.joined = goes_on;
        if width == self.cols && self.open.cells.is_empty() {
            self.rows.push(row.clone());
            self.open.continues = goes_on;
            self.open.given = 0;
            return Position { row: self.rows.len() - 1, col: tracked_col };
        }
        let text_len = if goes_on {
            self.padding = Some(row.get(width - 1)).filter(|cell| cell.is_space());
            width - usize::from(self.padding.is_some())
        } else {
            row.cells.iter().rposition(|cell| !cell.is_blank()).map_or(0, |at| at + 1)
        };
        let mut tracked = None;
        for col in 0..text_len {
            self.add(row.get(col));
            if col == tracked_col {
                tracked = Some(Position { row: self.rows.len(), col: self.open.cells.len() - 1 });
            }
        }
        let tracked = tracked.unwrap_or_else(|| Position {
            row: self.rows.len(),
            col: self.open.cells.len() + tracked_col - text_len,
        });
        if !goes_on {
            // Coloured blanks after the text stay as far as they fit, but make no new row.
            let room = self.cols - self.open.cells.len();
            self.open.cells.extend(row.cells.iter().skip(text_len).take(room));
            self.open.ended = row.ended;
            self.rows.push(std::mem::take(&mut self.open));
        }
        tracked
    }

    fn add(&mut self, cell: Cell) {
        if self.open.cells.len() + cell.width() > self.cols {
            let cells = Vec::with_capacity(self.cols);
            let next = Row { cells, continues: true, ..Row::default() };
            self.rows.push(std::mem::replace(&mut self.open, next));
        }
        self.open.cells.push(cell);
    }
}
