//! Entries of the event log.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::*;

/// A place in a state directory's event log. Later entries have greater cursors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LogCursor(pub u64);

impl fmt::Display for LogCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One thing that happened. It is JSON wherever it goes, so it can gain fields and kinds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Resume from here to get what came after it.
    #[serde(default)]
    pub cursor: LogCursor,
    /// When.
    pub at: Timestamp,
    /// To which session; `None` for a gap in the log itself.
    pub session: Option<SessionId>,
    /// The session's name at the time.
    pub name: Option<Name>,
    /// What.
    #[serde(flatten)]
    pub what: Happening,
}

impl Entry {
    /// An entry that is about no session, and has no place in a log yet.
    pub fn new(at: Timestamp, what: Happening) -> Entry {
        Entry { cursor: LogCursor(0), at, session: None, name: None, what }
    }
}

/// What the event log records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each kind's comment explains its fields")]
#[non_exhaustive]
pub enum Happening {
    /// The program was exec'd with this pid.
    Started { pid: Option<Pid> },
    /// A viewer attached, and its repaint was served.
    Attached { by: Sender, read_only: bool },
    /// A viewer left.
    Detached { by: Sender },
    /// The session asked for attention.
    Attention { attention: Attention },
    /// The session took the entry's name.
    Renamed { by: Sender },
    /// The session has these labels now.
    Labelled { labels: Labels, by: Sender },
    /// Work was declared.
    Held { hold: HoldId, reason: String, by: Sender },
    /// A hold was released.
    Released { hold: HoldId, by: Sender },
    /// The session has this owner now.
    Adopted { owner: Option<Process>, by: Sender },
    /// The owner ended, and the session has this long to be adopted.
    OwnerGone { owner: Process, grace_ms: Millis },
    /// These processes were sent a signal on request.
    Signalled { signal: String, pids: Vec<Pid>, by: Sender },
    /// A stop is about to send its first signal.
    Stopping { stop: Exit },
    /// The program ended.
    Exited { exit: Exit },
    /// What the program had left running was stopped.
    Stopped { stop: Exit },
    /// What the program left running passed to the environment.
    Published { processes: Vec<Process> },
    /// The service could not be recorded, so its processes stay the session's.
    PublishFailed { error: String },
    /// A new server took over. `by` is who ended the old one or asked for it, where that is
    /// known, and `timer_ms` is the keeper's timer, if that fired. With `fell_back`, a new binary
    /// failed and the keeper's own took over.
    ServerReplaced {
        reason: String,
        by: Option<Sender>,
        timer_ms: Option<Millis>,
        version: String,
        fell_back: bool,
    },
    /// The keeper died: the server will not be replaced, and a stop has partial coverage.
    KeeperLost,
    /// The screen began again, blank, at this offset.
    ScreenReset { offset: Offset, reason: String },
    /// Something was or may have been lost, as the message says.
    Loss { message: String },
    /// Writing to disk failed, so output is kept in memory.
    RecordingDegraded { error: String },
    /// Output goes to disk again.
    RecordingResumed,
    /// Deleted files were put back.
    Restored { what: String },
    /// The session's record was deleted.
    Removed { reason: String },
    /// Entries before this one are no longer kept.
    Gap,
    /// A kind from a later build.
    #[serde(other)]
    Unknown,
}
