//! The bytes of a key in the three encodings: the legacy one, xterm's modifyOtherKeys and kitty's.

use ptyhost_protocol::InputModes;

use super::RELEASE;
use super::key::{ALT, BACKSPACE, CTRL, Code, ENTER, ESCAPE, Key, SHIFT, TAB};
use crate::parse::csi::Csi;

// Kitty's flags.
const DISAMBIGUATE: u8 = 1;
const ALTERNATE_KEYS: u8 = 4;
const ALL_KEYS: u8 = 8;
const WITH_TEXT: u8 = 16;
/// Kitty reports Caps Lock and Num Lock as modifiers.
const LOCKS: u16 = 64 | 128;
/// Kitty's number for F3, whose letter would be taken for a cursor report.
const KITTY_F3: u16 = 13;

impl Key {
    /// What a terminal in `modes` sends when the key is pressed.
    pub fn encode(self, modes: InputModes) -> Vec<u8> {
        let kitty = modes.kitty_flags & (DISAMBIGUATE | ALL_KEYS) != 0;
        let parameter = self.modifiers + 1;
        let text = match (self.code, self.modifiers) {
            (Code::Char(ch), _) if kitty => self.kitty(ch, modes.kitty_flags),
            (Code::Char(ch), _) if self.uses_modify_other_keys(ch, modes.modify_other_keys) => {
                format!("\x1b[27;{parameter};{}~", u32::from(self.shifted(ch)))
            }
            (Code::Char(ch), _) => self.legacy(ch),
            (Code::Letter(b'R'), _) if kitty => {
                return Key { code: Code::Tilde(KITTY_F3), ..self }.encode(modes);
            }
            (Code::Letter(letter), 0) => {
                let single_shift = !kitty && (modes.application_cursor || letter >= b'P');
                format!("\x1b{}{}", if single_shift { 'O' } else { '[' }, char::from(letter))
            }
            (Code::Letter(letter), _) => format!("\x1b[1;{parameter}{}", char::from(letter)),
            (Code::Tilde(number), 0) => format!("\x1b[{number}~"),
            (Code::Tilde(number), _) => format!("\x1b[{number};{parameter}~"),
        };
        text.into_bytes()
    }

    fn shifted(self, ch: char) -> char {
        if self.modifiers & SHIFT != 0 { ch.to_ascii_uppercase() } else { ch }
    }

    fn legacy(self, ch: char) -> String {
        let prefix = if self.modifiers & ALT != 0 { "\x1b" } else { "" };
        match control_of(ch).filter(|_| self.modifiers & CTRL != 0) {
            _ if ch == TAB && self.modifiers & SHIFT != 0 => format!("{prefix}\x1b[Z"),
            Some(control) => format!("{prefix}{}", char::from(control)),
            None => format!("{prefix}{}", self.shifted(ch)),
        }
    }

    /// Whether modifyOtherKeys at `level` gives the key a sequence. The first level does so only
    /// where the legacy encoding would lose Ctrl or Shift.
    fn uses_modify_other_keys(self, ch: char, level: u8) -> bool {
        match (level, self.modifiers) {
            (0, _) | (_, 0) => false,
            (_, SHIFT) => ch == ENTER || (level > 1 && matches!(ch, ' ' | ESCAPE | BACKSPACE)),
            (1, _) => self.modifiers & CTRL != 0 && control_of(ch).is_none(),
            _ => true,
        }
    }

    fn kitty(self, ch: char, flags: u8) -> String {
        let is_text = !ch.is_control() && self.modifiers & !SHIFT == 0;
        // These keep their legacy bytes, so that `reset` can be typed after a program has crashed.
        let stays_legacy = self.modifiers == 0 && matches!(ch, ENTER | TAB | BACKSPACE);
        if flags & ALL_KEYS == 0 && (is_text || stays_legacy) {
            return self.legacy(ch);
        }
        let code = u32::from(ch);
        let shifted = u32::from(self.shifted(ch));
        let key = if flags & ALTERNATE_KEYS != 0 && shifted != code {
            format!("{code}:{shifted}")
        } else {
            code.to_string()
        };
        match self.modifiers + 1 {
            parameter if is_text && flags & WITH_TEXT != 0 => {
                format!("\x1b[{key};{parameter};{shifted}u")
            }
            1 => format!("\x1b[{key}u"),
            parameter => format!("\x1b[{key};{parameter}u"),
        }
    }

    /// Whether a terminal sends `csi` when this key is pressed, in any encoding.
    pub(super) fn is_pressed_in(self, csi: &Csi) -> bool {
        let keys = csi.group(0);
        let state = csi.group(1);
        let modifiers = state.first().map_or(0, |value| value.saturating_sub(1)) & !LOCKS;
        let Ok(modifiers) = u8::try_from(modifiers) else { return false };
        let types = |code: Option<&u16>, modifiers: u8| {
            let ch = code.and_then(|code| char::from_u32((*code).into()));
            ch.is_some_and(|ch| Key::for_char(ch, modifiers) == self)
        };
        let is = |code| self == Key { code, modifiers };
        match csi.name() {
            _ if state.get(1) == Some(&RELEASE) => false,
            // Kitty gives the key, what it types with Shift, and the key in its place on a US
            // keyboard.
            (0, 0, b'u') => {
                types(keys.first(), modifiers)
                    || types(keys.get(1), modifiers & !SHIFT)
                    || types(keys.get(2), modifiers)
            }
            // modifyOtherKeys gives the character typed, and typing a symbol may have taken Shift.
            (0, 0, b'~') if keys == [27] => {
                let typed = csi.group(2).first();
                let byte = typed.and_then(|code| u8::try_from(*code).ok());
                let is_symbol = byte.is_some_and(|byte| byte.is_ascii_punctuation());
                types(typed, modifiers) || (is_symbol && types(typed, modifiers & !SHIFT))
            }
            (0, 0, b'~') if keys == [KITTY_F3] => is(Code::Letter(b'R')),
            (0, 0, b'~') => is(Code::Tilde(csi.param(0))),
            (0, 0, letter) => csi.param(0) <= 1 && is(Code::Letter(letter)),
            _ => false,
        }
    }
}

/// The byte that Ctrl makes of `ch`, if it makes one.
fn control_of(ch: char) -> Option<u8> {
    match ch {
        '@'..='_' | 'a'..='z' => Some(ch as u8 & 0x1f),
        ' ' | '2' => Some(0),
        '3'..='7' => Some(ch as u8 - b'3' + 0x1b),
        '~' => Some(0x1e),
        '/' | '-' => Some(0x1f),
        '8' | '?' => Some(0x7f),
        BACKSPACE => Some(0x08),
        _ => None,
    }
}
