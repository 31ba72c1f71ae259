//! Draws rows on an erased terminal, top to bottom, so that each gets its cells and its wrap flag.
//!
//! Rows past the terminal's height scroll the first ones into its own scrollback.

use crate::grid::cell::{Cell, Row};
use crate::grid::extras::Extras;
use crate::grid::style::Style;
use crate::parse::unicode::{ZERO_WIDTH_JOINER, has_disputed_width};
use crate::put;

pub(crate) struct Painter<'a> {
    out: &'a mut Vec<u8>,
    cols: usize,
    height: usize,
    /// Has no link between rows, since each row may number its links anew.
    pen: Style,
    /// The terminal's column.
    col: usize,
    /// Whether the terminal's cursor may not be at `col`, after a character of disputed width.
    col_is_uncertain: bool,
    /// The last cell of the row above, once there is one.
    above: Option<Cell>,
    above_link: String,
    /// Line feeds that are put off until a row has something to paint. After the last such row,
    /// they are needed only if they scroll.
    pending_line_feeds: usize,
    painted: usize,
}

impl<'a> Painter<'a> {
    /// The terminal must be erased, with a plain pen and the cursor at the top left.
    pub fn new(out: &'a mut Vec<u8>, cols: usize, height: usize) -> Painter<'a> {
        Painter {
            out,
            cols,
            height,
            pen: Style::PLAIN,
            col: 0,
            col_is_uncertain: false,
            above: None,
            above_link: String::new(),
            pending_line_feeds: 0,
            painted: 0,
        }
    }

    pub fn row(&mut self, row: &Row, extras: &Extras) {
        let cells = row.used();
        let mut col = 0;
        match self.above {
            None if row.continues && self.height > 1 => {
                // Only wrapping sets a row's wrap flag, and the top row has no row to wrap from. So
                // wrap into the second row, then delete the first.
                put!(self.out, "\x1b[{}G  \r\x1b[X\x1b[A\x1b[M", self.cols);
            }
            None => {}
            Some(above) if row.continues => col = self.wrap(above, cells, extras),
            Some(_) => self.pending_line_feeds += 1,
        }
        if !cells.is_empty() {
            self.feed_lines();
        }
        while let Some(&cell) = cells.get(col) {
            col += if cell.is_blank() {
                self.blanks(col, &cells[col..], extras)
            } else {
                self.glyphs(col, &cells[col..], extras)
            };
        }
        let unlinked = self.pen.with_link(0);
        extras.write_pen(&mut self.pen, unlinked, self.out);
        let last = row.get(self.cols - 1);
        self.above = Some(last);
        extras.link(last.style()).clone_into(&mut self.above_link);
        self.painted += 1;
    }

    /// Leaves the pen plain and the cursor anywhere.
    pub fn finish(mut self) {
        if self.painted > self.height {
            self.feed_lines();
        }
        self.pen.write_change(Style::PLAIN, self.out);
    }

    fn feed_lines(&mut self) {
        if self.pending_line_feeds == 0 {
            return;
        }
        // A row that scrolls in takes the pen's background.
        if self.pen.background() != Style::PLAIN {
            self.pen.write_change(Style::PLAIN, self.out);
            self.pen = Style::PLAIN;
        }
        self.out.push(b'\r');
        self.out.extend(std::iter::repeat_n(b'\n', self.pending_line_feeds));
        self.pending_line_feeds = 0;
        self.note_col(0);
    }

    /// Records that the terminal's cursor is known to be in column `col`.
    fn note_col(&mut self, col: usize) {
        self.col = col;
        self.col_is_uncertain = false;
    }

    /// Makes the terminal wrap into a row of `cells`, and returns how many of them that painted.
    fn wrap(&mut self, above: Cell, cells: &[Cell], extras: &Extras) -> usize {
        self.feed_lines();
        let first = cells.first().copied().unwrap_or_default();
        let padded = above.is_padding_for(first) && self.above_link == extras.link(first.style());
        let is_short = self.col < self.cols;
        if is_short {
            self.move_to(self.cols - 1);
        } else if padded {
            put!(self.out, "\x1b[{}G", self.cols);
        }
        if !first.is_blank() && (padded || !is_short) {
            self.note_col(0);
            let painted = self.glyphs(0, &cells[..first.width()], extras);
            let has_gaps = cells.len() < self.cols || cells.contains(&Cell::EMPTY);
            if has_gaps && self.pen.background() != Style::PLAIN {
                extras.write_pen(&mut self.pen, Style::PLAIN, self.out);
                self.out.extend_from_slice(b"\x1b[K");
            }
            return painted;
        }
        // Only text makes a terminal wrap. So spaces are written where the rows have no text at the
        // wrap, and are then erased.
        if is_short {
            extras.write_pen(&mut self.pen, above.style(), self.out);
            self.out.push(b' ');
        }
        extras.write_pen(&mut self.pen, Style::PLAIN, self.out);
        self.out.extend_from_slice(b" \r\x1b[X");
        if is_short && self.height > 1 {
            extras.write_pen(&mut self.pen, above.style(), self.out);
            put!(self.out, "\x1b[A\x1b[{}G\x1b[X\x1b[B\r", self.cols);
        }
        self.note_col(0);
        0
    }

    fn move_to(&mut self, col: usize) {
        match col - self.col {
            _ if self.col_is_uncertain => put!(self.out, "\x1b[{}G", col + 1),
            0 => {}
            1 => self.out.extend_from_slice(b"\x1b[C"),
            distance => put!(self.out, "\x1b[{distance}C"),
        }
        self.note_col(col);
    }

    /// Paints the equal blanks at the start of `cells`, from column `col`, and returns how many.
    fn blanks(&mut self, col: usize, cells: &[Cell], extras: &Extras) -> usize {
        let len = cells.iter().take_while(|cell| **cell == cells[0]).count();
        if cells[0] != Cell::EMPTY {
            self.move_to(col);
            extras.write_pen(&mut self.pen, cells[0].style(), self.out);
            // From the first column, EL would also clear the wrap flag.
            if col > 0 && col + len == self.cols {
                self.out.extend_from_slice(b"\x1b[K");
            } else {
                put!(self.out, "\x1b[{len}X");
            }
        }
        len
    }

    /// Paints one or more characters from the start of `cells`, from column `col`, and returns
    /// their width.
    fn glyphs(&mut self, col: usize, cells: &[Cell], extras: &Extras) -> usize {
        let cell = cells[0];
        let disputed = cell.cluster().is_some() || has_disputed_width(cell.char());
        // A move between two emoji could split what the terminal would draw as one.
        let mut joiner = [0; 4];
        let joined = !cell.char().is_ascii()
            && self.out.ends_with(ZERO_WIDTH_JOINER.encode_utf8(&mut joiner).as_bytes());
        if col != self.col || !(disputed || joined) {
            self.move_to(col);
        }
        extras.write_pen(&mut self.pen, cell.style(), self.out);
        let pen = self.pen;
        let before = self.out.len();
        let ascii = cells.iter().map_while(|cell| cell.ascii_in(pen).filter(|byte| *byte != 0));
        self.out.extend(ascii);
        let mut len = self.out.len() - before;
        if len == 0 {
            extras.write_text(cell, self.out);
            len = cell.width();
        }
        self.col += len;
        self.col_is_uncertain |= disputed;
        len
    }
}
