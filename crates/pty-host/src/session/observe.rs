//! Looking at a session's processes and terminal. Nothing here runs unless someone asks.

use nix::errno::Errno;
use nix::sys::termios::{LocalFlags, SpecialCharacterIndices, tcgetattr};
use ptyhost_protocol::{Kind, Liveness, Pid, Status, Viewer, Work, WorkKind};
use ptyhost_system::process::{self, Stat};
use ptyhost_system::{Moment, Tree, os, wall_clock};

use super::Session;
use crate::activity::{Judgement, Observation, Reading};
use crate::shared::Word;

impl Session {
    /// The session's processes.
    pub(super) fn tree(&mut self) -> Tree {
        let keeper = self.record().keeper.as_ref().filter(|_| self.page.is(Word::Subreaper));
        let walked = keeper.and_then(|keeper| {
            let tree = Tree::under(keeper.pid, self.record());
            // A keeper that has just died has no children either.
            (!tree.members.is_empty() || process::is_alive(keeper)).then_some(tree)
        });
        let tree = walked.unwrap_or_else(|| Tree::search(self.record(), &self.probe.seen));
        self.probe.seen.clone_from(&tree.members);
        tree
    }

    /// The terminal's foreground group. It is the program's own in a background shell, and where
    /// the system does not tell, so that any other group there counts as a job.
    pub(super) fn foreground(&self) -> Option<Pid> {
        let program = self.record().program.as_ref().map(|program| program.pid);
        match self.record().kind {
            _ if self.has_ended() => None,
            Kind::Terminal => match nix::unistd::tcgetpgrp(&self.kit.output) {
                Ok(group) => (group.as_raw() > 0).then_some(Pid(group.as_raw() as u32)),
                Err(Errno::ENOTTY) => program,
                Err(_) => None,
            },
            _ => program,
        }
    }

    /// Whether the system keeps a terminal's foreground group from its master, as gVisor does.
    pub(super) fn hides_foreground(&self) -> bool {
        self.record().kind == Kind::Terminal
            && nix::unistd::tcgetpgrp(&self.kit.output) == Err(Errno::ENOTTY)
    }

    /// Whether the terminal turns this key into a signal, and drops the input before it.
    pub fn takes_for_signal(&self, key: u8) -> bool {
        use SpecialCharacterIndices::{VINTR, VQUIT, VSUSP};
        tcgetattr(&self.kit.far_side).is_ok_and(|modes| {
            modes.local_flags & (LocalFlags::ISIG | LocalFlags::NOFLSH) == LocalFlags::ISIG
                && key != nix::sys::termios::_POSIX_VDISABLE
                && [VINTR, VQUIT, VSUSP].iter().any(|&at| modes.control_chars[at as usize] == key)
        })
    }

    /// Whether the terminal collects input a line at a time.
    pub fn is_cooked(&self) -> bool {
        tcgetattr(&self.kit.far_side)
            .is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ICANON))
    }

    /// Whether the program has input that it could read and has not.
    pub fn has_unread_input(&self) -> bool {
        match self.record().kind {
            _ if self.has_ended() => false,
            // Input is passed on by a kernel thread. A poll waits for that; a count alone does not.
            Kind::Terminal => {
                os::is_readable(&self.kit.far_side) || os::unread_bytes(&self.kit.far_side) > 0
            }
            Kind::Background(_) => {
                self.kit.input.as_ref().is_some_and(|pipe| os::unread_bytes(pipe) > 0)
            }
            Kind::ScriptShell => false,
        }
    }

    /// Judges the session's activity. The order of the looks matters: a process that is seen
    /// asleep after its input was seen gone has dealt with that input, and what it wrote before it
    /// slept is then taken in before its modes are read.
    pub fn judge(&mut self) -> Judgement {
        let tty = self.record().kind == Kind::Terminal && !self.has_ended();
        let unread_input = self.clients.queued_input || self.has_unread_input();
        let foreground = self.foreground();
        let was_reading = tty && self.has_blocked_reader();
        let mut members = self.tree().members;
        let program = self.record().program.as_ref().map(|program| program.pid);
        self.helpers.remove_from(&mut members, &[program, foreground]);
        let script = self.running_script().map(|script| script.id.to_string());
        let reading = if tty {
            let job: Vec<&Stat> =
                members.iter().filter(|stat| Some(stat.group) == foreground).collect();
            let call = self.terminal_call(&job, was_reading);
            self.drain_if_allowed();
            let cooked = self.is_cooked();
            if !cooked {
                self.catch_up();
            }
            // Only a main thread's call is seen, so raw mode has to do for any other's.
            let is_opaque = !os::shows_terminal_reads() || job.iter().any(|stat| stat.threads > 1);
            if call.listens || (!cooked && is_opaque) {
                self.saved.live.signs.doubted = None;
            }
            let prompt =
                self.saved.live.signs.prompt.filter(|&(_, shell)| Some(shell) == foreground);
            let bracketed_paste = self.terminal.input_modes().bracketed_paste;
            Reading::Terminal {
                cooked,
                bracketed_paste,
                mark: prompt.map(|(mark, _)| mark),
                wait: os::shows_terminal_reads().then_some(call.wait),
                asks: self.is_outside_parser(foreground, call),
            }
        } else if self.record().kind == Kind::ScriptShell && script.is_none() {
            Reading::Scripts
        } else {
            Reading::Unseen
        };
        self.check_speakers();
        let (said, says_idle) =
            if self.has_ended() { Default::default() } else { self.saved.live.signs.evidence() };
        let mut declared = self.holds();
        declared.extend(said);
        declared.extend(script.map(|id| Work { id: Some(id), ..Work::new(WorkKind::Script) }));
        let speakers = self.saved.live.signs.reporters.pids();
        let judgement = Observation {
            declared,
            says_idle,
            speakers,
            unread_input,
            members,
            foreground,
            reading,
        }
        .judge();
        let is_back_at_shell = tty && judgement.at_prompt && self.forget_unfinished_records();
        if is_back_at_shell { self.judge() } else { judgement }
    }

    /// The holds that have not lapsed.
    pub(super) fn holds(&mut self) -> Vec<Work> {
        let (now, holds) = (Moment::now(), &mut self.saved.live.holds);
        holds.retain(|hold| {
            hold.until.is_none_or(|until| now < until) && hold.process.iter().all(process::is_alive)
        });
        holds.iter().map(|hold| Work::hold(&hold.id, &hold.reason)).collect()
    }

    pub fn status(&mut self, clients: Vec<Viewer>) -> Status {
        if self.has_ended() {
            self.refresh_leftovers();
        }
        let Judgement { activity, work, foreground, .. } = self.judge();
        if self.title_changed {
            self.catch_up();
        }
        let problem =
            self.journal.failure().map(|error| format!("cannot write output to disk: {error}"));
        let recorded = self.current_record().status(Liveness::Responsive, wall_clock());
        Status { activity, work, foreground, clients, problem, ..recorded }
    }
}
