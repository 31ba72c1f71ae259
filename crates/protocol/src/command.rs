//! What a shell has run: commands that were typed at a terminal, and scripts of `exec`.

use serde::{Deserialize, Serialize};

use crate::{Offset, ScriptId, Size, Timestamp};

/// One command line, or one script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandRecord {
    /// Counts from 1 in each session.
    pub number: u64,
    /// The line, if the shell has vouched for it. A script's text is never kept.
    pub text: Option<String>,
    /// Its exit code, once it has ended, if that is known.
    pub code: Option<i32>,
    /// When it began.
    pub started_at: Option<Timestamp>,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// Where its output begins.
    pub from: Offset,
    /// Where its output ends, once it has ended.
    pub to: Option<Offset>,
    /// A script's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<ScriptId>,
}

impl CommandRecord {
    /// A command that has just begun.
    pub fn running(
        number: u64,
        text: Option<String>,
        at: Timestamp,
        from: Offset,
    ) -> CommandRecord {
        let started_at = Some(at);
        CommandRecord {
            number,
            text,
            code: None,
            started_at,
            ended_at: None,
            from,
            to: None,
            id: None,
        }
    }
}

impl From<&Script> for CommandRecord {
    fn from(script: &Script) -> CommandRecord {
        CommandRecord {
            number: script.number,
            text: None,
            code: script.code,
            started_at: script.started_at,
            ended_at: script.ended_at,
            from: script.from,
            to: script.to,
            id: Some(script.id.clone()),
        }
    }
}

/// One script of a persistent shell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Script {
    /// Its id.
    pub id: ScriptId,
    /// Whether the caller chose the id.
    #[serde(default)]
    pub keyed: bool,
    /// Counts from 1 in each session.
    #[serde(default)]
    pub number: u64,
    /// How far it got.
    pub state: ScriptState,
    /// Its exit code, once it has one.
    pub code: Option<i32>,
    /// When it began.
    pub started_at: Option<Timestamp>,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// Where its output begins.
    pub from: Offset,
    /// Where its output ends, once it has ended or is waiting.
    pub to: Option<Offset>,
    /// The size of its terminal when it began, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<Size>,
    /// The shell's directory after it.
    pub cwd: Option<String>,
    /// That is another directory than the one before it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub changed_cwd: bool,
    /// What of the shell's state did not outlast it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<Lost>,
}

impl Script {
    /// A script that has just begun, and whose output begins at `from`.
    pub fn running(id: ScriptId, keyed: bool, from: Offset) -> Script {
        Script {
            id,
            keyed,
            number: 0,
            state: ScriptState::Running,
            code: None,
            started_at: None,
            ended_at: None,
            from,
            to: None,
            terminal: None,
            cwd: None,
            changed_cwd: false,
            lost: None,
        }
    }
}

/// How far a script got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ScriptState {
    /// It has not ended.
    Running,
    /// It has not ended, and waits for input from its terminal.
    Waiting,
    /// It ended, and the session goes on.
    Done,
    /// It was abandoned, and the session goes on.
    Cancelled,
    /// The session ended while it ran; the code, if known, is the shell's.
    ShellExited,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// What was lost when a script ended its shell, and a new one took over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lost {
    /// All that the script had changed: the shell ended without saving that, as after SIGKILL.
    Changes,
    /// The functions, which `sh` cannot list.
    Functions,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}
