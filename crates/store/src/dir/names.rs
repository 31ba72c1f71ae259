//! Names: a link for each, changed only under a lock on that name.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ptyhost_protocol::{
    Change, Doing, Error, Happening, Identity, Name, Record, Sender, SessionId,
};
use ptyhost_system::{os, process, stable_hash};

use super::{Folder, Presence, StateDir};
use crate::files::{patiently, private_file, replace_link};

/// The right to decide who has some names.
#[derive(Debug)]
pub struct NameLock {
    dir: StateDir,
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
    pub fn lock_name(&self, name: &Name) -> Result<NameLock, Error> {
        patiently(format_args!("claim the name {name}"), || self.try_lock_names([name]))
    }

    /// Locks all of these names, or none if somebody is deciding about one.
    pub(super) fn try_lock_names<'a>(
        &self,
        names: impl IntoIterator<Item = &'a Name>,
    ) -> Result<Option<NameLock>, Error> {
        self.prepare()?;
        let lock_all = |lock: File| {
            for name in names {
                // Each name locks one byte, so a frozen creator holds up no other name.
                let byte = stable_hash(name.as_str().as_bytes()) as u32;
                if !os::try_lock(&lock, byte.into())? {
                    return Ok(None);
                }
            }
            Ok(Some(NameLock { dir: self.clone(), _lock: lock }))
        };
        let lock = private_file().open(self.names().join(".lock")).and_then(lock_all);
        lock.doing(format_args!("claim a name in {}", self.root.display()))
    }

    /// The session with this id, else the one that this name links to.
    pub fn look_up(&self, text: &str) -> Option<Folder> {
        let by_id = text.parse().ok().map(|id| self.folder(&id));
        by_id.filter(|folder| folder.path().exists()).or_else(|| self.linked(&text.parse().ok()?))
    }

    /// The newest session with this name, from all of the records. Its link is gone once a newer
    /// one with the name was removed or renamed.
    pub fn search_name(&self, text: &str) -> Result<Folder, Error> {
        let named = self.folders()?.into_iter().filter_map(|folder| {
            let record = folder.read_record().ok()?;
            (record.name?.as_str() == text).then_some((record.created_at, folder))
        });
        let newest = named.max_by_key(|(created_at, _)| *created_at).map(|(_, folder)| folder);
        newest.ok_or_else(|| Error::NoSuchName { name: text.to_owned() })
    }
}

impl Folder {
    /// Makes a change of name or labels in `record`, and gives what to log; `None` if it has to be
    /// tried again, as for [`Folder::rename`]. These are the changes that an ended session takes
    /// too, so any other is refused as it would be by one.
    pub fn change_name_or_labels(
        &self,
        record: &mut Record,
        change: &Change,
        by: Sender,
    ) -> Result<Option<Happening>, Error> {
        match change {
            Change::Rename { name } => {
                if !self.rename(record.name.as_ref(), name)? {
                    return Ok(None);
                }
                record.name = Some(name.clone());
                Ok(Some(Happening::Renamed { by }))
            }
            Change::Label { labels } => {
                record.relabel(labels)?;
                Ok(Some(Happening::Labelled { labels: record.labels.clone(), by }))
            }
            Change::Unknown => Err(Error::unsupported("this change")),
            _ => Err(Error::Ended { session: self.id().clone() }),
        }
    }

    /// Makes `new` mean this session, unless a running one has it, and frees `old`. It never
    /// waits: `false` means that somebody is deciding about either name, and nothing was changed.
    pub fn rename(&self, old: Option<&Name>, new: &Name) -> Result<bool, Error> {
        let Some(lock) = self.dir().try_lock_names(old.into_iter().chain([new]))? else {
            return Ok(false);
        };
        if let Some(holder) = lock.holder(new).filter(|holder| holder != self) {
            return Err(Error::NameTaken { name: new.clone(), holder: holder.id().clone() });
        }
        lock.give(new, self.id())?;
        if let Some(old) = old.filter(|&old| old != new) {
            lock.free(old, self.id());
        }
        Ok(true)
    }
}

impl NameLock {
    /// The running session that has the name. Its lock decides, never a ping.
    pub fn holder(&self, name: &Name) -> Option<Folder> {
        let folder = self.dir.linked(name)?;
        let has_ended = folder.read_record().is_ok_and(|record| {
            record.end.is_some() || record.program.is_some_and(|own| has_exited(&own))
        });
        (folder.presence().ok()? == Presence::Held && !has_ended).then_some(folder)
    }

    /// Makes the name mean this session.
    pub fn give(&self, name: &Name, id: &SessionId) -> Result<(), Error> {
        replace_link(&self.dir.name_link(name), Path::new(id.as_str()))
            .doing(format_args!("record the name {name}"))
    }

    /// Forgets that the name means this session, if it still does.
    pub fn free(&self, name: &Name, id: &SessionId) {
        let link = self.dir.name_link(name);
        if fs::read_link(&link).is_ok_and(|target| target == Path::new(id.as_str())) {
            let _ = fs::remove_file(link);
        }
    }
}

/// A process of another machine or container cannot be seen from here, and may well be running.
fn has_exited(program: &Identity) -> bool {
    program.boot == os::boot() && !process::is_alive(program)
}
