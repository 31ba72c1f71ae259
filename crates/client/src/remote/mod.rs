//! Another machine's sessions, through any command with stdio. There is no network code here.
//!
//! The command always ends in the two words `ptyhost bridge`. Everything else travels in frames,
//! so the remote shell never sees an argument.

pub mod bridge;
mod ssh;
mod stderr;

use std::process::Command;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ptyhost_protocol::{Event, ListOptions, Request, Summary};
use tokio::sync::OnceCell;

use self::bridge::{Bridge, DialHistory};
use self::ssh::Sharing;
use crate::blocking::blocking;
use crate::wire::unexpected;
use crate::{Error, Result};

/// How to reach another machine.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// `ssh HOST`.
    Ssh(String),
    /// A command line for the local shell, such as `docker exec -i web`.
    Command(String),
}

impl Route {
    /// The host or the command.
    pub fn name(&self) -> &str {
        let (Route::Ssh(name) | Route::Command(name)) = self;
        name
    }
}

/// The pauses between tries to reach a machine again.
#[derive(Debug, Default)]
pub struct Redial(Duration);

impl Redial {
    pub fn next_pause(&mut self) -> Duration {
        let next = (self.0 * 2).clamp(Duration::from_millis(100), Duration::from_secs(5));
        std::mem::replace(&mut self.0, next)
    }
}

#[derive(Debug)]
pub struct Remote {
    route: Route,
    /// A bridge that has finished its last call.
    idle: Mutex<Option<Bridge>>,
    history: Arc<DialHistory>,
    sharing: OnceCell<Sharing>,
    /// Is given each line that a login prints.
    show: fn(&str),
}

impl Remote {
    pub fn new(route: Route) -> Remote {
        Remote {
            route,
            idle: Mutex::default(),
            history: Arc::default(),
            sharing: OnceCell::new(),
            show: |_| {},
        }
    }

    /// The same machine, with `show` for what its logins say.
    pub fn showing(&self, show: fn(&str)) -> Remote {
        Remote { show, ..Remote::new(self.route.clone()) }
    }

    async fn command(&self) -> Result<Command> {
        let mut command = match &self.route {
            route if route.name().trim().is_empty() => {
                return Err(Error::usage("the host or command is empty"));
            }
            Route::Ssh(host) if host.starts_with('-') => {
                return Err(Error::usage(format!("{host:?} is not a host")));
            }
            Route::Ssh(host) if self.history.went_silent.load(Ordering::Relaxed) => {
                ssh::command(host, Sharing::Bypassed)
            }
            Route::Ssh(host) => {
                let own = host.clone();
                let ask = || blocking(move || Ok(Sharing::of(&own)));
                ssh::command(host, *self.sharing.get_or_try_init(ask).await?)
            }
            Route::Command(line) => {
                let mut shell = Command::new("/bin/sh");
                shell.arg("-c").arg(format!("{} \"$@\"", line.trim_end())).arg("sh");
                shell
            }
        };
        command.args(["ptyhost", "bridge"]);
        Ok(command)
    }

    /// Keeps a bridge for the next call, so that one command logs in once.
    pub fn keep(&self, mut bridge: Bridge) {
        let is_reusable = bridge.end_use();
        if is_reusable {
            *self.idle.lock().expect("nothing panics with the lock") = Some(bridge);
        }
    }

    /// A bridge to which this request has been queued.
    pub async fn begin(&self, request: Request) -> Result<Bridge> {
        let idle = self.idle.lock().expect("nothing panics with the lock").take();
        let mut bridge = match idle.and_then(Bridge::reuse) {
            Some(bridge) => bridge,
            None => {
                let command = self.command().await?;
                Bridge::dial(command, self.route.name(), self.history.clone(), self.show).await?
            }
        };
        bridge.wire.send(&request)?;
        Ok(bridge)
    }

    /// A request that one event answers.
    pub async fn call(&self, request: Request) -> Result<Event> {
        let mut bridge = self.begin(request).await?;
        let answer = bridge.answer().await?;
        self.keep(bridge);
        if let Event::Refused(error) = answer { Err(error) } else { Ok(answer) }
    }

    pub async fn list(&self, options: ListOptions) -> Result<Vec<Summary>> {
        let mut bridge = self.begin(Request::List(options)).await?;
        let mut all = Vec::new();
        loop {
            match bridge.answer().await? {
                Event::Summary(summary) => all.push(*summary),
                Event::Done(()) => break,
                other => return Err(unexpected(other)),
            }
        }
        self.keep(bridge);
        Ok(all)
    }
}
