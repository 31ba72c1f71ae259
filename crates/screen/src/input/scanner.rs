//! Reads what a user's terminal sends: finds the detach key and takes out the replies to our probe.

use std::time::{Duration, Instant};

use ptyhost_protocol::{InputModes, Theme};

use super::{Key, PASTE_END, PASTE_START};
use crate::parse::csi::Csi;
use crate::parse::token::{BEL, DEL, ESC};
use crate::settings::palette::parse_color;

/// How long two bytes that may be a key with Alt are held, in case they begin a sequence.
const SHORT_HOLD: Duration = Duration::from_millis(50);
/// How long a longer unfinished sequence is held. No key sends one, so the rest is on its way.
const LONG_HOLD: Duration = Duration::from_millis(500);
/// After this much silence, an unfinished sequence or paste is taken to have been abandoned.
const ABANDONED_AFTER: Duration = Duration::from_secs(2);
/// A longer sequence is no key and no reply of ours, and is passed on.
const MAX_HELD_BYTES: usize = 64;

/// What [`KeyScanner::scan`] found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scanned {
    /// The detach key was pressed. Nothing after it was forwarded.
    pub detach: bool,
    /// All that the terminal has reported of its theme so far, if this scan changed any of it.
    pub theme: Option<Theme>,
}

/// The scanner for one attached terminal.
#[derive(Debug)]
pub struct KeyScanner {
    detach: Option<Key>,
    /// The detach key's bytes, with cursor keys in their normal and their application mode.
    legacy: [Vec<u8>; 2],
    /// The unfinished sequence, and how much of it has been forwarded already.
    sequence: Vec<u8>,
    forwarded: usize,
    /// Inside a paste: how much of the end marker has been seen.
    paste: Option<usize>,
    last_input: Option<Instant>,
    awaits_replies: bool,
    /// Whether the last thing read was a reply, so that an ESC is taken to begin another reply.
    among_replies: bool,
    theme: Theme,
}

/// What to do with the sequence that is held, after one more byte.
enum Verdict {
    Unfinished,
    Forward,
    /// The last byte is not part of the sequence.
    Interrupted,
    Reply,
    Detach,
}

impl KeyScanner {
    /// Asks a terminal for its colours and its cell size. Every terminal answers the last query,
    /// DA1, so that reply marks the end.
    pub const PROBE: &'static [u8] = b"\x1b]10;?\x1b\\\x1b]11;?\x1b\\\x1b[16t\x1b[c";

    /// A scanner for a terminal that is sent [`Self::PROBE`] once.
    pub fn new(detach: Option<Key>) -> KeyScanner {
        let encoded = |application_cursor| {
            let modes = InputModes { application_cursor, ..InputModes::default() };
            detach.map(|key| key.encode(modes)).unwrap_or_default()
        };
        KeyScanner {
            detach,
            legacy: [false, true].map(encoded),
            sequence: Vec::new(),
            forwarded: 0,
            paste: None,
            last_input: None,
            awaits_replies: true,
            among_replies: false,
            theme: Theme::default(),
        }
    }

    /// Takes the next bytes from the terminal, and appends those meant for the program to `forward`.
    pub fn scan(&mut self, bytes: &[u8], now: Instant, forward: &mut Vec<u8>) -> Scanned {
        let silence = self.last_input.map_or(Duration::ZERO, |last| now.duration_since(last));
        if bytes.is_empty() {
            if self.deadline().is_some_and(|deadline| now >= deadline) {
                self.release(forward);
            }
            return Scanned::default();
        }
        if silence >= LONG_HOLD {
            self.among_replies = false;
        }
        if silence >= ABANDONED_AFTER {
            self.end_sequence(forward);
            self.paste = None;
        }
        self.last_input = Some(now);
        let known = self.theme;
        let mut detach = false;
        for at in 0..bytes.len() {
            detach = self.step(&bytes[at..], forward);
            if detach {
                break;
            }
        }
        if self.sequence == [ESC] && !self.among_replies {
            self.release(forward);
        }
        Scanned { detach, theme: (self.theme != known).then_some(self.theme) }
    }

    /// When to call [`Self::scan`] with no bytes, to release an unfinished sequence.
    pub fn deadline(&self) -> Option<Instant> {
        if self.forwarded >= self.sequence.len() {
            return None;
        }
        let is_short = self.sequence.len() <= 2 && self.sequence != b"\x1b]" && !self.among_replies;
        let hold = if is_short { SHORT_HOLD } else { LONG_HOLD };
        Some(self.last_input? + hold)
    }

    /// Whether the probe's last reply is still to come. If the client exits before then, the user's
    /// shell reads that reply as typing.
    pub fn awaits_replies(&self) -> bool {
        self.awaits_replies
    }

