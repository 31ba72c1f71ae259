//! This machine's sessions: their sockets, locks and files.

mod archive;
#[path = "../calls/list.rs"]
mod list;
mod repair;
mod start;
mod stop;
mod systemd;

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use archive::Archive;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
use ptyhost_protocol::Doing;
use ptyhost_protocol::{Liveness, SessionId, Status};
use ptyhost_store::{Presence, StateDir};
use ptyhost_system::{os, wall_clock};

use crate::connection::Connection;
use crate::wire::Wire;
use crate::{Error, Result, blocking};

/// The longest pause between two tries to reach a host that holds its lock.
const MAX_PAUSE: Duration = Duration::from_millis(50);
/// How long a socket may be missing before its keeper is asked for a repair. A working server
/// binds it again sooner.
const MISSING_SOCKET: Duration = Duration::from_millis(400);
/// How long a session that has lost its files gets to put them back.
const MISSING_FOLDER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Local {
    pub dir: StateDir,
    pub binary: PathBuf,
}

impl Local {
    pub fn new(dir: StateDir) -> Local {
        Local {
            dir,
            binary: std::env::var_os(crate::BINARY_VARIABLE)
                .unwrap_or_else(|| "ptyhost".into())
                .into(),
        }
    }

    pub async fn find(&self, name_or_id: &str) -> Result<SessionId> {
        let folder = match self.dir.look_up(name_or_id) {
            Some(folder) => folder,
            None => {
                let (dir, name) = (self.dir.clone(), name_or_id.to_owned());
                blocking(move || dir.search_name(&name)).await?
            }
        };
        Ok(folder.id().clone())
    }

    /// Every session's id, in no order.
    pub async fn ids(&self) -> Result<Vec<SessionId>> {
        let dir = self.dir.clone();
        blocking(move || Ok(dir.folders()?.iter().map(|folder| folder.id().clone()).collect()))
            .await
    }

    /// One try at the socket, which never waits: a stopped server's queue may be full.
    pub fn dial(&self, id: &SessionId) -> io::Result<UnixStream> {
        #[cfg(target_os = "linux")]
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        #[cfg(not(target_os = "linux"))]
        let flags = SockFlag::empty();
        let socket = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
        if flags.is_empty() {
            nix::fcntl::fcntl(
                &socket,
                nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC),
            )?;
            os::set_nonblocking(&socket)?;
        }
        self.dir
            .folder(id)
            .with_socket(|path| Ok(connect(socket.as_raw_fd(), &UnixAddr::new(path)?)?))?;
        Ok(socket.into())
    }

    /// Connects to the session's server or, once its lock is free, to its files. A failed
    /// connect means nothing, so it tries for as long as the lock is held.
    pub async fn connect(&self, id: &SessionId) -> Result<Connection> {
        let (folder, began, mut asked) = (self.dir.folder(id), Instant::now(), false);
        loop {
            let error = match self.dial(id) {
                Ok(socket) => {
                    return Ok(Connection::Server(
                        Wire::new(socket).doing("watch a socket")?,
                        false,
                    ));
                }
                Err(error) => error,
            };
            let missing = error.kind() == io::ErrorKind::NotFound;
            if !missing
                && !matches!(
                    error.kind(),
                    io::ErrorKind::ConnectionRefused | io::ErrorKind::WouldBlock
                )
            {
                return Err(Error::failed(format_args!("connect to session {id}"), error));
            }
            // The lock first: a host writes its last record before it lets go.
            let presence = folder.presence()?;
            match folder.salvage_record() {
                Some((record, _)) if record.end.is_none() && !folder.shows_lock_of(&record) => {
                    return Err(Error::OnAnotherMachine {
                        session: id.clone(),
                        machine: record.machine,
                    });
                }
                Some((record, problem)) if folder.liveness(&record, presence) == Liveness::Gone => {
                    return Ok(Connection::Archive(Box::new(Archive::new(
                        folder, record, problem,
                    ))));
                }
                Some(_)
                    if missing
                        && presence == Presence::Held
                        && !asked
                        && began.elapsed() > MISSING_SOCKET =>
                {
                    asked = true;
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
