//! What every verb is given, and the ways to find a session through it.

use std::cell::RefCell;
use std::rc::Rc;

use ptyhost_client::{
    Client, Error, ErrorCode, Known, Pid, Result, Session, SessionId, owner_by_pid,
};
use ptyhost_protocol::SESSION_VARIABLE;

use crate::exit_code::ExitCode;
use crate::machines::Machine;
use crate::output::print::{self, ErrorJson};

/// What every verb is given.
pub struct Context {
    /// The first machine's client. Only `ls` and `top` take more than one machine.
    pub client: Client,
    /// Every machine that the command line names, or else this one alone.
    pub machines: Vec<Machine>,
    pub json: bool,
    pub names: TypedNames,
}

/// The sessions that the command line has named, so that a message can call them the same.
#[derive(Clone, Default)]
pub struct TypedNames(Rc<RefCell<Vec<(SessionId, String)>>>);

impl TypedNames {
    pub fn explain(&self, error: &Error) -> ErrorJson {
        ErrorJson::new(error, &self.0.borrow())
    }

    /// What the command line calls this session, else its id.
    pub fn of(&self, id: &SessionId) -> String {
        let names = self.0.borrow();
        names.iter().find(|(named, _)| named == id).map_or(id.to_string(), |(_, name)| name.clone())
    }
}

impl Context {
    /// The session with this name or id.
    pub async fn find(&self, session: &str) -> Result<Session> {
        let found = self.client.find(session).await?;
        self.names.0.borrow_mut().push((found.id().clone(), session.trim().to_owned()));
        Ok(found)
    }

    /// The session named, else the one that this command runs in.
    pub async fn find_or_own(&self, session: Option<&str>) -> Result<Session> {
        self.find_or_else(session, ErrorCode::Usage).await
    }

    /// [`Context::find_or_own`] for a verb that an agent's hooks run, whether or not they are in a
    /// session. Being outside one is not a usage error, since an agent takes that exit code for a
    /// veto of its user's prompt.
    pub async fn find_for_hook(&self, session: Option<&str>) -> Result<Session> {
        self.find_or_else(session, ErrorCode::NoSuchSession).await
    }

    async fn find_or_else(&self, session: Option<&str>, outside: ErrorCode) -> Result<Session> {
        // An empty name counts as none: a hook may pass the session variable in quotes when it is
        // not set.
        if let Some(name) = session.filter(|name| !name.trim().is_empty()) {
            return self.find(name).await;
        }
        self.client.find_own().await?.ok_or_else(|| {
            outside.because(format!(
                "name a session: this is not inside one (${SESSION_VARIABLE} is not set)"
            ))
        })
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

    /// Ends a verb that changes a session. With `--json` it prints the new status, and otherwise
    /// nothing.
    pub async fn print_status_if_json(&self, session: &Session) -> Result<ExitCode> {
        if self.json {
            print::json(&session.status().await?)?;
        }
        Ok(0)
    }
}
