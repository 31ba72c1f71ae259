//! Which control or sequence does what.

use std::ops::Range;

use super::Model;
use crate::grid::style::PenChange;
use crate::parse::csi::Csi;
use crate::parse::token::{BS, DEL, FF, Sequence, Sink, VT};
use crate::parse::unicode::printable;
use crate::settings::modes::{APPLICATION_KEYPAD, ORIGIN};

/// A longer address in OSC 7 is cut.
const MAX_DIRECTORY_BYTES: usize = 2048;

impl Sink for Model {
    #[inline(always)]
    fn text(&mut self, text: &[u8]) {
        self.print(text);
    }

    #[inline(always)]
    fn control(&mut self, byte: u8, _: u64) {
        match byte {
            b'\r' => self.screen.x = 0,
            b'\n' | VT | FF => self.line_feed(),
            b'\t' => self.tab_forward(1),
            BS => self.backspace(),
            DEL => return,
            _ => self.charsets.shift(byte),
        }
        self.just_printed = false;
    }

    #[inline(always)]
    fn csi(&mut self, csi: &Csi, _: Range<u64>) {
        match csi.name() {
            (0, 0, b'm') => self.pen = PenChange::of(csi).apply(self.pen),
            (0, 0, b'H' | b'f') => self.move_to(csi.count(1) - 1, self.origin() + csi.count(0) - 1),
            (0, 0, b'K') => self.erase_in_line(csi.param(0), false),
            _ => self.other_csi(csi),
        }
        self.just_printed = false;
    }

    fn sequence(&mut self, sequence: Sequence<'_>, _: Range<u64>) {
        match sequence {
            Sequence::Esc(intermediate, last) => self.escape(intermediate, last),
            Sequence::Osc { number, body, .. } => self.osc(number, body),
            Sequence::Dcs(_) | Sequence::Apc(_) | Sequence::Ignored => {}
        }
        self.just_printed = false;
    }
}

impl Model {
    fn other_csi(&mut self, csi: &Csi) {
        if csi.private == 0 && csi.intermediate == 0 {
            self.standard_csi(csi);
        } else {
            self.extended_csi(csi);
        }
        if self.screen.x == self.cols {
            self.anchor_pending_wrap();
        }
    }

    /// A control sequence with no private marker and no intermediate byte.
    fn standard_csi(&mut self, csi: &Csi) {
        let count = csi.count(0);
        let pen = self.pen;
        let cols = self.cols;
        let x = self.screen.x.min(cols - 1);
        let y = self.screen.y;
        match csi.last {
            b'A' => self.move_up(x, count),
            b'B' => self.move_down(x, count),
            b'C' | b'a' => self.move_to(x + count, y),
            b'D' => self.move_to(x.saturating_sub(count), y),
            b'E' => self.move_down(0, count),
            b'F' => self.move_up(0, count),
            b'G' | b'`' => self.move_to(count - 1, y),
            b'd' => self.move_to(x, self.origin() + count - 1),
            b'e' => self.move_to(x, y + count),
            b'I' => self.tab_forward(count),
            b'Z' => self.tab_back(count),
            b'J' => self.erase_in_display(csi.param(0), false),
            b'L' => self.shift_lines(Model::scroll_down, count),
            b'M' => self.shift_lines(Model::scroll_up, count),
            b'S' => self.scroll_up(self.screen.top, count),
            // With more parameters, `T` starts highlight tracking of the mouse.
            b'T' if csi.params().len() == 1 => self.scroll_down(self.screen.top, count),
            b'@' => self.row_to_edit().insert(x, count, pen.background(), cols),
            b'P' => self.row_to_edit().delete(x, count, pen, cols),
            b'X' => self.row_to_edit().erase(x..cols.min(x + count), pen),
            b'b' if self.just_printed => self.repeat(count),
            b'g' if csi.param(0) == 0 => self.set_tab_stop(false),
            b'g' if csi.param(0) == 3 => self.screen.tabs = Some(vec![false; cols]),
            b'r' => self.set_margins(count, csi.param(1).into()),
            b's' => self.save_cursor(),
            b'u' => self.restore_cursor(),
            b't' => self.titles.follow(csi),
            _ => {
                self.modes.follow(csi);
                self.modes.newline |= self.always_newline;
            }
        }
    }

    fn extended_csi(&mut self, csi: &Csi) {
        match csi.name() {
            (b'?', 0, b'h' | b'l') => {
                for &mode in csi.params() {
                    self.set_mode(mode, csi.last == b'h');
                }
            }
            (b'?', 0, b'J') => self.erase_in_display(csi.param(0), true),
            (b'?', 0, b'K') => self.erase_in_line(csi.param(0), true),
            (b'?', 0, b'W') if csi.param(0) == 5 => self.screen.tabs = None,
            (_, 0, b'u') => self.screen.kitty.follow(csi),
            (0, b' ', b'@') => self.shift_columns(0, csi.count(0), false),
            (0, b' ', b'A') => self.shift_columns(0, csi.count(0), true),
            (0, b'\'', b'}') => self.shift_columns(self.screen.x, csi.count(0), true),
            (0, b'\'', b'~') => self.shift_columns(self.screen.x, csi.count(0), false),
            (0, b'!', b'p') => self.soft_reset(),
            (0, b'"', b'q') if csi.param(0) <= 2 => {
                self.pen = self.pen.with_protection(csi.param(0) == 1);
            }
            _ => self.modes.follow(csi),
        }
    }

    fn set_mode(&mut self, mode: u16, on: bool) {
        self.modes.set(mode, on);
        match (mode, on) {
            (ORIGIN, _) => self.move_to(0, 0),
            (47 | 1047, _) => self.switch_screen(mode, on),
            (1048, true) => self.save_cursor(),
            (1048, false) => self.restore_cursor(),
            (1049, true) => {
                self.save_cursor();
                self.switch_screen(mode, true);
            }
            (1049, false) => {
                self.switch_screen(mode, false);
                self.restore_cursor();
            }
            _ => {}
        }
    }

    fn escape(&mut self, intermediate: u8, last: u8) {
        match (intermediate, last) {
            (0, b'7') => self.save_cursor(),
            (0, b'8') => self.restore_cursor(),
            (0, b'D') => self.index(),
            (0, b'E') => {
                self.screen.x = 0;
                self.index();
            }
            (0, b'H') => self.set_tab_stop(true),
            (0, b'M') => self.reverse_index(),
            (0, b'=' | b'>') => self.modes.set(APPLICATION_KEYPAD, last == b'='),
            (0, b'c') => self.full_reset(),
            (b'#', b'8') => self.fill_with_test_pattern(),
            _ => self.charsets.escape(intermediate, last),
        }
    }

    fn osc(&mut self, number: u16, body: &[u8]) {
        match number {
            0..=2 => self.titles.set(number, body),
            7 => self.directory = Some(printable(body, MAX_DIRECTORY_BYTES)),
            8 => {
                self.pen = self.extras.follow_link(self.pen, body);
                if self.extras.needs_collection() {
                    self.collect_extras();
                }
            }
            _ => self.palette.follow(number, body),
        }
    }
}
