//! Deleting ended sessions: on request, and when they are old or take too much room.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use ptyhost_protocol::{Doing, Error, ErrorCode, Happening, Liveness, Timestamp};
use ptyhost_system::wall_clock;

use super::{Folder, Presence, StateDir};
use crate::files::{patiently, private_file};
use crate::members;

/// How long an ended session is kept.
const KEEP_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// How much room all ended sessions may take.
const KEEP_BYTES: u64 = 1 << 30;
/// With more sessions than this, hosts with little output take turns at retention, so that an
/// exit does not cost more with each session that is kept.
const MANY_SESSIONS: usize = 64;
const LITTLE_OUTPUT: u64 = 1 << 20;
const TURN: Duration = Duration::from_secs(60);
/// The room that a full disk is given back: enough to start a session, or for a journal to go on.
const SPARE_ROOM: usize = 256 << 10;

impl Folder {
    /// Deletes the session, unless it has a host or any of its processes run.
    pub fn remove(&self, reason: &str) -> Result<(), Error> {
        patiently(format_args!("delete session {}", self.id()), || self.try_remove(reason))
    }

    /// The same, or `None` if another client is changing it.
    fn try_remove(&self, reason: &str) -> Result<Option<()>, Error> {
        let running = |what: String| {
            Err(ErrorCode::StillRunning.because(format!("session {} {what}", self.id())))
        };
        let presence = self.presence()?;
        if presence == Presence::Held {
            return running("is still running: kill it first".to_owned());
        }
        let Some(_lock) = self.try_maintain()? else { return Ok(None) };
        let record = self.salvage_record().map(|(record, _)| record);
        if let Some(record) = &record {
            if self.liveness(record, presence) == Liveness::Unknown {
                return running(format!("may be running on machine {}", record.machine));
            }
            // A host that ended in order stayed until the last of its processes had gone.
            if (record.end.is_none() || !record.leftovers.is_empty())
                && let Some(stat) = members::search(record, &[]).members.first()
            {
                let session = self.id().clone();
                return Err(Error::StillHasProcess { session, process: stat.process() });
            }
        }
        let name = record.and_then(|record| record.name);
        let first_text = self.first_text();
        fs::remove_dir_all(self.path()).doing(format_args!("delete {}", self.path().display()))?;
        // A link that is left, because its name is being given out, leads nowhere and is ignored.
        if let Some(name) = &name
            && let Ok(Some(lock)) = self.dir().try_lock_names([name])
        {
            lock.free(name, self.id());
        }
        // After the files, since some disks need room to write over one.
        let erased = first_text.map_or(Ok(()), |from| self.erase_from_shared_log(from));
        let entry = self.entry(name.as_ref(), Happening::Removed { reason: reason.to_owned() });
        let _ = self.dir().event_log().append(&entry);
        erased.map(Some).doing("erase the session's text from the event log")
    }

    /// The room that it takes, in whole blocks. A file that is compressed, or not yet on the disk,
    /// counts for its length.
    pub fn stored_bytes(&self) -> u64 {
        let files = fs::read_dir(self.path()).into_iter().flatten().flatten();
        let files = files.map(|file| file.metadata()).chain([fs::metadata(self.path())]);
        files.flatten().map(|file| file.len().max(file.blocks() * 512)).sum()
    }
}

impl StateDir {
    /// Deletes the ended sessions that are too old, then the oldest until the rest fit. A host
    /// calls this as it exits, with its own folder.
    pub fn apply_retention(&self, own: &Folder) {
        let Ok(folders) = self.folders() else { return };
        if folders.len() > MANY_SESSIONS && own.stored_bytes() < LITTLE_OUTPUT {
            let stamp = self.root.join("retention");
            let age = fs::metadata(&stamp).and_then(|stamp| stamp.modified());
            if age.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < TURN)) {
                return;
            }
            let _ = private_file().truncate(true).open(stamp);
        }
        let now = wall_clock();
        let mut total = own.stored_bytes();
        for (at, folder) in ended(folders).iter().rev().filter(|(_, folder)| folder != own) {
            total += folder.stored_bytes();
            if Duration::from(now.since(*at)) > KEEP_FOR {
                let _ = folder.try_remove("it ended more than 7 days ago");
            } else if total > KEEP_BYTES {
                let _ = folder.try_remove("ended sessions took more than 1 GiB");
            }
        }
    }

    /// On a full disk, has ended sessions give up no more of their output than is needed, oldest
    /// first. It says whether it made room.
    pub fn make_room_for_output(&self) -> bool {
        self.is_full() && self.drop_output(&ended(self.folders().unwrap_or_default()))
    }

    /// The same, and if their output is not enough, whole sessions go.
    pub fn make_room_for_session(&self) -> bool {
        if !self.is_full() {
            return false;
        }
        let ended = ended(self.folders().unwrap_or_default());
        self.drop_output(&ended) || self.drop_sessions(&ended)
    }

    /// Deletes journal files until there is room, and says whether there is.
    fn drop_output(&self, ended: &[(Timestamp, Folder)]) -> bool {
        for (_, folder) in ended {
            for start in folder.segment_starts().unwrap_or_default() {
                let removed = fs::remove_file(folder.segment_path(start));
                if removed.is_ok() && !self.is_full() {
                    return true;
                }
            }
        }
        false
    }

    /// The same with whole sessions. Where all of them together are too small to help, they stay.
    fn drop_sessions(&self, ended: &[(Timestamp, Folder)]) -> bool {
        if ended.iter().map(|(_, folder)| folder.stored_bytes()).sum::<u64>() <= SPARE_ROOM as u64 {
            return false;
        }
        for (_, folder) in ended {
            let removed = folder.try_remove("the disk was full");
            if removed == Ok(Some(())) && !self.is_full() {
                return true;
            }
        }
        false
    }

    /// It tries a write, since a quota does not show in the disk's free room.
    fn is_full(&self) -> bool {
        let path = self.root.join(format!(".room-{}", std::process::id()));
        let fill = |mut file: File| file.write_all(&vec![1; SPARE_ROOM]);
        let written = private_file().open(&path).and_then(fill);
        let _ = fs::remove_file(path);
        written.is_err_and(|error| is_out_of_room(&error))
    }
}

/// Whether deleting files could cure this error.
pub fn is_out_of_room(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// The sessions that have no host, oldest first.
fn ended(folders: Vec<Folder>) -> Vec<(Timestamp, Folder)> {
    let dated = |folder: Folder| {
        let record = folder.read_record().ok();
        let is_gone = |presence| {
            presence == Presence::Free
                && record.iter().all(|record| folder.liveness(record, presence) == Liveness::Gone)
        };
        if !folder.presence().is_ok_and(is_gone) {
            return None;
        }
        // If its end is not known, its folder's last change stands for that.
        let changed = || Some(fs::metadata(folder.path()).ok()?.modified().ok()?.into());
        let at = record.and_then(|record| record.end).map(|end| end.at).or_else(changed)?;
        Some((at, folder))
    };
    let mut ended: Vec<_> = folders.into_iter().filter_map(dated).collect();
    ended.sort_by_key(|(at, _)| *at);
    ended
}
