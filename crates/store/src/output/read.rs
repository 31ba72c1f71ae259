//! Serving a read of exact bytes, from a live journal or a stored one.

use ptyhost_protocol::*;
use ptyhost_screen::Tape;

/// Output that can be read by offset, and that may have gaps.
pub trait Kept: Tape {
    /// The first offset, from `offset` on, whose byte is kept.
    fn kept_from(&self, offset: Offset) -> Option<Offset>;
}

/// What one read of the tape gives from `offset`: one chunk at most, and nothing past `until`.
pub fn read_output(tape: &dyn Tape, offset: Offset, until: Offset) -> Output {
    let mut data = vec![0; CHUNK.min(until.since(offset) as usize)];
    let read = tape.read_at(offset, &mut data);
    data.truncate(read);
    Output { offset, data: data.into() }
}

/// One reader's progress.
#[derive(Debug)]
pub struct ReadCursor {
    place: Offset,
    /// It gets all before this. Unless it follows, that is all it gets.
    until: Offset,
    follows: bool,
}

impl ReadCursor {
    /// Begins a read of output that now ends at `end`.
    pub fn new(
        options: ReadOptions,
        end: Offset,
        latest_input: Offset,
        state: State,
    ) -> (ReadCursor, Extent) {
        let from = options.from.offset(end, latest_input);
        let until = options.until.end(from, end);
        let follows = options.until == ReadUntil::Exit;
        (ReadCursor { place: from, until, follows }, Extent { from, end, state })
    }

    /// The offset of the next byte.
    pub fn place(&self) -> Offset {
        self.place
    }

    /// The next message; `None` if it has to wait for more output.
    pub fn next(
        &mut self,
        journal: &dyn Kept,
        end: Offset,
        program: Option<&End>,
    ) -> Option<Event> {
        let until = match program {
            _ if !self.follows => self.until,
            Some(program) => program.offset.max(self.until).min(end),
            None => end,
        };
        let from = self.place;
        if from >= until {
            let exit = program.map(|program| Event::Exit(Box::new(program.exit.clone())));
            return if self.follows { exit } else { Some(Event::Done(())) };
        }
        let output = read_output(journal, from, until);
        if output.data.is_empty() {
            self.place = journal.kept_from(from + 1).unwrap_or(until).min(until);
            return Some(Event::Gap(Gap { from, to: self.place }));
        }
        self.place = output.end();
        Some(Event::Output(output))
    }
}
