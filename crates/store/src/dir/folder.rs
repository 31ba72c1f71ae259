//! One session's folder: its lock, socket and record.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use ptyhost_protocol::{Doing, End, Error, Happening, Liveness, Offset, Record, SessionId};
use ptyhost_system::{os, process};
use serde_json::{Map, Value};

use super::{StateDir, machine};
use crate::files::{patiently, private_file, replace_link};

/// The byte of the lock file that keeper and server hold together.
const HOST_BYTE: i64 = 0;
/// The byte that a client holds while it changes a session that has no host.
const MAINTENANCE_BYTE: i64 = 1;

/// One session's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    dir: StateDir,
    id: SessionId,
    path: PathBuf,
}

/// What a session's lock says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// A host exists.
    Held,
    /// No host exists.
    Free,
    /// There is no lock file: the session is being made or deleted, or never was.
    Missing,
}

impl Folder {
    pub(super) fn new(dir: StateDir, id: SessionId) -> Folder {
        Folder { path: dir.sessions().join(id.as_str()), dir, id }
    }

    /// The folder that [`Folder::path`] gave.
    pub fn at(path: PathBuf) -> Option<Folder> {
        let id = path.file_name()?.to_str()?.parse().ok()?;
        Some(Folder { dir: StateDir { root: path.parent()?.parent()?.to_owned() }, id, path })
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The state directory that it is in.
    pub fn dir(&self) -> &StateDir {
        &self.dir
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The lock file.
    pub fn lock_path(&self) -> PathBuf {
        self.path.join("lock")
    }

    /// The socket.
    pub fn socket_path(&self) -> PathBuf {
        self.path.join("socket")
    }

    /// The record.
    pub fn record_path(&self) -> PathBuf {
        self.path.join("record")
    }

    /// The link that the session's `SSH_AUTH_SOCK` names.
    pub fn agent_path(&self) -> PathBuf {
        self.path.join("agent")
    }

    /// The link through which `repair` tells the keeper which binary to run.
    pub fn upgrade_path(&self) -> PathBuf {
        self.path.join("upgrade")
    }

    /// Points one of the folder's links at `target`.
    pub fn point(&self, link: PathBuf, target: &Path) -> io::Result<()> {
        replace_link(&link, target)
    }

    /// Makes the folder if need be, and takes the host's lock in it.
    pub fn occupy(&self) -> Result<File, Error> {
        self.dir.prepare()?;
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
            // Locked before it has its name, so that no probe finds a live host's lock free.
            let new = self.path.join("lock.new");
            let file = private_file().open(&new)?;
            if !os::try_lock(&file, HOST_BYTE)? {
                return Err(io::ErrorKind::ResourceBusy.into());
            }
            fs::rename(new, self.lock_path()).map(|()| file)
        };
        lock().doing(format_args!("write to the state directory {}", self.dir.root.display()))
    }

    /// Whether a host exists.
    pub fn presence(&self) -> Result<Presence, Error> {
        match File::open(self.lock_path()).and_then(|file| os::is_locked(file, HOST_BYTE)) {
            Ok(true) => Ok(Presence::Held),
            Ok(false) => Ok(Presence::Free),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Presence::Missing),
            Err(error) => Err(error).doing(format_args!("probe the lock of session {}", self.id)),
        }
    }

    /// Keeps other clients from changing a session that has no host, until the file is dropped.
    pub fn maintain(&self) -> Result<File, Error> {
        patiently(format_args!("change session {}", self.id), || self.try_maintain())
    }

