//! Why something was not done.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::*;

/// A failure, with its facts. [`Error::code`] sorts it for a caller that needs no more, and its
/// `Display` says what was observed, with the words of its source.
///
/// An error that comes from a host or from another machine keeps its facts too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
#[non_exhaustive]
pub enum Error {
    #[error("no session has the id {session}")]
    NoSuchId { session: SessionId },
    #[error("no session has the name or id {name:?}")]
    NoSuchName { name: String },
    #[error("the name {name} is taken by running session {holder}")]
    NameTaken { name: Name, holder: SessionId },
    #[error("session {session} belongs to another machine, {machine}")]
    OnAnotherMachine { session: SessionId, machine: String },

    #[error("session {session} has ended")]
    Ended { session: SessionId },
    #[error("session {session} is being stopped")]
    BeingStopped { session: SessionId },
    #[error("session {session} is not idle, but {activity}: {}", describe_work(.work))]
    NotIdle { session: SessionId, activity: Activity, work: Vec<Work> },
    #[error("session {session} is not a service")]
    NotAService { session: SessionId },
    #[error("session {session} still has pid {} ({}): kill it first", .process.pid, .process.command)]
    StillHasProcess { session: SessionId, process: Process },
    #[error("some of session {} survived the stop: {}", .status.handle(), describe_all(&.status.survivors()))]
    Survived { status: Box<Status> },
    #[error("session {session} has no hold {hold}")]
    NoSuchHold { session: SessionId, hold: HoldId },

    #[error("session {session} was not made by `exec`, so it runs no scripts")]
    NotAScriptShell { session: SessionId },
    #[error("session {session} has no script {script}")]
    NoSuchScript { session: SessionId, script: ScriptId },
    #[error("session {session} is running script {script}")]
    ScriptRunning { session: SessionId, script: ScriptId },
    #[error("session {session} was made with another --{option}, which cannot be changed here")]
    OptionDiffers { session: SessionId, option: String },
    #[error("session {session} has no record of command {command}")]
    NoSuchCommand { session: SessionId, command: String },

    #[error(
        "a line of {length} bytes would be cut: the terminal is in cooked mode, \
         which keeps {limit}; nothing was sent"
    )]
    LineTooLong { length: u32, limit: u32 },
    /// It has its source's code.
    #[error("{source}; {written} bytes are known to have gone in")]
    PartlySent { written: u64, source: Box<Error> },

    #[error("cannot run {program:?}: command not found{}", hint_at_shell(.program))]
    CommandNotFound { program: String },
    #[error("cannot run {program:?}: {source}")]
    CannotExecute { program: String, source: Source },
    #[error("cannot open a PTY: {source}")]
    NoPty { source: Source },
    #[error("cannot read {path}, which a host needs: {source}")]
    NoProcessFiles { path: String, source: Source },
    #[error("the limit on open files is {limit}, and a session's host needs {needed}")]
    TooFewDescriptors { limit: u64, needed: u64 },

    #[error(
        "the host of session {session} holds its lock but does not answer; \
         its keeper replaces a stuck server within seconds, or run `ptyhost repair {session}`"
    )]
    Unresponsive { session: SessionId },
    #[error("the keeper of session {session} has died, so its server cannot be replaced")]
    KeeperLost { session: SessionId },
    #[error(
        "session {session} has a server of ptyhost 0.1.0, which only a client of that release \
         can use, and it was not upgraded: {source}"
    )]
    OutdatedServer { session: SessionId, source: Box<Error> },
    #[error("{peer}: this is ptyhost 0.1.0, and the client needs 0.2.0 or later: upgrade it")]
    OutdatedPeer { peer: String },
    #[error("ptyhost {version} does not know {what}: upgrade it, then run `ptyhost repair --all`")]
    Unsupported { what: String, version: String },
    #[error("{source}")]
    Protocol { source: Source },

    #[error("cannot {action}: {source}")]
    Failed { action: String, source: Source },
    /// A failure that has no facts but its words, or whose facts only a later build knows.
    #[error("{message}")]
    Other { code: ErrorCode, message: String },
}

/// A whole command line is easily given where a program and its arguments are wanted.
fn hint_at_shell(program: &str) -> &'static str {
    if program.contains([' ', '|', '&', ';', '<', '>', '$']) {
        "; a command line needs a shell: put `sh -c` before it"
    } else {
        ""
    }
}

/// The kinds of failure that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The request makes no sense as given.
    Usage,
    /// No session has that name or id.
    NoSuchSession,
    /// A running session has the name.
    NameTaken,
    /// The session is not known to be idle.
    NotIdle,
    /// The session still has processes.
    StillRunning,
    /// The session is running another script, or is being stopped.
    Busy,
    /// The session's program has ended.
    Ended,
    /// The request is understood, and would do harm or is not this client's to make.
    Refused,
    /// The host holds its lock but did not answer in time.
    Unresponsive,
    /// The caller's own time limit passed.
    TimedOut,
    /// The program does not exist.
    CommandNotFound,
    /// The program exists but could not be run.
    CannotExecute,
    /// The server, or the other machine's ptyhost, is older than the request.
    Unsupported,
    /// The peer broke the protocol.
    Protocol,
    /// The link to another machine failed.
    Link,
    /// Input was sent, and the connection broke before it was acknowledged.
    DeliveryUnknown,
    /// The system or a file failed, or nothing more particular fits, or the code is a later build's.
    #[default]
    #[serde(other)]
    Failed,
}

impl ErrorCode {
    /// An error of this kind that has no facts but its words.
    pub fn because(self, message: impl Into<String>) -> Error {
        Error::Other { code: self, message: message.into() }
    }
}

