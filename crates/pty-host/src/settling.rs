//! Waiting for output that is still on its way when a program or a script has ended, as through
//! the `tee` of `exec > >(tee log)`. A daemon that merely keeps the pipe open is not waited for.

use std::time::Duration;

use ptyhost_protocol::Offset;
use ptyhost_system::Moment;

/// It is over once the processes that could write have slept, with no output, for this long.
const QUIET: Duration = Duration::from_millis(100);
/// The longest wait for processes that go on working or printing.
const LONGEST: Duration = Duration::from_secs(2);
/// Until this much has come, time in which output is held back for a slow reader does not count.
const OWED: u64 = 1 << 20;
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(20);

/// What one look found.
#[derive(Clone, Copy, Debug)]
pub struct Writers {
    /// Some process could still write.
    pub any: bool,
    /// One of them is running.
    pub busy: bool,
    /// The end of the output.
    pub output: Offset,
    /// Output is being held back.
    pub held_back: bool,
}

#[derive(Debug)]
pub struct Settling {
    began: (Moment, Offset),
    stirred: (Moment, Offset),
    next: Moment,
}

impl Settling {
    pub fn new(now: Moment, output: Offset) -> Settling {
        Settling { began: (now, output), stirred: (now, output), next: now }
    }

    /// When to look next.
    pub fn next(&self) -> Moment {
        self.next
    }

    /// Takes in one look.
    pub fn is_over(&mut self, now: Moment, look: Writers) -> bool {
        if look.busy || look.held_back || look.output != self.stirred.1 {
            self.stirred = (now, look.output);
        }
        if look.held_back && look.output.since(self.began.1) < OWED {
            self.began.0 = now;
        }
        let pause = if look.held_back { MAX_PAUSE } else { now.since(self.began.0) / 2 };
        self.next = now + pause.clamp(MIN_PAUSE, MAX_PAUSE);
        !look.any || now >= self.stirred.0 + QUIET || now >= self.began.0 + LONGEST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASLEEP: Writers = Writers { any: true, busy: false, output: Offset(0), held_back: false };

    /// The tenths of a second that it takes.
    fn waited(look: impl Fn(u64) -> Writers) -> u64 {
        let mut settling = Settling::new(Moment(0), Offset(0));
        loop {
            let now = settling.next();
            if settling.is_over(now, look(now.0 / 1000)) {
                return now.0 / 100_000;
            }
        }
    }

    #[test]
    fn it_lasts_while_writers_stir_and_never_long() {
        assert_eq!(waited(|_| Writers { any: false, ..ASLEEP }), 0);
        assert_eq!(waited(|_| ASLEEP), 1);
        assert_eq!(waited(|ms| Writers { busy: ms < 750, ..ASLEEP }), 8);
        assert_eq!(waited(|ms| Writers { output: Offset(ms), ..ASLEEP }), 20);
    }

    #[test]
    fn a_slow_reader_does_not_use_the_time_up() {
        assert_eq!(waited(|ms| Writers { held_back: ms < 5050, ..ASLEEP }), 51);
        assert_eq!(
            waited(|ms| Writers { held_back: true, output: Offset(ms << 20), ..ASLEEP }),
            20
        );
    }
}
