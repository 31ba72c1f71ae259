//! The four character sets that a program can designate, and which of them is in use.

use crate::parse::token::{ESC, SI, SO};

const ASCII: u8 = b'B';
const GRAPHICS: u8 = b'0';
const BRITISH: u8 = b'A';

/// DEC's special graphics, for the characters from `` ` `` to `~`.
const LINE_DRAWING: [char; 31] = [
    '◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺', '⎻', '─', '⎼',
    '⎽', '├', '┤', '┴', '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Charsets {
    /// The final byte that designated each of G0 to G3.
    sets: [u8; 4],
    active: usize,
}

impl Default for Charsets {
    fn default() -> Charsets {
        Charsets { sets: [ASCII; 4], active: 0 }
    }
}

impl Charsets {
    /// Follows a control.
    pub fn shift(&mut self, control: u8) {
        match control {
            SO => self.active = 1,
            SI => self.active = 0,
            _ => {}
        }
    }

    /// Follows an escape sequence.
    pub fn escape(&mut self, intermediate: u8, last: u8) {
        match (intermediate, last) {
            (b'('..=b'+', _) => self.sets[usize::from(intermediate - b'(')] = last,
            (0, b'n') => self.active = 2,
            (0, b'o') => self.active = 3,
            (b'%', b'@' | b'G') => {
                self.sets[0] = ASCII;
                self.active = 0;
            }
            _ => {}
        }
    }

    #[inline]
    pub fn is_ascii(&self) -> bool {
        self.sets[self.active] == ASCII
    }

    pub fn g0_is_ascii(&self) -> bool {
        self.sets[0] == ASCII
    }

    pub fn translate(&self, ch: char) -> char {
        match (self.sets[self.active], ch) {
            (GRAPHICS, '`'..='~') => LINE_DRAWING[ch as usize - '`' as usize],
            (BRITISH, '#') => '£',
            _ => ch,
        }
    }

    /// Writes what takes a terminal from these sets to `to`.
    pub fn write_change(&self, to: &Charsets, out: &mut Vec<u8>) {
        for ((from, to), intermediate) in self.sets.iter().zip(to.sets).zip(b'('..) {
            if *from != to {
                out.extend_from_slice(&[ESC, intermediate, to]);
            }
        }
        if self.active != to.active {
            let shifts: [&[u8]; 4] = [&[SI], &[SO], b"\x1bn", b"\x1bo"];
            out.extend_from_slice(shifts[to.active]);
        }
    }
}
