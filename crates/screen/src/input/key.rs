//! Keys and their names.

use std::fmt;
use std::str::FromStr;

// The modifiers, as xterm and kitty number them.
pub(super) const SHIFT: u8 = 1;
pub(super) const ALT: u8 = 2;
pub(super) const CTRL: u8 = 4;

pub(super) const ENTER: char = '\r';
pub(super) const TAB: char = '\t';
pub(super) const ESCAPE: char = '\x1b';
pub(super) const BACKSPACE: char = '\x7f';

/// A key without its modifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Code {
    /// A key that sends a character. Letters are in lower case.
    Char(char),
    /// A key that sends a sequence that ends in this letter.
    Letter(u8),
    /// A key that sends this number and a tilde.
    Tilde(u16),
}

/// The first name of a key is the one that is shown.
const NAMES: [(&str, Code); 37] = [
    ("Enter", Code::Char(ENTER)),
    ("Return", Code::Char(ENTER)),
    ("Tab", Code::Char(TAB)),
    ("Esc", Code::Char(ESCAPE)),
    ("Escape", Code::Char(ESCAPE)),
    ("Space", Code::Char(' ')),
    ("Backspace", Code::Char(BACKSPACE)),
    ("BSpace", Code::Char(BACKSPACE)),
    ("Up", Code::Letter(b'A')),
    ("Down", Code::Letter(b'B')),
    ("Right", Code::Letter(b'C')),
    ("Left", Code::Letter(b'D')),
    ("End", Code::Letter(b'F')),
    ("Home", Code::Letter(b'H')),
    ("Insert", Code::Tilde(2)),
    ("Ins", Code::Tilde(2)),
    ("Delete", Code::Tilde(3)),
    ("Del", Code::Tilde(3)),
    ("DC", Code::Tilde(3)),
    ("PageUp", Code::Tilde(5)),
    ("PgUp", Code::Tilde(5)),
    ("PPage", Code::Tilde(5)),
    ("PageDown", Code::Tilde(6)),
    ("PgDn", Code::Tilde(6)),
    ("NPage", Code::Tilde(6)),
    ("F1", Code::Letter(b'P')),
    ("F2", Code::Letter(b'Q')),
    ("F3", Code::Letter(b'R')),
    ("F4", Code::Letter(b'S')),
    ("F5", Code::Tilde(15)),
    ("F6", Code::Tilde(17)),
    ("F7", Code::Tilde(18)),
    ("F8", Code::Tilde(19)),
    ("F9", Code::Tilde(20)),
    ("F10", Code::Tilde(21)),
    ("F11", Code::Tilde(23)),
    ("F12", Code::Tilde(24)),
];

const MODIFIERS: [(&str, u8); 8] = [
    ("C", CTRL),
    ("M", ALT),
    ("S", SHIFT),
    ("Ctrl", CTRL),
    ("Control", CTRL),
    ("Alt", ALT),
    ("Meta", ALT),
    ("Shift", SHIFT),
];

/// A key with its modifiers, parsed from a name such as `C-c`, `Ctrl+C`, `^C`, `M-x`, `S-Tab`,
/// `Up` or `F5`. Case matters only in a letter without Ctrl, where `X` is `S-x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(super) code: Code,
    pub(super) modifiers: u8,
}

/// A name that is not a key's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown key {name:?}: expected a character or a name such as Enter, Up, F5, C-c or M-x")]
pub struct KeyError {
    name: String,
}

impl Key {
    /// The Enter key.
    pub const ENTER: Key = Key { code: Code::Char(ENTER), modifiers: 0 };

    /// The key that types `ch`, which takes Shift if it is a capital.
    pub(super) fn for_char(ch: char, modifiers: u8) -> Key {
        let shift = if ch.is_ascii_uppercase() { SHIFT } else { 0 };
        Key { code: Code::Char(ch.to_ascii_lowercase()), modifiers: modifiers | shift }
    }
}

fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(name: &str) -> Result<Key, KeyError> {
        let (mut rest, mut modifiers) = match name.strip_prefix('^') {
            Some(rest) if !rest.is_empty() => (rest, CTRL),
            _ => (name, 0),
        };
        while let Some((prefix, after)) = rest.split_once(['-', '+'])
            && let Some(modifier) = look_up(&MODIFIERS, prefix)
        {
            rest = after;
            modifiers |= modifier;
        }
        let key = match rest.parse::<char>() {
            Ok(ch) if ch.is_control() => None,
            Ok(ch) if modifiers & CTRL != 0 => {
                Some(Key::for_char(ch.to_ascii_lowercase(), modifiers))
            }
            Ok(ch) => Some(Key::for_char(ch, modifiers)),
            Err(_) if rest.eq_ignore_ascii_case("BTab") => {
                Some(Key::for_char(TAB, modifiers | SHIFT))
            }
            Err(_) => look_up(&NAMES, rest).map(|code| Key { code, modifiers }),
        };
        key.ok_or_else(|| KeyError { name: name.to_owned() })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (prefix, _) in MODIFIERS[..3].iter().filter(|(_, bit)| self.modifiers & bit != 0) {
            write!(f, "{prefix}-")?;
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => f.write_str(name),
            (None, Code::Char(ch)) => write!(f, "{ch}"),
            (None, code) => write!(f, "{code:?}"),
        }
    }
}
