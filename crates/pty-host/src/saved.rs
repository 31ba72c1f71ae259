//! Everything that a server has decided, in the form that the next one starts from.

use std::ffi::OsString;
use std::io;

use ptyhost_protocol::{Declared, Exit, HoldId, Identity, Offset, Pid, Record, Theme};
use ptyhost_screen::{PromptMark, StatusTree};
use ptyhost_system::Moment;
use ptyhost_system::process::FileId;
use serde::{Deserialize, Serialize};

use crate::kit::Kit;
use crate::shared::{Blob, Page, Word};
use crate::voice::{Speakers, Voice};

/// It is JSON in shared memory, and both older and later builds read it: every field but the
/// record has a default.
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
    pub holds: Vec<Held>,
    pub signs: Signs,
    pub stop: Option<Stop>,
    /// A stop that has run its course. No rule fires after one.
    pub stopped: Option<Exit>,
    pub theme: Theme,
    /// Where the `SSH_AUTH_SOCK` link points, if the session has one.
    pub agent: Option<OsString>,
    pub shell: ScriptShell,
    /// Output is left unread until the session's creator has attached.
    pub awaits_viewer: bool,
    /// The sockets that were listening before the program started.
    pub earlier_listeners: Vec<u32>,
    pub suspension: Option<Suspension>,
    /// The program's stdin, if that may be a pipe.
    pub stdin: Option<FileId>,
}

/// The suspend key was typed where no shell would resume the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspension {
    /// A process that stops before this time has done so for the key.
    pub until: Moment,
    /// The processes that had been stopped before it.
    pub spared: Vec<Pid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub id: HoldId,
    pub reason: String,
    pub until: Option<Moment>,
    pub process: Option<Identity>,
}

/// What the program has said of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Signs {
    /// The output up to here has been taken into account.
    pub noted: Offset,
    /// The latest `ptyhost report`.
    pub report: Option<(Declared, Option<String>)>,
    /// The records of OSC 7501.
    pub tree: StatusTree,
    /// The foreground group when the program last spoke.
    pub group: Option<Pid>,
    /// Whom the report speaks for.
    pub reporters: Speakers,
    /// Whom the records speak for.
    pub printers: Vec<Voice>,
    /// Since when those have had the records, which an earlier program may have printed just
    /// before it ended or exec'd; `None` once there is no such doubt.
    pub doubted: Option<Moment>,
    /// A bash, and its stack pointer while it waits at its prompt.
    pub prompt_stack: Option<(Voice, u64)>,
    /// The latest OSC 133 mark, and the group of the shell that makes them.
    pub prompt: Option<(PromptMark, Pid)>,
}

/// A stop in progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub record: Exit,
    pub kill_at: Moment,
    /// The first signals have gone out.
    pub asked: bool,
}

/// The part of a persistent shell's state that its record lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScriptShell {
    /// The number of the latest script.
    pub count: u64,
    /// The processes that were there before it, which cancelling it spares.
    pub before: Vec<(Pid, u64)>,
    /// When its cancellation began.
    pub cancelled: Option<Moment>,
}

impl Saved {
    fn blob(kit: &Kit, page: Page) -> Blob<'_> {
        Blob { file: &kit.saved, page, word: Word::SavedBlob }
    }

    pub fn load(kit: &Kit, page: Page) -> io::Result<Saved> {
        Ok(serde_json::from_slice(&Saved::blob(kit, page).read()?)?)
    }

    pub fn store(&self, kit: &Kit, page: Page) -> io::Result<()> {
        Saved::blob(kit, page).write(&[&serde_json::to_vec(self)?]).map(drop)
    }
}
