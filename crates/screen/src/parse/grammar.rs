//! Where each kind of token ends.

use super::csi::MANY_INTERMEDIATES;
use super::token::{BEL, C1_LEAD, CAN, DEL, ESC, MAX_SEQUENCE, SUB, Sequence};
use super::unicode::{char_len, is_continuation, printable};

/// A sequence up to its final byte, which for a string is only the introducer.
pub(super) enum Head {
    Esc(u8, u8),
    /// Holds the index at which the parameters begin.
    Csi(usize),
    Cancelled,
}

/// Reads the head that `bytes` begin with, and returns it with its length, if it is all there.
pub(super) fn read_head(bytes: &[u8]) -> Option<(Head, usize)> {
    let mut params = None;
    let mut intermediate = 0;
    let mut at = 0;
    loop {
        let mut byte = *bytes.get(at)?;
        at += 1;
        if byte == C1_LEAD && matches!(bytes.get(at)?, 0x80..=0x9f) {
            // A C1 control stands for ESC and the byte 0x40 below it, so it begins a new sequence.
            params = None;
            intermediate = 0;
            byte = bytes[at] - 0x40;
            at += 1;
        }
        match (byte, params) {
            (ESC, _) => {
                params = None;
                intermediate = 0;
            }
            (CAN | SUB, _) => return Some((Head::Cancelled, at)),
            (0x80.., _) => {
                let start = at - 1;
                let end = start + char_len(byte);
                while at < end && is_continuation(*bytes.get(at)?) {
                    at += 1;
                }
                // Bytes that are not UTF-8 are dropped here as they are in text.
                if str::from_utf8(&bytes[start..at]).is_ok() {
                    return Some((Head::Cancelled, at));
                }
            }
            (..b' ' | DEL, _) | (..b'@', Some(_)) => {}
            (_, Some(params)) => return Some((Head::Csi(params), at)),
            (..b'0', None) => {
                intermediate = if intermediate == 0 { byte } else { MANY_INTERMEDIATES }
            }
            (b'[', None) if intermediate == 0 => params = Some(at),
            (_, None) => return Some((Head::Esc(intermediate, byte), at)),
        }
    }
}

/// Reads the string after the introducer `kind`, and returns it with its length.
pub(super) fn read_string(kind: u8, bytes: &[u8]) -> Option<(Sequence<'_>, usize)> {
    let end = string_end(bytes, kind == b']')?;
    let terminator = match bytes[end..] {
        [ESC] => return None,
        [ESC, b'\\', ..] | [C1_LEAD, 0x9c, ..] => 2,
        [ESC, ..] => 0,
        [BEL, ..] => 1,
        [C1_LEAD, ..] => return Some((Sequence::Ignored, end)),
        _ => return Some((Sequence::Ignored, end + 1)),
    };
    let body = &bytes[..end];
    let sequence = match kind {
        b']' => {
            let (name, body) = split(body, b';');
            let bell = terminator == 1;
            number(name)
                .or_else(|| number(printable(name, MAX_SEQUENCE).as_bytes()))
                .map_or(Sequence::Ignored, |number| Sequence::Osc { number, body, bell })
        }
        b'P' => Sequence::Dcs(body),
        b'_' => Sequence::Apc(body),
        _ => Sequence::Ignored,
    };
    Some((sequence, end + terminator))
}

/// The place of the first byte that ends a string.
pub(super) fn string_end(bytes: &[u8], bell_ends: bool) -> Option<usize> {
    let mut at = 0;
    loop {
        at += text_len(&bytes[at..]);
        match *bytes.get(at)? {
            ESC | CAN | SUB | C1_LEAD => return Some(at),
            BEL if bell_ends => return Some(at),
            _ => at += 1,
        }
    }
}

/// The number of bytes before the first C0 control, DEL or C1 control.
#[inline(always)]
pub(super) fn text_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // These test eight bytes at once, and set the top bit of each byte that matches. A borrow in
    // the subtraction can flag a wrong byte, but only after a true match, and only the first match
    // is used.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let mut at = 0;
    loop {
        while let Some(word) = bytes[at..].first_chunk() {
            let word = u64::from_le_bytes(*word);
            let stops = (below(word, b' ') | equal(word, DEL) | equal(word, C1_LEAD)) & (ONES << 7);
            if stops != 0 {
                at += stops.trailing_zeros() as usize / 8;
                break;
            }
            at += 8;
        }
        match bytes[at..] {
            [] | [..b' ' | DEL, ..] | [C1_LEAD, 0x80..=0x9f, ..] => return at,
            _ => at += 1,
        }
    }
}

/// The bytes before and after the first `separator`. Without one, all the bytes come before.
pub(crate) fn split(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match bytes.iter().position(|byte| *byte == separator) {
        Some(at) => (&bytes[..at], &bytes[at + 1..]),
        None => (bytes, &[]),
    }
}

/// Reads a decimal number. `None` if `digits` is empty, holds anything else or overflows.
pub(crate) fn number(digits: &[u8]) -> Option<u16> {
    if digits.is_empty() {
        return None;
    }
    let mut value: u16 = 0;
    for &digit in digits {
        let digit = char::from(digit).to_digit(10)? as u16;
        value = value.checked_mul(10)?.checked_add(digit)?;
    }
    Some(value)
}
