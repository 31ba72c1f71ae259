//! How a session ended, or may end, in words.

use ptyhost_client::{Cause, Exit, Session};

use super::{listing, print};

/// How a session ended, in words.
pub fn describe_end(exit: Option<&Exit>) -> String {
    exit.map_or_else(|| format!("lost: {}", listing::VANISHED), Exit::to_string)
}

/// Says on stderr how a job ended, unless its exit code says it all.
pub fn explain_end(session: &Session, exit: Option<&Exit>) {
    let code_says_all = exit.is_some_and(|exit| {
        matches!(exit.cause, Cause::Exited | Cause::Signalled) && exit.shell_code().is_some()
    });
    if !code_says_all {
        print::note(format_args!("session {}: {}", session.id(), describe_end(exit)));
    }
}

/// Warns on stderr if something, such as a logout, will end a new session though nobody asks.
pub async fn warn_if_at_risk(session: &Session) {
    if let Ok(Some(peril)) = session.peril().await {
        print::note(peril);
    }
}
