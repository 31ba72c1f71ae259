//! Handles what a terminal sends to a program: keys, pastes and the terminal's own reports.
//!
//! - `key`: keys and their names.
//! - `encoding`: the bytes that a key sends.
//! - `scanner`: finds the detach key and the replies to a probe in what a user's terminal sends.

mod encoding;
mod key;
mod scanner;

use ptyhost_protocol::InputModes;

pub use key::{Key, KeyError};
pub use scanner::{KeyScanner, Scanned};

use crate::parse::csi::Csi;
use crate::parse::token::{BEL, ESC};

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// The kitty event type of a key that is let go.
const RELEASE: u16 = 3;

/// The bytes that a terminal sends when `text` is pasted into it.
///
/// Each newline becomes a carriage return. If the program has asked for bracketed paste, the text
/// goes between markers and loses any end marker of its own, so it cannot break out.
pub fn paste(text: &[u8], modes: InputModes) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len() + PASTE_START.len() + PASTE_END.len());
    if modes.bracketed_paste {
        out.extend_from_slice(PASTE_START);
    }
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'\n' if text[..at].ends_with(b"\r") => {}
            b'\n' => out.push(b'\r'),
            _ => out.push(byte),
        }
        // Checking the result, not the text, also catches a marker that a removal brings together.
        if byte == b'~' && modes.bracketed_paste {
            for marker in [PASTE_END, "\u{9b}201~".as_bytes()] {
                if out.ends_with(marker) {
                    out.truncate(out.len() - marker.len());
                    break;
                }
            }
        }
    }
    if modes.bracketed_paste {
        out.extend_from_slice(PASTE_END);
    }
    out
}

/// Whether a person did something to send `input`. It is false for focus reports, a terminal's
/// replies, key releases and movements of the mouse.
pub fn is_typing(mut input: &[u8]) -> bool {
    while !input.is_empty() {
        match report_len(input) {
            Some(len) => input = &input[len..],
            None => return true,
        }
    }
    false
}

/// The length of the report that `input` begins with, if it begins with one.
fn report_len(input: &[u8]) -> Option<usize> {
    // Movement is bit 5 of the button; in the older encodings, 32 is added to that.
    let moves = |button: u16| button & 32 != 0;
    match input {
        [ESC, b'[', b'M', button, _, _, ..] => moves(button.wrapping_sub(32).into()).then_some(6),
        [ESC, b'[', rest @ ..] => {
            let mut csi = Csi::default();
            let len = csi.parse(rest)?;
            let is_report = match csi.name() {
                (0, 0, b'I' | b'O' | b'n' | b't' | b'x')
                | (b'?' | b'>', _, _)
                | (0, b'$', b'y') => true,
                (b'<', 0, b'M' | b'm') => moves(csi.param(0)),
                (0, 0, b'M') => moves(csi.param(0).wrapping_sub(32)),
                // F3 with a modifier sends the same bytes as a report of the cursor in the first
                // row. Both are taken for a report.
                (0, 0, b'R') if csi.sub_params(1).is_empty() => csi.params().len() == 2,
                _ => csi.group(1).get(1) == Some(&RELEASE),
            };
            is_report.then_some(len + 2)
        }
        [ESC, b']' | b'P' | b'_', rest @ ..] => match rest[memchr::memchr2(BEL, ESC, rest)?..] {
            [BEL, ref after @ ..] | [ESC, b'\\', ref after @ ..] => Some(input.len() - after.len()),
            _ => None,
        },
        _ => None,
    }
}
