//! Runs the model for plain text, and decides when its lines are given.

mod dispatch;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ptyhost_protocol::Size;

use super::line::{is_joined, rows_in_use, rows_of_line};
use super::transcript::{Again, Transcript};
use crate::grid::cell::Cell;
use crate::model::Model;
use crate::parse::token::Sink;
use crate::settings::modes::AUTOWRAP;

/// The most text that the model prints before the rows that it has scrolled off are taken.
const PRINT_BYTES: usize = 4096;

#[derive(Debug)]
pub(super) struct Screen {
    pub has_terminal: bool,
    pub eager: bool,
    model: Model,
    transcript: Transcript,
    /// Whether the model's rows may be higher than they were on the real screen.
    adrift: bool,
    /// Whether the model's saved cursor is the real one, and whether its choice of screen is.
    knows_saved_cursor: bool,
    knows_screen: bool,
    /// Whether the last token addressed the top left corner.
    homed: bool,
    /// Whether a token has come since the last flush.
    changed: bool,
}

fn blank_model(size: Size, has_terminal: bool) -> Model {
    let mut model = Model::new(size, !has_terminal);
    model.scrolled_off = Some(Vec::new());
    model
}

impl Screen {
    pub fn new(size: Size, has_terminal: bool, eager: bool) -> Screen {
        let size = if has_terminal { size.usable().unwrap_or(Size::DEFAULT) } else { Size::MAX };
        Screen {
            has_terminal,
            eager,
            model: blank_model(size, has_terminal),
            transcript: Transcript::default(),
            adrift: true,
            knows_saved_cursor: false,
            knows_screen: false,
            homed: false,
            changed: false,
        }
    }

    /// Notes that the real screen is as a new model's.
    pub fn know_start(&mut self) {
        self.adrift = !self.has_terminal;
        self.knows_saved_cursor = true;
        self.knows_screen = true;
    }

    pub fn size(&self) -> Size {
        self.model.size()
    }

    pub fn cursor_line(&self, whole: bool) -> String {
        self.transcript.cursor_line(&self.model, whole)
    }

    /// Moves what has been given to `text`.
    pub fn take_text(&mut self, text: &mut String) {
        text.push_str(&self.transcript.writer.text);
        self.transcript.writer.text.clear();
    }

    /// Whether ordinary lines would now be drawn as they are written, and would only add lines.
    pub fn is_ready_for_lines(&self) -> bool {
        let model = &self.model;
        let mut below = model.screen.rows.range(model.screen.y..);
        model.screen.x == 0
            && !model.on_alternate()
            && !model.screen.has_margins()
            && model.modes.on::<AUTOWRAP>()
            && model.charsets.is_ascii()
            && model.charsets.g0_is_ascii()
            && !self.transcript.holds_cleared_screen()
            && below.all(|row| row.used().is_empty() && row.given == 0 && !row.continues)
    }

    /// Gives all that is new. If `lines_follow`, the last line gets its newline.
    pub fn flush(&mut self, lines_follow: bool) {
        if self.changed {
            self.changed = false;
            self.guard(|screen| screen.give(rows_in_use(&screen.model), Again::Always));
        }
        if lines_follow {
            self.transcript.writer.end_line();
        }
    }

    /// Gives every line, and goes on with blank rows.
    pub fn give_and_erase(&mut self) {
        self.guard(|screen| screen.transcript.give_all(&mut screen.model, Again::Always));
        for row in &mut self.model.screen.rows {
            row.reset(Cell::EMPTY, self.model.cols);
        }
    }

