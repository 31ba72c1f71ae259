//! Why a request was not carried out.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Activity, Name, SessionId, Work, describe_work};

/// A failed request: a code for programs, and what was observed for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// The kind of failure.
    pub code: ErrorCode,
    /// What was observed.
    pub message: String,
}

/// The kinds of failure that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorCode {
    /// The system or a file failed, or nothing more particular fits.
    Failed,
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
    /// The server is older than the request.
    Unsupported,
    /// The peer broke the protocol.
    Protocol,
    /// The link to another machine failed.
    Link,
    /// Input was sent, and the connection broke before it was acknowledged.
    DeliveryUnknown,
}

impl ErrorCode {
    /// A refusal of this kind.
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into() }
    }
}

impl Refusal {
    /// A request that makes no sense as given.
    pub fn usage(message: impl Into<String>) -> Refusal {
        ErrorCode::Usage.because(message)
    }

    /// A request for a session that is not there.
    pub fn no_such_id(session: &SessionId) -> Refusal {
        ErrorCode::NoSuchSession.because(format!("no session has the id {session}"))
    }

    /// A claim to a name that a running session has.
    pub fn name_taken(name: &Name, holder: &SessionId) -> Refusal {
        ErrorCode::NameTaken
            .because(format!("the name {name} is taken by running session {holder}"))
    }

    /// A stop of an idle session only, which this one is not known to be.
    pub fn not_idle(session: &SessionId, activity: Activity, work: &[Work]) -> Refusal {
        let evidence = describe_work(work);
        ErrorCode::NotIdle
            .because(format!("session {session} is not idle, but {activity}: {evidence}"))
    }

    /// A stop of a service, which this session has not published.
    pub fn not_a_service(session: &SessionId) -> Refusal {
        ErrorCode::Refused.because(format!("session {session} is not a service"))
    }

    /// A request that needs a running program.
    pub fn ended(session: &SessionId) -> Refusal {
        ErrorCode::Ended.because(format!("session {session} has ended"))
    }

    /// An action that failed, with the error that it met.
    pub fn failed(action: impl fmt::Display, error: impl fmt::Display) -> Refusal {
        ErrorCode::Failed.because(format!("cannot {action}: {error}"))
    }
}
