//! Splits output into text, controls and escape sequences.
//!
//! The scanner, the model, plain text and the undo tracker all use this, so they agree on where a
//! sequence ends. A sequence takes effect whole or not at all: an unfinished one is kept as bytes
//! and parsed again when more arrive.

use std::ops::Range;

use super::csi::Csi;
use super::grammar::{Head, read_head, read_string, string_end, text_len};
use super::skim::Skimmed;
use super::unicode::unfinished_len;

/// The longest sequence that is kept and understood. A longer one is passed over as it arrives.
pub(crate) const MAX_SEQUENCE: usize = 4096;

pub(crate) const ENQ: u8 = 0x05;
pub(crate) const BEL: u8 = 0x07;
pub(crate) const BS: u8 = 0x08;
pub(crate) const VT: u8 = 0x0b;
pub(crate) const FF: u8 = 0x0c;
pub(crate) const SO: u8 = 0x0e;
pub(crate) const SI: u8 = 0x0f;
pub(super) const CAN: u8 = 0x18;
pub(super) const SUB: u8 = 0x1a;
pub(crate) const ESC: u8 = 0x1b;
pub(crate) const DEL: u8 = 0x7f;
/// In UTF-8, the first byte of the C1 controls, and of U+00A0 to U+00BF.
pub(crate) const C1_LEAD: u8 = 0xc2;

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

/// Receives tokens. `at` and `span` are offsets in the stream that the tokenizer is given.
pub(crate) trait Sink {
    /// Bytes with no control among them. They may be invalid UTF-8, but split no valid character.
    fn text(&mut self, text: &[u8]);
    fn control(&mut self, byte: u8, at: u64);
    fn csi(&mut self, csi: &Csi, span: Range<u64>);
    fn sequence(&mut self, sequence: Sequence<'_>, span: Range<u64>);
}

/// A sink that can take ordinary output in bulk, without having it split into tokens.
pub(crate) trait Skimmer: Sink {
    /// Takes the tokens at `at` all at once, or returns false to be given them one by one.
    fn skim(&mut self, skimmed: &Skimmed<'_>, at: u64) -> bool;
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
    pub fn ignored_start(self) -> &'static [u8] {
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
    /// The offset of the first byte that is not yet part of a token.
    at: u64,
    /// The bytes from `at` on: an unfinished character or sequence.
    carry: Vec<u8>,
    /// The sequence being passed over, and where it began.
    overlong: Option<(Overlong, u64)>,
    csi: Csi,
}

impl Tokenizer {
    pub fn new(at: u64, inside: Option<Overlong>) -> Tokenizer {
        Tokenizer { at, overlong: inside.map(|kind| (kind, at)), ..Tokenizer::default() }
    }

    /// The offset up to which all bytes have become tokens.
    pub fn settled(&self) -> u64 {
        self.at
    }

    /// The offset after the last byte given.
    pub fn fed(&self) -> u64 {
        self.at + self.carry.len() as u64
    }

    /// How many of the last bytes belong to an unfinished character or sequence, of any length.
    pub fn unfinished(&self) -> u64 {
        self.fed() - self.overlong.map_or(self.at, |(_, start)| start)
    }

    /// The kind of sequence that is being passed over.
    pub fn overlong(&self) -> Option<Overlong> {
        self.overlong.map(|(kind, _)| kind)
    }

    /// The kind of sequence that the last byte given leaves open.
    pub fn open_kind(&self) -> Option<Overlong> {
        match self.overlong() {
            None if self.carry.first() == Some(&ESC) => Some(Overlong::of(&self.carry)),
            overlong => overlong,
        }
    }

    /// Goes back to [`Self::settled`]: the bytes after it will be given again.
    pub fn rewind(&mut self) {
        self.carry = Vec::new();
    }

