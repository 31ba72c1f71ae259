//! Moving the cursor.

use super::{Model, SavedCursor};
use crate::settings::modes::{ORIGIN, REVERSE_WRAP};

impl Model {
    /// The nearest row to `y` that the cursor may be on.
    #[inline]
    pub(super) fn allowed_row(&self, y: usize) -> usize {
        if self.modes.on::<ORIGIN>() {
            y.clamp(self.screen.top, self.screen.bottom)
        } else {
            y.min(self.rows() - 1)
        }
    }

    /// Moves as near as is allowed to a place counted from the top left of the screen.
    #[inline]
    pub fn move_to(&mut self, x: usize, y: usize) {
        self.screen.x = x.min(self.cols - 1);
        self.screen.y = self.allowed_row(y);
    }

    #[inline]
    pub(super) fn cancel_wrap(&mut self) {
        self.screen.x = self.screen.x.min(self.cols - 1);
    }

    /// Moves up, but not out of the scrolling region.
    pub(super) fn move_up(&mut self, x: usize, count: usize) {
        let limit = if self.screen.y >= self.screen.top { self.screen.top } else { 0 };
        self.move_to(x, self.screen.y.saturating_sub(count).max(limit));
    }

    /// Moves down, but not out of the scrolling region.
    pub(super) fn move_down(&mut self, x: usize, count: usize) {
        let limit =
            if self.screen.y <= self.screen.bottom { self.screen.bottom } else { usize::MAX };
        self.move_to(x, (self.screen.y + count).min(limit));
    }

    pub(super) fn backspace(&mut self) {
        if !self.modes.on::<REVERSE_WRAP>() {
            self.cancel_wrap();
        } else if self.screen.x == 0 {
            let screen = &mut self.screen;
            let inside = screen.y > screen.top && screen.y <= screen.bottom;
            if inside && screen.rows[screen.y].continues {
                screen.rows[screen.y].continues = false;
                screen.y -= 1;
                // A blank last cell is taken for the padding before a wide character.
                let is_padded = screen.rows[screen.y].get(self.cols - 1).is_blank();
                screen.x = self.cols - usize::from(is_padded);
            }
        }
        self.screen.x = self.screen.x.saturating_sub(1);
    }

    #[inline]
    pub(super) fn line_feed(&mut self) {
        if self.modes.newline {
            self.screen.x = 0;
        }
        let y = self.screen.y;
        self.index();
        if self.screen.y != y {
            self.screen.rows[y + 1].continues = false;
        }
    }

    /// Moves down a row, scrolling at the bottom of the region.
    #[inline]
    pub(super) fn index(&mut self) {
        self.cancel_wrap();
        if self.screen.y == self.screen.bottom {
            self.scroll_off_top();
        } else if self.screen.y + 1 < self.rows() {
            self.screen.y += 1;
        }
    }

    pub(super) fn reverse_index(&mut self) {
        if self.screen.y == self.screen.top {
            self.cancel_wrap();
            self.scroll_down(self.screen.top, 1);
        } else {
            self.move_to(self.screen.x, self.screen.y.saturating_sub(1));
        }
    }

    pub(super) fn tab_forward(&mut self, count: usize) {
        if self.screen.x < self.cols {
            let mut stops = (self.screen.x + 1..self.cols).filter(|x| self.screen.is_tab_stop(*x));
            self.screen.x = stops.nth(count - 1).unwrap_or(self.cols - 1);
        }
    }

    pub(super) fn tab_back(&mut self, count: usize) {
        if self.screen.x < self.cols {
            let mut stops = (0..self.screen.x).rev().filter(|x| self.screen.is_tab_stop(*x));
            self.screen.x = stops.nth(count - 1).unwrap_or(0);
        }
    }

    /// Sets or clears the tab stop at the cursor.
    pub(super) fn set_tab_stop(&mut self, on: bool) {
        let mut tabs: Vec<_> = (0..self.cols).map(|x| self.screen.is_tab_stop(x)).collect();
        if let Some(stop) = tabs.get_mut(self.screen.x) {
            *stop = on;
        }
        self.screen.tabs = Some(tabs);
    }

    /// DECSTBM, with rows counted from one; a `bottom` of zero is the last.
    pub(super) fn set_margins(&mut self, top: usize, bottom: usize) {
        let bottom = if bottom == 0 { self.rows() } else { bottom.min(self.rows()) };
        if top < bottom {
            self.screen.top = top - 1;
            self.screen.bottom = bottom - 1;
            self.move_to(0, 0);
        }
    }

    pub(super) fn save_cursor(&mut self) {
        self.screen.saved = SavedCursor {
            x: self.screen.x.min(self.cols - 1),
            y: self.screen.y,
            pen: self.pen.with_link(0),
            charsets: self.charsets,
            origin: self.modes.on::<ORIGIN>(),
        };
    }

    pub(super) fn restore_cursor(&mut self) {
        let saved = self.screen.saved;
        self.pen = saved.pen.with_link(self.pen.link());
        self.charsets = saved.charsets;
        self.modes.set(ORIGIN, saved.origin);
        self.move_to(saved.x, saved.y);
    }
}
