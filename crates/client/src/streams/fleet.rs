//! Watching every session of a machine: a snapshot, then changes as their hosts push them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ptyhost_protocol::*;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use crate::client::Machine;
use crate::link::{Heard, Link};
use crate::liveness::Patience;
use crate::local::Local;
use crate::remote::{Redial, Remote};
use crate::wire::unexpected;
use crate::{Client, Result, Session};

/// How many events wait for a slow caller before the hosts are no longer read. They then send
/// only their latest status.
const BACKLOG: usize = 256;
/// How long a session that could not be watched waits for another try.
const RETRY: Duration = Duration::from_secs(2);

/// What a [`Fleet`] gives.
#[derive(Clone, Debug, PartialEq)]
pub enum FleetEvent {
    /// A session that is new to the watcher, or has changed. Time passing is no change, so add
    /// the time since this event to its `quiet_ms`.
    Changed(Box<Summary>),
    /// A session was deleted, or no longer has the labels.
    Removed(SessionId),
    /// Every session that there was at the start has been given.
    Synced,
}

/// A stream of changes to a machine's sessions. It holds one connection for each running one.
pub struct Fleet {
    events: mpsc::Receiver<Result<FleetEvent>>,
    _task: JoinSet<()>,
}

/// What the caller has been told.
struct Told {
    events: mpsc::Sender<Result<FleetEvent>>,
    labels: Labels,
    sessions: HashMap<SessionId, Box<Summary>>,
}

impl Fleet {
    pub(crate) fn new(client: Client, options: ListOptions) -> Fleet {
        let (sender, events) = mpsc::channel(BACKLOG);
        let mut told =
            Told { events: sender, labels: options.labels.clone(), sessions: HashMap::new() };
        let mut task = JoinSet::new();
        task.spawn(async move {
            let result = match client.machine() {
                Machine::Local(local) => {
                    watch_local(&client, local, options.preview, &mut told).await
                }
                Machine::Remote(remote) => watch_remote(remote, options, &mut told).await,
            };
            if let Err(error) = result {
                let _ = told.events.send(Err(error)).await;
            }
        });
        Fleet { events, _task: task }
    }

    /// The next event. It is safe to cancel. After an error there are no more.
    pub async fn next(&mut self) -> Result<FleetEvent> {
        self.events
            .recv()
            .await
            .unwrap_or_else(|| Err(ErrorCode::Failed.because("the watch has ended")))
    }
}

impl Told {
    async fn tell(&self, event: FleetEvent) {
        let _ = self.events.send(Ok(event)).await;
    }

    async fn change(&mut self, summary: Box<Summary>) {
        let id = summary.status.id.clone();
        if !has_labels(&summary.status.labels, &self.labels) {
            return self.remove(&id).await;
        }
        self.sessions.insert(id, summary.clone());
        self.tell(FleetEvent::Changed(summary)).await;
    }

    async fn remove(&mut self, id: &SessionId) {
        if self.sessions.remove(id).is_some() {
            self.tell(FleetEvent::Removed(id.clone())).await;
        }
    }

    async fn keep_only(&mut self, present: &HashSet<SessionId>) {
        for id in
            self.sessions.keys().filter(|id| !present.contains(id)).cloned().collect::<Vec<_>>()
        {
            self.remove(&id).await;
        }
    }
}

/// A session's status; `None` if it is no longer there.
type Update = (SessionId, Option<Box<Summary>>);

