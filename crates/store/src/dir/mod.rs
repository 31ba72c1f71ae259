//! The state directory, and the sessions' folders in it.

mod folder;
mod machine;
mod names;
mod retention;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

pub use folder::{Folder, Presence};
pub use machine::{is_named_by_host, machine};
pub use names::NameLock;
use ptyhost_protocol::{Doing, Error, ErrorCode, SessionId};
use ptyhost_system::{os, process};
pub use retention::is_out_of_room;

/// The variable that names the state directory.
pub const DIR_VARIABLE: &str = "PTYHOST_DIR";

/// Where one user's sessions are kept on one machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateDir {
    root: PathBuf,
}

impl StateDir {
    /// `$PTYHOST_DIR`, else a folder for this machine under `~/.local/state/ptyhost`. No XDG
    /// variable counts: ssh, su and cron would each find another directory.
    pub fn locate() -> Result<StateDir, Error> {
        if let Some(root) = std::env::var_os(DIR_VARIABLE).filter(|root| !root.is_empty()) {
            return StateDir::at(root);
        }
        let home = std::env::var_os("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = home.or_else(|| Some(os::own_user()?.dir)).ok_or_else(|| {
            ErrorCode::Failed.because(format!("this user has no home: set {DIR_VARIABLE}"))
        })?;
        StateDir::at(home.join(machine::MACHINES).join(machine()))
    }

    /// The directory at `root`, which need not exist yet. Another user's is refused.
    pub fn at(root: impl AsRef<Path>) -> Result<StateDir, Error> {
        let root = std::path::absolute(root).doing("find the state directory")?;
        let dir = StateDir { root };
        dir.check_owner()?;
        Ok(dir)
    }

    /// Its path.
    pub fn path(&self) -> &Path {
        &self.root
    }

    fn check_owner(&self) -> Result<(), Error> {
        for path in [self.root.clone(), self.sessions(), self.names(), self.events()] {
            let shown = path.display();
            let folder = match fs::metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                folder => folder.doing(format_args!("use the state directory {shown}"))?,
            };
            let owner = folder.uid();
            let user = process::own_uid();
            let fault = if !folder.is_dir() {
                "is not a directory".to_owned()
            } else if owner != user {
                format!("belongs to another user (uid {owner}, not {user})")
            } else {
                continue;
            };
            return Err(ErrorCode::Failed.because(format!("the state directory {shown} {fault}")));
        }
        Ok(())
    }

    /// Makes what is missing of it.
    pub fn prepare(&self) -> Result<(), Error> {
        let mut missing = vec![self.sessions(), self.names(), self.events()];
        missing.retain(|path| !path.is_dir());
        for path in &missing {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
            made.doing(format_args!("write to the state directory {}", self.root.display()))?;
        }
        // Someone else may have made one first.
        if missing.is_empty() { Ok(()) } else { self.check_owner() }
    }

    fn sessions(&self) -> PathBuf {
        self.root.join("sessions")
    }

    fn names(&self) -> PathBuf {
        self.root.join("names")
    }

    pub(crate) fn events(&self) -> PathBuf {
        self.root.join("events")
    }

    /// A session's folder, which need not exist.
    pub fn folder(&self, id: &SessionId) -> Folder {
        let own = Folder::new(self.clone(), id.clone());
        if self.machines().is_none() || own.path().exists() {
            return own;
        }
        let mut former = self.former().into_iter().map(|dir| Folder::new(dir, id.clone()));
        former.find(Folder::is_inherited).unwrap_or(own)
    }

    /// Every session's folder, in no order.
    pub fn folders(&self) -> Result<Vec<Folder>, Error> {
        let mut all = self.own_folders()?;
        for dir in self.former() {
            all.extend(dir.own_folders().into_iter().flatten().filter(Folder::is_inherited));
        }
        Ok(all)
    }

    fn own_folders(&self) -> Result<Vec<Folder>, Error> {
        let entries = match fs::read_dir(self.sessions()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.doing(format_args!("list {}", self.sessions().display()))?,
        };
        let ids = entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Ok(ids.map(|id| Folder::new(self.clone(), id)).collect())
    }
}
