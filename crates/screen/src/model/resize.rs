//! Changing the size. The primary screen is reflowed; the alternate one is cut, since its program
//! draws it again.

use ptyhost_protocol::Size;

use super::{Model, Screen, TAB_WIDTH};
use crate::grid::cell::Row;
use crate::grid::record::records;
use crate::grid::reflow::{Position, Reflow};
use crate::grid::style::Style;

/// The most rows that come back from history to be reflowed with the screen.
const MAX_ROWS_TAKEN_BACK: usize = 1000;

impl Model {
    /// `size` must be one that [`Size::usable`] returns.
    pub fn resize(&mut self, size: Size) {
        if size == self.size() {
            return;
        }
        let cols = usize::from(size.cols);
        let rows = usize::from(size.rows);
        let mut shown = std::mem::take(&mut self.screen);
        let mut hidden = std::mem::take(&mut self.hidden);
        if self.on_alternate() {
            crop(&mut shown, cols, rows);
            self.reflow(&mut hidden, cols, rows);
        } else {
            self.reflow(&mut shown, cols, rows);
        }
        for screen in [&mut shown, &mut hidden] {
            screen.top = 0;
            screen.bottom = rows - 1;
            screen.saved.x = screen.saved.x.min(cols - 1);
            screen.saved.y = screen.saved.y.min(rows - 1);
            if let Some(tabs) = &mut screen.tabs {
                tabs.truncate(cols);
                tabs.extend((tabs.len()..cols).map(|x| x.is_multiple_of(TAB_WIDTH)));
            }
        }
        self.screen = shown;
        self.hidden = hidden;
        self.cols = cols;
        self.just_printed = false;
        self.collect_extras();
    }

    fn reflow(&mut self, screen: &mut Screen, cols: usize, rows: usize) {
        // A taller screen takes rows back from history only if the cursor is on its last row.
        let at_bottom = screen.y + 1 == screen.rows.len();
        let saved_at_cursor =
            screen.saved.x == screen.x.min(self.cols - 1) && screen.saved.y == screen.y;
        if rows < screen.rows.len() || !at_bottom {
            screen.rows.resize_with(rows.max(screen.y + 1), Row::default);
        }
        let mut old = Vec::new();
        for record in records(&self.history.take_back(rows, MAX_ROWS_TAKEN_BACK)) {
            let mut row = Row::default();
            record.decode(&mut row, &mut self.extras);
            old.push((row, record.cols));
        }
        let taken_back = old.len();
        let saved_at = taken_back + screen.saved.y.min(screen.rows.len() - 1);
        old.extend(screen.rows.drain(..).map(|row| (row, self.cols)));

        let mut reflow = Reflow::new(cols);
        let mut cursor = Position::default();
        let mut saved_row = 0;
        let mut old_top = 0;
        for (index, (row, width)) in old.iter().enumerate() {
            let goes_on = old.get(index + 1).is_some_and(|(next, _)| next.continues);
            let is_cursor_row = index == taken_back + screen.y;
            let tracked_col = if is_cursor_row { screen.x } else { 0 };
            let place = reflow.push(row, *width, goes_on, tracked_col);
            if is_cursor_row {
                cursor = place;
            }
            if index == saved_at {
                saved_row = place.row;
            }
            if index == taken_back {
                old_top = place.row;
            }
        }
        let mut new = reflow.rows;

        // While nothing has scrolled off, longer text uses up the empty rows under the cursor.
        let ends_empty = |new: &[Row]| new.last().is_some_and(|row| row.used().is_empty());
        while old.len() <= rows && new.len() > rows.max(cursor.row + 1) && ends_empty(&new) {
            new.pop();
        }
        let top = new.len().saturating_sub(rows).min(cursor.row);
        for row in new.drain(..top) {
            match &mut self.scrolled_off {
                Some(scrolled_off) => scrolled_off.push(row),
                None => self.history.push(&row, cols, &self.extras),
            }
        }
        self.lines_scrolled += top.saturating_sub(old_top) as u64;
        new.resize_with(rows, Row::default);
        screen.rows = new.into();
        screen.y = cursor.row - top;
        // If the text before the cursor ends at the new edge, a wrap is left pending, so that more
        // text goes on in the next row and not over the last character.
        let after_text = !self.on_alternate()
            && cursor.col == cols
            && !screen.rows[screen.y].get(cols - 1).is_blank();
        screen.x = if after_text { cols } else { cursor.col.min(cols - 1) };
        screen.saved.y = saved_row.saturating_sub(top);
        if saved_at_cursor {
            screen.saved.x = screen.x;
            screen.saved.y = screen.y;
        }
    }
}

/// Cuts a screen to size, losing the rows under the cursor before those above it.
fn crop(screen: &mut Screen, cols: usize, rows: usize) {
    let above = (screen.y + 1).saturating_sub(rows);
    screen.rows.drain(..above);
    screen.rows.resize_with(rows, Row::default);
    for row in &mut screen.rows {
        row.cut(cols, Style::PLAIN);
    }
    screen.x = screen.x.min(cols - 1);
    screen.y -= above;
    screen.saved.y = screen.saved.y.saturating_sub(above);
}
