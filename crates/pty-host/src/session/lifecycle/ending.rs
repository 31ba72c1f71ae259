//! From a program's death to the moment when its end is recorded.

use std::process::ExitStatus;
use std::time::Duration;

use ptyhost_protocol::Offset;
use ptyhost_system::Moment;

use super::{Settling, Writers};

/// How long a dead program's status is waited for before it is recorded as unknown.
const STATUS_WAIT: Duration = Duration::from_secs(2);
const STATUS_RETRY: Duration = Duration::from_millis(5);

/// A status of `None` is one that nobody could learn.
#[derive(Debug)]
pub enum Ending {
    Running,
    /// The program is dead, and its parent has not said how it ended.
    AwaitingStatus {
        since: Moment,
        next: Moment,
    },
    /// Its last output may still be on its way through other processes.
    Settling {
        status: Option<ExitStatus>,
        settling: Settling,
    },
    /// The end is recorded as soon as the output so far has been taken.
    Settled {
        status: Option<ExitStatus>,
    },
    Recorded,
}

impl Ending {
    /// Whether [`Ending::found_dead`] is of use.
    pub fn wants_status(&self) -> bool {
        matches!(self, Ending::Running | Ending::AwaitingStatus { .. })
    }

    /// The program was seen to be dead, with this status if one is known yet.
    pub fn found_dead(&mut self, status: Option<ExitStatus>, output: Offset, now: Moment) {
        let since = match *self {
            Ending::Running => now,
            Ending::AwaitingStatus { since, .. } => since,
            _ => return,
        };
        *self = if status.is_none() && now < since + STATUS_WAIT {
            Ending::AwaitingStatus { since, next: now + STATUS_RETRY }
        } else {
            Ending::Settling { status, settling: Settling::new(now, output) }
        };
    }

    /// Whether [`Ending::found_writers`] is due.
    pub fn wants_writers(&self, now: Moment) -> bool {
        matches!(self, Ending::Settling { settling, .. } if now >= settling.next())
    }

    pub fn found_writers(&mut self, writers: Writers, now: Moment) {
        let Ending::Settling { settling, .. } = self else { return };
        let is_over = settling.is_over(now, writers);
        if is_over {
            self.hurry();
        }
    }

    /// Waits for no more output.
    pub fn hurry(&mut self) {
        if let Ending::Settling { status, .. } = *self {
            *self = Ending::Settled { status };
        }
    }

    pub fn is_settled(&self) -> bool {
        matches!(self, Ending::Settled { .. })
    }

    /// When to look again, though nothing happens.
    pub fn next(&self) -> Option<Moment> {
        match self {
            Ending::AwaitingStatus { next, .. } => Some(*next),
            Ending::Settling { settling, .. } => Some(settling.next()),
            Ending::Running | Ending::Settled { .. } | Ending::Recorded => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    /// Runs from a death at time zero, and gives the status and the millisecond at which it is
    /// settled. Both closures are given the millisecond.
    fn settle(
        status: impl Fn(u64) -> Option<i32>,
        writers: impl Fn(u64) -> Writers,
    ) -> (Option<i32>, u64) {
        let mut ending = Ending::Running;
        let mut now = Moment(0);
        loop {
            let millis = now.0 / 1000;
            let status = status(millis).map(|code| ExitStatus::from_raw(code << 8));
            ending.found_dead(status, Offset(0), now);
            if ending.wants_writers(now) {
                ending.found_writers(writers(millis), now);
            }
            if let Ending::Settled { status } = ending {
                return (status.and_then(|status| status.code()), millis);
            }
            now = ending.next().filter(|&next| next > now).expect("it has a next look");
        }
    }

    /// The tenth of a second at which a program that has its status at once is settled.
    fn tenth(writers: impl Fn(u64) -> Writers) -> u64 {
        settle(|_| Some(0), writers).1 / 100
    }

    const ASLEEP: Writers =
        Writers { any: true, busy: false, filtering: false, output: Offset(0), held_back: false };

    #[test]
    fn a_status_is_waited_for_and_then_taken_as_unknown() {
        let nobody = |_| Writers::default();
        assert_eq!(settle(|_| Some(3), nobody), (Some(3), 0));
        assert_eq!(settle(|millis| (millis >= 1500).then_some(3), nobody), (Some(3), 1500));
        assert_eq!(settle(|_| None, nobody), (None, 2000));
    }

    #[test]
    fn a_daemon_is_waited_for_briefly_and_a_filter_for_long() {
        assert_eq!(tenth(|_| ASLEEP), 1);
        assert_eq!(tenth(|millis| Writers { output: Offset(millis), ..ASLEEP }), 20);
        assert_eq!(tenth(|_| Writers { filtering: true, ..ASLEEP }), 10);
        let filter = Writers { filtering: true, busy: true, ..ASLEEP };
        assert_eq!(tenth(|millis| if millis < 12_000 { filter } else { Writers::default() }), 120);
        assert_eq!(tenth(|_| filter), 300);
    }

    #[test]
    fn time_in_which_output_is_held_back_does_not_count() {
        assert_eq!(tenth(|millis| Writers { held_back: millis < 60_000, ..ASLEEP }), 600);
    }

    #[test]
    fn only_a_dead_program_can_be_hurried() {
        let mut ending = Ending::Running;
        ending.hurry();
        assert!(!ending.is_settled());
        ending.found_dead(Some(ExitStatus::from_raw(0)), Offset(0), Moment(0));
        ending.found_writers(ASLEEP, Moment(0));
        assert!(!ending.is_settled());
        ending.hurry();
        assert!(ending.is_settled());
    }
}
