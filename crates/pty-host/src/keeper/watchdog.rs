//! Noticing a stuck server with no idle wake-ups, and pacing its replacements.

use std::time::Duration;

use ptyhost_system::Moment;

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const STUCK_SAMPLES: u32 = 10;
/// How long something must be pending, with no turn of the server's loop, before it is replaced.
pub const STUCK_AFTER: Duration = SAMPLE_INTERVAL.saturating_mul(STUCK_SAMPLES);

/// It counts samples, not time, so a machine that was suspended has cost the server one at most.
#[derive(Debug, Default)]
pub struct Watchdog(Option<Sample>);

#[derive(Debug)]
struct Sample {
    turns: u64,
    unchanged: u32,
    next: Moment,
}

impl Watchdog {
    /// When to look again; `None` to wait until something is pending.
    pub fn next(&self) -> Option<Moment> {
        self.0.as_ref().map(|sample| sample.next)
    }

    /// Takes a sample if one is due, and says whether the server is stuck.
    pub fn is_stuck(&mut self, now: Moment, pending: bool, turns: u64) -> bool {
        if self.next().is_some_and(|next| now < next) {
            return false;
        }
        let earlier = self.0.take().filter(|sample| sample.turns == turns);
        let unchanged = earlier.map_or(0, |sample| sample.unchanged + 1);
        self.0 = pending.then_some(Sample { turns, unchanged, next: now + SAMPLE_INTERVAL });
        pending && unchanged >= STUCK_SAMPLES
    }
}

/// How long to wait for the next server after `failures` in a row have failed by themselves.
pub fn backoff(failures: u32) -> Duration {
    const MAX: Duration = Duration::from_secs(5);
    let doublings = failures.checked_sub(3);
    doublings.map_or(Duration::ZERO, |n| (Duration::from_millis(20) * (1 << n.min(10))).min(MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_stuck(mut observe: impl FnMut(u64) -> (u64, bool, u64)) -> Option<u64> {
        let mut watchdog = Watchdog::default();
        (0..10_000).find(|&step| {
            let (seconds, pending, turns) = observe(step);
            watchdog.is_stuck(Moment(seconds * 1_000_000), pending, turns)
        })
    }

    #[test]
    fn ten_seconds_of_pending_work_and_no_turn_is_stuck() {
        assert_eq!(first_stuck(|second| (second, true, 7)), Some(10));
    }

    #[test]
    fn a_server_that_turns_or_has_nothing_to_do_is_not() {
        assert_eq!(first_stuck(|second| (second, true, second / 5)), None);
        assert_eq!(first_stuck(|second| (second, false, 7)), None);
    }

    #[test]
    fn a_suspend_counts_as_one_sample() {
        let wakes_late = |step: u64| (step + 36_000 * step.min(1), true, step.saturating_sub(2));
        assert_eq!(first_stuck(wakes_late), None);
    }

    #[test]
    fn replacements_slow_down_but_never_stop() {
        assert_eq!([2, 3, 4, 1000].map(|n| backoff(n).as_millis()), [0, 20, 40, 5000]);
    }
}