async fn watch_local(client: &Client, local: &Local, preview: u16, told: &mut Told) -> Result<()> {
    // The log is joined before the folders are listed, so that no session falls between the two.
    let after = Some(local.dir.event_log().end());
    let mut log = client.events(HistoryOptions { session: None, after, follow: true });
    let (sender, mut updates) = mpsc::channel::<Update>(BACKLOG);
    let (mut tasks, mut watched) = (JoinSet::new(), HashMap::<SessionId, AbortHandle>::new());
    let mut wanted = HashSet::from_iter(local.ids().await?);
    let mut unheard = Some(wanted.clone());
    loop {
        for id in wanted.drain() {
            if watched.get(&id).is_none_or(AbortHandle::is_finished) {
                let task =
                    watch_one(client.session(id.clone()), local.clone(), preview, sender.clone());
                watched.insert(id, tasks.spawn(task));
            }
        }
        while tasks.try_join_next().is_some() {}
        if unheard.take_if(|unheard| unheard.is_empty()).is_some() {
            told.tell(FleetEvent::Synced).await;
        }
        let (id, summary) = tokio::select! {
            biased;
            Some(update) = updates.recv() => update,
            entry = log.next() => match entry?.map(|entry| (entry.session, entry.what)) {
                Some((Some(id), Happening::Removed { .. })) => (id, None),
                // A host pushes its own changes. These are the ones that may come without one.
                Some((Some(id), Happening::Started { .. } | Happening::Restored { .. } | Happening::Renamed { .. }
                    | Happening::Labelled { .. } | Happening::Stopped { .. })) => {
                    wanted.insert(id);
                    continue;
                }
                Some((None, _)) => {
                    wanted = HashSet::from_iter(local.ids().await?);
                    told.keep_only(&wanted).await;
                    continue;
                }
                _ => continue,
            },
        };
        unheard.iter_mut().for_each(|unheard| _ = unheard.remove(&id));
        match summary {
            Some(summary) => told.change(summary).await,
            None => {
                watched.remove(&id).iter().for_each(AbortHandle::abort);
                told.remove(&id).await;
            }
        }
    }
}

/// Passes on one session's statuses until its host has gone.
async fn watch_one(session: Session, local: Local, preview: u16, updates: mpsc::Sender<Update>) {
    let (mut link, mut last) = (Link::new(&session, Patience::BRISK), None::<Box<Summary>>);
    loop {
        let (unheard, problem) = match link.next().await {
            Ok(Heard::Connected) => {
                let _ = link.send(Request::Watch(preview));
                continue;
            }
            Ok(Heard::Event(Event::Summary(summary))) => {
                last = Some(summary);
                (None, None)
            }
            Ok(Heard::Liveness(Liveness::Unresponsive)) => (Some(Liveness::Unresponsive), None),
            Ok(Heard::Liveness(Liveness::Responsive))
                if last
                    .as_ref()
                    .is_some_and(|last| last.status.liveness != Liveness::Responsive) =>
            {
                // What the host last said may be old, and it sends only changes: begin again.
                (link, last) = (Link::new(&session, Patience::USUAL), None);
                continue;
            }
            Ok(Heard::Event(Event::Refused(error))) | Err(error) => {
                (Some(Liveness::Unknown), Some(error.to_string()))
            }
            Ok(_) => continue,
        };
        if let Some(liveness) = unheard {
            let preview = last.take().map(|last| last.preview).unwrap_or_default();
            let status = local.recorded_status(session.id(), liveness, problem.clone());
            last = status.map(|status| Box::new(Summary::new(status, preview)));
        }
        let is_over = last.as_ref().is_none_or(|last| last.status.liveness == Liveness::Gone);
        if updates.send((session.id().clone(), last.clone())).await.is_err() || is_over {
            return;
        }
        if problem.is_some() {
            tokio::time::sleep(RETRY).await;
            link = Link::new(&session, Patience::BRISK);
        }
    }
}

async fn watch_remote(remote: &Remote, options: ListOptions, told: &mut Told) -> Result<()> {
    let mut redial: Option<Redial> = None;
    loop {
        let relay = async {
            let mut bridge = remote.begin(Request::Fleet(options.clone())).await?;
            let mut present = HashSet::new();
            loop {
                match bridge.answer().await? {
                    Event::Summary(summary) => {
                        present.insert(summary.status.id.clone());
                        told.change(summary).await;
                    }
                    Event::Removed(id) => {
                        present.remove(&id);
                        told.remove(&id).await;
                    }
                    Event::Done(()) => {
                        told.keep_only(&present).await;
                        if redial.replace(Redial::default()).is_none() {
                            told.tell(FleetEvent::Synced).await;
                        }
                    }
                    other => return Err(unexpected(other)),
                }
            }
        };
        let Err(error): Result<std::convert::Infallible> = relay.await;
        let Some(redial) = redial.as_mut().filter(|_| error.code() == ErrorCode::Link) else {
            return Err(error);
        };
        let live = told.sessions.values().filter(|summary| {
            !matches!(summary.status.liveness, Liveness::Gone | Liveness::Unknown)
        });
        for mut summary in live.cloned().collect::<Vec<_>>() {
            (summary.status.liveness, summary.status.activity) =
                (Liveness::Unknown, Activity::Unknown);
            summary.status.work.clear();
            told.change(summary).await;
        }
        tokio::time::sleep(redial.next_pause()).await;
    }
}
