//! The bodies of requests.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::*;

/// How long a stop waits between asking and killing, unless told otherwise.
pub const DEFAULT_GRACE: Millis = Millis(3000);

/// The longest script.
pub const MAX_SCRIPT: usize = 512 << 10;

/// Refuses a script that no shell could be given.
pub fn check_script(script: &str) -> Result<(), Error> {
    if script.len() > MAX_SCRIPT {
        let length = script.len();
        return Err(Error::usage(format!(
            "the script has {length} bytes, over the limit of {MAX_SCRIPT}"
        )));
    }
    if script.contains('\0') {
        return Err(Error::usage("the script has a NUL byte"));
    }
    Ok(())
}

/// How a viewer wants to see a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewOptions {
    /// The viewer's own size. With `None` it takes whatever size the session has.
    pub size: Option<Size>,
    /// How many lines of history a repaint brings.
    pub history: u32,
    /// The viewer cannot clear its scrollback, so history is sent only once.
    pub keeps_scrollback: bool,
    /// The viewer never types or resizes.
    pub read_only: bool,
    /// Detach the other viewers.
    pub detach_others: bool,
    /// The viewer was attached a moment ago and has the output up to here. This attach does not
    /// claim the size.
    pub resumed: Option<Offset>,
    /// The viewer's `SSH_AUTH_SOCK`, for the session's link to follow.
    #[serde(with = "crate::wire::os_text")]
    pub agent: Option<OsString>,
    /// The session whose terminal the viewer runs in, for finding cycles.
    pub inside: Option<SessionId>,
}

impl Default for ViewOptions {
    fn default() -> ViewOptions {
        ViewOptions {
            size: None,
            history: 1000,
            keeps_scrollback: false,
            read_only: false,
            detach_others: false,
            resumed: None,
            agent: None,
            inside: None,
        }
    }
}

impl ViewOptions {
    /// Sets the viewer's own size.
    pub fn size(mut self, size: Size) -> Self {
        self.size = Some(size);
        self
    }

    /// Has a repaint bring this many lines of history.
    pub fn history(mut self, lines: u32) -> Self {
        self.history = lines;
        self
    }

    /// Has history sent only once, for a viewer that cannot clear its scrollback.
    pub fn keeps_scrollback(mut self) -> Self {
        self.keeps_scrollback = true;
        self
    }

    /// Only looks: the viewer never types or resizes.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Detaches the other viewers.
    pub fn detach_others(mut self) -> Self {
        self.detach_others = true;
        self
    }

    /// The part of a screen of this size that the viewer can show, unless that is all of it.
    pub fn crop(&self, screen: Size) -> Option<Size> {
        self.size?.usable()?.crop(screen)
    }
}

/// Which exact bytes a reader wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadOptions {
    /// Where to begin.
    pub from: ReadFrom,
    /// Where to end.
    pub until: ReadUntil,
    /// Slow the program rather than lose output, once this reader is a whole journal behind.
    pub lossless: bool,
}

impl Default for ReadOptions {
    /// All the output that there is now.
    fn default() -> ReadOptions {
        ReadOptions { from: ReadFrom::Offset(Offset(0)), until: ReadUntil::Now, lossless: false }
    }
}

impl ReadOptions {
    /// Begins here: at an [`Offset`], or as a [`ReadFrom`] says.
    pub fn from(mut self, from: impl Into<ReadFrom>) -> Self {
        self.from = from.into();
        self
    }

    /// Ends after this many bytes, or at the end of the output as it is now.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.until = ReadUntil::Bytes(bytes);
        self
    }

    /// Goes on until the program ends.
    pub fn follow(mut self) -> Self {
        self.until = ReadUntil::Exit;
        self
    }

    /// Slows the program rather than lose output.
    pub fn lossless(mut self) -> Self {
        self.lossless = true;
        self
    }
}

/// Where a read begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReadFrom {
    /// At this offset.
    Offset(Offset),
    /// Where the output stood when the latest input was written; else at its start.
    LatestInput,
    /// This many bytes before the end of the output.
    Last(u64),
}

