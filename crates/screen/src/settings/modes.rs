//! The modes of a terminal, shared by the model, which replays them, and the undo tracker.

use crate::parse::csi::Csi;
use crate::put;

pub(crate) const APPLICATION_CURSOR: u16 = 1;
pub(crate) const ORIGIN: u16 = 6;
pub(crate) const AUTOWRAP: u16 = 7;
pub(crate) const CURSOR_VISIBLE: u16 = 25;
pub(crate) const REVERSE_WRAP: u16 = 45;
pub(crate) const APPLICATION_KEYPAD: u16 = 66;
const FOCUS: u16 = 1004;
pub(crate) const BRACKETED_PASTE: u16 = 2004;
pub(crate) const SYNCHRONIZED: u16 = 2026;

/// The private modes that are simply on or off.
const SWITCHES: [u16; 17] = [
    APPLICATION_CURSOR,
    5, // reverse video
    ORIGIN,
    AUTOWRAP,
    12, // blinking cursor
    CURSOR_VISIBLE,
    REVERSE_WRAP,
    APPLICATION_KEYPAD,
    67, // the backspace key sends BS
    FOCUS,
    1007, // the wheel sends cursor keys on the alternate screen
    1034, // Meta sets the eighth bit
    1036, // Meta sends ESC
    1039, // Alt sends ESC
    BRACKETED_PASTE,
    SYNCHRONIZED,
    2031, // report changes between dark and light
];
/// What the mouse reports; one is in force at a time.
const MOUSE_EVENTS: [u16; 4] = [9, 1000, 1002, 1003];
/// How the mouse's reports are encoded.
const MOUSE_ENCODINGS: [u16; 4] = [1005, 1006, 1015, 1016];
/// A kitty keyboard stack drops its oldest entry past this depth.
pub(crate) const MAX_KITTY_DEPTH: usize = 16;

