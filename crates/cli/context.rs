//! What every verb is given, and the ways to find a session through it.

use ptyhost_client::protocol::{Known, Pid, SESSION_VARIABLE};
use ptyhost_client::{Client, Error, ErrorCode, Result, Session, owner_by_pid};

use crate::exit_code::ExitCode;
use crate::machines::Machine;
use crate::output::print;

/// What every verb is given.
pub struct Context {
    /// The first machine, which is the only one but for `ls` and `top`.
    pub client: Client,
    /// Every machine, with its name unless it is this one.
    pub machines: Vec<Machine>,
    pub json: bool,
}

impl Context {
    /// The session with this name or id.
    pub async fn find(&self, session: &str) -> Result<Session> {
        // A name cannot end in white space, and `$(...)` leaves the CR of a CRLF.
        self.client.find(session.trim()).await
    }

    /// The session named, else the one that this command runs in.
    pub async fn find_or_own(&self, session: Option<&str>) -> Result<Session> {
        self.find_or_else(session, ErrorCode::Usage).await
    }

    /// The same for a verb that an agent's hooks run, in a session or not. Outside one it is no
    /// usage error, since an agent takes that exit code for a veto of its user's prompt.
    pub async fn find_for_hook(&self, session: Option<&str>) -> Result<Session> {
        self.find_or_else(session, ErrorCode::NoSuchSession).await
    }

    async fn find_or_else(&self, session: Option<&str>, outside: ErrorCode) -> Result<Session> {
        let own = std::env::var(SESSION_VARIABLE)
            .ok()
            .filter(|id| !id.is_empty() && !self.client.is_remote());
        let missing = || {
            outside.because(format!(
                "name a session: this is not inside one (${SESSION_VARIABLE} is not set)"
            ))
        };
        // A hook may pass the variable on, quoted and empty.
        let session = session.filter(|name| !name.trim().is_empty());
        self.find(session.or(own.as_deref()).ok_or_else(missing)?).await
    }

    pub fn require_local(&self, flag: &str) -> Result<()> {
        if self.client.is_remote() {
            return Err(Error::usage(format!(
                "{flag} means a process on this machine, so it cannot be used with --on or --via"
            )));
        }
        Ok(())
    }

    /// The process that a flag names.
    pub fn process(&self, flag: &str, pid: Pid) -> Result<Known> {
        self.require_local(flag)?;
        owner_by_pid(pid)
    }

    /// Ends a verb that prints nothing but, as JSON, the session's new status.
    pub async fn print_status_if_json(&self, session: &Session) -> Result<ExitCode> {
        if self.json {
            print::json(&session.status().await?)?;
        }
        Ok(0)
    }
}
