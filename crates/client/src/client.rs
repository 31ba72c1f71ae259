//! One machine's sessions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ptyhost_protocol::{
    HistoryOptions, ListOptions, Liveness, SessionId, Spec, StartRequest, Started, State, Status,
    Summary,
};
use ptyhost_store::StateDir;

use crate::Result;
use crate::calls::start::{self, StartedStatus};
use crate::calls::{list, owner, stop};
use crate::exec::execution::Execution;
use crate::exec::{self, Exec};
use crate::local::Local;
use crate::local::repair::is_outdated;
use crate::machine::Machine;
use crate::remote::{Remote, Route};
use crate::session::Session;
use crate::streams::events::Events;
use crate::streams::fleet::Fleet;

/// The sessions of one user on one machine. It is cheap to clone, and holds no connection to any.
#[derive(Clone, Debug)]
pub struct Client(Machine);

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
            *local = Arc::new(local.with_binary(binary.into()));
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
        self.0.is_remote()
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
        start::start(&self.0, StartRequest { spec, viewed: false }).await
    }

    /// Like [`Client::start_or_find`], for a caller that attaches next. None of a new program's
    /// output is read, and so none of its queries answered, until [`View::claim`](crate::View::claim)
    /// or for ten seconds.
    pub async fn start_viewed(&self, spec: Spec) -> Result<Started> {
        start::start(&self.0, StartRequest { spec, viewed: true }).await
    }

    /// Like [`Client::start_viewed`], unless the spec's name is that of a running session or is any
    /// session's id: then it gives that session.
    pub async fn find_or_start_viewed(&self, spec: Spec) -> Result<Started> {
        start::find_or_start_viewed(&self.0, spec).await
    }

    /// Like [`Client::start_or_find`], and gives the session's status. Nothing can remove the
    /// session before that has been read, however short its job is.
    pub async fn start_with_status(&self, spec: Spec) -> Result<StartedStatus> {
        start::start_with_status(&self.0, spec).await
    }

    /// Gives a script to the persistent shell with this name or id, which is made if none is
    /// running. Directory, variables and functions carry over from script to script, also from one
    /// that exits.
    pub async fn exec(&self, shell: &str, exec: Exec) -> Result<Execution> {
        exec::submit(&self.0, shell, exec).await
    }

    /// The session with this id. It need not exist until it is asked something.
    pub fn session(&self, id: SessionId) -> Session {
        Session::new(self.0.address(id))
    }

    /// The session with exactly this id, else the newest that has exactly this name.
    /// White space around `name_or_id` is ignored.
    pub async fn find(&self, name_or_id: &str) -> Result<Session> {
        Ok(self.session(list::find(&self.0, name_or_id).await?))
    }

    /// The session that this process runs in, by `$PTYHOST_SESSION`. It is `None` outside a session,
    /// and for a client of another machine.
    pub async fn find_own(&self) -> Result<Option<Session>> {
        match owner::own_session_id() {
            Some(id) if !self.is_remote() => self.find(&id).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Like [`Client::find`], but a session whose service still runs wins over a later session that
    /// has taken its name.
    pub async fn find_service(&self, name_or_id: &str) -> Result<Session> {
        let wanted = list::trim_name(name_or_id);
        let services = self.services().await?;
        match services.into_iter().rfind(|status| status.handle() == wanted) {
            Some(service) => Ok(self.session(service.id)),
            None => self.find(wanted).await,
        }
    }

    /// Every session, running or ended, oldest first. Hosts are probed side by side, so those
    /// that do not answer cost one second in all.
    pub async fn list(&self) -> Result<Vec<Status>> {
        list::statuses(&self.0, ListOptions::default()).await
    }

    /// Like [`Client::list`], for some sessions only or with a look at their screens.
    pub async fn summaries(&self, options: ListOptions) -> Result<Vec<Summary>> {
        list::summaries(&self.0, options).await
    }

    /// The sessions that may still have a process for [`Session::kill`] to stop: those that are running
    /// or lost, and those that have left something running.
    pub async fn killable(&self, options: ListOptions) -> Result<Vec<Status>> {
        let mut all = list::statuses(&self.0, options).await?;
        all.retain(|status| status.state != State::Exited || !status.leftovers.is_empty());
        Ok(all)
    }

    /// The sessions that have a host, whose server [`Session::repair`] can replace.
    pub async fn repairable(&self) -> Result<Vec<Status>> {
        let mut all = self.list().await?;
        all.retain(|status| match status.liveness {
            Liveness::Responsive | Liveness::Unresponsive => true,
            // An outdated server that the listing could not replace.
            Liveness::Unknown => is_outdated(&status.server_version),
            _ => false,
        });
        Ok(all)
    }

    /// The sessions whose leftovers belong to the environment and still run.
    pub async fn services(&self) -> Result<Vec<Status>> {
        let mut all = self.list().await?;
        all.retain(|status| status.service && !status.leftovers.is_empty());
        Ok(all)
    }

    /// Deletes every ended session that has no process left, and gives those.
    pub async fn prune(&self) -> Result<Vec<Status>> {
        stop::prune(&self.0).await
    }

    /// A snapshot of the sessions, then each change as it happens.
    pub fn watch(&self, options: ListOptions) -> Fleet {
        Fleet::new(self.0.clone(), options)
    }

    /// Entries of the event log. To miss none across a restart, pass the last one's cursor.
    pub fn events(&self, options: HistoryOptions) -> Events {
        Events::new(&self.0, options)
    }
}