    /// The same, or `None` if another client is at it.
    pub(super) fn try_maintain(&self) -> Result<Option<File>, Error> {
        let lock = |file| Ok(os::try_lock(&file, MAINTENANCE_BYTE)?.then_some(file));
        match private_file().open(self.lock_path()).and_then(lock) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::NoSuchId { session: self.id.clone() })
            }
            locked => locked.doing(format_args!("change session {}", self.id)),
        }
    }

    /// Calls `action` with a path of the socket that fits in a socket address.
    pub fn with_socket<T>(&self, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.socket_path();
        if path.as_os_str().len() <= os::MAX_SOCKET_PATH {
            return action(&path);
        }
        os::with_short_path(&self.path, |folder| action(&folder.join("socket")))
    }

    /// Binds the socket. Only the lock's holder may, so whatever is there is stale.
    pub fn listen(&self) -> Result<UnixListener, Error> {
        let listen = |path: &Path| {
            let _ = fs::remove_file(path);
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        self.with_socket(listen).doing(format_args!("listen on {}", self.socket_path().display()))
    }

    /// The record as stored.
    pub fn read_record(&self) -> io::Result<Record> {
        let record: Record = serde_json::from_slice(&fs::read(self.record_path())?)?;
        let end = Offset::stored(record.output_bytes.0);
        end.map(|_| record).ok_or_else(|| io::Error::other("its output_bytes cannot be true"))
    }

    /// The record or, if that is damaged, what the event log can tell, with the damage in words.
    /// `None` if the session has no record: it is being made or deleted.
    pub fn salvage_record(&self) -> Option<(Record, Option<String>)> {
        let error = match self.read_record() {
            Ok(record) => return Some((record, None)),
            Err(error) => error,
        };
        let entries = self.entries();
        if error.kind() == io::ErrorKind::NotFound && entries.is_empty() {
            return None;
        }
        let created_at = entries.first().map(|entry| entry.at).unwrap_or_default();
        let mut record = Record::blank(self.id.clone(), machine().to_owned(), created_at);
        for entry in entries {
            record.name = entry.name;
            if let Happening::Exited { exit } = entry.what {
                record.end = Some(End { at: entry.at, offset: record.output_bytes, exit });
            }
        }
        Some((record, Some(format!("cannot read {}: {error}", self.record_path().display()))))
    }

    /// What can be said of the host when it has not answered.
    pub fn liveness(&self, record: &Record, presence: Presence) -> Liveness {
        match presence {
            _ if record.end.is_none() && !self.shows_lock_of(record) => Liveness::Unknown,
            Presence::Held => Liveness::Unresponsive,
            Presence::Free => Liveness::Gone,
            Presence::Missing if record.server.iter().any(process::is_verified) => {
                Liveness::Unknown
            }
            Presence::Missing => Liveness::Gone,
        }
    }

    /// Replaces the record in one step; with `durable`, so that it survives a power cut.
    pub fn write_record(&self, record: &Record, durable: bool) -> io::Result<()> {
        self.write_record_as(serde_json::to_vec(record)?, record, durable)
    }

    /// Writes the fields in which `record` differs from the stored one, and leaves the rest as a
    /// later build may have written it. The caller has called [`Folder::maintain`].
    pub fn amend_record(&self, record: &Record) -> io::Result<()> {
        let Ok(before) = self.read_record() else { return self.write_record(record, false) };
        let before = serde_json::to_value(before)?;
        let after: Map<String, Value> = serde_json::from_value(serde_json::to_value(record)?)?;
        let mut stored: Map<String, Value> =
            serde_json::from_slice(&fs::read(self.record_path())?)?;
        stored.extend(after.into_iter().filter(|(field, value)| before[field] != *value));
        self.write_record_as(serde_json::to_vec(&stored)?, record, false)
    }

    fn write_record_as(&self, json: Vec<u8>, record: &Record, durable: bool) -> io::Result<()> {
        match self.replace(&self.record_path(), &[&json], durable) {
            Err(error) if !durable => (self.overwrite_record(json))
                .or_else(|_| self.overwrite_record(serde_json::to_vec(&record.abridged())?))
                .map_err(|_| error),
            written => written.map(drop),
        }
    }

    /// A disk that takes no new file still has the old one's blocks. Without this, a full disk
    /// would turn every exit into a lost session.
    fn overwrite_record(&self, mut json: Vec<u8>) -> io::Result<()> {
        let file = File::options().write(true).open(self.record_path())?;
        let old = file.metadata()?.len() as usize;
        // It grows by spaces first, which JSON ignores, so a lack of room leaves the old one whole.
        json.resize(json.len().max(old), b' ');
        file.write_all_at(&vec![b' '; json.len() - old], old as u64)?;
        file.write_all_at(&json, 0)
    }

    pub(crate) fn replace(&self, path: &Path, parts: &[&[u8]], durable: bool) -> io::Result<File> {
        let new = path.with_extension("new");
        let write = || {
            let mut file = private_file().truncate(true).open(&new)?;
            for part in parts {
                file.write_all(part)?;
            }
            if durable {
                file.sync_all()?;
            }
            fs::rename(&new, path)?;
            if durable {
                File::open(&self.path)?.sync_all()?;
            }
            Ok(file)
        };
        write().inspect_err(|_| drop(fs::remove_file(&new)))
    }
}
