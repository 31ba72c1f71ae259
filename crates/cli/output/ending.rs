//! How a session, a wait or a script ended, in words.

use std::fmt::Display;

use ptyhost_client::{Cause, Exit, Lost, Session, Waited};

use super::{listing, print};

/// How a session ended, in words.
pub fn describe_end(exit: Option<&Exit>) -> String {
    exit.map_or_else(|| format!("lost: {}", listing::VANISHED), Exit::to_string)
}

/// Says on stderr how a job ended, unless its exit code says it all.
pub fn explain_end(session: impl Display, exit: Option<&Exit>) {
    let code_says_all = exit.is_some_and(|exit| {
        matches!(exit.cause, Cause::Exited | Cause::Signalled) && exit.shell_code().is_some()
    });
    if !code_says_all {
        print::note(format_args!("session {session}: {}", describe_end(exit)));
    }
}

/// Says on stderr that a session ended before the condition that was waited for.
pub fn explain_early_end(session: &str, exit: Option<&Exit>) {
    print::note(format_args!("session {session} ended first: {}", describe_end(exit)));
}

pub fn describe_timeout(session: &str, waited: &Waited) -> String {
    let mut words = format!("timed out; session {session} goes on");
    if let Some(quiet) = waited.quiet_ms {
        words += &format!(", and has been quiet for {quiet}");
    }
    if let Some(line) = &waited.last_line {
        words += &format!("; its last line: {line}");
    }
    words
}

/// What did not outlast a script that ended its shell.
pub fn describe_loss(lost: Lost) -> &'static str {
    match lost {
        Lost::Changes => {
            "the shell ended without saving its state, which is as it was before this script"
        }
        Lost::Functions => "the shell was replaced, and lost its functions: sh cannot list them",
        _ => "the shell was replaced, and lost some of its state",
    }
}

/// What a caller is told whose script was cut short by its session's end.
pub const SESSION_ENDED: &str = "the session has ended; the next script gets a new shell";

/// What a caller is told whose shell is new because its session had ended.
pub const NEW_SHELL: &str = "the session of that name had ended, so this is a new shell";

/// Warns on stderr if something, such as a logout, will end a new session though nobody asks.
pub async fn warn_if_at_risk(session: &Session) {
    if let Ok(Some(peril)) = session.peril().await {
        print::note(peril);
    }
}
