//! A reader's stream: exact bytes out of the journal.

use ptyhost_protocol::{CHUNK, Event, Extent, Liveness, Offset, ReadOptions};
use ptyhost_system::store::Reading;

use crate::peer::Peer;
use crate::session::Session;
use crate::shared::Word;

pub struct Reader {
    reading: Reading,
    pub lossless: bool,
}

impl Reader {
    pub fn new(options: ReadOptions, session: &Session) -> (Reader, Extent) {
        let state = session.record().state(Liveness::Responsive);
        let (reading, extent) = Reading::new(
            options,
            session.journal.end(),
            session.page.offset(Word::LatestInput),
            state,
        );
        (Reader { reading, lossless: options.lossless }, extent)
    }

    /// The latest frames may still be in this process, so it counts from before them.
    pub fn lossless_place(&self) -> Option<Offset> {
        self.lossless.then(|| self.reading.place().back(2 * CHUNK as u64))
    }

    /// Queues its next frame, and says whether its stream has ended.
    pub fn fill(&mut self, peer: &mut Peer, session: &Session) -> bool {
        let event = self.reading.next(
            &session.journal,
            session.journal.end(),
            session.record().end.as_ref(),
        );
        let ended = matches!(event, Some(Event::Done(()) | Event::Exit(_)));
        event.into_iter().for_each(|event| peer.send(event));
        ended
    }
}
