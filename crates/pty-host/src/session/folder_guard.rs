//! Putting back what someone has deleted or renamed of the session's folder.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_protocol::{Doing, Error, Happening};
use ptyhost_store::Folder;
use ptyhost_system::os::{self, SignalPipe};
use ptyhost_system::{Moment, Port};

use super::agent_link;
use super::commands::Commands;
use super::output::Output;
use super::program::KeeperLink;
use super::screen::LiveScreen;
use super::state::State;
use crate::shared::descriptors::file;
use crate::turn::Turn;

/// How long after a deletion the folder is checked.
const CHECK_DELAY: Duration = Duration::from_millis(100);
/// How much longer a folder that has lost its lock is left alone: `rm -r` may still be at work,
/// and would fail on a directory that fills up again.
const REBUILD_DELAY: Duration = Duration::from_secs(2);
/// How often it is checked where deletions are not announced, or mending it has failed.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);

pub struct FolderGuard {
    lock: File,
    listener: File,
    /// Counts the times that the socket was bound again.
    bindings: u64,
    /// The system announces a deletion or a rename by a signal.
    signals: SignalPipe,
    readiness: Port,
    /// The folder and those above it, held open for as long as their changes are to be announced.
    watched: Vec<File>,
    /// The folder is back, and somebody else had the lock on its name.
    lacks_name: bool,
    check_at: Option<Moment>,
    /// The lock was found gone, and `check_at` is the end of [`REBUILD_DELAY`].
    is_delaying: bool,
}

/// The components whose files are in the folder, or that must hear of its new lock.
pub struct Contents<'a> {
    pub state: &'a mut State,
    pub output: &'a mut Output,
    pub screen: &'a mut LiveScreen,
    pub commands: &'a Commands,
    pub keeper: &'a KeeperLink,
}

impl FolderGuard {
    pub fn new(lock: File, listener: File) -> Result<FolderGuard, Error> {
        let signals = SignalPipe::catch(&[Signal::SIGIO]).doing("catch signals")?;
        let readiness =
            signals.as_fd().try_clone_to_owned().and_then(Port::new).doing("catch signals")?;
        Ok(FolderGuard {
            lock,
            listener,
            bindings: 0,
            signals,
            readiness,
            watched: Vec::new(),
            lacks_name: false,
            check_at: Some(Moment(0)),
            is_delaying: false,
        })
    }

    /// The listening socket, and a number that changes whenever it is a new one.
    pub fn listener(&self) -> (&File, u64) {
        (&self.listener, self.bindings)
    }

    fn has_lock(&self, folder: &Folder) -> bool {
        let inode =
            |file: std::io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        inode(fs::metadata(folder.lock_path())) == inode(self.lock.metadata())
    }

    /// Catches a move that nothing announces, such as that of a folder far above.
    pub fn check_for_move(&mut self, folder: &Folder, turn: &mut Turn) {
        if self.check_at.is_none() && !self.has_lock(folder) {
            self.check_at = Some(turn.after(CHECK_DELAY));
        }
    }

    /// Has changes announced, and says whether the system does that. A folder that is not
    /// ptyhost's own may be a busy one, so only a rename there wakes the server.
    fn watch(&mut self, folder: &Folder) -> bool {
        let dir = folder.dir();
        let own = [folder.path(), dir.path()].into_iter().chain(dir.machines());
        self.watched.clear();
        self.watched.extend(own.flat_map(File::open).filter(os::notify_on_delete));
        let above = dir.machines().unwrap_or(dir.path()).parent();
        if let Some(above) =
            above.and_then(|above| File::open(above).ok()).filter(os::notify_on_rename)
        {
            self.watched.push(above);
        }
        !self.watched.is_empty()
    }

    /// Checks the folder if that is due, and mends it.
    pub fn advance(&mut self, contents: Contents<'_>, turn: &mut Turn) {
        let signals = self.readiness.poll_consume(turn.cx, |_| {
            while self.signals.take().is_some() {}
            ((), true)
        });
        if signals.is_ready() && !self.is_delaying {
            self.check_at = Some(turn.now + CHECK_DELAY);
        }
        if !self.check_at.is_some_and(|at| turn.is_due(at)) {
            return;
        }
        let has_lock = self.has_lock(contents.state.folder());
        self.is_delaying = !has_lock && !self.is_delaying;
        if self.is_delaying {
            self.check_at = Some(turn.after(REBUILD_DELAY));
            return;
        }
        // Watch first and look second, so that no deletion falls between the two.
        let is_watched = self.watch(contents.state.folder());
        self.check_at = match self.mend(has_lock, contents) {
            Ok(()) if !has_lock || self.lacks_name => Some(turn.after(CHECK_DELAY)),
            Ok(()) if is_watched => None,
            _ => Some(turn.after(CHECK_INTERVAL)),
        };
    }

    /// If a new session has taken the name meanwhile, this one goes by its id.
    fn reclaim_name(&mut self, state: &State) {
        let Some(name) = &state.record().name else { return };
        self.lacks_name = state.folder().rename(None, name) == Ok(false);
    }

    fn mend(&mut self, has_lock: bool, contents: Contents<'_>) -> Result<(), Error> {
        let Contents { state, output, screen, commands, keeper } = contents;
        let folder = state.folder();
        let has_socket = folder.socket_path().exists();
        let has_files = has_lock && folder.record_path().exists() && !output.journal().is_damaged();
        if has_socket && has_files {
            if self.lacks_name {
                self.reclaim_name(state);
            }
            return Ok(());
        }
        if !has_lock {
            self.lock = folder.occupy()?;
        }
        let bound = if has_socket { Ok(()) } else { self.bind(folder) };
        // The keeper needs a new lock even if there is no new socket.
        keeper.rebind(self.lock.as_fd(), self.listener.as_fd());
        bound?;
        if !has_files {
            state.write_record(false).doing("write the record")?;
            self.reclaim_name(state);
            agent_link::restore(state);
            output.restore_files()?;
            commands.restore(state);
            screen.write_checkpoint(output.journal(), state);
        }
        let what = if has_files { "the socket" } else { "the session's files" };
        state.log(Happening::Restored { what: what.to_owned() });
        Ok(())
    }

    fn bind(&mut self, folder: &Folder) -> Result<(), Error> {
        self.listener = file(folder.listen()?);
        self.bindings += 1;
        Ok(())
    }
}
