//! Putting back what someone has deleted or renamed of the session's folder.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_protocol::{Happening, Refusal};
use ptyhost_system::os::{self, SignalPipe};
use ptyhost_system::{Doing, Moment, Port};

use super::Session;
use crate::kit::file;
use crate::notes::Note;
use crate::turn::Turn;

/// How long after a deletion the folder is checked.
const CHECK_DELAY: Duration = Duration::from_millis(100);
/// How much longer a folder that has lost its lock is left alone: `rm -r` may still be at work,
/// and would fail on a directory that fills up again.
const REBUILD_DELAY: Duration = Duration::from_secs(2);
/// How often it is checked where deletions are not announced, or mending it has failed.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);

pub struct Home {
    signals: SignalPipe,
    port: Port,
    /// The folder and those above it, held open for as long as their changes are to be announced.
    watched: Vec<File>,
    /// The folder is back, and somebody else had the lock on its name.
    lacks_name: bool,
    check_at: Option<Moment>,
    waited: bool,
}

impl Home {
    pub fn new() -> Result<Home, Refusal> {
        let signals = SignalPipe::catch(&[Signal::SIGIO]).doing("catch signals")?;
        let port =
            signals.as_fd().try_clone_to_owned().and_then(Port::new).doing("catch signals")?;
        Ok(Home {
            signals,
            port,
            watched: Vec::new(),
            lacks_name: false,
            check_at: Some(Moment(0)),
            waited: false,
        })
    }
}

impl Session {
    fn has_lock(&self) -> bool {
        let inode =
            |file: std::io::Result<fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        inode(fs::metadata(self.folder.lock_path())) == inode(self.kit.lock.metadata())
    }

    /// Catches a move that nothing announces, such as that of a folder far above.
    pub(super) fn glance_at_home(&mut self, turn: &mut Turn) {
        if self.home.check_at.is_none() && !self.has_lock() {
            self.home.check_at = Some(turn.after(CHECK_DELAY));
        }
    }

    /// Has changes announced, and says whether the system does that. A folder that is not
    /// ptyhost's own may be a busy one, so only a rename there wakes the server.
    fn watch_home(&mut self) -> bool {
        let dir = self.folder.dir();
        let own = [self.folder.path(), dir.path()].into_iter().chain(dir.machines());
        let above = dir.machines().unwrap_or(dir.path()).parent();
        let watched = &mut self.home.watched;
        watched.clear();
        watched.extend(own.flat_map(File::open).filter(os::notify_on_delete));
        watched.extend(above.into_iter().flat_map(File::open).filter(os::notify_on_rename));
        !watched.is_empty()
    }

    pub(super) fn mind_home(&mut self, turn: &mut Turn) {
        let home = &mut self.home;
        let signals = home
            .port
            .poll_consume(turn.cx, |_| (std::iter::from_fn(|| home.signals.take()).count(), true));
        if signals.is_ready() && !home.waited {
            home.check_at = Some(turn.now + CHECK_DELAY);
        }
        if !turn.fires(&mut home.check_at) || self.is_over() {
            return;
        }
        let has_lock = self.has_lock();
        if !has_lock && !std::mem::replace(&mut self.home.waited, true) {
            self.home.check_at = Some(turn.after(REBUILD_DELAY));
            return;
        }
        self.home.waited = false;
        // Watch first and look second, so that no deletion falls between the two.
        let is_watched = self.watch_home();
        match self.mend(has_lock) {
            Ok(()) if !has_lock || self.home.lacks_name => {
                self.home.check_at = Some(turn.after(CHECK_DELAY))
            }
            Ok(()) if is_watched => {}
            _ => self.home.check_at = Some(turn.after(CHECK_INTERVAL)),
        }
    }

    /// `false` if it has to be tried again. If a new session has taken the name meanwhile, this one
    /// goes by its id.
    fn reclaim_name(&self) -> bool {
        self.record().name.iter().all(|name| self.folder.rename(None, name) != Ok(false))
    }

    fn mend(&mut self, has_lock: bool) -> Result<(), Refusal> {
        let has_socket = self.folder.socket_path().exists();
        let has_files = self.folder.record_path().exists() && !self.journal.is_damaged();
        if has_lock && has_socket && has_files {
            self.home.lacks_name = self.home.lacks_name && !self.reclaim_name();
            return Ok(());
        }
        if !has_lock {
            self.kit.lock = self.folder.occupy()?;
        }
        let listener = (!has_socket).then(|| self.folder.listen()).transpose();
        if let Ok(Some(listener)) = &listener {
            self.kit.listener = file(listener.try_clone().doing("keep the listener")?);
            self.rebound = true;
        }
        Note::Rebound.send(&self.kit.notes, &[self.kit.lock.as_fd(), self.kit.listener.as_fd()]);
        listener?;
        if !(has_lock && has_files) {
            self.write_record(false).doing("write the record")?;
            self.home.lacks_name = !self.reclaim_name();
            if let Some(agent) = &self.saved.live.agent {
                let _ = self.folder.point(self.folder.agent_path(), Path::new(agent));
            }
            self.journal.restore().doing("write the journal")?;
            self.write_checkpoint();
        }
        let what = if has_lock && has_files { "the socket" } else { "the session's files" };
        self.log(Happening::Restored { what: what.to_owned() });
        Ok(())
    }
}
