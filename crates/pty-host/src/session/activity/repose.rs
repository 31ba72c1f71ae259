//! Whether a program has dealt with its input, where no blocked read shows that. An event loop may be
//! at work while it sleeps, so none of this is evidence of idleness.

use std::time::Duration;

use ptyhost_protocol::Offset;
use ptyhost_system::process::{Run, TerminalWait};
use ptyhost_system::{Moment, os};

use super::Look;
use crate::session::program::Program;

/// How many threads of a foreground job are looked at.
const MAX_THREADS: usize = 128;
/// A loop that wakes itself within this time is taken to be about to draw.
const SHORT_TIMER: Duration = Duration::from_millis(100);
/// How long a loop must stay asleep and silent: once it has drawn, with a short timer, and if it has
/// drawn nothing since its input.
const AFTER_DRAWING: Duration = Duration::from_millis(1);
const WITH_TIMER: Duration = Duration::from_millis(120);
const WITHOUT_DRAWING: Duration = Duration::from_millis(250);
/// A loop that goes on drawing, as for a spinner, has settled this long after it first slept.
const ANIMATED: Duration = Duration::from_secs(1);

/// What a foreground job is doing about its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repose {
    /// It is at work, has input to read, or waits for something else.
    Busy,
    /// All of it sleeps, and some thread waits for the input alone.
    Blocked,
    /// All of it sleeps, and some thread waits for the input among other things.
    Watching { has_short_timer: bool },
}

impl Repose {
    pub fn of(look: &Look, program: &mut Program) -> Repose {
        if look.has_unread_input() || look.job().any(|stat| stat.run != Run::Asleep) {
            return Repose::Busy;
        }
        let threads: Vec<_> = look.job().flat_map(os::threads).take(MAX_THREADS).collect();
        if threads.iter().filter_map(|&thread| os::stat(thread)).any(|stat| stat.run == Run::Busy) {
            return Repose::Busy;
        }
        let input = program.io.input_id();
        let mut calls =
            threads.into_iter().filter_map(|thread| program.keeper.terminal_call(thread, input));
        match calls.find(|call| call.listens) {
            None => Repose::Busy,
            Some(call) if call.wait != TerminalWait::No => Repose::Blocked,
            Some(call) => {
                let has_short_timer = call.timeout.is_some_and(|timeout| timeout <= SHORT_TIMER);
                Repose::Watching { has_short_timer }
            }
        }
    }
}

/// Decides, from one look after another, when an event loop has settled.
#[derive(Debug, Default)]
pub struct Settlement {
    /// Since when every look has found it watching, with the output at this offset.
    still: Option<(Moment, Offset)>,
    first_slept: Option<Moment>,
}

impl Settlement {
    pub fn has_settled(
        &mut self,
        repose: Repose,
        output: Offset,
        has_drawn: bool,
        now: Moment,
    ) -> bool {
        let Repose::Watching { has_short_timer } = repose else {
            self.still = None;
            return false;
        };
        self.still.take_if(|(_, at)| *at != output);
        let (since, _) = *self.still.get_or_insert((now, output));
        let first_slept = *self.first_slept.get_or_insert(now);
        let needed = match (has_drawn, has_short_timer) {
            (false, _) => WITHOUT_DRAWING,
            (true, true) => WITH_TIMER,
            (true, false) => AFTER_DRAWING,
        };
        now >= since + needed || now >= first_slept + ANIMATED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESTING: Repose = Repose::Watching { has_short_timer: false };
    const TICKING: Repose = Repose::Watching { has_short_timer: true };

    /// The millisecond at which it settles. `look` gives the repose and the output at each.
    fn settles_at(look: impl Fn(u64) -> (Repose, u64)) -> Option<u64> {
        let mut settlement = Settlement::default();
        (0..5000).find(|&millis| {
            let (repose, output) = look(millis);
            settlement.has_settled(repose, Offset(output), output > 0, Moment(millis * 1000))
        })
    }

    #[test]
    fn a_loop_settles_once_it_has_drawn_and_has_nothing_due() {
        assert_eq!(settles_at(|_| (RESTING, 9)), Some(1));
        assert_eq!(
            settles_at(|ms| (if ms < 3000 { Repose::Busy } else { RESTING }, 9)),
            Some(3001)
        );
        assert_eq!(settles_at(|ms| if ms < 40 { (TICKING, 9) } else { (RESTING, 20) }), Some(41));
        assert_eq!(settles_at(|ms| (RESTING, ms / 200)), Some(201));
        assert_eq!(settles_at(|_| (Repose::Busy, 9)), None);
    }

    #[test]
    fn neither_silence_nor_a_timer_nor_a_spinner_keeps_it_from_settling() {
        assert_eq!(settles_at(|_| (RESTING, 0)), Some(250));
        assert_eq!(settles_at(|_| (TICKING, 9)), Some(120));
        assert_eq!(settles_at(|ms| (TICKING, 1 + ms / 80)), Some(1000));
    }
}
