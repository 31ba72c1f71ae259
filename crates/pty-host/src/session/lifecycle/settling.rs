//! Waiting for output that is still on its way when a program or a script has ended, as through
//! the `tee` of `exec > >(tee log)`. A daemon that merely keeps the pipe open is not waited for.

use std::time::Duration;

use ptyhost_protocol::Offset;
use ptyhost_system::process::{OpenFile, Run, Stat};
use ptyhost_system::{Moment, os};

use crate::session::output::Output;
use crate::session::program::Program;
use crate::session::state::State;

/// It is over once the processes that could write have slept, with no output, for this long.
const QUIET: Duration = Duration::from_millis(100);
/// The longest wait for processes that go on working or printing.
const LONGEST: Duration = Duration::from_secs(2);
/// The same two while one of them is a filter whose input has ended, and which is sure to end too.
const FILTER_QUIET: Duration = Duration::from_secs(1);
const FILTER_LONGEST: Duration = Duration::from_secs(30);
/// How many processes' descriptors are looked at.
const MAX_INSPECTED: usize = 64;
/// Until this much has come, time in which output is held back for a slow reader does not count.
const OWED: u64 = 1 << 20;
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(20);

/// What one look found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Writers {
    /// Some process could still write.
    pub any: bool,
    /// One of them is running.
    pub busy: bool,
    /// One of them reads a pipe that nothing writes to any more.
    pub filtering: bool,
    /// The end of the output.
    pub output: Offset,
    /// Output is being held back.
    pub held_back: bool,
}

impl Writers {
    /// Looks at which of these processes have the session's output open.
    pub fn among(processes: &[Stat], program: &Program, output: &Output, state: &State) -> Writers {
        let sink = processes.first().and_then(|_| program.io.sink());
        // A daemon may have inherited the program's own stdin, which makes no filter of it.
        let stdin = state.live().stdin;
        let mut open: Vec<_> =
            processes.iter().take(MAX_INSPECTED).map(|stat| os::open_files(stat.pid)).collect();
        open.resize(processes.len(), None);
        let has_writer =
            |pipe| open.iter().flatten().flatten().any(|file| file.id == pipe && file.fd != 0);
        let is_drying_up = |file: &OpenFile| {
            file.fd == 0 && file.is_pipe && Some(file.id) != stdin && !has_writer(file.id)
        };
        let mut look = Writers {
            output: state.output_end(),
            held_back: output.is_holding_back(state),
            ..Writers::default()
        };
        for (stat, files) in processes.iter().zip(&open) {
            if files.as_ref().is_none_or(|files| files.iter().any(|file| Some(file.id) == sink)) {
                look.any = true;
                look.busy |= stat.run == Run::Busy;
                look.filtering |= files.iter().flatten().any(is_drying_up);
            }
        }
        look
    }
}

/// Decides when to stop waiting.
#[derive(Debug)]
pub struct Settling {
    began_at: Moment,
    /// The end of the output then.
    first_output: Offset,
    /// When a look last found a sign of life, and the end of the output then.
    stirred_at: Moment,
    last_output: Offset,
    next: Moment,
}

impl Settling {
    pub fn new(now: Moment, output: Offset) -> Settling {
        Settling {
            began_at: now,
            first_output: output,
            stirred_at: now,
            last_output: output,
            next: now,
        }
    }

    /// When to look next.
    pub fn next(&self) -> Moment {
        self.next
    }

    /// Takes in one look.
    pub fn is_over(&mut self, now: Moment, look: Writers) -> bool {
        if look.busy || look.held_back || look.output != self.last_output {
            self.stirred_at = now;
            self.last_output = look.output;
        }
        if look.held_back && look.output.since(self.first_output) < OWED {
            self.began_at = now;
        }
        let pause = if look.held_back { MAX_PAUSE } else { now.since(self.began_at) / 2 };
        self.next = now + pause.clamp(MIN_PAUSE, MAX_PAUSE);
        let (quiet, longest) =
            if look.filtering { (FILTER_QUIET, FILTER_LONGEST) } else { (QUIET, LONGEST) };
        !look.any || now >= self.stirred_at + quiet || now >= self.began_at + longest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASLEEP: Writers =
        Writers { any: true, busy: false, filtering: false, output: Offset(0), held_back: false };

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
        assert_eq!(waited(|_| Writers { filtering: true, ..ASLEEP }), 10);
        assert_eq!(waited(|_| Writers { filtering: true, busy: true, ..ASLEEP }), 300);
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
