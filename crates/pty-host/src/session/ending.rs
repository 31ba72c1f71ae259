//! The program's end, and what it leaves running.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use ptyhost_protocol::{Cause, Coverage, End, Exit, Happening, Lifetime, MAX_LISTED, Process};
use ptyhost_system::process::Stat;
use ptyhost_system::{Moment, wall_clock};

use super::Session;
use crate::shared::Word;
use crate::turn::Turn;

/// How long a dead program's status is waited for before it is recorded as unknown.
const STATUS_WAIT: Duration = Duration::from_secs(2);
const STATUS_RETRY: Duration = Duration::from_millis(5);
/// How often leftovers are searched for when no keeper says that one has ended.
const LEFTOVER_SEARCH: Duration = Duration::from_secs(1);
/// The most leftovers that the record names. The rest are found through them.
const MAX_LEFTOVERS: usize = 1024;

#[derive(Default)]
pub struct Ending {
    /// When the program was first seen dead with no status.
    unexplained_since: Option<Moment>,
    /// The leftovers are as recorded, as far as anyone knows.
    current: bool,
    search_at: Option<Moment>,
    /// No process is left.
    gone: bool,
}

impl Ending {
    pub fn look_again(&mut self) {
        self.current = false;
    }
}

impl Session {
    /// Whether there is nothing left to own.
    pub fn is_over(&self) -> bool {
        self.has_ended() && self.ending.gone && !self.is_stopping()
    }

    pub(super) fn check_end(&mut self, turn: &mut Turn) {
        if self.has_ended() {
            if turn.fires(&mut self.ending.search_at) || !self.ending.current {
                self.refresh_leftovers();
            }
            self.ending.search_at.inspect(|&at| _ = turn.wake_at(at));
            return;
        }
        // A stop's record is not whole until its tree has gone, so the end waits for it.
        if self.is_stopping() || !(self.page.is(Word::WaitStatus) || self.program.has_ended(turn)) {
            return;
        }
        let status = self.page.wait_status().or_else(|| self.program.wait_status());
        let since = *self.ending.unexplained_since.get_or_insert(turn.now);
        if status.is_none() && turn.now < since + STATUS_WAIT {
            turn.after(STATUS_RETRY);
            return;
        }
        self.end(status.map(ExitStatus::from_raw));
        turn.again();
    }

    fn end(&mut self, status: Option<ExitStatus>) {
        self.drain();
        if self.title_changed {
            self.catch_up();
        }
        let coverage = self.refresh_leftovers();
        let (code, signal) = (status.and_then(|s| s.code()), status.and_then(|s| s.signal()));
        let stop = self.saved.live.stopped.clone();
        let succeeded = code == Some(0) && stop.is_none();
        let exit = stop.unwrap_or_else(|| {
            let asked = self.signalled.take().filter(|&(sent, _)| Some(sent) == signal);
            let cause = if signal.is_some() { Cause::Signalled } else { Cause::Exited };
            Exit { by: asked.map(|(_, by)| by), ..Exit::new(cause, coverage) }
        });
        let exit = Exit { code, signal, ..exit };
        self.end_script_with_shell(exit.shell_code());
        self.saved.live.holds.clear();
        self.saved.record.end =
            Some(End { at: wall_clock(), offset: self.journal.end(), exit: exit.clone() });
        if succeeded && self.record().rules.lifetime == Lifetime::Environment && !self.ending.gone {
            self.publish();
        }
        self.decided();
        self.save();
        self.write_record_at = self.write_record(false).is_err().then(Moment::now);
        self.log(Happening::Exited { exit });
        self.page.set(Word::Ended, 1);
    }

    /// Logs an end that the previous server saved, if it died before it could.
    pub(super) fn resume_end(&self) {
        let Some(end) = self.record().end.as_ref().filter(|_| !self.page.is(Word::Ended)) else {
            return;
        };
        let entries = self.folder.entries();
        if !entries.iter().any(|entry| matches!(entry.what, Happening::Exited { .. })) {
            self.log(Happening::Exited { exit: end.exit.clone() });
        }
        self.page.set(Word::Ended, 1);
    }

    /// The service is on disk before anyone hears of the exit, or it is no service.
    fn publish(&mut self) {
        self.saved.record.service = true;
        let happening = match self.write_record(true) {
            Ok(()) => {
                let leftovers = self.record().leftovers.iter().take(MAX_LISTED);
                Happening::Published { processes: leftovers.map(Process::from).collect() }
            }
            Err(error) => {
                self.saved.record.service = false;
                Happening::PublishFailed { error: error.to_string() }
            }
        };
        self.log(happening);
    }

    pub(super) fn refresh_leftovers(&mut self) -> Coverage {
        let tree = self.tree();
        let leftovers: Vec<_> = tree.members.iter().take(MAX_LEFTOVERS).map(Stat::known).collect();
        (self.ending.current, self.ending.gone) = (true, tree.is_gone());
        let unannounced = !tree.is_gone() && (tree.coverage == Coverage::Partial || !tree.settled);
        self.ending.search_at = unannounced.then(|| Moment::now() + LEFTOVER_SEARCH);
        if leftovers != self.record().leftovers {
            self.saved.record.leftovers = leftovers;
            self.record_soon();
        }
        tree.coverage
    }
}
