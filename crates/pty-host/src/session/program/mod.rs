//! The program as its server can see and reach it: its processes, its terminal or pipes, and the
//! keeper that is its parent.

mod exit_watch;
mod io;
mod keeper_link;

use std::str::FromStr;

pub use exit_watch::ExitWatch;
use io::Foreground;
pub use io::ProgramIo;
pub use keeper_link::KeeperLink;
use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_store::members;
use ptyhost_system::process::{self, Run, Stat, TerminalCall, TerminalWait};
use ptyhost_system::{Tree, os};

use super::state::State;
use crate::shared::page::Word;

/// How many processes of a foreground job are asked what they wait for.
const MAX_PROBED: usize = 8;

pub struct Program {
    pub io: ProgramIo,
    pub keeper: KeeperLink,
    /// The members that the latest search found, which may since have lost every other sign.
    seen: Vec<Stat>,
}

/// The keeper, if it lives and adopts orphans, so that descent finds every process.
fn adopting_keeper(state: &State) -> Option<&Identity> {
    state.record().keeper.as_ref().filter(|_| state.page().is(Word::Subreaper))
}

impl Program {
    pub fn new(io: ProgramIo, keeper: KeeperLink) -> Program {
        Program { io, keeper, seen: Vec::new() }
    }

    /// The session's processes.
    pub fn tree(&mut self, state: &State) -> Tree {
        let walked = adopting_keeper(state).and_then(|keeper| {
            let tree = members::under(keeper.pid, state.record());
            // A keeper that has just died has no children either.
            (!tree.members.is_empty() || process::is_alive(keeper)).then_some(tree)
        });
        let tree = walked.unwrap_or_else(|| members::search(state.record(), &self.seen));
        self.seen.clone_from(&tree.members);
        tree
    }

    /// Whether [`Program::tree`] can be expected to find every process.
    pub fn coverage(&self, state: &State) -> Coverage {
        if adopting_keeper(state).is_some() { Coverage::Full } else { Coverage::Partial }
    }

    /// The terminal's foreground group. It is the program's own in a background shell, and where
    /// the system does not tell, so that any other group there counts as a job.
    pub fn foreground(&self, state: &State) -> Option<Pid> {
        if state.has_ended() {
            return None;
        }
        match self.io.foreground() {
            Some(Foreground::Group(group)) => Some(group),
            Some(Foreground::None) => None,
            Some(Foreground::Hidden) | None => state.record().program.as_ref().map(|own| own.pid),
        }
    }

    /// What the foreground job's calls have to do with the terminal, if none of it is computing.
    /// `was_reading` is what [`ProgramIo::has_blocked_reader`] said before the job was listed.
    pub fn terminal_call(&mut self, job: &[&Stat], was_reading: bool) -> TerminalCall {
        let mut seen = TerminalCall::default();
        if job.is_empty() || job.iter().any(|stat| !matches!(stat.run, Run::Asleep | Run::Hidden)) {
            return seen;
        }
        let is_reading = was_reading && self.io.has_blocked_reader();
        let device = self.io.input_id();
        for stat in job.iter().rev().take(MAX_PROBED) {
            match self.keeper.terminal_call(stat.pid, device) {
                Some(call) if call.wait != TerminalWait::No => return call,
                Some(call) => seen.listens |= call.listens,
                None => {}
            }
        }
        if is_reading {
            TerminalCall { wait: TerminalWait::Other, listens: true, ..TerminalCall::default() }
        } else {
            seen
        }
    }

    /// Sends the signal with this name to each of `members` that is in the foreground job, and gives
    /// those that got it.
    pub fn signal_foreground(
        &self,
        name: &str,
        members: &[Stat],
        state: &State,
    ) -> Result<(Signal, Vec<Pid>), Error> {
        let signal = Signal::from_str(name)
            .map_err(|_| Error::usage(format!("{name:?} is not a signal")))?;
        let ended = || Error::Ended { session: state.record().id.clone() };
        let foreground = self.foreground(state).ok_or_else(ended)?;
        if self.io.foreground() == Some(Foreground::Hidden)
            && members.iter().any(|stat| stat.group != foreground)
        {
            return Err(ErrorCode::Refused.because(
                "this system does not show which of the session's jobs is in the foreground",
            ));
        }
        let mut reached = Vec::new();
        for stat in members.iter().filter(|stat| stat.group == foreground) {
            if let Ok(true) = os::send_signal(&stat.identity(), &[signal]) {
                reached.push(stat.pid);
            }
        }
        Ok((signal, reached))
    }

    /// Continues the host's other processes, in case someone has stopped one.
    pub fn thaw_host(&self, state: &State) {
        for process in [state.record().keeper.clone(), state.page().parent()].iter().flatten() {
            let _ = os::send_signal(process, &[Signal::SIGCONT]);
        }
    }
}
