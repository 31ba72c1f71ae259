//! Names: a link for each, changed only under a lock on that name.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ptyhost_protocol::{
    ErrorCode, Happening, Identity, Name, Record, Refusal, Retitle, Sender, SessionId,
};

use super::folder::lock_briefly;
use super::{Folder, Presence, StateDir, private_file, replace_link};
use crate::{Doing, process};

/// The right to decide who has a name.
#[derive(Debug)]
pub struct NameLock {
    dir: StateDir,
    name: Name,
    _lock: File,
}

impl StateDir {
    fn name_link(&self, name: &Name) -> PathBuf {
        self.names().join(name.as_str())
    }

    fn linked(&self, name: &Name) -> Option<Folder> {
        let target = fs::read_link(self.name_link(name)).ok()?;
        let folder = self.folder(&target.to_str()?.parse().ok()?);
        folder.path().exists().then_some(folder)
    }

    /// Waits until nobody else is deciding about this name.
    pub fn lock_name(&self, name: &Name) -> Result<NameLock, Refusal> {
        // Each name locks one byte, so a frozen creator holds up no other name. Builds must
        // agree on the byte, which rules out the standard library's hasher.
        let fold = |sum: u32, byte: u8| sum.wrapping_mul(31).wrapping_add(byte.into());
        let byte = name.as_str().bytes().fold(0, fold);
        self.prepare()?;
        let lock = private_file().open(self.names().join(".lock"));
        let lock = lock.and_then(|lock| lock_briefly(&lock, byte.into()).map(|()| lock));
        let lock = lock.doing(format_args!("claim the name {name} in {}", self.root.display()))?;
        Ok(NameLock { dir: self.clone(), name: name.clone(), _lock: lock })
    }

    /// The session with this id, else the newest that has this name.
    pub fn find(&self, text: &str) -> Result<Folder, Refusal> {
        let by_id = text.parse().ok().map(|id| self.folder(&id));
        let by_name = || self.linked(&text.parse().ok()?);
        if let Some(folder) = by_id.filter(|folder| folder.path().exists()).or_else(by_name) {
            return Ok(folder);
        }
        // The link is gone once the newest session with the name was removed or renamed.
        let named = self.folders()?.into_iter().filter_map(|folder| {
            let record = folder.read_record().ok()?;
            (record.name?.as_str() == text).then_some((record.created_at, folder))
        });
        named.max_by_key(|(created_at, _)| *created_at).map(|(_, folder)| folder).ok_or_else(|| {
            ErrorCode::NoSuchSession.because(format!("no session has the name or id {text:?}"))
        })
    }

    /// Forgets that `name` means this session, if it still does.
    pub fn unlink_name(&self, name: &Name, id: &SessionId) {
        let link = self.name_link(name);
        let _lock = self.lock_name(name);
        if fs::read_link(&link).is_ok_and(|target| target == Path::new(id.as_str())) {
            let _ = fs::remove_file(link);
        }
    }
}

impl Folder {
    /// Changes the name or the labels in `record`, and gives what to log.
    pub fn retitle(
        &self,
        record: &mut Record,
        change: Retitle,
        by: Sender,
    ) -> Result<Happening, Refusal> {
        match change {
            Retitle::Name(name) => {
                self.rename(record.name.as_ref(), &name)?;
                record.name = Some(name);
                Ok(Happening::Renamed { by })
            }
            Retitle::Labels(changes) => {
                record.relabel(changes)?;
                Ok(Happening::Labelled { labels: record.labels.clone(), by })
            }
        }
    }

    /// Makes `new` mean this session, unless a running one has it, and frees `old`.
    pub fn rename(&self, old: Option<&Name>, new: &Name) -> Result<(), Refusal> {
        let lock = self.dir().lock_name(new)?;
        if let Some(holder) = lock.holder().filter(|holder| holder != self) {
            return Err(lock.taken(&holder));
        }
        lock.give(self.id())?;
        drop(lock);
        if let Some(old) = old.filter(|&old| old != new) {
            self.dir().unlink_name(old, self.id());
        }
        Ok(())
    }
}

impl NameLock {
    /// The running session that has the name. Its lock decides, never a ping.
    pub fn holder(&self) -> Option<Folder> {
        let folder = self.dir.linked(&self.name)?;
        let has_ended = folder.read_record().is_ok_and(|record| {
            record.end.is_some() || record.program.is_some_and(|own| has_exited(&own))
        });
        (folder.presence().ok()? == Presence::Held && !has_ended).then_some(folder)
    }

    /// The error for a name that [`NameLock::holder`] has.
    pub fn taken(&self, holder: &Folder) -> Refusal {
        let (name, id) = (&self.name, holder.id());
        ErrorCode::NameTaken.because(format!("the name {name} is taken by running session {id}"))
    }

    /// Makes the name mean this session.
    pub fn give(&self, id: &SessionId) -> Result<(), Refusal> {
        replace_link(&self.dir.name_link(&self.name), Path::new(id.as_str()))
            .doing(format_args!("record the name {}", self.name))
    }
}

/// A process of another machine or container cannot be seen from here, and may well be running.
fn has_exited(program: &Identity) -> bool {
    program.boot == crate::os::boot() && !process::is_alive(program)
}
