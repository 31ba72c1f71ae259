//! The server's dealings with its keeper.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use nix::poll::{PollFd, PollFlags, poll};
use ptyhost_protocol::{Happening, Identity, Pid};
use ptyhost_system::process::TerminalCall;
use ptyhost_system::{Moment, Port, os};

use super::ExitWatch;
use crate::session::state::State;
use crate::shared::notes::Note;
use crate::shared::page::{Page, Word};
use crate::turn::Turn;

/// How long the server waits for the keeper to say what a process is waiting for.
const KEEPER_WAIT_MS: u8 = 50;

pub struct KeeperLink {
    notes: Port,
    page: Page,
    watch: ExitWatch,
    is_alive: bool,
    /// A note has been read that [`KeeperLink::hear`] has yet to tell of.
    has_news: bool,
    /// The keeper did not answer, and is not asked again until it speaks.
    is_silent: bool,
    /// The server itself may not look into the program's processes.
    must_ask: bool,
    nonce: u64,
}

impl KeeperLink {
    pub fn new(notes: File, state: &State) -> io::Result<KeeperLink> {
        let keeper = state.record().keeper.clone();
        Ok(KeeperLink {
            notes: Port::new(notes)?,
            page: state.page(),
            is_alive: keeper.is_some(),
            watch: ExitWatch::new(keeper),
            has_news: false,
            is_silent: false,
            must_ask: false,
            nonce: 0,
        })
    }

    /// Says whether the session's processes may have changed: the keeper has reaped one, or died.
    pub fn hear(&mut self, state: &mut State, turn: &mut Turn) -> bool {
        let notes = self.notes.poll_consume(turn.cx, |notes| {
            while Note::receive(notes).is_some() {}
            ((), true)
        });
        let has_spoken = notes.is_ready() || self.has_news;
        self.has_news = false;
        if has_spoken {
            self.is_silent = false;
            // The note may be from the program's parent, and the keeper dead.
            self.watch.check_now();
        }
        let has_died = self.is_alive && self.watch.has_ended(turn);
        if has_died {
            self.is_alive = false;
            state.edit().record.keeper = None;
            state.log(Happening::KeeperLost);
        }
        has_spoken || has_died
    }

    /// Whether [`KeeperLink::hear`] has something to tell, of which nothing will wake the server.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// What a process's current call has to do with the terminal that is this device. Under Yama
    /// only an ancestor may look, so then the keeper is asked.
    pub fn terminal_call(&mut self, pid: Pid, device: u64) -> Option<TerminalCall> {
        if !self.must_ask {
            match os::terminal_call(pid, device) {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => self.must_ask = true,
                call => return call.ok(),
            }
        }
        if self.is_silent || !self.is_alive {
            return None;
        }
        self.nonce += 1;
        Note::Ask { nonce: self.nonce, pid, device }.send(&self.notes, &[]);
        loop {
            let _ = poll(&mut [PollFd::new(self.notes.as_fd(), PollFlags::POLLIN)], KEEPER_WAIT_MS);
            match Note::receive(&self.notes) {
                Some((Note::Answer { nonce, wait, listens, stack, timeout }, _))
                    if nonce == self.nonce =>
                {
                    return wait.map(|wait| TerminalCall { wait, listens, stack, timeout });
                }
                Some(_) => self.has_news = true,
                None => {
                    self.is_silent = true;
                    return None;
                }
            }
        }
    }

    /// Tells the keeper what a working server would not sleep through: a time, and an owner's end.
    pub fn publish(&self, deadline: Option<Moment>, owner: Option<&Identity>) {
        let page = self.page;
        let owner_pid = owner.map_or(0, |owner| owner.pid.0.into());
        let owner_start = owner.map_or(0, |owner| owner.start);
        let is_sooner = deadline.is_some_and(|new| page.deadline().is_none_or(|old| new < old));
        let is_other_owner =
            owner_pid != page.get(Word::OwnerPid) || owner_start != page.get(Word::OwnerStart);
        page.set(Word::Deadline, deadline.map_or(0, |at| at.0));
        page.set(Word::OwnerStart, owner_start);
        page.set(Word::OwnerPid, owner_pid);
        if is_sooner || is_other_owner {
            Note::Look.send(&self.notes, &[]);
        }
    }

    /// Has the keeper close its copy of the pipe to the program's stdin.
    pub fn close_input(&self) {
        self.page.set(Word::InputClosed, 1);
        Note::Look.send(&self.notes, &[]);
    }

    /// Gives the keeper the lock and the listener of a folder that was made again.
    pub fn rebind(&self, lock: BorrowedFd<'_>, listener: BorrowedFd<'_>) {
        Note::Rebound.send(&self.notes, &[lock, listener]);
    }
}