    /// Draws text, tabs and line feeds from the queue.
    pub fn play(&mut self, bytes: &[u8]) {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\t', bytes) {
            self.text(&bytes[start..end]);
            if bytes[end] == b'\n' {
                self.model.screen.x = 0;
            }
            self.control(bytes[end]);
            start = end + 1;
        }
        self.text(&bytes[start..]);
    }

    /// Like [`Self::play`] for what has been given, as has all that came before.
    pub fn play_given(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let written = self.transcript.writer.text.len();
        self.play(bytes);
        let mut first = self.model.screen.y;
        for _ in memchr::memchr_iter(b'\n', bytes) {
            first = rows_of_line(&self.model, first).start.saturating_sub(1);
        }
        self.guard(|screen| screen.give(first..screen.model.screen.y + 1, Again::Always));
        self.transcript.writer.text.truncate(written);
    }

    pub fn resize(&mut self, size: Size) {
        self.step(|screen| {
            if screen.model.on_alternate() || screen.model.screen.top > 0 {
                screen.transcript.cut_head(&mut screen.model);
            }
            // The rows under the cursor may be lost.
            if rows_in_use(&screen.model).end > screen.cursor_rows().end {
                screen.transcript.give_all(&mut screen.model, Again::Always);
            }
            for y in 1..screen.model.rows() {
                screen.model.screen.rows[y].continues = is_joined(&screen.model, y);
            }
            screen.model.resize(size);
        });
        // The real screen may have taken rows back from its history.
        self.adrift |= self.model.lines_scrolled > 0;
    }

    pub fn text(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let mut rest = &text[..];
        while !rest.is_empty() {
            let (now, later) = rest.split_at(rest.floor_char_boundary(PRINT_BYTES));
            self.guard(|screen| screen.print(now));
            self.homed = false;
            self.changed = true;
            rest = later;
        }
    }

    fn print(&mut self, text: &str) {
        let y = self.model.screen.y;
        self.model.text(text.as_bytes());
        let scrolled = self.give_scrolled();
        // A wide character that wraps after blank cells begins a new line.
        if self.eager && (scrolled > 0 || self.model.screen.y > y) {
            self.give_left(y.saturating_sub(scrolled)..self.model.screen.y);
        }
    }

    /// Applies one token, then gives what has scrolled off, and for a search what the cursor left.
    fn step(&mut self, apply: impl FnOnce(&mut Screen)) {
        self.guard(|screen| {
            let before = if screen.eager { screen.rows_being_written() } else { 0..0 };
            apply(screen);
            let scrolled = screen.give_scrolled();
            if screen.eager {
                screen.give_left(before.start.saturating_sub(scrolled)..before.end);
            }
        });
        self.homed = false;
        self.changed = true;
    }

    /// Runs `work`. If it panics, the lines that can still be read are given, and the model is new.
    fn guard(&mut self, work: impl FnOnce(&mut Screen)) {
        if catch_unwind(AssertUnwindSafe(|| work(self))).is_ok() {
            return;
        }
        self.model.screen.y = 0;
        let _ = catch_unwind(AssertUnwindSafe(|| {
            self.give_scrolled();
            self.transcript.give_all(&mut self.model, Again::Always);
        }));
        let size = self.size().usable().unwrap_or(Size::DEFAULT);
        self.model = blank_model(size, self.has_terminal);
        self.adrift = true;
    }

    fn cursor_rows(&self) -> Range<usize> {
        rows_of_line(&self.model, self.model.screen.y)
    }

    /// The cursor's rows, and the next if text has broken it off their line.
    fn rows_being_written(&self) -> Range<usize> {
        let rows = self.cursor_rows();
        let is_broken_off = self.model.screen.rows.get(rows.end).is_some_and(|row| row.continues);
        rows.start..rows.end + usize::from(is_broken_off)
    }

    fn give(&mut self, rows: Range<usize>, again: Again) {
        self.transcript.give(&mut self.model, rows, again);
    }

    /// Gives the rows that have scrolled off, and returns how many they were.
    fn give_scrolled(&mut self) -> usize {
        let Some(mut rows) = self.model.scrolled_off.take_if(|rows| !rows.is_empty()) else {
            return 0;
        };
        let count = rows.len();
        self.transcript.give_scrolled(&mut self.model, &rows);
        rows.clear();
        self.model.scrolled_off = Some(rows);
        if !self.model.on_alternate() {
            self.model.lines_scrolled += count as u64;
            // The real cursor is on the last row too. A pipe has no last row.
            self.adrift = !self.has_terminal;
        }
        count
    }

    /// Gives the lines in `rows` other than the cursor's.
    fn give_left(&mut self, rows: Range<usize>) {
        let cursor = self.cursor_rows();
        let end = rows.end.min(self.model.rows());
        self.transcript.end_head_before(&self.model.screen.rows[self.model.screen.top]);
        self.give(rows.start..end.min(cursor.start), Again::IfShort);
        self.give(rows.start.max(cursor.end)..end, Again::IfShort);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_goes_on_after_the_model_panics() {
        let mut screen = Screen::new(Size::DEFAULT, true, false);
        screen.play(b"before\n");
        screen.model.screen.y = usize::MAX;
        screen.text(b"lost");
        screen.play(b"after\n");
        screen.flush(false);
        assert_eq!(screen.transcript.writer.text, "before\nafter\n");
    }
}
