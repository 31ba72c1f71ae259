//! A reader's stream: exact bytes out of the journal.

use ptyhost_protocol::{CHUNK, Event, Extent, Liveness, Offset, ReadOptions};
use ptyhost_store::ReadCursor;

use crate::server::peer::Peer;
use crate::session::{Session, State};

pub struct Reader {
    cursor: ReadCursor,
    pub lossless: bool,
}

impl Reader {
    pub fn new(options: ReadOptions, state: &State) -> (Reader, Extent) {
        let program = state.record().state(Liveness::Responsive);
        let (cursor, extent) =
            ReadCursor::new(options, state.output_end(), state.latest_input(), program);
        (Reader { cursor, lossless: options.lossless }, extent)
    }

    /// The latest frames may still be in this process, so it counts from before them.
    pub fn lossless_place(&self) -> Option<Offset> {
        self.lossless.then(|| self.cursor.place().back(2 * CHUNK as u64))
    }

    /// Queues its next frame, and says whether its stream has ended.
    pub fn fill(&mut self, peer: &mut Peer, session: &Session) -> bool {
        let journal = session.journal();
        let next = self.cursor.next(journal, journal.end(), session.record().end.as_ref());
        let Some(event) = next else { return false };
        let has_ended = matches!(event, Event::Done(()) | Event::Exit(_));
        if matches!(event, Event::Exit(_)) && !peer.is_greeted() && session.is_over() {
            // A `run` of 0.1.0 that began before an upgrade cannot read this event. Its job's
            // result is not lost if it finds the host gone, and reads the record.
            peer.close();
        } else {
            peer.send(event);
        }
        has_ended
    }
}
