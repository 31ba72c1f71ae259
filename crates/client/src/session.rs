//! One session, and the calls that are one request and one answer.

use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_system::random_bits;
use serde::Serialize;

use crate::client::Machine;
use crate::link::Link;
use crate::liveness::Patience;
use crate::wire::unexpected;
use crate::{Client, Error, Result};

/// A session, running or ended. It is cheap to clone, and dropping it does nothing.
#[derive(Clone, Debug)]
pub struct Session {
    client: Client,
    id: SessionId,
}

/// A screen as text.
#[derive(Clone, Debug, Serialize)]
pub struct Screen {
    /// A line for each row, after any lines of history.
    pub text: String,
    /// The cursor.
    pub cursor: Cursor,
    /// The screen shows the output before this offset.
    pub offset: Offset,
    /// The screen's size.
    #[serde(flatten)]
    pub size: Size,
}

impl Session {
    pub(crate) fn new(client: Client, id: SessionId) -> Session {
        Session { client, id }
    }

    /// Its id.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The client that it came from.
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) fn knock(&self) -> Option<UnixStream> {
        let Machine::Local(local) = self.client.machine() else { return None };
        local.dial(&self.id).ok()
    }

    /// One request, on a connection of its own, that one event answers.
    pub(crate) async fn ask(&self, request: Request, repeatable: bool) -> Result<Event> {
        let mut link = Link::new(self, Patience::USUAL);
        let answer = link.ask(request, repeatable, Ok).await;
        link.finish();
        answer
    }

    /// Its status. A host that does not answer within a second is reported as unresponsive.
    pub async fn status(&self) -> Result<Status> {
        let options = ListOptions { only: Some(self.id.clone()), ..ListOptions::default() };
        let found = self.client.summaries(options).await?.pop();
        found
            .map(|summary| summary.status)
            .ok_or_else(|| Error::NoSuchId { session: self.id.clone() })
    }

    /// Its screen as text, also after its end.
    pub async fn screen(&self, options: ScreenOptions) -> Result<Screen> {
        let (mut link, mut text) = (Link::new(self, Patience::USUAL), Vec::new());
        let collect = |event| {
            match event {
                None => text.clear(),
                Some(Event::Text(Text(chunk))) => text.extend_from_slice(&chunk),
                Some(Event::Screen(info)) => return Ok(Some(info)),
                Some(other) => return Err(unexpected(other)),
            }
            Ok(None)
        };
        let ScreenInfo { size, cursor, offset } =
            link.ask(Request::Screen(options), true, collect).await?;
        link.finish();
        Ok(Screen { text: String::from_utf8_lossy(&text).into_owned(), cursor, offset, size })
    }

    /// Stops all of its processes, and returns when they are gone or [`Exit::survivors`] names
    /// them. It is harmless to repeat. A server that does not answer is repaired first.
    pub async fn kill(&self, request: StopRequest) -> Result<Status> {
        match self.client.machine() {
            Machine::Local(local) => local.kill(self, request).await,
            Machine::Remote(remote) => {
                match remote
                    .call(Request::Kill(KillRequest { session: self.id.clone(), stop: request }))
                    .await?
                {
                    Event::Status(status) => Ok(*status),
                    other => Err(unexpected(other)),
                }
            }
        }
    }

    /// Deletes its record and output. It is refused while any of its processes run.
    pub async fn remove(&self) -> Result<()> {
        match self.client.machine() {
            Machine::Local(local) => local.remove(&self.id).await,
            Machine::Remote(remote) => {
                remote.call(Request::Remove(self.id.clone())).await.map(drop)
            }
        }
    }

    /// Replaces its server with one from the client's binary, under the running program.
    pub async fn repair(&self) -> Result<()> {
        match self.client.machine() {
            Machine::Local(local) => local.repair(self).await,
            Machine::Remote(remote) => {
                remote.call(Request::Repair(self.id.clone())).await.map(drop)
            }
        }
    }

    /// What in its machine's set-up will end it though nobody asks, such as systemd at a logout.
    pub async fn peril(&self) -> Result<Option<Peril>> {
        match self.client.machine() {
            Machine::Local(local) => local.peril(&self.id).await,
            Machine::Remote(remote) => match remote.call(Request::Peril(self.id.clone())).await? {
                Event::Peril(peril) => Ok(peril),
                other => Err(unexpected(other)),
            },
        }
    }

    /// What starts it again, now that it has ended: its name, command, directory and labels.
    pub async fn respec(&self) -> Result<Spec> {
        let status = self.status().await?;
        if status.state == State::Running {
            return Err(
                ErrorCode::StillRunning.because(format!("session {} is still running", self.id))
            );
        }
        if status.command.is_empty()
            || status.command.iter().chain([&status.cwd]).any(|word| word.contains('\u{fffd}'))
        {
            let message =
                format!("the record of session {} does not have its exact command", self.id);
            return Err(ErrorCode::Failed.because(message));
        }
        let kind = match (status.tty, status.script_shell) {
            (true, _) => Kind::Terminal,
            (false, true) => Kind::ScriptShell,
            (false, false) => Kind::Background(Stdin::Null),
        };
        Ok(Spec {
            name: status.name,
            kind,
            size: Some(Size { cols: status.cols, rows: status.rows }),
            cwd: Some(status.cwd.into()),
            labels: status.labels,
            // What was kept off the disk once is kept off it again.
            no_record: status.recording == Recording::Memory,
            ..Spec::terminal(status.command)
        })
    }

    /// Signals its foreground job, and gives the pids. The signal is a name, in any letter case
    /// and with or without `SIG`, or this machine's number for it.
    pub async fn signal(&self, signal: &str) -> Result<Vec<Pid>> {
        let upper = signal.trim().trim_start_matches('-').to_uppercase();
        let by_number = upper.parse::<i32>().ok().and_then(|number| Signal::try_from(number).ok());
        let by_name = || Signal::from_str(&format!("SIG{}", upper.trim_start_matches("SIG"))).ok();
        let known = by_number
            .or_else(by_name)
            .ok_or_else(|| Error::usage(format!("{signal:?} is not a signal")))?;
        match self
            .ask(Request::Signal(SignalRequest { name: known.as_str().to_owned() }), false)
            .await?
        {
            Event::Signalled(pids) => Ok(pids),
            other => Err(unexpected(other)),
        }
    }

    async fn change(&self, change: Change) -> Result<()> {
        let repeatable = !matches!(change, Change::Release { .. });
        self.ask(Request::Change(change), repeatable).await.map(drop)
    }

    /// Gives it another name, which no running session may have.
    pub async fn rename(&self, name: Name) -> Result<()> {
        self.change(Change::Rename { name }).await
    }

    /// Sets labels or, with `None`, removes them.
    pub async fn label(&self, changes: Vec<(String, Option<String>)>) -> Result<()> {
        self.change(Change::Label { labels: changes }).await
    }

    /// Gives it this size, until a writable viewer claims another.
    pub async fn resize(&self, size: Size) -> Result<()> {
        self.change(Change::Resize { size }).await
    }

    /// Detaches every viewer.
    pub async fn detach(&self) -> Result<()> {
        self.change(Change::Detach).await
    }

    /// Declares work in flight, so that the session is not idle. It lasts until it is released,
    /// or for a time, or while a process lives.
    pub async fn hold(
        &self,
        reason: &str,
        lasts: Option<Duration>,
        process: Option<Known>,
    ) -> Result<HoldId> {
        let (id, process) = (HoldId::from_bits(random_bits()), process.map(|known| known.identity));
        let hold = Hold {
            id: id.clone(),
            reason: reason.to_owned(),
            lasts: lasts.map(Millis::from),
            process,
        };
        self.change(Change::Hold(hold)).await.map(|()| id)
    }

    /// Ends a hold.
    pub async fn release(&self, hold: HoldId) -> Result<()> {
        self.change(Change::Release { id: hold }).await
    }

    /// Declares its program's status. Idle and blocked lapse at the next input, and all three
    /// when the program exits or execs.
    pub async fn report(&self, status: Declared, text: Option<String>) -> Result<()> {
        self.change(Change::Report { status, text }).await
    }

    /// Gives it another owner, or none.
    pub async fn adopt(&self, owner: Option<Known>) -> Result<()> {
        self.change(Change::Adopt { owner }).await
    }
}
