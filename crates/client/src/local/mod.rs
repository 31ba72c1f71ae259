//! This machine's sessions: their sockets, locks and files.

pub mod archive;
pub mod repair;
pub mod start;
pub mod stop;
pub mod systemd;

use std::collections::HashSet;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
use ptyhost_protocol::{Doing, Liveness, SessionId, Status};
use ptyhost_store::{Presence, StateDir};
use ptyhost_system::{os, wall_clock};

use self::archive::Archive;
use crate::blocking::blocking;
use crate::wire::Wire;
use crate::{Error, Result};

/// The variable that names the binary for new hosts and repairs.
pub const BINARY_VARIABLE: &str = "PTYHOST_BIN";

/// The longest pause between two tries to reach a host that holds its lock.
const MAX_PAUSE: Duration = Duration::from_millis(50);
/// How long a socket may be missing before its keeper is asked for a repair. A working server
/// binds it again sooner.
const MISSING_SOCKET: Duration = Duration::from_millis(400);
/// How long a session that has lost its files gets to put them back.
const MISSING_FOLDER: Duration = Duration::from_secs(60);

/// What answers for a session on this machine.
pub enum Endpoint {
    Socket(Wire),
    Archive(Box<Archive>),
}

#[derive(Debug)]
pub struct Local {
    pub dir: StateDir,
    pub binary: PathBuf,
    /// The outdated sessions whose keepers have fallen back from `binary`. Each further try would
    /// end the working server again.
    fell_back: Mutex<HashSet<SessionId>>,
}

impl Local {
    pub fn new(dir: StateDir) -> Local {
        let binary = std::env::var_os(BINARY_VARIABLE).unwrap_or_else(|| "ptyhost".into());
        Local { dir, binary: binary.into(), fell_back: Mutex::default() }
    }

    pub fn with_binary(&self, binary: PathBuf) -> Local {
        Local { binary, ..Local::new(self.dir.clone()) }
    }

    pub fn note_fall_back(&self, id: &SessionId) {
        self.fell_back.lock().expect("nothing panics with the lock").insert(id.clone());
    }

    pub fn has_fallen_back(&self, id: &SessionId) -> bool {
        self.fell_back.lock().expect("nothing panics with the lock").contains(id)
    }

    pub async fn find(&self, name_or_id: &str) -> Result<SessionId> {
        let folder = match self.dir.look_up(name_or_id) {
            Some(folder) => folder,
            None => {
                let dir = self.dir.clone();
                let name = name_or_id.to_owned();
                blocking(move || dir.search_name(&name)).await?
            }
        };
        Ok(folder.id().clone())
    }

    /// Every session's id, in no order.
    pub async fn ids(&self) -> Result<Vec<SessionId>> {
        let dir = self.dir.clone();
        let folders = blocking(move || dir.folders()).await?;
        Ok(folders.iter().map(|folder| folder.id().clone()).collect())
    }

    /// One try at the socket, which never waits: a stopped server's queue may be full.
    pub fn dial(&self, id: &SessionId) -> io::Result<UnixStream> {
        #[cfg(target_os = "linux")]
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        #[cfg(not(target_os = "linux"))]
        let flags = SockFlag::empty();
        let socket = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        if flags.is_empty() {
            fcntl(&socket, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
            os::set_nonblocking(&socket)?;
        }
        self.dir
            .folder(id)
            .with_socket(|path| Ok(connect(socket.as_raw_fd(), &UnixAddr::new(path)?)?))?;
        Ok(socket.into())
    }

    /// Connects to the session's server or, once its lock is free, to its files. A failed
    /// connect means nothing, so it tries for as long as the lock is held.
    pub async fn connect(&self, id: &SessionId) -> Result<Endpoint> {
        let folder = self.dir.folder(id);
        let began = Instant::now();
        let mut has_asked_for_repair = false;
        loop {
            let error = match self.dial(id) {
                Ok(socket) => {
                    return Wire::new(socket).map(Endpoint::Socket).doing("watch a socket");
                }
                Err(error) => error,
            };
            let is_missing = match error.kind() {
                io::ErrorKind::NotFound => true,
                io::ErrorKind::ConnectionRefused | io::ErrorKind::WouldBlock => false,
                _ => return Err(Error::failed(format_args!("connect to session {id}"), error)),
            };
            let needs_repair =
                is_missing && !has_asked_for_repair && began.elapsed() > MISSING_SOCKET;
            // The lock is probed before the record is read, because a host writes its last record
            // before it releases the lock.
            let presence = folder.presence()?;
            match folder.salvage_record() {
                Some((record, _)) if record.end.is_none() && !folder.shows_lock_of(&record) => {
                    return Err(Error::OnAnotherMachine {
                        session: id.clone(),
                        machine: record.machine,
                    });
                }
                Some((record, problem)) if folder.liveness(&record, presence) == Liveness::Gone => {
                    let archive = Archive::new(folder, record, problem);
                    return Ok(Endpoint::Archive(Box::new(archive)));
                }
                Some(_) if needs_repair && presence == Presence::Held => {
                    has_asked_for_repair = true;
                    let _ = repair::request(&folder).await;
                }
                None if presence != Presence::Held => {
                    return Err(Error::NoSuchId { session: id.clone() });
                }
                _ if presence != Presence::Held && began.elapsed() > MISSING_FOLDER => {
                    return Err(Error::NoSuchId { session: id.clone() });
                }
                _ => {}
            }
            tokio::time::sleep((began.elapsed() / 4).min(MAX_PAUSE)).await;
        }
    }

    /// What the record says of a session whose host has not answered.
    pub fn recorded_status(
        &self,
        id: &SessionId,
        liveness: Liveness,
        problem: Option<String>,
    ) -> Option<Status> {
        let folder = self.dir.folder(id);
        let (mut record, damage) = folder.salvage_record()?;
        folder.count_output(&mut record);
        let mut status = record.status(liveness, wall_clock());
        status.problem = problem.or(damage);
        Some(status)
    }
}