    /// Forwards the held bytes but remembers them, so that a paste marker is still recognised when
    /// the rest of it arrives.
    fn release(&mut self, forward: &mut Vec<u8>) {
        forward.extend_from_slice(&self.sequence[self.forwarded..]);
        self.forwarded = self.sequence.len();
    }

    fn end_sequence(&mut self, forward: &mut Vec<u8>) {
        self.release(forward);
        self.drop_sequence();
    }

    fn drop_sequence(&mut self) {
        self.sequence.clear();
        self.forwarded = 0;
    }

    /// Takes the first byte of `bytes`, and says whether it makes the detach key.
    fn step(&mut self, bytes: &[u8], forward: &mut Vec<u8>) -> bool {
        let byte = bytes[0];
        if let Some(seen) = self.paste {
            let seen = if byte == PASTE_END[seen] { seen + 1 } else { usize::from(byte == ESC) };
            self.paste = (seen < PASTE_END.len()).then_some(seen);
            forward.push(byte);
            return false;
        }
        if self.sequence.is_empty() && byte != ESC {
            self.among_replies = false;
            let detach = self.detach.is_some() && bytes.starts_with(&self.legacy[0]);
            if !detach {
                forward.push(byte);
            }
            return detach;
        }
        self.sequence.push(byte);
        // Esc as the detach key is told from a sequence by coming last in a read.
        let lone = self.sequence == [ESC] && bytes.len() == 1 && self.legacy[0] == [ESC];
        let verdict = if lone { Verdict::Detach } else { self.classify() };
        match verdict {
            Verdict::Unfinished => {}
            Verdict::Forward => {
                self.paste = (self.sequence == PASTE_START).then_some(0);
                self.among_replies = false;
                self.end_sequence(forward);
            }
            Verdict::Interrupted => {
                self.sequence.pop();
                self.end_sequence(forward);
                return self.step(bytes, forward);
            }
            Verdict::Reply => {
                self.among_replies = self.awaits_replies;
                self.drop_sequence();
            }
            Verdict::Detach => {
                self.drop_sequence();
                return true;
            }
        }
        false
    }

    fn classify(&mut self) -> Verdict {
        // If the ESC has been forwarded alone, the user pressed Esc and then another key.
        let is_two_keys = self.forwarded > 0 && self.sequence.len() == 2;
        if self.sequence.len() > 1 && !is_two_keys && self.legacy.contains(&self.sequence) {
            return Verdict::Detach;
        }
        match self.sequence[1..] {
            _ if self.sequence.len() > MAX_HELD_BYTES => Verdict::Interrupted,
            [] | [b'['] | [b'[', .., b' '..=b'?'] => Verdict::Unfinished,
            [b'[', .., b'@'..=b'~'] => self.classify_csi(),
            [b'O'] if self.legacy.iter().any(|key| key.starts_with(b"\x1bO")) => {
                Verdict::Unfinished
            }
            [b']', ..] if self.awaits_replies => self.classify_color(),
            _ => Verdict::Interrupted,
        }
    }

    fn classify_csi(&mut self) -> Verdict {
        let mut csi = Csi::default();
        if csi.parse(&self.sequence[2..]).is_none() {
            return Verdict::Forward;
        }
        match (csi.name(), csi.params()) {
            ((b'?', 0, b'c'), _) if self.awaits_replies => self.awaits_replies = false,
            ((0, 0, b't'), &[6, height, width]) if self.awaits_replies => {
                self.theme.cell = (width > 0 && height > 0).then_some((width, height));
            }
            _ if self.detach.is_some_and(|key| key.is_pressed_in(&csi)) => return Verdict::Detach,
            _ => return Verdict::Forward,
        }
        Verdict::Reply
    }

    fn classify_color(&mut self) -> Verdict {
        let (slot, spec) = match &self.sequence[2..] {
            [] | [b'1'] | [b'1', b'0' | b'1'] => return Verdict::Unfinished,
            [b'1', b'0', b';', spec @ ..] => (&mut self.theme.foreground, spec),
            [b'1', b'1', b';', spec @ ..] => (&mut self.theme.background, spec),
            _ => return Verdict::Interrupted,
        };
        match spec {
            [spec @ .., BEL] | [spec @ .., ESC, b'\\'] => {
                *slot = str::from_utf8(spec).ok().and_then(parse_color);
                Verdict::Reply
            }
            [.., ESC, _] => Verdict::Interrupted,
            [] | [.., ESC | b' '..DEL] => Verdict::Unfinished,
            _ => Verdict::Interrupted,
        }
    }
}
