//! Deleting ended sessions: on request, and when they are old or take too much room.

use std::fs;
use std::time::Duration;

use ptyhost_protocol::{ErrorCode, Happening, Liveness, Refusal, Timestamp};

use super::{Folder, Presence, StateDir, private_file};
use crate::{Doing, Tree, wall_clock};

/// How long an ended session is kept.
const KEEP_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// How much room all ended sessions may take.
const KEEP_BYTES: u64 = 1 << 30;
/// With more sessions than this, hosts with little output take turns at retention, so that an
/// exit does not cost more with each session that is kept.
const MANY_SESSIONS: usize = 64;
const LITTLE_OUTPUT: u64 = 1 << 20;
const TURN: Duration = Duration::from_secs(60);

impl Folder {
    /// Deletes the session, unless it has a host or any of its processes run.
    pub fn remove(&self, reason: &str) -> Result<(), Refusal> {
        let running = |what: String| {
            Err(ErrorCode::StillRunning.because(format!("session {} {what}", self.id())))
        };
        let presence = self.presence()?;
        if presence == Presence::Held {
            return running("is still running: kill it first".to_owned());
        }
        let _lock = self.maintain()?;
        let record = self.salvage_record().map(|(record, _)| record);
        if let Some(record) = &record {
            if self.liveness(record, presence) == Liveness::Unknown {
                return running(format!("may be running on machine {}", record.machine));
            }
            // A host that ended in order stayed until the last of its processes had gone.
            if (record.end.is_none() || !record.leftovers.is_empty())
                && let Some(stat) = Tree::search(record, &[]).members.first()
            {
                return running(format!(
                    "still has pid {} ({}): kill it first",
                    stat.pid, stat.name
                ));
            }
        }
        let name = record.and_then(|record| record.name);
        fs::remove_dir_all(self.path()).doing(format_args!("delete {}", self.path().display()))?;
        if let Some(name) = &name {
            self.dir().unlink_name(name, self.id());
        }
        let entry = self.entry(name.as_ref(), Happening::Removed { reason: reason.to_owned() });
        let _ = self.dir().event_log().append(&entry);
        Ok(())
    }

    /// The bytes of its files.
    pub fn stored_bytes(&self) -> u64 {
        let files = fs::read_dir(self.path()).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    /// When it ended or, if that is not known, when its folder last changed.
    fn ended_at(&self) -> Option<Timestamp> {
        let recorded = self.read_record().ok().and_then(|record| record.end).map(|end| end.at);
        recorded.or_else(|| Some(fs::metadata(self.path()).ok()?.modified().ok()?.into()))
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
        let mut ended: Vec<(Timestamp, Folder)> = (folders.into_iter())
            .filter(|folder| folder.presence().is_ok_and(|presence| presence == Presence::Free))
            .filter_map(|folder| Some((folder.ended_at()?, folder)))
            .collect();
        ended.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        let (now, mut total) = (wall_clock(), own.stored_bytes());
        for (at, folder) in ended.iter().filter(|(_, folder)| folder != own) {
            total += folder.stored_bytes();
            if Duration::from(now.since(*at)) > KEEP_FOR {
                let _ = folder.remove("it ended more than 7 days ago");
            } else if total > KEEP_BYTES {
                let _ = folder.remove("ended sessions took more than 1 GiB");
            }
        }
    }
}
