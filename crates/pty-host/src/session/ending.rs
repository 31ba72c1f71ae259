//! The program's end, and what it leaves running.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_protocol::{Cause, Coverage, End, Exit, Happening, Lifetime, MAX_LISTED, Process};
use ptyhost_system::process::{FileId, Stat};
use ptyhost_system::{Moment, wall_clock};

use super::Session;
use crate::settling::{Settling, Writers};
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
    /// The program has ended so, and its last output may still be on its way.
    settling: Option<(Option<ExitStatus>, Settling)>,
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
        if self.is_stopping() || self.saved.live.awaits_viewer {
            return;
        }
        let Some((status, mut settling)) = self.ending.settling.take().or_else(|| {
            Some((self.await_status(turn)?, Settling::new(turn.now, self.journal.end())))
        }) else {
            return;
        };
        let members = |session: &mut Session| session.tree().members;
        if self.saved.live.stopped.is_none() && !self.has_settled(&mut settling, members, turn) {
            self.ending.settling = Some((status, settling));
            return;
        }
        self.end(status);
        turn.again();
    }

    /// Once the program has ended, its status, unless nobody could learn that.
    fn await_status(&mut self, turn: &mut Turn) -> Option<Option<ExitStatus>> {
        if !(self.page.is(Word::WaitStatus) || self.program.has_ended(turn)) {
            return None;
        }
        let status = self.page.wait_status().or_else(|| self.program.wait_status());
        let since = *self.ending.unexplained_since.get_or_insert(turn.now);
        if status.is_none() && turn.now < since + STATUS_WAIT {
            self.thaw_host();
            turn.after(STATUS_RETRY);
            return None;
        }
        Some(status.map(ExitStatus::from_raw))
    }

    /// Whether these processes are done with the output, as far as they are waited for.
    pub(super) fn has_settled(
        &mut self,
        settling: &mut Settling,
        processes: impl FnOnce(&mut Session) -> Vec<Stat>,
        turn: &mut Turn,
    ) -> bool {
        if !turn.is_due(settling.next()) {
            return false;
        }
        let (sink, stdin) = (FileId::of(&self.kit.far_side), self.saved.live.stdin);
        let writers = Writers::among(&processes(self), sink, stdin);
        let look =
            Writers { output: self.journal.end(), held_back: self.is_pushing_back(), ..writers };
        let is_over = settling.is_over(turn.now, look);
        if !is_over {
            turn.wake_at(settling.next());
        }
        is_over
    }

    /// Records an end that was only waiting for more output, so that a stop cannot be taken for
    /// its cause.
    pub(super) fn end_at_once(&mut self) {
        if let Some((status, _)) = self.ending.settling.take() {
            self.end(status);
        }
    }

    fn end(&mut self, status: Option<ExitStatus>) {
        self.drain();
        if self.title_changed {
            self.catch_up();
        }
        let coverage = self.refresh_leftovers();
        let (code, signal) = (status.and_then(|s| s.code()), status.and_then(|s| s.signal()));
        // A program that outlived a stop has ended by itself, unless the KILL has at last worked.
        let is_its_doing = self.is_settling() || signal == Some(Signal::SIGKILL as i32);
        let stop = self.saved.live.stopped.clone().filter(|_| is_its_doing);
        let succeeded = code == Some(0) && self.saved.live.stopped.is_none();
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
