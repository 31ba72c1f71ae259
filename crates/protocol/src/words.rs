//! Statuses in words that a person understands. They say what was observed, and guess nothing.
//!
//! Users' text is passed through as it is: whoever prints to a terminal escapes it.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use crate::*;

/// Displays an enum as its name in JSON.
macro_rules! named_as_in_json {
    ($($name:ty),*) => {$(
        impl Display for $name {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

named_as_in_json!(
    Activity,
    AttentionKind,
    Cause,
    Coverage,
    Liveness,
    ScriptState,
    State,
    WaitReason
);

impl From<Sender> for Process {
    fn from(sender: Sender) -> Process {
        Process { pid: sender.pid, command: sender.command }
    }
}

impl Display for Process {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.command, self.pid)
    }
}

impl Display for Sender {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {}, uid {})", self.command, self.pid, self.uid)
    }
}

/// The alternate form, `{:#}`, leaves out the pid and the id.
impl Display for Work {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_stopped = self.pid.is_some() && self.reason.as_deref() == Some(Work::STOPPED);
        f.write_str(match self.kind {
            _ if is_stopped => "stopped job",
            WorkKind::Hold => "hold",
            WorkKind::DeclaredWorking => "says it is working",
            WorkKind::DeclaredBlocked => "says it needs an answer",
            WorkKind::DeclaredIdle => "says it is idle",
            WorkKind::UnreadInput => "unread input",
            WorkKind::BackgroundJob => "background job",
            WorkKind::ForegroundJob => "running",
            WorkKind::Prompt => "at the prompt of",
            WorkKind::TerminalRead => "input wanted by",
            WorkKind::Script => "script",
            WorkKind::More => "and",
            WorkKind::Unknown => "work that this version does not know",
        })?;
        if let Some(command) = &self.command {
            write!(f, " {command}")?;
            if let Some(pid) = self.pid.filter(|_| !f.alternate()) {
                write!(f, " (pid {pid})")?;
            }
        }
        if let Some(id) = self.id.as_ref().filter(|_| !f.alternate()) {
            write!(f, " {id}")?;
        }
        match &self.reason {
            Some(reason) if self.kind == WorkKind::More => write!(f, " {reason}"),
            Some(reason) if !is_stopped => write!(f, ": {reason}"),
            _ => Ok(()),
        }
    }
}

/// The first few items of a list, on one line.
pub fn describe_all<T: Display>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let mut words: Vec<String> = items.iter().take(SHOWN).map(T::to_string).collect();
    if items.len() > SHOWN {
        words.push("and more".to_owned());
    }
    words.join(", ")
}

/// Evidence about activity, on one line.
pub fn describe_work(work: &[Work]) -> String {
    if work.is_empty() { "there is no evidence either way".to_owned() } else { describe_all(work) }
}

impl Exit {
    /// The program's own result, such as "code 0".
    pub fn outcome(&self) -> String {
        match (self.code, self.signal) {
            (Some(code), _) => format!("code {code}"),
            (None, Some(signal)) => format!("signal {signal}"),
            (None, None) => "an unknown result".to_owned(),
        }
    }
}

impl Display for Exit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let after = self.rule.as_ref().map(|rule| rule.after_ms).unwrap_or_default();
        match self.cause {
            Cause::Exited => write!(f, "exited with {}", self.outcome()),
            Cause::Signalled => write!(f, "ended by {}", self.outcome()),
            Cause::Killed => write!(f, "killed"),
            Cause::Parked => write!(f, "parked after {after} idle (--park-after)"),
            Cause::Timeout => write!(f, "stopped after running for {after} (--kill-after)"),
            Cause::OwnerGone => {
                write!(f, "stopped when not adopted within {after} (--owner-grace)")
            }
            Cause::Unknown => {
                write!(
                    f,
                    "ended with {}, for a cause that this version does not know",
                    self.outcome()
                )
            }
        }?;
        match (&self.by, self.cause) {
            (Some(by), Cause::Killed) => write!(f, " by {by}")?,
            (Some(by), Cause::Signalled) => write!(f, " from {by}")?,
            _ => {}
        }
        if let Some(reason) = &self.reason {
            write!(f, ": {reason}")?;
        }
        if !self.discarded.is_empty() {
            write!(f, "; cut short: {}", describe_all(&self.discarded))?;
        }
        if !self.survivors.is_empty() {
            write!(f, "; still running: {}", describe_all(&self.survivors))?;
        }
        if self.coverage == Coverage::Partial
            && !matches!(self.cause, Cause::Exited | Cause::Signalled)
        {
            write!(f, "; some of its processes may not have been found")?;
        }
        Ok(())
    }
}

impl Display for Peril {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}; to prevent that, {}", self.danger, self.cure)
    }
}

impl Display for Attention {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.text {
            Some(text) => write!(f, "{}: {text}", self.kind),
            None => write!(f, "{}", self.kind),
        }
    }
}

impl Display for Happening {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use Happening::*;
        match self {
            Started { pid } => {
                write!(f, "started{}", pid.map(|pid| format!(" as pid {pid}")).unwrap_or_default())
            }
            Attached { by, read_only } => {
                write!(f, "{by} attached{}", if *read_only { ", read-only" } else { "" })
            }
            Detached { by } => write!(f, "{by} detached"),
            Attention { attention } => write!(f, "asked for attention: {attention}"),
            Renamed { by } => write!(f, "renamed by {by}"),
            Labelled { by, .. } => write!(f, "labels changed by {by}"),
            Held { hold, reason, by } => write!(f, "hold {hold} by {by}: {reason}"),
            Released { hold, by } => write!(f, "hold {hold} released by {by}"),
            Adopted { owner: Some(owner), by } => write!(f, "given to {owner} by {by}"),
            Adopted { owner: None, by } => write!(f, "left with no owner by {by}"),
            OwnerGone { owner, grace_ms } => {
                write!(f, "its owner, {owner}, ended; {grace_ms} to be adopted")
            }
            Signalled { signal, pids, by } => {
                write!(f, "{by} sent {signal} to pid {}", describe_all(pids))
            }
            Stopping { stop } => write!(f, "a stop began: {stop}"),
            Exited { exit } => write!(f, "{exit}"),
            Stopped { stop } => write!(f, "a stop ended: {stop}"),
            Published { processes } => {
                write!(f, "published as a service: {}", describe_all(processes))
            }
            PublishFailed { error } => write!(f, "could not be published as a service: {error}"),
            ServerReplaced { reason, by, timer_ms, version, .. } => {
                write!(f, "server replaced with {version}")?;
                if let Some(by) = by {
                    write!(f, " by {by}")?;
                }
                if let Some(timer) = timer_ms {
                    write!(f, " after {timer}")?;
                }
                write!(f, ": {reason}")
            }
            KeeperLost => {
                write!(f, "the keeper died; the server carries on, and cannot be replaced")
            }
            ScreenReset { offset, reason } => {
                write!(f, "screen reset at offset {offset}: {reason}")
            }
            Loss { message } => write!(f, "{message}"),
            RecordingDegraded { error } => write!(f, "output is kept in memory only: {error}"),
            RecordingResumed => write!(f, "output goes to disk again"),
            Restored { what } => write!(f, "put back {what} after a deletion"),
            Removed { reason } => write!(f, "removed: {reason}"),
            Gap => write!(f, "earlier events are no longer kept"),
            Unknown => write!(f, "an event that this version does not know"),
        }
    }
}
