//! A session as clients see it.

use serde::{Deserialize, Serialize};

use crate::{CommandRecord, HoldId, Labels, Millis, Name, Offset, Pid, SessionId, Timestamp};

/// What is known of a session at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Its id.
    pub id: SessionId,
    /// Its name.
    pub name: Option<Name>,
    /// Its labels.
    #[serde(default)]
    pub labels: Labels,
    /// The program and its arguments.
    #[serde(default)]
    pub command: Vec<String>,
    /// The directory that it started in.
    #[serde(default)]
    pub cwd: String,
    /// The directory that its foreground job, or else its program, is in now.
    pub current_dir: Option<String>,
    /// Whether it is a terminal.
    #[serde(default)]
    pub tty: bool,
    /// The screen's width.
    pub cols: u16,
    /// The screen's height.
    pub rows: u16,
    /// The title that the program set.
    pub title: Option<String>,
    /// When it started.
    pub created_at: Timestamp,
    /// When its program ended.
    pub ended_at: Option<Timestamp>,
    /// About the program.
    pub state: State,
    /// About the host, never the program.
    pub liveness: Liveness,
    /// How long a probe waited for an unresponsive host.
    pub waited_ms: Option<Millis>,
    /// What the session is doing.
    #[serde(default)]
    pub activity: Activity,
    /// The evidence for `activity`.
    #[serde(default)]
    pub work: Vec<Work>,
    /// Something that nobody has seen yet.
    pub attention: Option<Attention>,
    /// The leader of the terminal's foreground job.
    pub foreground: Option<Foreground>,
    /// The latest command or script that has ended.
    pub last_command: Option<CommandRecord>,
    /// The TCP ports that its processes listen on.
    #[serde(default)]
    pub ports: Vec<u16>,
    /// The process whose end stops the session.
    pub owner: Option<Process>,
    /// How much output there has been.
    #[serde(default)]
    pub output_bytes: Offset,
    /// The time since the last output, or since the start.
    #[serde(default)]
    pub quiet_ms: Millis,
    /// How many repaints have been served.
    #[serde(default)]
    pub repaints: u64,
    /// The attached viewers.
    #[serde(default)]
    pub clients: Vec<Viewer>,
    /// The program's pid.
    pub pid: Option<Pid>,
    /// The keeper's pid, unless it is known to have died.
    pub keeper_pid: Option<Pid>,
    /// The server's pid.
    pub server_pid: Option<Pid>,
    /// The server's version.
    #[serde(default)]
    pub server_version: String,
    /// How it ended.
    pub exit: Option<Exit>,
    /// What the program left running.
    #[serde(default)]
    pub leftovers: Vec<Process>,
    /// Whether the leftovers belong to the environment.
    #[serde(default)]
    pub service: bool,
    /// The stop that ended the leftovers.
    pub leftovers_stop: Option<Exit>,
    /// Where output is kept.
    #[serde(default)]
    pub recording: Recording,
    /// The path of the session's terminal.
    pub terminal: Option<String>,
    /// Whether it is a persistent shell for `exec`.
    #[serde(default)]
    pub script_shell: bool,
    /// What is wrong with its stored files.
    pub problem: Option<String>,
}

impl Status {
    /// The name if it has one, else the id.
    pub fn handle(&self) -> &str {
        self.name.as_ref().map_or(self.id.as_str(), Name::as_str)
    }

    /// The processes that are known to run on after a stop.
    pub fn survivors(&self) -> Vec<Process> {
        if self.state != State::Running {
            return self.leftovers.clone();
        }
        let program = self.command.first().zip(self.pid);
        Vec::from_iter(program.map(|(command, pid)| Process { pid, command: command.clone() }))
    }
}

/// A status with a look at the screen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The status.
    pub status: Status,
    /// The last lines of the screen that are not blank.
    #[serde(default)]
    pub preview: Vec<String>,
}

impl Summary {
    /// A status with these lines of the screen.
    pub fn new(status: Status, preview: Vec<String>) -> Summary {
        Summary { status, preview }
    }
}

/// The program's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// No end is recorded, and the host holds its lock.
    Running,
    /// It has ended.
    Exited,
    /// The host vanished without a record of the end.
    Lost,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// What is known of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Liveness {
    /// It was heard from in time.
    Responsive,
    /// It holds its lock, but has not been heard from in time.
    Unresponsive,
    /// Its lock is free.
    Gone,
    /// There has been no contact, or the link to its machine is down.
    #[serde(other)]
    Unknown,
}

/// What a session is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activity {
    /// Stopping it would cut work short.
    Working,
    /// It needs an answer.
    Waiting,
    /// There is evidence that it has nothing to do.
    Idle,
    /// There is no evidence either way.
    #[default]
    #[serde(other)]
    Unknown,
}

/// One piece of evidence about activity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Work {
    /// What was observed.
    pub kind: WorkKind,
    /// The process, if there is one.
    pub pid: Option<Pid>,
    /// That process's executable.
    pub command: Option<String>,
    /// The id of a hold, a status record or a script.
    pub id: Option<String>,
    /// A hold's reason, a report's text, or [`Work::STOPPED`].
    pub reason: Option<String>,
}

