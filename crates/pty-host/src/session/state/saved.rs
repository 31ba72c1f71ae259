//! Everything that a server has decided, in the form that the next one starts from.

use std::ffi::OsString;
use std::fs::File;
use std::io;

use ptyhost_protocol::{CommandRecord, Exit, HoldId, Identity, Offset, Pid, Record, Theme};
use ptyhost_store::Stop;
use ptyhost_system::Moment;
use ptyhost_system::os::Limit;
use ptyhost_system::process::FileId;
use serde::{Deserialize, Serialize};

use super::{Declarations, ProcessImage};
use crate::shared::blob::Blob;
use crate::shared::page::{Page, Word};

/// It is JSON in shared memory, and both older and later builds read it: every field but the
/// record has a default, and none is ever renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved {
    pub record: Record,
    #[serde(default)]
    pub live: Live,
}

/// What matters only while there is a host, and so never goes to disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Live {
    pub started: Moment,
    pub no_record: bool,
    /// When the owner was seen to have ended.
    pub owner_gone: Option<Moment>,
    pub holds: Vec<SavedHold>,
    #[serde(rename = "signs")]
    pub declarations: Declarations,
    pub stop: Option<Stop>,
    /// A stop that has run its course. No rule fires after one.
    pub stopped: Option<Exit>,
    pub theme: Theme,
    /// Where the `SSH_AUTH_SOCK` link points, if the session has one.
    pub agent: Option<OsString>,
    pub shell: SavedShell,
    /// Output is left unread until the session's creator has attached.
    pub awaits_viewer: bool,
    /// The sockets that were listening before the program started.
    pub earlier_listeners: Vec<u32>,
    pub suspension: Option<Suspension>,
    /// The program's stdin, if that may be a pipe.
    pub stdin: Option<FileId>,
    /// The secret in the marks of a shell that was started with integration.
    pub integration_key: Option<String>,
    pub commands: SavedCommands,
}

/// The suspend key was typed where no shell would resume the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspension {
    /// A process that stops before this time has done so for the key.
    pub until: Moment,
    /// The processes that had been stopped before the key.
    pub spared: Vec<Pid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedHold {
    pub id: HoldId,
    pub reason: String,
    pub until: Option<Moment>,
    pub process: Option<Identity>,
}

/// The part of a persistent shell's state that its record lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedShell {
    /// The number of the latest script.
    pub count: u64,
    /// The processes that were there before that script, which cancelling it spares.
    pub before: Vec<(Pid, u64)>,
    /// When its cancellation began.
    pub cancelled: Option<Moment>,
    /// The shell has been sent its prelude.
    pub is_introduced: bool,
    /// The shell has taken another's place, and is not known to have that one's state.
    pub is_bare: bool,
    /// When it did that, and how many before it ended as soon as they had.
    pub started: Moment,
    pub false_starts: u32,
    /// Where the latest snapshot begins in its file, which had this length; zero if there is none.
    pub snapshot_at: u64,
    pub snapshots_len: u64,
    /// The creator's `PATH`, on which the shell is found, and its limits.
    pub path: Option<OsString>,
    pub limits: Vec<Limit>,
}

/// What is known of the commands of a terminal's shell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedCommands {
    /// The number of the latest record.
    pub count: u64,
    pub running: Option<CommandRecord>,
    /// The shell that was started with integration, once it has made a mark.
    pub shell: Option<ProcessImage>,
    /// That shell's own number for its latest command.
    pub shell_count: u64,
    /// Where its latest prompt begins in the output.
    pub prompt_at: Offset,
}

impl Saved {
    pub fn load(file: &File, page: Page) -> io::Result<Saved> {
        Ok(serde_json::from_slice(&Blob { file, page, word: Word::SavedBlob }.read()?)?)
    }

    pub fn store(&self, file: &File, page: Page) -> io::Result<()> {
        Blob { file, page, word: Word::SavedBlob }.write(&[&serde_json::to_vec(self)?]).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use ptyhost_protocol::{Cause, Kind, Lifetime, WorkKind};
    use serde_json::{Value, json};

    use super::*;

    const VERSION_1: &str = include_str!("../../../fixtures/v1/saved.json");

    fn assert_has_all_of(new: &Value, old: &Value) {
        let Value::Object(fields) = old else { return assert_eq!(new, old) };
        for (field, value) in fields {
            assert_has_all_of(new.get(field).unwrap_or_else(|| panic!("{field} is gone")), value);
        }
    }

    /// A keeper of version 1 hands this over, and takes it back if it has to fall back.
    #[test]
    fn the_state_of_version_1_is_read_and_written_back() {
        let saved: Saved = serde_json::from_str(VERSION_1).unwrap();
        assert_eq!(saved.record.name.as_ref().unwrap().as_str(), "agent");
        assert_eq!(saved.live.holds[0].reason, "deploy");
        assert_eq!(saved.live.declarations.evidence().work.len(), 2);
        let written = serde_json::to_value(&saved).unwrap();
        let mut needed: Value = serde_json::from_str(VERSION_1).unwrap();
        // Without these pids, version 1 takes a hook that is still running for work, which is safe.
        needed["live"]["signs"].as_object_mut().unwrap().remove("speakers");
        assert_has_all_of(&written, &needed);
    }

    #[test]
    fn fields_and_variants_of_a_later_build_are_read_and_never_mean_idle() {
        let mut later: Value = serde_json::from_str(VERSION_1).unwrap();
        for object in ["", "/record", "/record/rules", "/live", "/live/signs", "/live/holds/0"] {
            later.pointer_mut(object).unwrap()["novel"] = json!({"a": [1]});
        }
        later["record"]["kind"] = json!({"novel": {"a": 1}});
        later["record"]["rules"]["lifetime"] = json!("novel");
        later["live"]["stopped"] = json!({"cause": "novel", "discarded": [{"kind": "novel"}]});
        later["live"]["signs"]["report"] = json!(["novel", null]);
        later["live"]["signs"]["prompt"] = json!(["Novel", 7]);
        later["live"]["signs"]["tree"][0]["state"] = json!("novel");

        let Saved { record, live } = serde_json::from_value(later).unwrap();
        assert_eq!((record.kind, record.rules.lifetime), (Kind::Unknown, Lifetime::Unknown));
        assert_eq!(live.holds[0].reason, "deploy");
        let stopped = live.stopped.unwrap();
        assert_eq!((stopped.cause, stopped.discarded[0].kind), (Cause::Unknown, WorkKind::Unknown));
        let evidence = live.declarations.evidence();
        let kinds: Vec<_> = evidence.work.iter().map(|work| work.kind).collect();
        assert_eq!(kinds, [WorkKind::DeclaredWorking; 2]);
        assert!(!evidence.says_idle);
    }
}