impl ReadFrom {
    /// Its place in output that now ends at `end`.
    pub fn offset(self, end: Offset, latest_input: Offset) -> Offset {
        match self {
            ReadFrom::Offset(offset) => offset,
            ReadFrom::LatestInput => latest_input.min(end),
            ReadFrom::Last(bytes) => end.back(bytes),
        }
    }
}

impl From<Offset> for ReadFrom {
    fn from(offset: Offset) -> ReadFrom {
        ReadFrom::Offset(offset)
    }
}

/// Where a read ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReadUntil {
    /// At the end of the output as it is now.
    Now,
    /// After this many bytes, or at the end of the output as it is now.
    Bytes(u64),
    /// At the program's end.
    Exit,
}

impl ReadUntil {
    /// Where a read that begins at `from` ends, in output that now ends at `end`, unless it follows.
    pub fn end(self, from: Offset, end: Offset) -> Offset {
        match self {
            ReadUntil::Bytes(bytes) => end.min(from + bytes as usize),
            ReadUntil::Now | ReadUntil::Exit => end,
        }
    }
}

/// A client's claim to a session's result. The host does not exit while it lasts, so nothing can
/// remove the session, and output that is only in memory stays.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// The client's own. A connection takes the place of any earlier one with the same id.
    pub id: ClaimId,
    /// The client is behind a link that may drop. The claim outlasts its connection for a while,
    /// and a lossless read counts only as far as [`Request::Shown`] says.
    pub remote: bool,
    /// What it is for.
    pub to: Claimed,
    /// The client's `SSH_AUTH_SOCK`, for its script, or for a session whose link leads nowhere.
    pub agent: Option<OsString>,
}

/// What a [`Claim`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Claimed {
    /// Every byte of output, however long the client takes. The program is slowed for it.
    Output,
    /// The same, but only while the client goes on reading.
    Search,
    /// How the program or the script ends. It too lapses if the client does not come for it.
    Result,
}

/// What tells one [`Claim`] from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimId(pub u64);

/// Which text of a screen is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScreenOptions {
    /// How many lines of history come first.
    pub history: u32,
    /// Keep colours and styles as escape sequences.
    pub ansi: bool,
}

impl ScreenOptions {
    /// Puts this many lines of history first.
    pub fn history(mut self, lines: u32) -> Self {
        self.history = lines;
        self
    }

    /// Keeps colours and styles as escape sequences.
    pub fn ansi(mut self) -> Self {
        self.ansi = true;
        self
    }
}

/// What a host is asked to wait for. The first to hold ends the wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    /// The session is idle and has read all of its input.
    pub idle: bool,
    /// The program has read all of its input and is waiting for more.
    pub input: bool,
    /// There has been no output or input for this long.
    pub quiet: Option<Millis>,
    /// This port accepts connections on loopback.
    pub port: Option<u16>,
    /// The program has dealt with the input that began at this offset: a command has finished, or
    /// the program wants more input, or its event loop has settled.
    pub response: Option<Offset>,
    /// There is output past this offset.
    pub output_past: Option<Offset>,
}

impl Conditions {
    /// Holds when the session is idle and has read all of its input.
    pub fn idle(mut self) -> Self {
        self.idle = true;
        self
    }

    /// Holds when the program has read all of its input and waits for more.
    pub fn input(mut self) -> Self {
        self.input = true;
        self
    }

    /// Holds when there has been no output or input for this long.
    pub fn quiet(mut self, time: Duration) -> Self {
        self.quiet = Some(time.into());
        self
    }

    /// Holds when this port accepts connections on loopback.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }
}

/// A request to stop a session's processes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StopRequest {
    /// Refuse unless the session is idle.
    pub if_idle: bool,
    /// Stop what was published as a service, which any other stop spares.
    pub service: bool,
    /// How long processes get to end before they are killed.
    pub grace: Millis,
    /// Why, for the record.
    pub reason: Option<String>,
}

impl Default for StopRequest {
    fn default() -> StopRequest {
        StopRequest { if_idle: false, service: false, grace: DEFAULT_GRACE, reason: None }
    }
}

