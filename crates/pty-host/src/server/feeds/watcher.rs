//! A fleet watcher's stream: the status, whenever it changes.

use std::time::Duration;

use ptyhost_protocol::{Event, Millis, Summary};
use ptyhost_system::Moment;

use crate::server::peer::Peer;
use crate::session::State;
use crate::turn::Turn;

/// The least time between two looks, however much happens.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// The most. A job can end or begin with no output, and nothing announces that.
const MAX_PAUSE: Duration = Duration::from_secs(8);

pub struct Watcher {
    lines: u16,
    last: Option<Summary>,
    /// The session's count of changes at the last look.
    changes: u64,
    looked_at: Moment,
    pause: Duration,
}

impl Watcher {
    pub fn new(lines: u16) -> Watcher {
        Watcher { lines, last: None, changes: 0, looked_at: Moment(0), pause: MIN_PAUSE }
    }

    /// The lines of preview that it wants, if it is time to look.
    pub fn lines_due(&mut self, state: &State, turn: &mut Turn) -> Option<u16> {
        if self.changes != state.changes() {
            self.pause = MIN_PAUSE;
        }
        // The end is told at once: the server may be gone by the next look.
        let has_untold_end =
            state.has_ended() && self.last.as_ref().is_none_or(|last| last.status.exit.is_none());
        (has_untold_end || turn.is_due(self.looked_at + self.pause)).then_some(self.lines)
    }

    /// Takes in a look, and sends it if it differs from the last in more than the time.
    pub fn offer(&mut self, summary: Summary, peer: &mut Peer, state: &State, turn: &mut Turn) {
        self.changes = state.changes();
        self.looked_at = turn.now;
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        turn.after(self.pause);
        let mut timeless = summary.clone();
        timeless.status.quiet_ms = Millis(0);
        if self.last.as_ref() != Some(&timeless) {
            self.last = Some(timeless);
            peer.send(Event::Summary(Box::new(summary)));
        }
    }
}
