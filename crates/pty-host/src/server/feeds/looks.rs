//! When a client that waits has the session's processes looked at.

use std::time::Duration;

use ptyhost_system::Moment;

use crate::session::State;
use crate::turn::Turn;

/// The bounds on the time between two looks. It grows while nothing happens.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(100);
/// Looks must not take most of the server's time, so each is paid for with a pause of this many
/// times its cost. A few may come at once, up to this much unpaid.
const REST_PER_COST: u32 = 5;
const CREDIT: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Looks {
    /// The session's count of changes at the last look.
    changes: u64,
    looked_at: Moment,
    pause: Duration,
    /// When the looks so far will have been paid for.
    paid_at: Moment,
}

impl Looks {
    pub fn is_due(&mut self, state: &State, turn: &mut Turn) -> bool {
        if self.changes != state.changes() {
            self.pause = Duration::ZERO;
        }
        let unpaid = self.paid_at.since(turn.now).saturating_sub(CREDIT);
        turn.is_due((turn.now + unpaid).max(self.looked_at + self.pause))
    }

    pub fn note_look(&mut self, state: &State, turn: &mut Turn) {
        // The look was part of this turn, so the turn's length stands for its cost.
        self.paid_at = self.paid_at.max(turn.now) + Moment::now().since(turn.now) * REST_PER_COST;
        self.changes = state.changes();
        self.looked_at = turn.now;
        self.pause = (self.pause * 2).clamp(MIN_PAUSE, MAX_PAUSE);
        turn.after(self.pause);
    }
}
