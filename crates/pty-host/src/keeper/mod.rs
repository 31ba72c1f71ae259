//! The keeper: it holds the session open, reaps, and sees to it that there is a working server.
//! It has one thread and no runtime, so it can fork at any time.

mod watchdog;

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use ptyhost_protocol::{Doing, Error, Identity, Pid};
use ptyhost_store::Folder;
use ptyhost_system::Moment;
use ptyhost_system::os::{self, SignalPipe};
use ptyhost_system::process::{self, Run, TerminalCall};
use watchdog::{STUCK_AFTER, Watchdog, backoff};

use crate::fork;
use crate::server::{self, Origin};
use crate::shared::descriptors::{Descriptors, file};
use crate::shared::handover::{self, Handover, Role};
use crate::shared::notes::Note;
use crate::shared::page::{Page, Word};

/// How long a server from a new binary has to start serving before the keeper falls back.
const UPGRADE_WAIT: Duration = Duration::from_secs(5);
/// A server that lasted this long before it crashed is not one that keeps dying.
const STEADY: Duration = Duration::from_secs(10);
/// How many servers in a row may be killed from outside while they rebuild the screen before
/// that counts as a crash: the killer may be the kernel, out of memory.
const EARLY_KILLS: u32 = 5;
/// How many servers of a new binary may crash in a row before the keeper falls back. The first
/// two may be the output's fault, which the third is spared.
const UPGRADE_CRASHES: u32 = 3;

pub struct Keeper {
    folder: Folder,
    descriptors: Descriptors,
    page: Page,
    notes: File,
    signals: SignalPipe,
    server: ServerProcess,
    /// Why the current server is being ended, or the next one started.
    handover: Option<Handover>,
    /// The binary that the latest `repair` named, while it works.
    binary: Option<PathBuf>,
    failures: u32,
    watchdog: Watchdog,
    owner: Option<(Identity, Option<OwnedFd>)>,
}

#[derive(Clone, Copy)]
enum ServerProcess {
    Due(Moment),
    Running {
        pid: Pid,
        since: Moment,
    },
    /// It was sent SIGKILL. The next one waits until it is reaped, so that two never write.
    Dying(Pid),
}

impl Keeper {
    /// The keeper of a first server that has just been forked. `notes` is the socket to that.
    pub fn new(
        folder: Folder,
        descriptors: Descriptors,
        page: Page,
        notes: File,
        server: Pid,
    ) -> Result<Keeper, Error> {
        let signals =
            SignalPipe::catch(&[Signal::SIGCHLD, Signal::SIGUSR1]).doing("catch signals")?;
        Ok(Keeper {
            folder,
            descriptors,
            page,
            notes,
            signals,
            server: ServerProcess::Running { pid: server, since: Moment::now() },
            handover: None,
            binary: None,
            failures: 0,
            watchdog: Watchdog::default(),
            owner: None,
        })
    }

    /// Runs until the session is over.
    ///
    /// # Safety
    ///
    /// The process has one thread.
    pub unsafe fn run(mut self) -> Result<(), Error> {
        // A child may have ended before its signal could be caught.
        self.reap();
        loop {
            let now = Moment::now();
            match self.server {
                ServerProcess::Due(_) if self.page.is(Word::Finished) => break,
                ServerProcess::Due(at) if now >= at => {
                    self.page.set(Word::Ready, 0);
                    // SAFETY: the caller's promise, and the keeper starts no thread.
                    self.server = match unsafe { os::fork() } {
                        Ok(None) => self.become_server(),
                        Ok(Some(pid)) => ServerProcess::Running { pid, since: now },
                        Err(_) => ServerProcess::Due(now + Duration::from_secs(1)),
                    };
                    self.watchdog = Watchdog::default();
                }
                ServerProcess::Running { since, .. } => self.supervise(since, now),
                ServerProcess::Due(_) | ServerProcess::Dying(_) => {}
            }
            self.sleep(now);
            self.take_signals();
            self.reap();
            self.take_notes();
        }
        // The lock goes first: the session is over, however long tidying up takes.
        drop(self.descriptors);
        self.folder.dir().apply_retention(&self.folder);
        Ok(())
    }

