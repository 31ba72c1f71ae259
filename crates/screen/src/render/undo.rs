//! Puts a user's terminal back as it was, without a full reset.

use std::ops::Range;

use ptyhost_protocol::Size;

use crate::model::TAB_WIDTH;
use crate::parse::csi::Csi;
use crate::parse::grammar::split;
use crate::parse::skim::Skimmed;
use crate::parse::token::{Sequence, Sink, Skimmer, Tokenizer};
use crate::put;
use crate::settings::charset::Charsets;
use crate::settings::modes::{self, KittyStack, MAX_KITTY_DEPTH, Modes};
use crate::settings::palette::Palette;
use crate::settings::title::Titles;

/// Modes that the model does not have but some terminals do: side margins, grapheme clusters,
/// resize reports and Windows' key records.
const UNMODELLED_MODES: [u16; 4] = [69, 2027, 2048, 9001];

/// Ends any sequence: CAN, then ST, since not every terminal lets CAN end a string.
const CANCEL: &[u8] = b"\x18\x1b\\";

/// Follows all that is written to a terminal, to undo what it set.
#[derive(Debug, Default)]
pub struct Undo {
    tokenizer: Tokenizer,
    changes: Changes,
}

#[derive(Debug, Default)]
struct Changes {
    modes: Modes,
    unmodelled: [bool; UNMODELLED_MODES.len()],
    /// The mode that switched to the alternate screen, while it is shown.
    alternate: Option<u16>,
    /// The primary screen's, then the alternate one's.
    screens: [ScreenChanges; 2],
    rendition: Rendition,
    link: bool,
    pointer: bool,
    palette: Palette,
    titles: Titles,
}

#[derive(Debug, Default)]
struct ScreenChanges {
    kitty: KittyStack,
    margins: bool,
    tabs: bool,
    saved: Rendition,
}

/// What saving and restoring the cursor carries with it.
#[derive(Clone, Copy, Debug, Default)]
struct Rendition {
    styled: bool,
    protected: bool,
    origin: bool,
    charsets: Charsets,
}

impl Undo {
    /// Follows the next bytes written to the terminal.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.tokenizer.skim(bytes, &mut self.changes);
    }

    /// The bytes that undo all that was fed, after which tracking starts afresh. They leave the
    /// cursor where it is, except that leaving the alternate screen restores it as usual.
    pub fn take(&mut self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.tokenizer.unfinished() > 0 {
            out.extend_from_slice(CANCEL);
            // A string that lacks only the last byte of its terminator takes effect all the same.
            self.feed(CANCEL);
        }
        let finished = std::mem::take(self);
        finished.changes.write_undo(&mut out);
        out
    }

    /// The bytes that undo whatever a program may have set, for when that is not known.
    pub fn everything() -> Vec<u8> {
        let mut out = CANCEL.to_vec();
        let kitty = format!("\x1b[<{MAX_KITTY_DEPTH}u\x1b[=0u");
        // Leaving the alternate screen restores the saved cursor. Entering it first saves the
        // cursor, so a terminal that is on the primary screen keeps its cursor in place.
        put!(out, "{kitty}\x1b[?1049h{kitty}\x1b[r\x1b[?1049l{kitty}");
        put!(out, "\x1b[m\x1b(B\x1b)B\x1b*B\x1b+B\x0f\x1b]104\x1b\\");
        for osc in [110, 111, 112, 117, 119] {
            put!(out, "\x1b]{osc}\x1b\\");
        }
        let changes = Changes {
            modes: Modes::all_changed(),
            unmodelled: [true; UNMODELLED_MODES.len()],
            screens: [
                ScreenChanges { margins: true, tabs: true, ..Default::default() },
                Default::default(),
            ],
            rendition: Rendition { protected: true, origin: true, ..Rendition::default() },
            link: true,
            ..Changes::default()
        };
        changes.write_undo(&mut out);
        out
    }
}

impl Changes {
    fn screen(&mut self) -> &mut ScreenChanges {
        &mut self.screens[usize::from(self.alternate.is_some())]
    }

    fn save_cursor(&mut self) {
        self.screen().saved = self.rendition;
    }

    fn restore_cursor(&mut self) {
        self.rendition = self.screen().saved;
    }

    fn set_mode(&mut self, mode: u16, on: bool) {
        if on && matches!(mode, 1048 | 1049) {
            self.save_cursor();
        }
        match mode {
            modes::ORIGIN => self.rendition.origin = on,
            47 | 1047 | 1049 => self.alternate = on.then(|| self.alternate.unwrap_or(mode)),
            _ => self.modes.set(mode, on),
        }
        if !on && matches!(mode, 1048 | 1049) {
            self.restore_cursor();
        }
        if let Some(index) = UNMODELLED_MODES.iter().position(|unmodelled| *unmodelled == mode) {
            self.unmodelled[index] = on;
        }
    }

