//! One machine's sessions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ptyhost_protocol::*;
use ptyhost_store::StateDir;
use ptyhost_system::process;

use crate::local::Local;
use crate::remote::Remote;
use crate::wire::unexpected;
use crate::{Error, Events, Fleet, Result, Route, Session};

/// The sessions of one user on one machine. It is cheap to clone, and holds no connection to any.
#[derive(Clone, Debug)]
pub struct Client(Machine);

#[derive(Clone, Debug)]
pub(crate) enum Machine {
    Local(Arc<Local>),
    Remote(Arc<Remote>),
}

impl Client {
    /// The sessions in `$PTYHOST_DIR`, else in this user's usual state directory.
    pub fn local() -> Result<Client> {
        Ok(Client(Machine::Local(Arc::new(Local::new(StateDir::locate()?)))))
    }

    /// The sessions in this state directory.
    pub fn at(dir: impl AsRef<Path>) -> Result<Client> {
        Ok(Client(Machine::Local(Arc::new(Local::new(StateDir::at(dir)?)))))
    }

    /// The sessions on another machine. Nothing is dialled until a call needs it.
    pub fn remote(route: Route) -> Client {
        Client(Machine::Remote(Arc::new(Remote::new(route))))
    }

    /// Uses this `ptyhost` binary for the hosts of new sessions and for repairs.
    pub fn with_binary(mut self, binary: impl Into<PathBuf>) -> Client {
        if let Machine::Local(local) = &mut self.0 {
            Arc::make_mut(local).binary = binary.into();
        }
        self
    }

    /// Has `show` called with each line that the command which reaches another machine prints on
    /// stderr while it logs in, such as a URL to visit.
    pub fn with_login_messages(self, show: fn(&str)) -> Client {
        match &self.0 {
            Machine::Remote(remote) => Client(Machine::Remote(Arc::new(remote.showing(show)))),
            Machine::Local(_) => self,
        }
    }

    pub(crate) fn machine(&self) -> &Machine {
        &self.0
    }

    /// Whether its sessions are on another machine.
    pub fn is_remote(&self) -> bool {
        matches!(self.0, Machine::Remote(_))
    }

    /// The state directory, unless it is on another machine.
    pub fn state_dir(&self) -> Option<&Path> {
        let Machine::Local(local) = &self.0 else { return None };
        Some(local.dir.path())
    }

    /// Starts a session, and returns once its program has been exec'd.
    pub async fn start(&self, spec: Spec) -> Result<Session> {
        Ok(self.session(self.start_or_find(spec).await?.id))
    }

    /// Like [`Client::start`], and says whether [`Spec::if_absent`] found one that was running.
    pub async fn start_or_find(&self, spec: Spec) -> Result<Started> {
        self.launch(StartRequest { spec, viewed: false }).await
    }

    /// Like [`Client::start_or_find`], for a caller that attaches next. None of a new program's
    /// output is read, and so none of its queries answered, until [`View::claim`](crate::View::claim)
    /// or for ten seconds.
    pub async fn start_viewed(&self, spec: Spec) -> Result<Started> {
        self.launch(StartRequest { spec, viewed: true }).await
    }

    pub(crate) async fn launch(&self, request: StartRequest) -> Result<Started> {
        request.spec.check()?;
        let remote = match &self.0 {
            Machine::Local(local) => return local.start(request).await,
            Machine::Remote(remote) => remote,
        };
        if let Some(fd) = process::passed_descriptor(&request.spec.command) {
            return Err(Error::usage(format!(
                "the command names descriptor {fd}, as `<(...)` does, which cannot reach another \
                 machine: pass that input on stdin"
            )));
        }
        match remote.call(Request::Start(Box::new(request))).await? {
            Event::Started(started) => Ok(started),
            other => Err(unexpected(other)),
        }
    }

    /// The session with this id. It need not exist until it is asked something.
    pub fn session(&self, id: SessionId) -> Session {
        Session::new(self.clone(), id)
    }

    /// The session with exactly this id, else the newest that has exactly this name.
    pub async fn find(&self, name_or_id: &str) -> Result<Session> {
        Ok(self.session(match &self.0 {
            Machine::Local(local) => local.find(name_or_id).await?,
            Machine::Remote(remote) => {
                match remote.call(Request::Find(name_or_id.to_owned())).await? {
                    Event::Found(id) => id,
                    other => return Err(unexpected(other)),
                }
            }
        }))
    }

    /// Every session, running or ended, oldest first. Hosts are probed side by side, so those
    /// that do not answer cost one second in all.
    pub async fn list(&self) -> Result<Vec<Status>> {
        let summaries = self.summaries(ListOptions::default()).await?;
        Ok(summaries.into_iter().map(|summary| summary.status).collect())
    }

    /// Like [`Client::list`], for some sessions only or with a look at their screens.
    pub async fn summaries(&self, options: ListOptions) -> Result<Vec<Summary>> {
        match &self.0 {
            Machine::Local(local) => local.list(self, options).await,
            Machine::Remote(remote) => remote.list(options).await,
        }
    }

    /// The sessions whose leftovers belong to the environment and still run.
    pub async fn services(&self) -> Result<Vec<Status>> {
        let mut all = self.list().await?;
        all.retain(|status| status.service && !status.leftovers.is_empty());
        Ok(all)
    }

    /// Deletes every ended session that has no process left, and gives those.
    pub async fn prune(&self) -> Result<Vec<Status>> {
        let mut removed = Vec::new();
        for status in self.list().await? {
            if status.state == State::Running || !status.leftovers.is_empty() {
                continue;
            }
            match self.session(status.id.clone()).remove().await {
                Ok(()) => removed.push(status),
                Err(error)
                    if matches!(
                        error.code(),
                        ErrorCode::StillRunning | ErrorCode::NoSuchSession
                    ) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(removed)
    }

    /// A snapshot of the sessions, then each change as it happens.
    pub fn watch(&self, options: ListOptions) -> Fleet {
        Fleet::new(self.clone(), options)
    }

    /// Entries of the event log. To miss none across a restart, pass the last one's cursor.
    pub fn events(&self, options: HistoryOptions) -> Events {
        Events::new(self, options)
    }
}