    /// The bytes after [`Self::settled`].
    pub fn carried(&self) -> &[u8] {
        &self.carry
    }

    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut impl Sink) {
        while !self.carry.is_empty() {
            if bytes.is_empty() {
                return;
            }
            let mut carry = std::mem::take(&mut self.carry);
            let had = carry.len();
            // The carried bytes are parsed again on each turn. Doubling their number each time
            // keeps that work, and the copying, linear in the sequence's length.
            let taken = bytes.len().min(had.max(16));
            carry.extend_from_slice(&bytes[..taken]);
            let used = self.emit_tokens(&carry, sink);
            if used >= had {
                bytes = &bytes[used - had..];
                carry.clear();
            } else {
                bytes = &bytes[taken..];
                carry.drain(..used);
            }
            self.carry = carry;
        }
        let used = self.emit_tokens(bytes, sink);
        self.carry.extend_from_slice(&bytes[used..]);
    }

    /// Like [`Self::feed`], but faster: ordinary output goes to the sink in bulk, as [`Skimmed`].
    pub fn skim(&mut self, mut bytes: &[u8], sink: &mut impl Skimmer) {
        // How many bytes to tokenize before skimming again. It grows while skimming gains little.
        let mut retry_after = 1;
        while !bytes.is_empty() {
            retry_after = (retry_after * 4).min(MAX_SEQUENCE);
            if self.unfinished() == 0 {
                let skimmed = Skimmed::of(bytes);
                let len = skimmed.bytes.len();
                let taken = len > 0 && sink.skim(&skimmed, self.at);
                if taken {
                    self.at += len as u64;
                    bytes = &bytes[len..];
                    if len >= 64 {
                        retry_after = 1;
                    }
                }
            }
            // Skimming can resume only between tokens, and an ESC or a line feed nearly always
            // begins a token.
            let later =
                bytes.get(retry_after..).and_then(|later| memchr::memchr2(ESC, b'\n', later));
            let (now, rest) = bytes.split_at(later.map_or(bytes.len(), |at| retry_after + at));
            self.feed(now, sink);
            bytes = rest;
        }
    }

    /// Hands out every whole token of `bytes` and returns their length.
    #[inline(never)]
    fn emit_tokens(&mut self, bytes: &[u8], sink: &mut impl Sink) -> usize {
        let base = self.at;
        let mut at = self.skip_overlong(bytes, sink);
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
                } else if let [ESC, set @ b'('..=b'+', last @ b'0'..=b'~', ..] = *window {
                    at += 3;
                    sink.sequence(Sequence::Esc(set, last), place..place + 3);
                } else if let Some(len) = self.read_sequence(window, place, sink) {
                    at += len;
                } else if window.len() == MAX_SEQUENCE {
                    self.overlong = Some((Overlong::of(window), place));
                    sink.sequence(Sequence::Ignored, place..place + MAX_SEQUENCE as u64);
                    // The last byte may be the first half of the terminator.
                    at += MAX_SEQUENCE - 1;
                    at += self.skip_overlong(&bytes[at..], sink);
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
    fn skip_overlong(&mut self, bytes: &[u8], sink: &mut impl Sink) -> usize {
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
    /// A sequence that the next sequence cuts short counts as part of that next one. Otherwise,
    /// taking a query out of the stream would leave a viewer's terminal inside the broken sequence
    /// that came before the query.
    #[cold]
    fn read_sequence(&mut self, bytes: &[u8], place: u64, sink: &mut impl Sink) -> Option<usize> {
        let (head, len) = read_head(bytes)?;
        let mut end = len;
        let sequence = match head {
            Head::Csi(params) => {
                let mut clean = bytes[params..len].to_vec();
                clean.retain(|byte| (b' '..DEL).contains(byte));
                self.csi.parse(&clean).is_none().then_some(Sequence::Ignored)
            }
            Head::Esc(0, kind @ (b']' | b'P' | b'X' | b'^' | b'_')) => {
                let (sequence, string_len) = read_string(kind, &bytes[len..])?;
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