    fn write_undo(mut self, out: &mut Vec<u8>) {
        // The alternate screen's kitty stack can be emptied only while that screen is shown.
        if self.alternate.is_none() && self.screens[1].kitty != KittyStack::default() {
            out.extend_from_slice(b"\x1b[?1049h");
            self.save_cursor();
            self.alternate = Some(1049);
        }
        let [primary, alternate] = &self.screens;
        let mut current = self.rendition;
        if let Some(mode) = self.alternate {
            alternate.kitty.write_undo(out);
            put!(out, "\x1b[?{mode}l");
            if mode == 1049 {
                // Leaving restores the saved rendition, but terminals differ in how much of it. So
                // both the current rendition and the saved one are undone.
                current.write_undo(out);
                current =
                    Rendition { origin: current.origin || primary.saved.origin, ..primary.saved };
            }
        }
        primary.kitty.write_undo(out);
        current.write_undo(out);
        for (mode, on) in UNMODELLED_MODES.iter().zip(self.unmodelled) {
            if on {
                put!(out, "\x1b[?{mode}l");
            }
        }
        // Most terminals have one set of margins and tab stops for both screens.
        let margins = primary.margins || alternate.margins;
        let tabs = primary.tabs || alternate.tabs;
        write_layout_undo(margins, tabs, current.origin, out);
        if self.link {
            out.extend_from_slice(b"\x1b]8;;\x1b\\");
        }
        if self.pointer {
            out.extend_from_slice(b"\x1b]22;\x1b\\");
        }
        self.palette.write_undo(out);
        self.titles.write_undo(out);
        self.modes.write_change(&Modes::default(), out);
    }
}

/// Undoes what cannot be undone without moving the cursor, and brings the cursor back.
fn write_layout_undo(margins: bool, tabs: bool, origin: bool, out: &mut Vec<u8>) {
    if !(margins || tabs || origin) {
        return;
    }
    out.extend_from_slice(b"\x1b7");
    if margins {
        out.extend_from_slice(b"\x1b[r");
    }
    if tabs {
        // Few terminals have DECST8C, which restores the usual stops, so each stop is set. Steps
        // past the edge set a stop in the last column, where a tab would stop anyway. That stop is
        // cleared again, since it would be wrong once the terminal is widened.
        out.extend_from_slice(b"\x1b[3g\r");
        for _ in 0..usize::from(Size::MAX.cols) / TAB_WIDTH {
            put!(out, "\x1b[{TAB_WIDTH}C\x1bH");
        }
        out.extend_from_slice(b"\x1b[g");
    }
    if origin {
        // DECRC would bring origin mode back, and resetting it homes the cursor. A soft reset does
        // neither, but forgets the saved cursor, so it comes last.
        out.extend_from_slice(b"\x1b8\x1b[!p\x1b[?7h");
    } else {
        out.extend_from_slice(b"\x1b8");
    }
}

impl Rendition {
    /// Origin mode is left to [`write_layout_undo`].
    fn write_undo(&self, out: &mut Vec<u8>) {
        if self.styled {
            out.extend_from_slice(b"\x1b[m");
        }
        if self.protected {
            out.extend_from_slice(b"\x1b[\"q");
        }
        self.charsets.write_change(&Charsets::default(), out);
    }
}

impl Skimmer for Changes {
    fn skim(&mut self, skimmed: &Skimmed<'_>, _: u64) -> bool {
        if !self.rendition.charsets.g0_is_ascii() {
            return false;
        }
        skimmed.sgrs_backwards(|sgr| {
            self.csi(sgr, 0..0);
            false
        });
        true
    }
}

impl Sink for Changes {
    #[inline(always)]
    fn text(&mut self, _: &[u8]) {}

    #[inline(always)]
    fn control(&mut self, byte: u8, _: u64) {
        self.rendition.charsets.shift(byte);
    }

    #[inline(always)]
    fn csi(&mut self, csi: &Csi, _: Range<u64>) {
        match csi.name() {
            (0, 0, b'm') => self.rendition.styled = csi.params() != [0],
            (0, 0, b'@'..=b'Z') => {}
            (0, 0, b'r') => self.screen().margins = csi.count(0) > 1 || csi.param(1) > 0,
            (0, 0, b'g') => self.screen().tabs = true,
            (0, 0, b's') => self.save_cursor(),
            (0, 0, b'u') => self.restore_cursor(),
            (0, 0, b't') => self.titles.follow(csi),
            (_, 0, b'u') => self.screen().kitty.follow(csi),
            (b'?', 0, b'h' | b'l') => {
                for &mode in csi.params() {
                    self.set_mode(mode, csi.last == b'h');
                }
            }
            (0, b'"', b'q') => self.rendition.protected = csi.param(0) == 1,
            // Terminals differ on which modes a soft reset clears, so the modes are still undone.
            (0, b'!', b'p') => {
                self.rendition = Rendition::default();
                self.screen().saved = Rendition::default();
            }
            _ => self.modes.follow(csi),
        }
    }

    fn sequence(&mut self, sequence: Sequence<'_>, _: Range<u64>) {
        match sequence {
            Sequence::Esc(0, b'7') => self.save_cursor(),
            Sequence::Esc(0, b'8') => self.restore_cursor(),
            Sequence::Esc(0, b'H') => self.screen().tabs = true,
            Sequence::Esc(0, last @ (b'=' | b'>')) => {
                self.modes.set(modes::APPLICATION_KEYPAD, last == b'=');
            }
            Sequence::Esc(0, b'c') => {
                let old = std::mem::take(self);
                self.palette = old.palette;
                self.titles = old.titles;
            }
            Sequence::Esc(intermediate, last) => self.rendition.charsets.escape(intermediate, last),
            Sequence::Osc { number: 8, body, .. } => self.link = !split(body, b';').1.is_empty(),
            Sequence::Osc { number: 22, body, .. } => self.pointer = !body.is_empty(),
            Sequence::Osc { number, body, .. } => self.palette.follow(number, body),
            Sequence::Dcs(_) | Sequence::Apc(_) | Sequence::Ignored => {}
        }
    }
}
