//! A fleet watcher's stream: the status, whenever it changes.

use std::time::Duration;

use ptyhost_protocol::{Millis, Summary};
use ptyhost_system::Moment;

use crate::session::Session;
use crate::turn::Turn;

/// The least time between two looks, however much happens.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// The most. A job can end or begin with no output, and nothing announces that.
const MAX_PAUSE: Duration = Duration::from_secs(8);

pub struct Watcher {
    lines: u16,
    last: Option<Summary>,
    /// The session's count of changes, and the time, at the last look.
    looked: (u64, Moment),
    pause: Duration,
}

impl Watcher {
    pub fn new(lines: u16) -> Watcher {
        Watcher { lines, last: None, looked: (0, Moment(0)), pause: MIN_PAUSE }
    }

    /// The lines of preview that it wants, if it is time to look.
    pub fn is_due(&mut self, session: &Session, turn: &mut Turn) -> Option<u16> {
        let (changes, at) = self.looked;
        if changes != session.changes {
            self.pause = MIN_PAUSE;
        }
        // The end is told at once: the server may be gone by the next look.
        let untold_end =
            session.has_ended() && self.last.as_ref().is_none_or(|last| last.status.exit.is_none());
        (untold_end || turn.is_due(at + self.pause)).then_some(self.lines)
    }

    /// Takes in a look, and says whether it differs from the last in more than the time.
    pub fn is_news(&mut self, summary: &Summary, session: &Session, turn: &mut Turn) -> bool {
        self.looked = (session.changes, turn.now);
        self.pause = (self.pause * 2).min(MAX_PAUSE);
        turn.after(self.pause);
        let mut timeless = summary.clone();
        timeless.status.quiet_ms = Millis(0);
        self.last.replace(timeless) != self.last
    }
}