    fn become_server(self) -> ! {
        drop((self.notes, self.signals, self.owner));
        let _ = nix::unistd::setsid();
        let Keeper { folder, descriptors, handover, binary, .. } = self;
        fork::run_and_exit(|| match binary {
            Some(binary) => {
                let error = handover::exec(&binary, &folder, descriptors, Role::Server(handover));
                Err(Error::failed("upgrade", error))
            }
            None => server::run(folder, descriptors, Origin::Replacement(handover)),
        })
    }

    /// What a working server would not leave readable.
    fn watched(&self) -> Vec<BorrowedFd<'_>> {
        let reports = self.descriptors.scripts.as_ref().map(|(_, reports)| reports.as_fd());
        let reports = reports.filter(|_| !self.page.is(Word::WaitStatus));
        let owner = self.owner.as_ref().and_then(|(_, watch)| watch.as_ref()).map(AsFd::as_fd);
        // macOS hangs a terminal up when its leader exits, and it then reads as ready for ever.
        let is_revoked =
            self.page.is(Word::WaitStatus) && os::has_hung_up(&self.descriptors.output);
        let output = (!is_revoked).then(|| self.descriptors.output.as_fd());
        [self.descriptors.listener.as_fd()]
            .into_iter()
            .chain(output)
            .chain(reports)
            .chain(owner)
            .collect()
    }

    fn is_pending(&self, now: Moment) -> bool {
        self.page.deadline().is_some_and(|deadline| now >= deadline)
            || (self.page.is(Word::WaitStatus) && !self.page.is(Word::Ended))
            || os::is_readable(&self.descriptors.notes)
            || self.watched().into_iter().any(os::is_readable)
    }

    fn supervise(&mut self, since: Moment, now: Moment) {
        let keeper = || Some(process::sender(process::own_pid()));
        if self.is_upgrading() && now >= since + UPGRADE_WAIT {
            let why = self.fall_back("did not start in time");
            return self.replace(Handover {
                by: keeper(),
                timer_ms: Some(UPGRADE_WAIT.into()),
                ..why
            });
        }
        // A keeper that woke for output which the server has already taken would, in a flood, be
        // woken again at once. So any wake-up starts a sample, and a flood costs one each second.
        let pending = self.watchdog.next().is_none() || self.is_pending(now);
        if self.watchdog.is_stuck(now, pending, self.page.get(Word::Turns)) {
            let ServerProcess::Running { pid, .. } = self.server else { return };
            let stopped = os::stat(pid).is_some_and(|stat| stat.run == Run::Stopped);
            if !stopped {
                self.page.bump(Word::Crashes);
            }
            let state = if stopped { "was stopped, and " } else { "" };
            let reason = format!("server {pid} {state}made no progress while work was pending");
            self.replace(Handover {
                reason,
                by: keeper(),
                timer_ms: Some(STUCK_AFTER.into()),
                fell_back: false,
            });
        }
    }

    fn is_upgrading(&self) -> bool {
        self.binary.is_some() && !self.page.is(Word::Ready)
    }

    /// Gives up on the new binary, and says so.
    fn fall_back(&mut self, what: &str) -> Handover {
        let binary = self.binary.take().unwrap_or_default();
        let reason =
            format!("{} {what}, so the keeper fell back to its own build", binary.display());
        Handover { reason, fell_back: true, ..Handover::default() }
    }

    /// Ends the server, which is the keeper's own unreaped child, so its pid is safe to use.
    fn replace(&mut self, why: Handover) {
        self.handover = Some(why);
        self.server = match self.server {
            ServerProcess::Running { pid, .. } | ServerProcess::Dying(pid) => {
                let _ = nix::sys::signal::kill(
                    nix::unistd::Pid::from_raw(pid.0 as i32),
                    Signal::SIGKILL,
                );
                ServerProcess::Dying(pid)
            }
            ServerProcess::Due(_) => ServerProcess::Due(Moment(0)),
        };
    }

    fn sleep(&self, now: Moment) {
        let mut fds = vec![self.signals.as_fd(), self.notes.as_fd()];
        let until = match (self.server, self.watchdog.next()) {
            (ServerProcess::Due(at), _) => Some(at),
            (ServerProcess::Dying(_), _) => None,
            (ServerProcess::Running { .. }, Some(sample)) => Some(sample),
            (ServerProcess::Running { .. }, None) if self.is_upgrading() => Some(now),
            (ServerProcess::Running { .. }, None) => {
                fds.extend(self.watched());
                self.page.deadline()
            }
        };
        let timeout = until.map_or(PollTimeout::NONE, |until| {
            let wait = until.since(now).as_micros().div_ceil(1000);
            PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX)
        });
        let mut fds: Vec<_> =
            fds.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = poll(&mut fds, timeout);
    }

    fn take_signals(&mut self) {
        while let Some((signal, sender)) = self.signals.take() {
            if signal != Signal::SIGUSR1 {
                continue;
            }
            let reason = "a repair was requested".to_owned();
            self.replace(Handover {
                reason,
                by: Some(process::sender(sender)),
                ..Handover::default()
            });
            self.failures = 0;
            // The link goes after the old server, so whoever answers once it has gone is new.
            if let Ok(binary) = fs::read_link(self.folder.upgrade_path()) {
                let _ = fs::remove_file(self.folder.upgrade_path());
                self.binary = Some(binary);
            }
        }
    }

    fn reap(&mut self) {
        let mut others = false;
        while let Some((pid, status)) = os::reap() {
            match self.server {
                ServerProcess::Dying(server) if pid == server => {
                    self.server = ServerProcess::Due(Moment(0))
                }
                ServerProcess::Running { pid: server, since } if pid == server => {
                    self.plan_next_server(pid, since, ExitStatus::from_raw(status));
                }
                _ => others = true,
            }
            let is_program = self.page.program().is_some_and(|program| program.pid == pid);
            if is_program && !self.page.is(Word::WaitStatus) {
                self.page.set_wait_status(status);
            }
        }
        if others {
            Note::Look.send(&self.notes, &[]);
        }
    }

    /// Decides when the next server starts, and from which binary, after one has ended that the
    /// keeper had not asked to.
    fn plan_next_server(&mut self, pid: Pid, since: Moment, status: ExitStatus) {
        let now = Moment::now();
        let from_outside =
            [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGINT].map(|s| Some(s as i32));
        let killed = from_outside.contains(&status.signal());
        let mut why =
            Handover { reason: format!("server {pid} ended ({status})"), ..Handover::default() };
        if (killed && self.page.is(Word::Ready)) || now >= since + STEADY {
            self.failures = 0;
        }
        self.failures += 1;
        let crashed = !killed || self.failures > EARLY_KILLS;
        if crashed && self.is_upgrading() {
            why = self.fall_back(&format!("failed to start ({status})"));
        } else if crashed {
            self.page.bump(Word::Crashes);
            if self.binary.is_some() && self.failures >= UPGRADE_CRASHES {
                why = self.fall_back(&format!("kept crashing ({status})"));
            }
        }
        self.handover = Some(why);
        self.server = ServerProcess::Due(now + backoff(self.failures));
    }

    fn take_notes(&mut self) {
        while let Some((note, fds)) = Note::receive(&self.notes) {
            match (note, <[OwnedFd; 2]>::try_from(fds)) {
                (Note::Rebound, Ok([lock, listener])) => {
                    self.descriptors.lock = file(lock);
                    self.descriptors.listener = file(listener);
                }
                (Note::Ask { nonce, pid, device }, _) => {
                    let call = os::terminal_call(pid, device).ok();
                    let TerminalCall { listens, stack, timeout, .. } = call.unwrap_or_default();
                    let wait = call.map(|call| call.wait);
                    Note::Answer { nonce, wait, listens, stack, timeout }.send(&self.notes, &[]);
                }
                _ => {}
            }
        }
        if self.page.is(Word::InputClosed) {
            self.descriptors.input = None;
        }
        let owner = self.page.owner();
        if owner.as_ref() != self.owner.as_ref().map(|(identity, _)| identity) {
            self.owner = owner.map(|owner| (owner.clone(), os::watch_exit(&owner).ok().flatten()));
        }
    }
}
