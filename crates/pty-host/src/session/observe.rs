//! Looking at a session's processes and terminal. Nothing here runs unless someone asks.

use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{LocalFlags, tcgetattr};
use ptyhost_protocol::{Kind, Liveness, Pid, Status, Viewer, Work, WorkKind};
use ptyhost_system::process::{self, Run, Stat, TerminalWait};
use ptyhost_system::{Moment, Tree, os, wall_clock};

use super::Session;
use crate::activity::{Judgement, Observation, Reading};
use crate::notes::Note;
use crate::shared::Word;

/// How long the server waits for the keeper to say what a process is waiting for.
const KEEPER_WAIT_MS: u8 = 50;
/// How many processes of a foreground job are asked about.
const MAX_PROBED: usize = 8;

/// What earlier looks have taught.
#[derive(Default)]
pub struct Probe {
    /// The keeper did not answer, and is not asked again until it speaks.
    pub keeper_silent: bool,
    /// The server itself may not look into the program's processes.
    denied: bool,
    nonce: u64,
    /// The members that the latest look found, which may since have lost every other sign.
    seen: Vec<Stat>,
}

impl Session {
    /// The session's processes.
    pub(super) fn tree(&mut self) -> Tree {
        let keeper = self.record().keeper.as_ref().filter(|_| self.page.is(Word::Subreaper));
        let walked = keeper.and_then(|keeper| {
            let tree = Tree::under(keeper.pid, process::own_pid(), self.record());
            // A keeper that has just died has no children either.
            (!tree.members.is_empty() || process::is_alive(keeper)).then_some(tree)
        });
        let tree = walked.unwrap_or_else(|| Tree::search(self.record(), &self.probe.seen));
        self.probe.seen.clone_from(&tree.members);
        tree
    }

    /// The terminal's foreground group, or a background shell's program.
    pub(super) fn foreground(&self) -> Option<Pid> {
        match self.record().kind {
            _ if self.has_ended() => None,
            Kind::Terminal => {
                let group = nix::unistd::tcgetpgrp(&self.kit.output).ok()?.as_raw();
                (group > 0).then_some(Pid(group as u32))
            }
            _ => self.record().program.as_ref().map(|program| program.pid),
        }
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

    /// A reader that is blocked holds the terminal's read lock, whoever it runs as, and a
    /// non-blocking read of nothing fails just then.
    fn has_blocked_reader(&self) -> bool {
        (&self.kit.far_side).read(&mut []).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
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
            let wait = self.terminal_wait(&job, was_reading);
            self.drain_if_allowed();
            let cooked = self.is_cooked();
            if !cooked {
                self.catch_up();
            }
            let prompt =
                self.saved.live.signs.prompt.filter(|&(_, shell)| Some(shell) == foreground);
            let bracketed_paste = self.terminal.input_modes().bracketed_paste;
            Reading::Terminal { cooked, bracketed_paste, mark: prompt.map(|(mark, _)| mark), wait }
        } else if self.record().kind == Kind::ScriptShell && script.is_none() {
            Reading::Scripts
        } else {
            Reading::Unseen
        };
        self.check_foreground();
        let (said, says_idle) =
            if self.has_ended() { Default::default() } else { self.saved.live.signs.evidence() };
        let mut declared = self.holds();
        declared.extend(said);
        declared.extend(script.map(|id| Work { id: Some(id), ..Work::new(WorkKind::Script) }));
        let speakers = self.saved.live.signs.speakers.clone();
        Observation { declared, says_idle, speakers, unread_input, members, foreground, reading }
            .judge()
    }

    /// The holds that have not lapsed.
    pub(super) fn holds(&mut self) -> Vec<Work> {
        let (now, holds) = (Moment::now(), &mut self.saved.live.holds);
        holds.retain(|hold| {
            hold.until.is_none_or(|until| now < until) && hold.process.iter().all(process::is_alive)
        });
        holds.iter().map(|hold| Work::hold(&hold.id, &hold.reason)).collect()
    }

    /// Whether the foreground job is blocked on the terminal, with none of it computing.
    fn terminal_wait(&mut self, job: &[&Stat], was_reading: bool) -> TerminalWait {
        if job.is_empty() || job.iter().any(|stat| stat.run != Run::Asleep) {
            return TerminalWait::No;
        }
        let reading = was_reading && self.has_blocked_reader();
        let device = self.kit.far_side.metadata().map_or(0, |terminal| terminal.rdev());
        let mut waits =
            job.iter().rev().take(MAX_PROBED).filter_map(|stat| self.wait_of(stat.pid, device));
        let seen = waits.find(|&wait| wait != TerminalWait::No);
        seen.unwrap_or(if reading { TerminalWait::Other } else { TerminalWait::No })
    }

    fn wait_of(&mut self, pid: Pid, device: u64) -> Option<TerminalWait> {
        if !self.probe.denied {
            match os::terminal_wait(pid, device) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.probe.denied = true
                }
                wait => return wait.ok(),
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
                Some((Note::Answer { nonce, wait }, _)) if nonce == self.probe.nonce => {
                    return wait;
                }
                Some(_) => self.heard_from_keeper(),
                None => {
                    self.probe.keeper_silent = true;
                    return None;
                }
            }
        }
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