impl StopRequest {
    /// Refuses unless the session is idle.
    pub fn if_idle(mut self) -> Self {
        self.if_idle = true;
        self
    }

    /// Stops what was published as a service too.
    pub fn service(mut self) -> Self {
        self.service = true;
        self
    }

    /// Gives processes this long to end before they are killed.
    pub fn grace(mut self, time: Duration) -> Self {
        self.grace = time.into();
        self
    }

    /// Says why, for the record.
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }
}

/// A signal for a session's foreground job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalRequest {
    /// Its name, such as `SIGINT`: numbers differ between systems.
    pub name: String,
}

/// A request to stop a session, which a bridge sees through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KillRequest {
    /// Which session.
    pub session: SessionId,
    /// How.
    #[serde(default)]
    pub stop: StopRequest,
}

/// A change to a session's record or settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each kind's comment explains its fields")]
pub enum Change {
    /// Gives it another name, also after its end.
    Rename { name: Name },
    /// Sets labels or, with `None`, removes them, also after its end.
    Label { labels: Vec<(String, Option<String>)> },
    /// Gives it this size, until a writable viewer claims another.
    Resize { size: Size },
    /// Detaches every viewer.
    Detach,
    /// Declares work in flight.
    Hold(Hold),
    /// Ends a hold.
    Release { id: HoldId },
    /// Declares the program's status.
    Report { status: Declared, text: Option<String> },
    /// Gives it another owner, or none.
    Adopt { owner: Option<Known> },
    /// One from a later build, which is refused.
    #[serde(other)]
    Unknown,
}

/// Work in flight that may have no process of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// What releases it.
    pub id: HoldId,
    /// What the work is.
    pub reason: String,
    /// It lapses after this long.
    pub lasts: Option<Millis>,
    /// It lapses when this process ends.
    pub process: Option<Identity>,
}

/// What a program says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Declared {
    /// It has nothing to do.
    Idle,
    /// It is doing something.
    Working,
    /// It needs an answer.
    Blocked,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// A script to run in a persistent shell, or to collect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExecRequest {
    /// If the shell knows this id, that script is reported and nothing is run.
    pub id: ScriptId,
    /// The caller chose the id and may come back for it, so it is remembered for longer.
    #[serde(default)]
    pub keyed: bool,
    /// The script; `None` only collects.
    pub script: Option<String>,
    /// Its directory and variables are applied before the script. Any other option that it sets
    /// must be the session's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shell: Option<Box<Spec>>,
    /// Abandon the script with this id, if that is the one that runs.
    #[serde(default)]
    pub cancel: bool,
}

impl ExecRequest {
    /// Asks only how the script with this id stands.
    pub fn collect(id: ScriptId) -> ExecRequest {
        ExecRequest { id, keyed: false, script: None, shell: None, cancel: false }
    }
}

/// Which sessions to list, and how much of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ListOptions {
    /// Only this one.
    pub only: Option<SessionId>,
    /// Only those with all of these labels.
    pub labels: Labels,
    /// How many of the screen's last lines to add.
    pub preview: u16,
}

impl ListOptions {
    /// Lists only this session.
    pub fn only(mut self, id: SessionId) -> Self {
        self.only = Some(id);
        self
    }

    /// Lists only sessions that have this label, and any earlier ones.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds this many of each screen's last lines.
    pub fn preview(mut self, lines: u16) -> Self {
        self.preview = lines;
        self
    }
}

/// Which entries of the event log are wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryOptions {
    /// Only this session's.
    pub session: Option<SessionId>,
    /// Only those after this one.
    pub after: Option<LogCursor>,
    /// Go on with new entries as they come.
    pub follow: bool,
}

impl HistoryOptions {
    /// Gives only this session's entries.
    pub fn session(mut self, id: SessionId) -> Self {
        self.session = Some(id);
        self
    }

    /// Gives only the entries after this one.
    pub fn after(mut self, cursor: LogCursor) -> Self {
        self.after = Some(cursor);
        self
    }

    /// Goes on with new entries as they come.
    pub fn follow(mut self) -> Self {
        self.follow = true;
        self
    }
}
