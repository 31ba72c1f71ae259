//! A viewer's input, from when it is given until its fate is known.

use std::collections::VecDeque;

use bytes::Bytes;
use ptyhost_protocol::{CHUNK, INPUT_WINDOW, Input};

/// Input shorter than this is taken for a key, whose acknowledgement may be lazy.
const MAX_LAZY_BYTES: usize = 64;
/// How many pieces may await their acknowledgements before the next asks for a prompt one.
const MAX_LAZY_PIECES: usize = 64;

/// The first key, if this input has only those that a terminal usually turns into signals.
pub fn signal_key(input: &[u8]) -> Option<u8> {
    input.first().copied().filter(|_| input.iter().all(|key| matches!(key, 0x03 | 0x1a | 0x1c)))
}

/// One frame's worth of a caller's input.
#[derive(Debug)]
struct Piece {
    input: Input,
    /// The caller's number for the whole input.
    number: u64,
    is_last: bool,
}

/// The callers' numbers of these pieces, each once.
fn numbers_of<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Vec<u64> {
    let mut numbers: Vec<u64> = pieces.map(|piece| piece.number).collect();
    numbers.dedup();
    numbers
}

/// Pieces are numbered from 1 by their `seq`, and leave the queue in that order.
#[derive(Debug, Default)]
pub struct InputQueue {
    unsent: VecDeque<Piece>,
    unsent_bytes: usize,
    sent: VecDeque<Piece>,
    sent_bytes: usize,
    latest_seq: u64,
    allows_lazy_acks: bool,
}

impl InputQueue {
    pub fn allow_lazy_acks(&mut self) {
        self.allows_lazy_acks = true;
    }

    fn may_ack_lazily(&self, data: &[u8]) -> bool {
        self.allows_lazy_acks && data.len() < MAX_LAZY_BYTES && self.sent.len() < MAX_LAZY_PIECES
    }

    pub fn push(&mut self, number: u64, mut rest: Bytes) {
        self.unsent_bytes += rest.len();
        loop {
            self.latest_seq += 1;
            let data = rest.split_to(rest.len().min(CHUNK));
            let lazy_ack = self.may_ack_lazily(&data);
            let input = Input { seq: self.latest_seq, separate: false, lazy_ack, data };
            self.unsent.push_back(Piece { input, number, is_last: rest.is_empty() });
            if rest.is_empty() {
                return;
            }
        }
    }

    /// The `seq` of the last piece that was pushed.
    pub fn latest_seq(&self) -> u64 {
        self.latest_seq
    }

    /// The `seq` of the first piece whose fate is not known yet.
    pub fn oldest_seq(&self) -> Option<u64> {
        self.sent.front().or(self.unsent.front()).map(|piece| piece.input.seq)
    }

    pub fn ends_with_signal(&self) -> bool {
        let last = self.unsent.back().or(self.sent.back());
        last.is_some_and(|piece| signal_key(&piece.input.data).is_some())
    }

    /// The next piece to send, if the window has room. Pieces up to `held_through` are not sent.
    pub fn send_next(&mut self, held_through: Option<u64>) -> Option<Input> {
        let seq = self.unsent.front()?.input.seq;
        if self.sent_bytes >= INPUT_WINDOW || held_through.is_some_and(|last| seq <= last) {
            return None;
        }
        let piece = self.unsent.pop_front()?;
        let input = piece.input.clone();
        self.unsent_bytes -= input.data.len();
        self.sent_bytes += input.data.len();
        self.sent.push_back(piece);
        Some(input)
    }

    /// Forgets sent pieces up to `seq` until one completes an input, and gives that input's number.
    pub fn next_acknowledged(&mut self, seq: u64) -> Option<u64> {
        loop {
            let piece = self.sent.pop_front_if(|piece| piece.input.seq <= seq)?;
            self.sent_bytes -= piece.input.data.len();
            if piece.is_last {
                return Some(piece.number);
            }
        }
    }

    /// Forgets the input that is on its way, and gives its numbers.
    pub fn drop_sent(&mut self) -> Vec<u64> {
        // The rest of an input that was partly sent would arrive without its start.
        let mut is_cut = self.sent.back().is_some_and(|piece| !piece.is_last);
        while is_cut {
            is_cut = self.unsent.pop_front().is_some_and(|piece| !piece.is_last);
        }
        let numbers = numbers_of(self.sent.iter());
        self.sent.clear();
        self.recount();
        numbers
    }

    /// Forgets the pieces up to `seq`, sent or not, and gives their numbers.
    pub fn drop_through(&mut self, seq: u64) -> Vec<u64> {
        let all = self.sent.iter().chain(&self.unsent);
        let numbers = numbers_of(all.filter(|piece| piece.input.seq <= seq));
        self.sent.retain(|piece| piece.input.seq > seq);
        self.unsent.retain(|piece| piece.input.seq > seq);
        self.recount();
        numbers
    }

    fn recount(&mut self) {
        self.unsent_bytes = self.unsent.iter().map(|piece| piece.input.data.len()).sum();
        self.sent_bytes = self.sent.iter().map(|piece| piece.input.data.len()).sum();
    }

    /// How many bytes have not been acknowledged.
    pub fn unacknowledged(&self) -> usize {
        self.unsent_bytes + self.sent_bytes
    }

    /// The numbers of the inputs whose acknowledgement is due, oldest first.
    pub fn outstanding(&self) -> Vec<u64> {
        numbers_of(self.sent.iter().filter(|piece| !piece.input.lazy_ack).chain(&self.unsent))
    }
}
