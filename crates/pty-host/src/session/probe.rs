//! Seeing whether the foreground job waits for its terminal.

use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use nix::poll::{PollFd, PollFlags, poll};
use ptyhost_protocol::{Offset, Pid};
use ptyhost_system::process::{self, Run, Stat, TerminalCall, TerminalWait};
use ptyhost_system::{Moment, os};

use super::Session;
use crate::notes::Note;
use crate::voice::Voice;

/// How long the server waits for the keeper to say what a process is waiting for.
const KEEPER_WAIT_MS: u8 = 50;
/// How many processes of a foreground job are asked about.
const MAX_PROBED: usize = 8;
/// How far bash's stack may differ between two of its own prompts.
const PROMPT_STACK_SLACK: u64 = 256;

/// What earlier looks have taught.
#[derive(Default)]
pub struct Probe {
    /// The keeper did not answer, and is not asked again until it speaks.
    pub keeper_silent: bool,
    /// The server itself may not look into the program's processes.
    denied: bool,
    nonce: u64,
    /// The members that the latest look found, which may since have lost every other sign.
    pub seen: Vec<Stat>,
    /// Something has been typed since the last Enter.
    pub is_in_line: bool,
    /// The end of the last batch of output whose printer was looked for.
    pub printed: Option<Offset>,
    /// When to look next for a job that the suspend key has stopped.
    pub suspension_check: Moment,
}

impl Session {
    /// A reader that is blocked holds the terminal's read lock, whoever it runs as, and a
    /// non-blocking read of nothing fails just then.
    pub(super) fn has_blocked_reader(&self) -> bool {
        (&self.kit.far_side).read(&mut []).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// What the foreground job's calls have to do with the terminal, if none of it is computing.
    pub(super) fn terminal_call(&mut self, job: &[&Stat], was_reading: bool) -> TerminalCall {
        let mut seen = TerminalCall::default();
        if job.is_empty() || job.iter().any(|stat| !matches!(stat.run, Run::Asleep | Run::Hidden)) {
            return seen;
        }
        let reading = was_reading && self.has_blocked_reader();
        for stat in job.iter().rev().take(MAX_PROBED) {
            match self.call_of(stat.pid) {
                Some(call) if call.wait != TerminalWait::No => return call,
                call => seen.listens |= call.is_some_and(|call| call.listens),
            }
        }
        if reading {
            TerminalCall { wait: TerminalWait::Other, listens: true, stack: 0 }
        } else {
            seen
        }
    }

    /// Notes how deep an interactive bash's stack is while it waits for its first command.
    pub(super) fn learn_prompt_stack(&mut self) {
        let known = self.saved.live.signs.prompt_stack.as_ref().map(|(shell, _)| shell);
        let Some(shell) = self.foreground().and_then(process::living) else { return };
        let is_known = |known: &Voice| known.pid() == shell.pid && known.is_unchanged();
        if shell.name != "bash" || !shell.is_interactive_shell() || known.is_some_and(is_known) {
            return;
        }
        let stack = self.terminal_call(&[&shell], false).stack;
        if stack != 0 && !self.is_cooked() {
            self.saved.live.signs.prompt_stack = Some((Voice::of(&shell), stack));
            self.unsaved = true;
        }
    }

    /// Whether bash has called its line editor for `read -e`. To the terminal that is just like
    /// its prompt, but the prompt is read from inside the parser, whose frame is a large one.
    pub(super) fn is_outside_parser(&self, foreground: Option<Pid>, call: TerminalCall) -> bool {
        self.saved.live.signs.prompt_stack.as_ref().is_some_and(|(shell, stack)| {
            Some(shell.pid()) == foreground
                && call.stack > stack + PROMPT_STACK_SLACK
                && shell.is_unchanged()
        })
    }

    fn call_of(&mut self, pid: Pid) -> Option<TerminalCall> {
        let device = self.kit.far_side.metadata().map_or(0, |terminal| terminal.rdev());
        if !self.probe.denied {
            match os::terminal_call(pid, device) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.probe.denied = true
                }
                call => return call.ok(),
            }
        }
        if self.probe.keeper_silent || self.record().keeper.is_none() {
            return None;
        }
        self.probe.nonce += 1;
        Note::Ask { nonce: self.probe.nonce, pid, device }.send(&self.kit.notes, &[]);
        loop {
            let mut notes = [PollFd::new(self.kit.notes.as_fd(), PollFlags::POLLIN)];
            let _ = poll(&mut notes, KEEPER_WAIT_MS);
            match Note::receive(&self.kit.notes) {
                Some((Note::Answer { nonce, wait, listens, stack }, _))
                    if nonce == self.probe.nonce =>
                {
                    return wait.map(|wait| TerminalCall { wait, listens, stack });
                }
                Some(_) => self.heard_from_keeper(),
                None => {
                    self.probe.keeper_silent = true;
                    return None;
                }
            }
        }
    }
}
