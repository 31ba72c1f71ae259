//! Values that describe a terminal and a place in its output.

use std::fmt;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

/// A place in a session's output: the number of raw bytes before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Offset(pub u64);

impl Offset {
    /// An offset from a stored file, unless it is more than any program could have written. That
    /// is damage, and sums with it would overflow.
    pub fn stored(bytes: u64) -> Option<Offset> {
        (bytes < 1 << 62).then_some(Offset(bytes))
    }

    /// The number of bytes from `earlier` to here; zero if `earlier` is later.
    pub fn since(self, earlier: Offset) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The offset `bytes` before this one, or the start of the output.
    pub fn back(self, bytes: u64) -> Offset {
        Offset(self.0.saturating_sub(bytes))
    }
}

impl Add<usize> for Offset {
    type Output = Offset;

    fn add(self, bytes: usize) -> Offset {
        Offset(self.0.saturating_add(bytes as u64))
    }
}

impl AddAssign<usize> for Offset {
    fn add_assign(&mut self, bytes: usize) {
        *self = *self + bytes;
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A terminal's size in cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Size {
    /// Width.
    pub cols: u16,
    /// Height.
    pub rows: u16,
}

impl Size {
    /// The size of a session whose creator has no terminal.
    pub const DEFAULT: Size = Size { cols: 120, rows: 40 };
    /// The smallest screen: a wide character needs two columns.
    pub const MIN: Size = Size { cols: 2, rows: 1 };
    /// The largest screen, which bounds the model's memory and the work of one sequence.
    pub const MAX: Size = Size { cols: 1000, rows: 500 };

    /// The nearest size that a session can have, or `None` if a side is zero, which is how a
    /// terminal says that it does not know its size.
    pub fn usable(self) -> Option<Size> {
        (self.cols > 0 && self.rows > 0).then(|| Size {
            cols: self.cols.clamp(Size::MIN.cols, Size::MAX.cols),
            rows: self.rows.clamp(Size::MIN.rows, Size::MAX.rows),
        })
    }

    /// The part of a screen of size `screen` that this one can show, unless that is all of it.
    pub fn crop(self, screen: Size) -> Option<Size> {
        let part = Size { cols: self.cols.min(screen.cols), rows: self.rows.min(screen.rows) };
        (part != screen).then_some(part)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.cols, self.rows)
    }
}

/// Where the cursor is, counted from zero at the top left of the screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// Row.
    pub row: u16,
    /// Column.
    pub col: u16,
    /// Whether the program shows it.
    pub visible: bool,
}

/// A colour: red, green, blue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rgb(pub u8, pub u8, pub u8);

/// What a real terminal said of itself, so that the host can answer queries as it would.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Theme {
    /// The default text colour.
    pub foreground: Option<Rgb>,
    /// The default background colour.
    pub background: Option<Rgb>,
    /// The width and height of one cell, in pixels.
    pub cell: Option<(u16, u16)>,
}

/// The modes that decide which bytes a key or a paste sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputModes {
    /// DECCKM: cursor keys send `ESC O`.
    pub application_cursor: bool,
    /// DECKPAM: the keypad sends `ESC O`.
    pub application_keypad: bool,
    /// Mode 2004: a paste comes between markers.
    pub bracketed_paste: bool,
    /// xterm's modifyOtherKeys level, 0 to 2.
    pub modify_other_keys: u8,
    /// The kitty keyboard flags in force.
    pub kitty_flags: u8,
}
