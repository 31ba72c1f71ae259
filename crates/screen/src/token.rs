//! Splits output into text, controls and escape sequences.
//!
//! The scanner, the model, plain text and the undo tracker all use this, so they agree on where a
//! sequence ends. A sequence takes effect whole or not at all: an unfinished one is kept as bytes
//! and parsed again when more arrive.

use std::ops::Range;

use crate::csi::{Csi, SEVERAL};
use crate::unicode::{char_len, is_continuation, unfinished_len};

/// The longest sequence that is kept and understood. A longer one is passed over as it arrives.
pub(crate) const MAX_SEQUENCE: usize = 4096;

pub(crate) const ENQ: u8 = 0x05;
pub(crate) const BEL: u8 = 0x07;
pub(crate) const BS: u8 = 0x08;
pub(crate) const VT: u8 = 0x0b;
pub(crate) const FF: u8 = 0x0c;
pub(crate) const SO: u8 = 0x0e;
pub(crate) const SI: u8 = 0x0f;
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
pub(crate) const ESC: u8 = 0x1b;
pub(crate) const DEL: u8 = 0x7f;
/// In UTF-8, the first byte of the C1 controls, and of U+00A0 to U+00BF.
const C1_LEAD: u8 = 0xc2;

/// An escape sequence other than a control sequence.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sequence<'a> {
    /// `ESC`, an intermediate byte or zero, and a final byte.
    Esc(u8, u8),
    /// An operating system command: its number, what follows the `;`, and whether BEL ended it.
    Osc { number: u16, body: &'a [u8], bell: bool },
    /// A device control string.
    Dcs(&'a [u8]),
    /// An application program command.
    Apc(&'a [u8]),
    /// Malformed, cancelled, too long, or of a kind that terminals ignore.
    Ignored,
}

/// Receives tokens. Places count the bytes that the tokenizer was given.
pub(crate) trait Sink {
    /// Bytes with no control among them. They may be invalid UTF-8, but split no valid character.
    fn text(&mut self, text: &[u8]);
    fn control(&mut self, byte: u8, at: u64);
    fn csi(&mut self, csi: &Csi, span: Range<u64>);
    fn sequence(&mut self, sequence: Sequence<'_>, span: Range<u64>);
}

/// The kinds of sequence that can outgrow [`MAX_SEQUENCE`], by what ends them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overlong {
    Csi,
    Osc,
    String,
}

impl Overlong {
    /// Bytes that leave a terminal ignoring the rest of such a sequence.
    pub fn opener(self) -> &'static [u8] {
        match self {
            Overlong::Csi => b"\x1b[0?",
            Overlong::Osc => b"\x1b]65535;",
            Overlong::String => b"\x1b^",
        }
    }

    /// The kind of the unfinished sequence `bytes`.
    fn of(bytes: &[u8]) -> Overlong {
        let introducer = (0..bytes.len()).rev().find_map(|at| match bytes[at..] {
            [ESC, next, ..] => Some(next),
            [C1_LEAD, next @ 0x80..=0x9f, ..] => Some(next - 0x40),
            _ => None,
        });
        match introducer {
            Some(b']') => Overlong::Osc,
            Some(b'P' | b'X' | b'^' | b'_') => Overlong::String,
            _ => Overlong::Csi,
        }
    }
}

/// The state between two pieces of output.
#[derive(Debug, Default)]
pub(crate) struct Tokenizer {
    /// The place of the first byte that is not yet part of a token.
    at: u64,
    /// The bytes from there on.
    carry: Vec<u8>,
    /// The sequence being passed over, and where it began.
    overlong: Option<(Overlong, u64)>,
    csi: Csi,
}

impl Tokenizer {
    pub fn new(at: u64, inside: Option<Overlong>) -> Tokenizer {
        Tokenizer { at, overlong: inside.map(|kind| (kind, at)), ..Tokenizer::default() }
    }

    /// The place up to which all bytes have become tokens.
    pub fn settled(&self) -> u64 {
        self.at
    }

    /// The place after the last byte given.
    pub fn fed(&self) -> u64 {
        self.at + self.carry.len() as u64
    }

    /// How many of the last bytes belong to an unfinished character or sequence, of any length.
    pub fn unfinished(&self) -> u64 {
        self.fed() - self.overlong.map_or(self.at, |(_, start)| start)
    }

    /// The kind of sequence that the last byte given leaves open.
    pub fn inside(&self) -> Option<Overlong> {
        let open = self.carry.first() == Some(&ESC);
        self.overlong.map(|(kind, _)| kind).or_else(|| open.then(|| Overlong::of(&self.carry)))
    }

    /// Goes back to [`Self::settled`]: the bytes after it will be given again.
    pub fn rewind(&mut self) {
        self.carry = Vec::new();
    }

    /// Ends the open token, for a caller who knows that a new sequence comes next.
    pub fn close(&mut self, sink: &mut impl Sink) {
        if !self.carry.is_empty() {
            let end = self.fed();
            self.feed(b"\x1b[", sink);
            self.rewind();
            self.at = end;
        }
    }

    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut impl Sink) {
        while !self.carry.is_empty() {
            if bytes.is_empty() {
                return;
            }
            let mut carry = std::mem::take(&mut self.carry);
            let had = carry.len();
            // Doubling keeps the copying and the parsing again linear in the sequence's length.
            let taken = bytes.len().min(had.max(16));
            carry.extend_from_slice(&bytes[..taken]);
            let used = self.run(&carry, sink);
            if used >= had {
                bytes = &bytes[used - had..];
                carry.clear();
            } else {
                bytes = &bytes[taken..];
                carry.drain(..used);
            }
            self.carry = carry;
        }
        let used = self.run(bytes, sink);
        self.carry.extend_from_slice(&bytes[used..]);
    }

    /// Hands out every whole token of `bytes` and returns their length.
    #[inline(never)]
    fn run(&mut self, bytes: &[u8], sink: &mut impl Sink) -> usize {
        let base = self.at;
        let mut at = self.pass_over(bytes, sink);
        while let Some(&byte) = bytes.get(at) {
            let rest = &bytes[at..];
            let place = base + at as u64;
            if byte == ESC || matches!(rest, [C1_LEAD, 0x80..=0x9f, ..]) {
                let window = &rest[..rest.len().min(MAX_SEQUENCE)];
                if let [ESC, b'[', params @ ..] = window
                    && let Some(len) = self.csi.parse(params)
                {
                    at += len + 2;
                    sink.csi(&self.csi, place..base + at as u64);
                } else if let Some(len) = self.sequence(window, place, sink) {
                    at += len;
                } else if window.len() == MAX_SEQUENCE {
                    self.overlong = Some((Overlong::of(window), place));
                    sink.sequence(Sequence::Ignored, place..place + MAX_SEQUENCE as u64);
                    // The last byte may be the first half of the terminator.
                    at += MAX_SEQUENCE - 1;
                    at += self.pass_over(&bytes[at..], sink);
                } else {
                    break;
                }
            } else if byte < b' ' || byte == DEL {
                sink.control(byte, place);
                at += 1;
            } else {
                let mut len = text_len(rest);
                if len == rest.len() {
                    len -= unfinished_len(rest);
                    if len == 0 {
                        break;
                    }
                }
                sink.text(&rest[..len]);
                at += len;
            }
        }
        self.at = base + at as u64;
        at
    }

    /// Takes the bytes that belong to an overlong sequence, if one is open.
    fn pass_over(&mut self, bytes: &[u8], sink: &mut impl Sink) -> usize {
        let Some((kind, start)) = self.overlong else { return 0 };
        let end = match kind {
            Overlong::Csi => bytes.iter().position(|b| matches!(*b, ESC | CAN | SUB | b'@'..=b'~')),
            _ => string_end(bytes, kind == Overlong::Osc),
        };
        let Some(end) = end else {
            return bytes.len() - usize::from(bytes.last() == Some(&C1_LEAD));
        };
        self.overlong = None;
        sink.sequence(Sequence::Ignored, start..start);
        // ST is left to be read as a sequence of its own.
        end + usize::from(!matches!(bytes[end], ESC | C1_LEAD))
    }

    /// Reads any sequence at the start of `bytes` and returns its length, if it is all there.
    ///
    /// One that the next cuts short counts as part of that next one. Otherwise, taking a query out
    /// of the stream would leave a viewer's terminal inside the broken sequence before it.
    #[cold]
    fn sequence(&mut self, bytes: &[u8], place: u64, sink: &mut impl Sink) -> Option<usize> {
        let (head, len) = head(bytes)?;
        let mut end = len;
        let sequence = match head {
            Head::Csi(params) => {
                let mut clean = bytes[params..len].to_vec();
                clean.retain(|byte| (b' '..DEL).contains(byte));
                self.csi.parse(&clean).is_none().then_some(Sequence::Ignored)
            }
            Head::Esc(0, kind @ (b']' | b'P' | b'X' | b'^' | b'_')) => {
                let (sequence, string_len) = string(kind, &bytes[len..])?;
                end += string_len;
                Some(sequence)
            }
            Head::Esc(intermediate, last) => Some(Sequence::Esc(intermediate, last)),
            Head::Cancelled => Some(Sequence::Ignored),
        };
        // Terminals obey a control that comes in the middle of a sequence.
        for (&byte, at) in bytes[..len].iter().zip(place..) {
            if byte < b' ' && !matches!(byte, ESC | ENQ) {
                sink.control(byte, at);
            }
        }
        let span = place..place + end as u64;
        match sequence {
            Some(sequence) => sink.sequence(sequence, span),
            None => sink.csi(&self.csi, span),
        }
        Some(end)
    }
}

