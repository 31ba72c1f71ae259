//! The answers to a program's queries, until its terminal takes them.

use bytes::BytesMut;
use ptyhost_protocol::{Happening, Offset};
use ptyhost_screen::{Query, Tape, Terminal};

use crate::session::state::State;
use crate::shared::page::Word;

/// The most answers that wait for a program that asks and does not read.
const MAX_REPLIES: usize = 64 << 10;

#[derive(Default)]
pub struct Replies {
    pub unwritten: BytesMut,
    has_dropped: bool,
}

impl Replies {
    /// Answers the query at this place in the output, unless some server already has.
    pub fn answer(
        &mut self,
        query: &Query,
        place: std::ops::Range<Offset>,
        terminal: &mut Terminal,
        journal: &dyn Tape,
        state: &State,
    ) {
        if !state.record().kind.has_terminal() || place.end <= state.page().offset(Word::Answered) {
            return;
        }
        // It counts as answered first: a program can wait out a missing answer, but a second one
        // is typed at its prompt.
        state.page().set(Word::Answered, place.end.0);
        let reply = terminal.answer(journal, query, place.start, &state.live().theme);
        if self.unwritten.len() + reply.len() <= MAX_REPLIES {
            self.unwritten.extend_from_slice(&reply);
        } else if !self.has_dropped {
            self.has_dropped = true;
            let message =
                "the program does not read the answers to its queries, so some were dropped";
            state.log(Happening::Loss { message: message.to_owned() });
        }
    }
}