/// The kinds of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum WorkKind {
    /// Work declared with `hold`.
    Hold,
    /// The program says that it is working.
    DeclaredWorking,
    /// The program says that it needs an answer.
    DeclaredBlocked,
    /// The program says that it is idle.
    DeclaredIdle,
    /// Input that the program has not read.
    UnreadInput,
    /// A process outside the foreground job.
    BackgroundJob,
    /// A foreground job, or the program of a background shell.
    ForegroundJob,
    /// A shell at its prompt.
    Prompt,
    /// The foreground job is blocked on the terminal.
    TerminalRead,
    /// A script of `exec`.
    Script,
    /// There was more evidence than a status lists; `reason` says how much.
    More,
    /// Evidence that only a later build knows. It counts as work.
    #[serde(other)]
    Unknown,
}

impl Work {
    /// The `reason` of a job that a signal has stopped.
    pub const STOPPED: &str = "stopped";

    /// Evidence with no details.
    pub fn new(kind: WorkKind) -> Work {
        Work { kind, pid: None, command: None, id: None, reason: None }
    }

    /// Evidence about a process.
    pub fn of(kind: WorkKind, process: Process) -> Work {
        Work { pid: Some(process.pid), command: Some(process.command), ..Work::new(kind) }
    }

    /// A hold as evidence.
    pub fn hold(id: &HoldId, reason: &str) -> Work {
        Work::new(WorkKind::Hold).with_id(Some(id.to_string())).with_reason(Some(reason.to_owned()))
    }

    /// The same evidence, with this `id`.
    pub fn with_id(self, id: Option<String>) -> Work {
        Work { id, ..self }
    }

    /// The same evidence, with this `reason`.
    pub fn with_reason(self, reason: Option<String>) -> Work {
        Work { reason, ..self }
    }

    /// Whether a stop would cut something short here.
    pub fn is_at_stake(&self) -> bool {
        !matches!(self.kind, WorkKind::Prompt | WorkKind::DeclaredIdle)
    }
}

/// A process, by pid and executable name only: its arguments may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: Pid,
    /// Its executable's name.
    pub command: String,
}

/// The leader of a foreground job. It is read from the process at each look, and never stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Foreground {
    /// Its id.
    pub pid: Pid,
    /// Its executable's name.
    pub command: String,
    /// Its arguments, the first included.
    #[serde(default)]
    pub argv: Vec<String>,
}

/// Who asked for something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    /// Its process id.
    pub pid: Pid,
    /// Its user id.
    pub uid: u32,
    /// Its executable's name.
    pub command: String,
}

/// Something that happened since the last input or writable attach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attention {
    /// What happened.
    pub kind: AttentionKind,
    /// What the program said.
    pub text: Option<String>,
    /// When.
    pub at: Timestamp,
}

/// What can ask for attention, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AttentionKind {
    /// The terminal's bell.
    Bell,
    /// A desktop notification.
    Notification,
    /// The program says that it needs an answer.
    Blocked,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// An attached viewer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Viewer {
    /// Its process.
    pub pid: Pid,
    /// Its width.
    pub cols: u16,
    /// Its height.
    pub rows: u16,
    /// Whether it only looks.
    pub read_only: bool,
    /// The session whose terminal it runs in.
    pub inside: Option<SessionId>,
}

/// Where a session's output is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Recording {
    /// On disk.
    #[default]
    Disk,
    /// In memory, as its creator asked.
    Memory,
    /// In memory, because writing to disk failed.
    Degraded,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// The record of an end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exit {
    /// The program's exit code. With no `signal` either, the result is unknown.
    pub code: Option<i32>,
    /// The number of the signal that ended it.
    pub signal: Option<i32>,
    /// Why it ended.
    pub cause: Cause,
    /// Who asked for the stop; for a rule, the server that applied it.
    pub by: Option<Sender>,
    /// The reason given, or what the rule observed.
    pub reason: Option<String>,
    /// The rule that fired.
    pub rule: Option<Rule>,
    /// The work that was cut short.
    #[serde(default)]
    pub discarded: Vec<Work>,
    /// The processes that outlived the stop.
    #[serde(default)]
    pub survivors: Vec<Process>,
    /// Whether every process of the session was known.
    #[serde(default)]
    pub coverage: Coverage,
}

impl Exit {
    /// An end of which only the cause and coverage are known so far.
    pub fn new(cause: Cause, coverage: Coverage) -> Exit {
        Exit {
            code: None,
            signal: None,
            cause,
            by: None,
            reason: None,
            rule: None,
            discarded: Vec::new(),
            survivors: Vec::new(),
            coverage,
        }
    }

    /// The code that a shell would give: 128 + N for a signal. `None` if it is unknown.
    pub fn shell_code(&self) -> Option<i32> {
        self.code.or(self.signal.map(|signal| signal.saturating_add(128)))
    }
}

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The program ended by itself.
    Exited,
    /// A signal that no stop sent ended it.
    Signalled,
    /// Someone asked.
    Killed,
    /// It was idle for its `park-after`.
    Parked,
    /// It ran for its `kill-after`.
    Timeout,
    /// Its owner ended.
    OwnerGone,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// A rule that fired.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    /// The option that set it, such as `park-after`.
    pub name: String,
    /// Its duration.
    pub after_ms: Millis,
}

/// Whether a stop knew every process of its session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    /// The keeper had adopted every orphan, so descent found them all.
    Full,
    /// They were searched for, and one that hid itself may have been missed.
    #[default]
    #[serde(other)]
    Partial,
}
