//! The verbs, a file for each or for a few that belong together.

pub mod change;
pub mod declare;
pub mod doctor;
pub mod events;
pub mod exec;
pub mod kill;
pub mod logs;
pub mod ls;
pub mod manual;
pub mod repair;
pub mod run;
pub mod send;
pub mod start;
pub mod wait;

use ptyhost_client::protocol::{Known, Pid, SESSION_VARIABLE};
use ptyhost_client::{
    BINARY_VARIABLE, Client, Error, ErrorCode, Exit, Result, Route, Session, owner_by_pid,
    serve_bridge,
};

use crate::OWN_FAILURE;
use crate::output::print;
use crate::verbs::{Cli, Verb};

/// A command's exit code.
pub type Code = u8;

/// What every verb is given.
pub struct Context {
    /// The first machine, which is the only one but for `ls` and `top`.
    pub client: Client,
    /// Every machine, with its name unless it is this one.
    pub machines: Vec<(Option<String>, Client)>,
    pub json: bool,
}

pub async fn run(cli: Cli) -> Result<Code> {
    let routes = cli.on.into_iter().map(Route::Ssh).chain(cli.via.into_iter().map(Route::Command));
    let mut machines: Vec<_> = routes
        .map(|route| {
            (
                Some(route.name().to_owned()),
                Client::remote(route).with_login_messages(|line| print::note(line)),
            )
        })
        .collect();
    if machines.len() > 1 && !matches!(cli.verb, Verb::Ls(_) | Verb::Top(_)) {
        return Err(Error::usage("only ls and top take several machines"));
    }
    let verb = match cli.verb {
        // These need no state directory, and `doctor` explains what is wrong with one.
        Verb::Completions(completions) => return completions.run(),
        Verb::Man(man) => return man.run(),
        Verb::Reset => return crate::attach::reset(),
        Verb::Doctor => {
            return doctor::run(
                machines.pop().map_or_else(local, |(_, client)| Ok(client)),
                cli.json,
            )
            .await;
        }
        verb => verb,
    };
    if machines.is_empty() {
        machines.push((None, local()?));
    }
    let context = &Context { client: machines[0].1.clone(), machines, json: cli.json };
    match verb {
        Verb::New(new) => new.run(context).await,
        Verb::Run(run) => run.run(context).await,
        Verb::Exec(exec) => exec.run(context).await,
        Verb::Restart(restart) => restart.run(context).await,
        Verb::Attach(attach) => attach.run(context).await,
        Verb::Ls(ls) => ls.run(context).await,
        Verb::Status(status) => status.run(context).await,
        Verb::Top(top) => top.run(context).await,
        Verb::Screen(screen) => screen.run(context).await,
        Verb::Logs(logs) => logs.run(context).await,
        Verb::Send(send) => send.run(context).await,
        Verb::Wait(wait) => wait.run(context).await,
        Verb::Events(events) => events.run(context).await,
        Verb::Detach(detach) => detach.run(context).await,
        Verb::Rename(rename) => rename.run(context).await,
        Verb::Label(label) => label.run(context).await,
        Verb::Resize(resize) => resize.run(context).await,
        Verb::Signal(signal) => signal.run(context).await,
        Verb::Kill(kill) => kill.run(context).await,
        Verb::Rm(rm) => rm.run(context).await,
        Verb::Prune => kill::prune(context).await,
        Verb::Hold(hold) => hold.run(context).await,
        Verb::Release(release) => release.run(context).await,
        Verb::Report(report) => report.run(context).await,
        Verb::Adopt(adopt) => adopt.run(context).await,
        Verb::Services(services) => services.run(context).await,
        Verb::Repair(repair) => repair.run(context).await,
        Verb::Mcp(mcp) => mcp.run(context).await,
        Verb::Bridge => serve_bridge(context.client.clone()).await.map(|()| 0),
        Verb::Completions(_) | Verb::Man(_) | Verb::Reset | Verb::Doctor => {
            unreachable!("run above")
        }
    }
}

