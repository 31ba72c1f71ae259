//! Scrolling, erasing, inserting and deleting.

use std::ops::Range;

use super::{Model, Screen};
use crate::grid::cell::{Cell, Row};
use crate::grid::history::History;

impl Model {
    /// Scrolls the region by a row, which enters history if it leaves the top of the primary screen.
    pub fn scroll_off_top(&mut self) {
        if let Some(scrolled_off) = &mut self.scrolled_off {
            scrolled_off.push(self.screen.rows[self.screen.top].clone());
        } else if self.screen.top == 0 && !self.on_alternate() {
            self.history.push(&self.screen.rows[0], self.cols, &self.extras);
            self.lines_scrolled += 1;
        }
        self.scroll_up(self.screen.top, 1);
    }

    /// Moves up the rows from `top` to the bottom of the region.
    #[inline]
    pub(super) fn scroll_up(&mut self, top: usize, count: usize) {
        let bottom = self.screen.bottom;
        for _ in 0..count.min(bottom + 1 - top) {
            self.erase_and_move_row(top, bottom);
        }
    }

    /// Moves down the rows from `top` to the bottom of the region.
    pub fn scroll_down(&mut self, top: usize, count: usize) {
        let bottom = self.screen.bottom;
        for _ in 0..count.min(bottom + 1 - top) {
            self.erase_and_move_row(bottom, top);
        }
    }

    /// Takes out row `from` and puts it in, erased, at `to`.
    #[inline]
    fn erase_and_move_row(&mut self, from: usize, to: usize) {
        let rows = &mut self.screen.rows;
        let taken = if from == 0 { rows.pop_front() } else { rows.remove(from) };
        let mut row = taken.unwrap_or_default();
        row.reset(Cell::erased(self.pen), self.cols);
        if to == rows.len() {
            rows.push_back(row);
        } else {
            rows.insert(to, row);
        }
    }

    pub fn is_in_region(&self) -> bool {
        (self.screen.top..=self.screen.bottom).contains(&self.screen.y)
    }

    /// IL with [`Self::scroll_down`], DL with [`Self::scroll_up`].
    pub(super) fn shift_lines(&mut self, scroll: fn(&mut Model, usize, usize), count: usize) {
        self.cancel_wrap();
        if self.is_in_region() {
            scroll(self, self.screen.y, count);
            self.screen.x = 0;
        }
    }

    /// The cursor's row, for an edit that ends a pending wrap.
    pub(super) fn row_to_edit(&mut self) -> &mut Row {
        self.cancel_wrap();
        &mut self.screen.rows[self.screen.y]
    }

    /// Inserts or deletes columns at `x`, in each row of the region.
    pub(super) fn shift_columns(&mut self, x: usize, count: usize, insert: bool) {
        if self.is_in_region() {
            let shift = if insert { Row::insert } else { Row::delete };
            for row in self.screen.rows.range_mut(self.screen.top..=self.screen.bottom) {
                shift(row, x.min(self.cols - 1), count, self.pen.background(), self.cols);
                row.continues = false;
            }
        }
    }

    /// Erases part of row `y`. If `unwrap_row`, the row no longer continues the one above.
    #[inline]
    fn erase(&mut self, y: usize, cols: Range<usize>, unwrap_row: bool, selective: bool) {
        let row = &mut self.screen.rows[y];
        if selective {
            row.erase_unprotected(cols, self.pen);
        } else {
            row.erase(cols, self.pen);
        }
        if unwrap_row {
            row.continues = false;
        }
    }

    /// EL, or DECSEL if `selective`.
    #[inline]
    pub(super) fn erase_in_line(&mut self, which: u16, selective: bool) {
        let Screen { x, y, .. } = self.screen;
        let cols = self.cols;
        match which {
            0 => self.erase(y, x..cols, x == 0, selective),
            1 => self.erase(y, 0..cols.min(x + 1), false, selective),
            2 => self.erase(y, 0..cols, true, selective),
            _ => {}
        }
    }

    /// ED, or DECSED if `selective`.
    pub fn erase_in_display(&mut self, which: u16, selective: bool) {
        let y = self.screen.y;
        let whole_rows = match which {
            0 => {
                self.erase_in_line(0, selective);
                y + 1..self.rows()
            }
            1 => {
                self.erase(y, 0..self.cols.min(self.screen.x + 1), true, selective);
                0..y
            }
            2 => 0..self.rows(),
            3 if !self.on_alternate() => {
                self.history = History::default();
                return;
            }
            _ => return,
        };
        for y in whole_rows {
            self.erase(y, 0..self.cols, true, selective);
        }
    }

    /// Turns an erased last cell into a space while a wrap is pending, unless the whole row is
    /// erased alike.
    ///
    /// A repaint can leave a wrap pending only by writing in the last column, and can then erase
    /// that cell only with the whole row. So it could not restore an erased cell that an edit has
    /// moved there.
    pub(super) fn anchor_pending_wrap(&mut self) {
        let row = &mut self.screen.rows[self.screen.y];
        let last = row.get(self.cols - 1);
        if last.is_blank() && (0..self.cols).any(|x| row.get(x) != last) {
            let space = Cell::new(' ', false, last.style());
            row.write(self.cols - 1, [space].into_iter(), last.style());
        }
    }

    /// DECALN: fills the screen with `E`.
    pub(super) fn fill_with_test_pattern(&mut self) {
        let cell = Cell::new('E', false, self.pen.with_link(0));
        for row in &mut self.screen.rows {
            row.reset(cell, self.cols);
        }
        self.move_to(0, 0);
    }
}
