//! Writing characters at the cursor.

use super::{Model, Screen};
use crate::grid::cell::Cell;
use crate::parse::unicode::{Chars, width};
use crate::settings::modes::AUTOWRAP;

/// Some files begin with this. Terminals do not show it, so it is not kept as a combining mark.
const BYTE_ORDER_MARK: char = '\u{feff}';
/// What [`Model::print_tab`] leaves in the cells after a tab's first. No text holds a control.
pub(crate) const TAB_FILL: char = '\x01';

impl Model {
    #[inline(always)]
    pub(super) fn print(&mut self, text: &[u8]) {
        if self.modes.insert || !self.charsets.is_ascii() {
            for ch in Chars(text) {
                self.print_char(self.charsets.translate(ch));
            }
        } else if text.is_ascii() {
            self.print_ascii(text);
        } else {
            self.print_mixed(text);
        }
    }

    #[inline(always)]
    fn print_ascii(&mut self, mut text: &[u8]) {
        let pen = self.pen;
        while !text.is_empty() {
            if self.screen.x == self.cols {
                self.make_room(1);
            }
            let Screen { x, y, .. } = self.screen;
            let (now, later) = text.split_at(text.len().min(self.cols - x));
            let cells = now.iter().map(|byte| Cell::new(char::from(*byte), false, pen));
            self.screen.rows[y].write(x, cells, pen);
            self.screen.x += now.len();
            text = later;
        }
        self.just_printed = true;
    }

    /// Writes characters in batches, leaving marks and the ends of rows to [`Self::print_char`].
    fn print_mixed(&mut self, text: &[u8]) {
        const BATCH: usize = 32;
        let pen = self.pen;
        let mut batch = [Cell::EMPTY; BATCH + 1];
        let mut chars = Chars(text);
        while !chars.0.is_empty() {
            let Screen { x, y, .. } = self.screen;
            let room = BATCH.min(self.cols - x);
            let mut len = 0;
            let mut left_over = None;
            for ch in chars.by_ref() {
                let width = width(ch);
                if width == 0 || len + width > room {
                    left_over = Some(ch);
                    break;
                }
                batch[len] = Cell::new(ch, width == 2, pen);
                batch[len + 1] = batch[len].tail();
                len += width;
            }
            if len > 0 {
                self.screen.rows[y].write(x, batch[..len].iter().copied(), pen);
                self.screen.x += len;
                self.just_printed = true;
            }
            if let Some(ch) = left_over {
                self.print_char(ch);
            }
        }
    }

    fn print_char(&mut self, ch: char) {
        match width(ch) {
            0 if ch == BYTE_ORDER_MARK || self.screen.x == 0 => {}
            0 => self.print_mark(ch),
            width => self.print_cell(Cell::new(ch, width == 2, self.pen)),
        }
    }

    fn print_mark(&mut self, mark: char) {
        self.extras.combine(&mut self.screen.rows[self.screen.y], self.screen.x - 1, mark);
        if self.extras.needs_collection() {
            self.collect_extras();
        }
    }

    /// Moves as a tab does, and leaves the tab in the cells passed if they are blank, for plain text
    /// to read back. At the right edge a tab passes no cell, so it is kept as a mark.
    pub fn print_tab(&mut self) {
        let from = self.screen.x;
        self.tab_forward(1);
        self.just_printed = false;
        let passed = from..self.screen.x;
        let row = &mut self.screen.rows[self.screen.y];
        if passed.is_empty() {
            self.print_mark('\t');
        } else if passed.clone().all(|x| row.get(x).is_blank()) {
            let cell = |x| Cell::new(if x == from { '\t' } else { TAB_FILL }, false, self.pen);
            row.write(from, passed.map(cell), self.pen);
        }
    }

    fn print_cell(&mut self, cell: Cell) {
        let width = cell.width();
        if self.screen.x + width > self.cols {
            let fits = self.make_room(width);
            if !fits {
                self.just_printed = false;
                return;
            }
        }
        self.just_printed = true;
        let x = self.screen.x;
        let row = &mut self.screen.rows[self.screen.y];
        if self.modes.insert {
            row.clear_wide_across(x, self.pen);
            row.insert(x, width, self.pen, self.cols);
        }
        row.write(x, [cell, cell.tail()].into_iter().take(width), self.pen);
        self.screen.x += width;
    }

    /// Moves the cursor for a character that does not fit in the row. False if it is to be dropped.
    fn make_room(&mut self, width: usize) -> bool {
        if !self.modes.on::<AUTOWRAP>() {
            self.screen.x = self.cols - 1;
            return width == 1;
        }
        let Screen { x, y, .. } = self.screen;
        if x < self.cols {
            self.screen.rows[y].write(x, [Cell::padding(self.pen)].into_iter(), self.pen);
        }
        self.screen.x = 0;
        self.index();
        self.screen.rows[self.screen.y].continues = true;
        true
    }

    /// REP: writes the character before the cursor `count` times more.
    pub fn repeat(&mut self, count: usize) {
        let row = &self.screen.rows[self.screen.y];
        let cell = row.get(row.start_of(self.screen.x - 1));
        // Past two screenfuls, further whole rows would only scroll by. Leaving them out bounds
        // the work by the screen's size.
        let per_row = self.cols / cell.width();
        let screenful = per_row * (2 * self.rows() + 1);
        let count = count.min(screenful + count % per_row);
        for _ in 0..count {
            self.print_cell(cell);
        }
    }
}
