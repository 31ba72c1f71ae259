//! When a client that waits has the session's processes looked at.

use std::time::Duration;

use ptyhost_system::Moment;

use crate::session::State;
use crate::turn::Turn;

/// The bounds on the time between two looks. It grows while nothing happens.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(100);
/// A look at a large tree is slow, so the next waits for this many times its cost.
const REST_PER_COST: u32 = 5;

#[derive(Default)]
pub struct Looks {
    /// The session's count of changes at the last look.
    changes: u64,
    looked_at: Moment,
    pause: Duration,
    not_before: Moment,
}

impl Looks {
    pub fn is_due(&mut self, state: &State, turn: &mut Turn) -> bool {
        if self.changes != state.changes() {
            self.pause = Duration::ZERO;
        }
        turn.is_due(self.not_before.max(self.looked_at + self.pause))
    }

    pub fn note_look(&mut self, state: &State, turn: &mut Turn) {
        // The look was part of this turn, so the turn's length stands for its cost.
        self.not_before = turn.now + Moment::now().since(turn.now) * REST_PER_COST;
        self.changes = state.changes();
        self.looked_at = turn.now;
        self.pause = (self.pause * 2).clamp(MIN_PAUSE, MAX_PAUSE);
        turn.after(self.pause);
    }
}