impl Error {
    /// The kind of failure.
    pub fn code(&self) -> ErrorCode {
        match self {
            Error::NoSuchId { .. } | Error::NoSuchName { .. } => ErrorCode::NoSuchSession,
            Error::NameTaken { .. } => ErrorCode::NameTaken,
            Error::Ended { .. } => ErrorCode::Ended,
            Error::BeingStopped { .. } | Error::ScriptRunning { .. } => ErrorCode::Busy,
            Error::NotIdle { .. } => ErrorCode::NotIdle,
            Error::StillHasProcess { .. } => ErrorCode::StillRunning,
            Error::OnAnotherMachine { .. }
            | Error::NotAService { .. }
            | Error::NotAScriptShell { .. }
            | Error::OptionDiffers { .. }
            | Error::LineTooLong { .. } => ErrorCode::Refused,
            Error::CommandNotFound { .. } => ErrorCode::CommandNotFound,
            Error::CannotExecute { .. } => ErrorCode::CannotExecute,
            Error::Unresponsive { .. } => ErrorCode::Unresponsive,
            Error::OutdatedServer { .. }
            | Error::OutdatedPeer { .. }
            | Error::Unsupported { .. } => ErrorCode::Unsupported,
            Error::Protocol { .. } => ErrorCode::Protocol,
            Error::Survived { .. }
            | Error::NoSuchHold { .. }
            | Error::NoSuchScript { .. }
            | Error::NoSuchCommand { .. }
            | Error::NoPty { .. }
            | Error::NoProcessFiles { .. }
            | Error::TooFewDescriptors { .. }
            | Error::KeeperLost { .. }
            | Error::Failed { .. } => ErrorCode::Failed,
            Error::PartlySent { source, .. } => source.code(),
            Error::Other { code, .. } => *code,
        }
    }

    /// What the caller can do about it, where the message does not say.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Error::NoSuchId { .. } | Error::NoSuchName { .. } => "`list` shows the sessions",
            Error::NameTaken { .. } => "choose another name, or `kill` that session",
            Error::Ended { .. } => "`logs` has its output, and `status` says how it ended",
            Error::NotIdle { .. } => "`wait` until it is idle, or `kill` it outright",
            Error::NotAScriptShell { .. } => "type into it with `send`, or name another shell",
            Error::NoSuchScript { .. } => "give the script too, to run it under that id",
            Error::ScriptRunning { .. } => {
                "collect that by its id, cancel it, or name another shell"
            }
            Error::OptionDiffers { .. } => "leave that out, name another shell, or `kill` this one",
            Error::NoSuchCommand { .. } => "`commands` lists those that it has",
            _ => return None,
        })
    }

    /// The message and the remedy. `names` are the sessions that the caller has named, each with
    /// the name to call it by.
    pub fn explain(&self, names: &[(SessionId, String)]) -> String {
        let mut message = self.to_string();
        for (id, name) in names.iter().filter(|_| !matches!(self, Error::NameTaken { .. })) {
            message = message.replace(&format!("session {id}"), &format!("session {name}"));
        }
        match self.remedy() {
            Some(remedy) => format!("{message}; {remedy}"),
            None => message,
        }
    }

    /// A request that makes no sense as given.
    pub fn usage(message: impl Into<String>) -> Error {
        ErrorCode::Usage.because(message)
    }

    /// An action that failed, with the error that it met.
    pub fn failed(action: impl fmt::Display, source: impl Into<Source>) -> Error {
        Error::Failed { action: action.to_string(), source: source.into() }
    }

    /// A part of a request that only a later build knows.
    pub fn unsupported(what: impl Into<String>) -> Error {
        Error::Unsupported { what: what.into(), version: VERSION.to_owned() }
    }

    /// An exec of `program` that failed. `exists` says whether there is such a file, in which case
    /// what was not found is its interpreter.
    pub fn cannot_run(program: &std::ffi::OsStr, exists: bool, error: std::io::Error) -> Error {
        let program = program.to_string_lossy().into_owned();
        let source = match error.kind() {
            std::io::ErrorKind::NotFound if exists => {
                Source::words("its interpreter was not found")
            }
            std::io::ErrorKind::NotFound => return Error::CommandNotFound { program },
            _ => error.into(),
        };
        Error::CannotExecute { program, source }
    }
}

impl From<FrameError> for Error {
    fn from(error: FrameError) -> Error {
        Error::Protocol { source: error.into() }
    }
}

/// Says what was being done when an error came.
pub trait Doing<T> {
    /// Turns an error into [`Error::Failed`]: "cannot `action`: error".
    fn doing(self, action: impl fmt::Display) -> Result<T, Error>;
}

impl<T, E: Into<Source>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl fmt::Display) -> Result<T, Error> {
        self.map_err(|error| Error::failed(action, error))
    }
}

/// The error that lay under another. In the process where it arose it can be downcast, as to an
/// `io::Error`; from another process only its words arrive.
#[derive(Clone, Debug)]
pub struct Source(Arc<dyn std::error::Error + Send + Sync>);

impl Source {
    /// A source that is only these words.
    pub fn words(words: impl Into<String>) -> Source {
        Source(Box::<dyn std::error::Error + Send + Sync>::from(words.into()).into())
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Source {
    fn from(error: E) -> Source {
        Source(Arc::new(error))
    }
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Source, D::Error> {
        String::deserialize(input).map(Source::words)
    }
}

impl Deref for Source {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Source) -> bool {
        self.to_string() == other.to_string()
    }
}