/// A sequence up to its final byte, which for a string is only the introducer.
enum Head {
    Esc(u8, u8),
    /// Holds the place of the parameters.
    Csi(usize),
    Cancelled,
}

fn head(bytes: &[u8]) -> Option<(Head, usize)> {
    let (mut params, mut intermediate) = (None, 0);
    let mut at = 0;
    loop {
        let mut byte = *bytes.get(at)?;
        at += 1;
        if byte == C1_LEAD && matches!(bytes.get(at)?, 0x80..=0x9f) {
            (params, intermediate, byte) = (None, 0, bytes[at] - 0x40);
            at += 1;
        }
        match (byte, params) {
            (ESC, _) => (params, intermediate) = (None, 0),
            (CAN | SUB, _) => return Some((Head::Cancelled, at)),
            (0x80.., _) => {
                let end = at - 1 + char_len(byte);
                while at < end && is_continuation(*bytes.get(at)?) {
                    at += 1;
                }
                return Some((Head::Cancelled, at));
            }
            (..b' ' | DEL, _) | (..b'@', Some(_)) => {}
            (_, Some(params)) => return Some((Head::Csi(params), at)),
            (..b'0', None) => intermediate = if intermediate == 0 { byte } else { SEVERAL },
            (b'[', None) if intermediate == 0 => params = Some(at),
            (_, None) => return Some((Head::Esc(intermediate, byte), at)),
        }
    }
}

/// Reads the string after the introducer `kind`, and returns it with its length.
fn string(kind: u8, bytes: &[u8]) -> Option<(Sequence<'_>, usize)> {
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
            number(name).map_or(Sequence::Ignored, |number| Sequence::Osc { number, body, bell })
        }
        b'P' => Sequence::Dcs(body),
        b'_' => Sequence::Apc(body),
        _ => Sequence::Ignored,
    };
    Some((sequence, end + terminator))
}

/// The place of the first byte that ends a string.
fn string_end(bytes: &[u8], bell_ends: bool) -> Option<usize> {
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
fn text_len(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // A borrow can set a wrong bit, but only above a right one, and only the lowest is used.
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

/// The bytes before the first `separator` and those after it, which are none if it is missing.
pub(crate) fn split(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match bytes.iter().position(|byte| *byte == separator) {
        Some(at) => (&bytes[..at], &bytes[at + 1..]),
        None => (bytes, &[]),
    }
}

/// A decimal number with nothing round it.
pub(crate) fn number(digits: &[u8]) -> Option<u16> {
    let add = |sum: u16, digit: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as u16)
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
