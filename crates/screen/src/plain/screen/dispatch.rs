//! What plain text does before the model obeys a control or a sequence, or in its place.

use ptyhost_protocol::Size;

use super::Screen;
use crate::grid::cell::Cell;
use crate::parse::csi::Csi;
use crate::parse::token::{Sequence, Sink};
use crate::plain::line::{is_joined, rows_in_use};
use crate::plain::transcript::Again;
use crate::settings::modes::ORIGIN;

/// The most characters that one REP writes. Programs use it within a row.
const MAX_REPEAT: usize = Size::MAX.cols as usize;

impl Screen {
    pub fn control(&mut self, byte: u8) {
        self.step(|screen| match byte {
            b'\t' => screen.model.print_tab(),
            b'\n' => screen.line_feed(),
            _ => {
                if byte == b'\r' {
                    screen.return_to_first_row();
                }
                screen.model.control(byte, 0);
            }
        });
    }

    pub fn csi(&mut self, csi: &Csi) {
        if let (0, 0, b'A' | b'F') = csi.name() {
            self.guard(|screen| screen.make_room_above(csi.count(0)));
        }
        self.step(|screen| screen.apply_csi(csi));
        self.homed = matches!(csi.last, b'H' | b'f') && csi.count(0) == 1 && csi.count(1) == 1;
    }

    pub fn escape(&mut self, intermediate: u8, last: u8) {
        self.step(|screen| screen.apply_escape(intermediate, last));
    }

    fn apply_csi(&mut self, csi: &Csi) {
        let count = csi.count(0);
        let top = self.model.screen.top;
        match csi.name() {
            (0, 0, b'H' | b'f' | b'd') => self.anchor(),
            (0, 0, b'r') | (0, b'!', b'p') => {
                self.transcript.cut_head(&mut self.model);
                self.anchor();
            }
            (0, 0, b's') => self.knows_saved_cursor = true,
            (0, 0, b'u') if !self.knows_saved_cursor => self.anchor(),
            (0, 0, b'G') => self.return_to_first_row(),
            (0, 0, b'K') => return self.erase_in_line(csi),
            (0, 0, b'J') => self.before_erase_in_display(csi.param(0)),
            (0, 0, b'S') => {
                for _ in 0..count.min(self.model.screen.bottom + 1 - top) {
                    self.model.scroll_off_top();
                }
                return;
            }
            (0, 0, b'T') => self.keep_pushed_down(top, count),
            (0, 0, b'L') if self.model.is_in_region() => {
                self.keep_pushed_down(self.model.screen.y, count);
            }
            (0, 0, b'b') if self.model.just_printed && count > MAX_REPEAT => {
                return self.model.repeat(MAX_REPEAT);
            }
            // Shifting columns would change every line, and shows a search no new text.
            (0, b' ', b'@' | b'A') | (0, b'\'', b'}' | b'~') if self.eager => return,
            (b'?', 0, b'h' | b'l') => {
                for &mode in csi.params() {
                    self.before_mode(mode, csi.last == b'h');
                }
            }
            _ => {}
        }
        self.model.csi(csi, 0..0);
    }

    fn apply_escape(&mut self, intermediate: u8, last: u8) {
        let y = self.model.screen.y;
        match (intermediate, last) {
            (0, b'7') => self.knows_saved_cursor = true,
            (0, b'8') if !self.knows_saved_cursor => self.anchor(),
            (0, b'D' | b'E') => self.model.screen.rows[y].ended = true,
            (0, b'M') if y == self.model.screen.top => self.keep_pushed_down(y, 1),
            (0, b'c') => {
                self.keep_cleared();
                self.know_start();
            }
            // The test pattern is no text, and would be a screenful for three bytes.
            (b'#', b'8') => {
                self.keep_cleared();
                self.model.erase_in_display(2, false);
                return self.model.move_to(0, 0);
            }
            _ => {}
        }
        self.model.sequence(Sequence::Esc(intermediate, last), 0..0);
    }

