//! Recognises, without parsing it, output that holds nothing to look for.
//!
//! Tokenizing coloured text mispredicts a branch or two for each word. This automaton has no
//! branches and takes a cycle a byte, so the scanner and the undo tracker try it first.

use memchr::{memrchr, memrchr_iter};

use super::csi::Csi;
use super::token::{BEL, C1_LEAD, ENQ, ESC, SI, SO};

/// The most that is skimmed at once. One move of the cursor makes the model read all the bytes that
/// were skimmed with it, so this bounds what such a move costs.
const MAX_SKIM: usize = 8 << 10;

// `NEXT[byte]` packs the next state for every current state, in six bits each. A state's value is
// the position of its six bits, so a step is a single shift.
const GROUND: u64 = 0;
const ESCAPE: u64 = 6;
const PARAMS: u64 = 12;
const DESIGNATE: u64 = 18;
/// Added to any of the states above once a sequence has moved the cursor or edited the screen.
const MOVED: u64 = 24;
const STOPPED: u64 = 48;

const fn step(state: u64, byte: u8) -> u64 {
    let moved = state - state % MOVED;
    match (state % MOVED, byte) {
        _ if state == STOPPED => STOPPED,
        (GROUND, ESC) => moved + ESCAPE,
        (GROUND, BEL | ENQ | SO | SI | C1_LEAD) => STOPPED,
        (GROUND, _) | (PARAMS, b'm' | b'K') | (DESIGNATE, b'B') => moved + GROUND,
        (ESCAPE, b'[') | (PARAMS, b'0'..=b';') => moved + PARAMS,
        (ESCAPE, b'(') => moved + DESIGNATE,
        (PARAMS, b'@'..=b'Z' | b'd') => MOVED + GROUND,
        _ => STOPPED,
    }
}

static NEXT: [u64; 256] = {
    let mut rows = [0; 256];
    let mut byte = 0;
    while byte < rows.len() {
        let mut state = GROUND;
        while state <= STOPPED {
            rows[byte] |= step(state, byte as u8) << state;
            state += ESCAPE;
        }
        byte += 1;
    }
    rows
};

/// Whole tokens that are only text, controls with no lasting effect, SGR, `ESC ( B`, and sequences
/// that move the cursor or edit the screen.
pub(crate) struct Skimmed<'a> {
    pub bytes: &'a [u8],
    /// Whether a sequence other than EL moves the cursor or edits the screen.
    pub moved: bool,
}

impl Skimmed<'_> {
    /// Skims tokens, perhaps none, from the start of `bytes`. They stop short of a line feed if
    /// they can, so that the tokenizer regularly sees the end of a line: only there can the model
    /// resume after skipping a flood.
    pub fn of(bytes: &[u8]) -> Skimmed<'_> {
        let mut state = GROUND;
        let mut len = 0;
        for block in bytes[..bytes.len().min(MAX_SKIM)].as_chunks::<16>().0 {
            let step = |state: u64, byte: &u8| NEXT[usize::from(*byte)].wrapping_shr(state as u32);
            let next = block.iter().fold(state, step) % 64;
            if next == STOPPED {
                break;
            }
            state = next;
            len += block.len();
        }
        let known = &bytes[..len];
        let end = memrchr(b'\n', known).or_else(|| memrchr(ESC, known)).unwrap_or(0);
        Skimmed { bytes: &known[..end], moved: state >= MOVED }
    }

    /// Calls `visit` with each SGR, last first, until it returns false.
    pub fn sgrs_backwards(&self, mut visit: impl FnMut(&Csi) -> bool) {
        let mut csi = Csi::default();
        for at in memrchr_iter(ESC, self.bytes) {
            let [_, b'[', params @ ..] = &self.bytes[at..] else { continue };
            let parsed = csi.parse(params);
            if parsed.is_none() || csi.last != b'm' {
                continue;
            }
            let wants_more = visit(&csi);
            if !wants_more {
                return;
            }
        }
    }
}