/// This machine, with this binary for its hosts unless `$PTYHOST_BIN` names another.
fn local() -> Result<Client> {
    let own = std::env::current_exe().ok().filter(|_| std::env::var_os(BINARY_VARIABLE).is_none());
    Ok(own.into_iter().fold(Client::local()?, Client::with_binary))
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
        match self.client.is_remote() {
            true => Err(Error::usage(format!(
                "{flag} means a process on this machine, so it cannot be used with --on or --via"
            ))),
            false => Ok(()),
        }
    }

    /// The process that a flag names.
    pub fn process(&self, flag: &str, pid: Pid) -> Result<Known> {
        self.require_local(flag)?;
        owner_by_pid(pid)
    }

    /// Ends a verb that prints nothing but, as JSON, the session's new status.
    pub async fn changed(&self, session: &Session) -> Result<Code> {
        if self.json {
            print::json(&session.status().await?)?;
        }
        Ok(0)
    }
}

/// The job's code. Unknown is never zero.
pub fn job_code(exit: Option<&Exit>) -> Code {
    exit.and_then(Exit::shell_code).map_or(OWN_FAILURE, |code| code as Code)
}

/// How a session ended, in words.
pub fn ending(exit: Option<&Exit>) -> String {
    exit.map_or_else(|| format!("lost: {}", crate::output::listing::VANISHED), Exit::to_string)
}

/// Says on stderr how a job ended, unless its exit code says it all.
pub fn explain_end(session: &Session, exit: Option<&Exit>) {
    use ptyhost_client::protocol::Cause;
    if !exit.is_some_and(|exit| {
        matches!(exit.cause, Cause::Exited | Cause::Signalled) && exit.shell_code().is_some()
    }) {
        print::note(format_args!("session {}: {}", session.id(), ending(exit)));
    }
}

/// Says on stderr what will end a new session though nobody asks.
pub async fn warn_of_peril(session: &Session) {
    if let Ok(Some(peril)) = session.peril().await {
        print::note(peril);
    }
}

/// The code of a command that promised every byte. A job's own failure says more, and stays.
pub fn after_gaps(code: Code, lost_output: bool) -> Code {
    if lost_output && code == 0 { OWN_FAILURE } else { code }
}

/// Does `each` for all sessions side by side, and gives the results in their order.
pub async fn for_all<T: Send + 'static, F>(
    sessions: Vec<Session>,
    each: impl Fn(Session) -> F,
) -> Vec<Result<T>>
where
    F: Future<Output = Result<T>> + Send + 'static,
{
    /// Stays well within the usual limit of descriptors.
    const AT_ONCE: usize = 64;
    let permits = std::sync::Arc::new(tokio::sync::Semaphore::new(AT_ONCE));
    let spawn = |session| {
        let (permits, work) = (permits.clone(), each(session));
        tokio::spawn(async move {
            let _permit = permits.acquire().await;
            work.await
        })
    };
    let mut results = Vec::new();
    for task in sessions.into_iter().map(spawn).collect::<Vec<_>>() {
        results.push(task.await.unwrap_or_else(|error| Err(Error::failed("finish", error))));
    }
    results
}

/// Prints each result, as lines or as one JSON array, and gives the first failure's code.
pub fn report_all<T: serde::Serialize>(
    results: Vec<Result<T>>,
    json: bool,
    show: impl Fn(&T) -> String,
) -> Result<Code> {
    let code = results
        .iter()
        .find_map(|result| result.as_ref().err())
        .map_or(0, |error| crate::exit_code(error.code, false));
    if json {
        let item = |result| match result {
            Ok(value) => serde_json::json!(value),
            Err(error) => serde_json::json!({ "error": error }),
        };
        print::json(&results.into_iter().map(item).collect::<Vec<_>>())?;
    } else {
        results.iter().try_for_each(|result| match result {
            Ok(value) => print::line(show(value)),
            Err(error) => Ok(()).inspect(|()| print::note(error)),
        })?;
    }
    Ok(code)
}