    fn before_erase_in_display(&mut self, which: u16) {
        match which {
            0 if self.homed => self.keep_cleared(),
            // A redraw. The rows under the cursor are not left as empty lines.
            0 => {
                for row in self.model.screen.rows.range_mut(self.model.screen.y + 1..) {
                    row.ended = false;
                }
            }
            1 => self.give(0..self.cursor_rows().start, Again::IfShort),
            2 => self.keep_cleared(),
            _ => {}
        }
    }

    fn before_mode(&mut self, mode: u16, on: bool) {
        match mode {
            ORIGIN => self.anchor(),
            47 | 1047 | 1049 => {
                if on && !self.model.on_alternate() {
                    self.transcript.give_all(&mut self.model, Again::IfShort);
                } else if !on && self.model.on_alternate() {
                    self.transcript.give_all(&mut self.model, Again::Always);
                } else if !on && !self.knows_screen {
                    // The output began on the alternate screen.
                    self.give_and_erase();
                    self.adrift = true;
                }
                self.knows_screen = true;
            }
            _ => {}
        }
    }

    /// Before the cursor goes to a numbered row: lines whose rows are unknown must not be under it.
    fn anchor(&mut self) {
        if self.adrift && !self.model.on_alternate() {
            self.give_and_erase();
            self.adrift = false;
        }
    }

    /// Before the cursor goes up `count` rows: adds blank ones for those that came before the output.
    fn make_room_above(&mut self, count: usize) {
        let model = &mut self.model;
        if self.adrift && count > model.screen.y && !model.on_alternate() {
            let added = (count - model.screen.y).min(model.rows() - rows_in_use(model).end);
            model.scroll_down(0, added);
            model.screen.y += added;
            model.screen.saved.y = (model.screen.saved.y + added).min(model.rows() - 1);
        }
    }

    fn keep_cleared(&mut self) {
        if self.eager {
            self.give_and_erase();
        } else {
            self.transcript.keep_cleared(&mut self.model);
        }
    }

    /// Before the rows from `top` move down by `count`: gives those that leave the region.
    fn keep_pushed_down(&mut self, top: usize, count: usize) {
        let end = self.model.screen.bottom + 1;
        // For a search, a line that moves from under the cursor has been left too.
        let start = if self.eager { top } else { end.saturating_sub(count).max(top) };
        if self.model.screen.rows.range(start..end).any(|row| !row.used().is_empty()) {
            self.give(0..start, Again::Never);
            self.give(start..end, Again::IfShort);
            self.transcript.writer.end_line();
        }
    }

    /// A pipe's long line takes several rows of the model, but has only one start.
    fn return_to_first_row(&mut self) {
        if !self.has_terminal {
            self.model.screen.y = self.cursor_rows().start;
        }
    }

    fn line_feed(&mut self) {
        if !self.has_terminal {
            self.model.screen.y = self.cursor_rows().end - 1;
        }
        let y = self.model.screen.y;
        // fish moves down its wrapped command line with line feeds, which would break the line.
        let was_joined = y + 1 < self.model.rows() && is_joined(&self.model, y + 1);
        self.model.screen.rows[y].ended = true;
        self.model.control(b'\n', 0);
        if was_joined && self.model.screen.y > y {
            self.model.screen.rows[y + 1].continues = true;
        }
    }

    fn erase_in_line(&mut self, csi: &Csi) {
        if !self.has_terminal && csi.param(0) != 1 {
            let rows = self.cursor_rows();
            if csi.param(0) == 2 {
                self.model.screen.y = rows.start;
            }
            for row in self.model.screen.rows.range_mut(self.model.screen.y + 1..rows.end) {
                row.reset(Cell::EMPTY, self.model.cols);
            }
        }
        let y = self.model.screen.y;
        let row = &self.model.screen.rows[y];
        // zsh and readline wrap a command line by writing a space, which zsh then erases.
        let is_forced_wrap = row.continues && matches!(row.used(), [cell] if cell.is_space());
        self.model.csi(csi, 0..0);
        self.model.screen.rows[y].continues |= is_forced_wrap;
    }
}
