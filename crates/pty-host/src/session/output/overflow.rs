//! Output that no file would take, not even one in memory, as under `ulimit -f`. It is kept in the
//! server itself, so readers still get it, though the next server will not have it.

use std::collections::VecDeque;

use ptyhost_protocol::{CHUNK, Offset};

/// Runs of bytes, each with its offset, oldest first.
#[derive(Default)]
pub struct Overflow(VecDeque<(Offset, Vec<u8>)>);

impl Overflow {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, at: Offset, bytes: &[u8]) {
        match self.0.back_mut() {
            Some((start, run)) if *start + run.len() == at && run.len() < CHUNK => {
                run.extend(bytes)
            }
            _ => self.0.push_back((at, bytes.to_vec())),
        }
    }

    /// The first bytes that it has from `offset` on, and their offset.
    pub fn from(&self, offset: Offset) -> Option<(Offset, &[u8])> {
        let first = self.0.partition_point(|(start, run)| *start + run.len() <= offset);
        let (start, run) = self.0.get(first)?;
        Some((offset.max(*start), &run[offset.since(*start) as usize..]))
    }

    pub fn drop_before(&mut self, offset: Offset) {
        while self.0.pop_front_if(|(start, run)| *start + run.len() <= offset).is_some() {}
    }
}
