//! When a session has been idle for long enough to be parked.

use std::time::Duration;

use ptyhost_protocol::{Millis, Offset, Rule};
use ptyhost_system::Moment;

/// The bounds on how often a session that may be parked is looked at.
const MIN_PARK_CHECK: Duration = Duration::from_millis(20);
const MAX_PARK_CHECK: Duration = Duration::from_secs(15);

/// What must stay the same for a session to count as undisturbed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stillness {
    pub output: Offset,
    pub cpu: u64,
    /// Counts input, holds, reports and attaches, which may come and go between two looks.
    pub touches: u64,
}

/// Decides when a session has been idle for the whole of its `park-after`.
#[derive(Debug)]
pub struct Parking {
    after: Duration,
    idle_since: Option<(Moment, Stillness)>,
    next: Moment,
}

impl Parking {
    pub fn new(after: Millis) -> Parking {
        Parking { after: after.into(), idle_since: None, next: Moment(1) }
    }

    /// When to look next.
    pub fn next(&self) -> Moment {
        self.next
    }

    pub fn rule(&self) -> Rule {
        Rule { name: "park-after".to_owned(), after_ms: self.after.into() }
    }

    /// Takes in one look, which is `None` unless the session is idle with no writer attached.
    pub fn is_due(&mut self, now: Moment, idle: Option<Stillness>) -> bool {
        let unchanged = self.idle_since.filter(|&(_, earlier)| Some(earlier) == idle);
        self.idle_since = unchanged.or(idle.map(|stillness| (now, stillness)));
        let due = self.idle_since.map(|(since, _)| since + self.after);
        let look = now + (self.after / 8).clamp(MIN_PARK_CHECK, MAX_PARK_CHECK);
        self.next = due.map_or(look, |due| due.min(look));
        due.is_some_and(|due| now >= due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STILL: Stillness = Stillness { output: Offset(5), cpu: 3, touches: 1 };

    /// The second at which a session with five minutes is parked, within a day.
    fn parked_at(look: impl Fn(u64) -> Option<Stillness>) -> Option<u64> {
        let mut parking = Parking::new(Millis(300_000));
        loop {
            let (now, second) = (parking.next(), parking.next().0 / 1_000_000);
            if second > 86_400 || parking.is_due(now, look(second)) {
                return Some(second).filter(|&second| second <= 86_400);
            }
        }
    }

    #[test]
    fn parking_takes_the_whole_time_of_idleness() {
        assert_eq!(parked_at(|_| Some(STILL)), Some(300));
        assert_eq!(parked_at(|second| (second >= 600).then_some(STILL)), Some(900));
        assert_eq!(parked_at(|_| None), None);
    }

    #[test]
    fn any_progress_begins_the_time_again() {
        assert_eq!(parked_at(|second| Some(Stillness { cpu: second / 200, ..STILL })), None);
        let touched_once = |second| Some(Stillness { touches: u64::from(second >= 300), ..STILL });
        assert_eq!(parked_at(touched_once), Some(600));
    }
}
