//! Places in the output where a viewer's stream differs from the raw bytes.

use std::collections::VecDeque;

use ptyhost_protocol::{Offset, Size};

/// A viewer that is more marks behind than this gets a repaint.
const MAX_MARKS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub at: Offset,
    pub kind: MarkKind,
}

#[derive(Clone, Copy, Debug)]
pub enum MarkKind {
    /// A sequence for the host alone, up to this offset: a query that it has answered, or a mark.
    Hidden(Offset),
    Resized(Size),
}

/// Marks in the order of the output, numbered from the server's start.
#[derive(Debug, Default)]
pub struct Marks {
    first: u64,
    marks: VecDeque<Mark>,
}

impl Marks {
    pub fn push(&mut self, at: Offset, kind: MarkKind) {
        self.marks.push_back(Mark { at, kind });
        self.forget_before(self.end().saturating_sub(MAX_MARKS as u64));
    }

    /// The number that the next mark will have.
    pub fn end(&self) -> u64 {
        self.first + self.marks.len() as u64
    }

    pub fn has_forgotten(&self, number: u64) -> bool {
        number < self.first
    }

    pub fn get(&self, number: u64) -> Option<Mark> {
        self.marks.get(number.checked_sub(self.first)? as usize).copied()
    }

    pub fn forget_before(&mut self, number: u64) {
        let forgotten = number.clamp(self.first, self.end()) - self.first;
        self.marks.drain(..forgotten as usize);
        self.first += forgotten;
    }
}