/// The bit of a switch; zero for any other mode.
const fn bit(mode: u16) -> u32 {
    let mut index = 0;
    while index < SWITCHES.len() {
        if SWITCHES[index] == mode {
            return 1 << index;
        }
        index += 1;
    }
    0
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Modes {
    switches: u32,
    mouse: Option<u16>,
    /// In the order of setting: a terminal uses the last one that it knows.
    mouse_encodings: Vec<u16>,
    /// The modes that XTSAVE has saved, each with its state.
    saved: Vec<(u16, bool)>,
    pub insert: bool,
    pub newline: bool,
    pub modify_other_keys: u8,
    /// The parameter of DECSCUSR; zero is the user's own choice.
    pub cursor_shape: u16,
}

impl Default for Modes {
    fn default() -> Modes {
        Modes {
            switches: bit(AUTOWRAP) | bit(CURSOR_VISIBLE),
            mouse: None,
            mouse_encodings: Vec::new(),
            saved: Vec::new(),
            insert: false,
            newline: false,
            modify_other_keys: 0,
            cursor_shape: 0,
        }
    }
}

impl Modes {
    /// Whether the switch `MODE` is on.
    #[inline]
    pub fn on<const MODE: u16>(&self) -> bool {
        self.switches & const { bit(MODE) } != 0
    }

    /// The state of a private mode, if it is a switch or a mouse mode.
    pub fn get(&self, mode: u16) -> Option<bool> {
        if MOUSE_EVENTS.contains(&mode) {
            Some(self.mouse == Some(mode))
        } else if MOUSE_ENCODINGS.contains(&mode) {
            Some(self.mouse_encodings.contains(&mode))
        } else {
            (bit(mode) != 0).then(|| self.switches & bit(mode) != 0)
        }
    }

    pub fn set(&mut self, mode: u16, on: bool) {
        if MOUSE_EVENTS.contains(&mode) {
            self.mouse = on.then_some(mode);
        } else if MOUSE_ENCODINGS.contains(&mode) {
            // 1006 (cells) and 1016 (pixels) are two forms of the SGR encoding, so setting or
            // resetting either ends the other.
            let is_sgr = |mode| matches!(mode, 1006 | 1016);
            self.mouse_encodings.retain(|old| *old != mode && !(is_sgr(*old) && is_sgr(mode)));
            if on {
                self.mouse_encodings.push(mode);
            }
        } else if on {
            self.switches |= bit(mode);
        } else {
            self.switches &= !bit(mode);
        }
    }

    /// Follows a control sequence, other than DECSET and DECRST, that may change a mode.
    pub fn follow(&mut self, csi: &Csi) {
        let params = csi.params();
        match csi.name() {
            (0, 0, last @ (b'h' | b'l')) => {
                if params.contains(&4) {
                    self.insert = last == b'h';
                }
                if params.contains(&20) {
                    self.newline = last == b'h';
                }
            }
            (0, b' ', b'q') if csi.param(0) <= 6 => self.cursor_shape = csi.param(0),
            (b'>', 0, b'm') if params == [0] || csi.param(0) == 4 => {
                self.modify_other_keys = csi.param(1).min(2) as u8;
            }
            (b'>', 0, b'n') if csi.param(0) == 4 => self.modify_other_keys = 0,
            (b'?', 0, b's') => {
                for &mode in params.iter().filter(|mode| **mode != ORIGIN) {
                    self.saved.retain(|(old, _)| *old != mode);
                    if let Some(on) = self.get(mode) {
                        self.saved.push((mode, on));
                    }
                }
            }
            (b'?', 0, b'r') => {
                for mode in params {
                    if let Some(&(mode, on)) = self.saved.iter().find(|(old, _)| old == mode) {
                        self.set(mode, on);
                    }
                }
            }
            _ => {}
        }
    }

    /// DECSTR.
    pub fn soft_reset(&mut self) {
        let off = [
            APPLICATION_CURSOR,
            ORIGIN,
            REVERSE_WRAP,
            APPLICATION_KEYPAD,
            FOCUS,
            BRACKETED_PASTE,
            SYNCHRONIZED,
        ];
        for mode in off {
            self.set(mode, false);
        }
        self.switches |= Modes::default().switches;
        self.insert = false;
        self.modify_other_keys = 0;
        self.cursor_shape = 0;
    }

    /// Every mode away from its default, for an undo that does not know which were changed.
    pub fn all_changed() -> Modes {
        Modes {
            // Meta and the wheel are left alone: their defaults are the user's to choose.
            switches: !Modes::default().switches & !(bit(1007) | bit(1034) | bit(1036) | bit(1039)),
            mouse: Some(1000),
            mouse_encodings: MOUSE_ENCODINGS.to_vec(),
            saved: Vec::new(),
            insert: true,
            newline: true,
            modify_other_keys: 2,
            cursor_shape: 1,
        }
    }

    /// Writes what gives a terminal in its default modes the same XTSAVE memory.
    pub fn write_saved(&self, out: &mut Vec<u8>) {
        let default = Modes::default();
        for &(mode, on) in &self.saved {
            if default.get(mode) == Some(on) {
                put!(out, "\x1b[?{mode}s");
            } else {
                put!(out, "\x1b[?{mode}{}\x1b[?{mode}s\x1b[?{mode}{}", letter(on), letter(!on));
            }
        }
    }

    /// Writes what takes a terminal from these modes to `to`. Origin mode, which moves the cursor,
    /// is left to the caller.
    pub fn write_change(&self, to: &Modes, out: &mut Vec<u8>) {
        let mut changes = Vec::new();
        for mode in SWITCHES.into_iter().filter(|mode| self.get(*mode) != to.get(*mode)) {
            let on = to.switches & bit(mode) != 0;
            match mode {
                ORIGIN => {}
                // More terminals know this form than mode 66.
                APPLICATION_KEYPAD => out.extend_from_slice(if on { b"\x1b=" } else { b"\x1b>" }),
                _ => changes.push((mode, on)),
            }
        }
        if self.mouse != to.mouse {
            match to.mouse {
                Some(mode) => changes.push((mode, true)),
                // Some terminals keep a flag for each mouse mode, and programs often set several.
                None => changes.extend(MOUSE_EVENTS.map(|mode| (mode, false))),
            }
        }
        if self.mouse_encodings != to.mouse_encodings {
            changes.extend(self.mouse_encodings.iter().map(|mode| (*mode, false)));
            changes.extend(to.mouse_encodings.iter().map(|mode| (*mode, true)));
        }
        for (mode, on) in changes {
            put!(out, "\x1b[?{mode}{}", letter(on));
        }
        for (mode, from, to) in [(4, self.insert, to.insert), (20, self.newline, to.newline)] {
            if from != to {
                put!(out, "\x1b[{mode}{}", letter(to));
            }
        }
        if self.modify_other_keys != to.modify_other_keys {
            match to.modify_other_keys {
                0 => out.extend_from_slice(b"\x1b[>4m"),
                level => put!(out, "\x1b[>4;{level}m"),
            }
        }
        if self.cursor_shape != to.cursor_shape {
            put!(out, "\x1b[{} q", to.cursor_shape);
        }
    }
}

fn letter(on: bool) -> char {
    if on { 'h' } else { 'l' }
}

/// The kitty keyboard flags of one screen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct KittyStack {
    /// The flags while nothing is pushed.
    base: u8,
    pushed: Vec<u8>,
}

impl KittyStack {
    pub fn flags(&self) -> u8 {
        self.pushed.last().copied().unwrap_or(self.base)
    }

    /// Follows a control sequence that ends in `u`.
    pub fn follow(&mut self, csi: &Csi) {
        let flags = csi.param(0) as u8 & 0x1f;
        match csi.private {
            b'>' => {
                if self.pushed.len() == MAX_KITTY_DEPTH {
                    self.pushed.remove(0);
                }
                self.pushed.push(flags);
            }
            b'<' => match self.pushed.len().checked_sub(csi.count(0)) {
                Some(depth) => self.pushed.truncate(depth),
                None => *self = KittyStack::default(),
            },
            b'=' => {
                let current = self.pushed.last_mut().unwrap_or(&mut self.base);
                match csi.count(1) {
                    1 => *current = flags,
                    2 => *current |= flags,
                    3 => *current &= !flags,
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// Writes what builds this stack.
    pub fn write(&self, out: &mut Vec<u8>) {
        if self.base != 0 {
            put!(out, "\x1b[={}u", self.base);
        }
        for flags in &self.pushed {
            put!(out, "\x1b[>{flags}u");
        }
    }

    /// Writes what empties a terminal's copy of this stack.
    pub fn write_undo(&self, out: &mut Vec<u8>) {
        if !self.pushed.is_empty() {
            put!(out, "\x1b[<{}u", self.pushed.len());
        }
        if self.base != 0 {
            out.extend_from_slice(b"\x1b[=0u");
        }
    }
}
