//! Watching every session of a machine: a snapshot, then changes as their hosts push them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{
    AbortHandle, Abortable, BoxStream, SelectAll, abortable, try_unfold, unfold,
};
use ptyhost_protocol::*;

use super::ending::impl_stream;
use super::events::Events;
use crate::Result;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent};
use crate::local::Local;
use crate::machine::Machine;
use crate::remote::bridge::Bridge;
use crate::remote::{Redial, Remote};
use crate::wire::unexpected;

/// How long a session that could not be watched waits for another try.
const RETRY: Duration = Duration::from_secs(2);

/// What a [`Fleet`] gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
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
///
/// It ends only with an error. While it is not polled no host is read, and each then sends only its
/// latest status.
pub struct Fleet {
    events: BoxStream<'static, Result<FleetEvent>>,
    has_ended: bool,
}

impl_stream!(Fleet, FleetEvent);

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("has_ended", &self.has_ended).finish_non_exhaustive()
    }
}

impl Fleet {
    pub(crate) fn new(machine: Machine, options: ListOptions) -> Fleet {
        let roster = Roster {
            labels: options.labels.clone(),
            sessions: HashMap::new(),
            events: VecDeque::new(),
        };
        let watch = match machine {
            Machine::Local(local) => Watch::Local(LocalWatch::new(local, options.preview)),
            Machine::Remote(remote) => Watch::Remote(Box::new(RemoteWatch::new(remote, options))),
        };
        let events = try_unfold((watch, roster), |(mut watch, mut roster)| async {
            loop {
                if let Some(event) = roster.events.pop_front() {
                    return Ok(Some((event, (watch, roster))));
                }
                match &mut watch {
                    Watch::Local(watch) => watch.step(&mut roster).await?,
                    Watch::Remote(watch) => watch.step(&mut roster).await?,
                }
            }
        });
        Fleet { events: events.boxed(), has_ended: false }
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<FleetEvent>>> {
        self.events.poll_next_unpin(cx).map(Option::transpose)
    }
}

enum Watch {
    Local(LocalWatch),
    Remote(Box<RemoteWatch>),
}

/// The sessions as the caller will know them once it has taken `events`.
struct Roster {
    labels: Labels,
    sessions: HashMap<SessionId, Box<Summary>>,
    events: VecDeque<FleetEvent>,
}

impl Roster {
    fn change(&mut self, summary: Box<Summary>) {
        let id = summary.status.id.clone();
        if !has_labels(&summary.status.labels, &self.labels) {
            return self.remove(&id);
        }
        self.sessions.insert(id, summary.clone());
        self.events.push_back(FleetEvent::Changed(summary));
    }

    fn remove(&mut self, id: &SessionId) {
        let was_known = self.sessions.remove(id).is_some();
        if was_known {
            self.events.push_back(FleetEvent::Removed(id.clone()));
        }
    }

    fn keep_only(&mut self, present: &HashSet<SessionId>) {
        for (id, _) in self.sessions.extract_if(|id, _| !present.contains(id)) {
            self.events.push_back(FleetEvent::Removed(id));
        }
    }

    /// The link to the machine has dropped, so nothing is known of the hosts that were there.
    fn mark_unreachable(&mut self) {
        for summary in self.sessions.values_mut() {
            if matches!(summary.status.liveness, Liveness::Gone | Liveness::Unknown) {
                continue;
            }
            summary.status.liveness = Liveness::Unknown;
            summary.status.activity = Activity::Unknown;
            summary.status.work.clear();
            self.events.push_back(FleetEvent::Changed(summary.clone()));
        }
    }
}

/// Watches this machine: each host for its own changes, and the event log for new sessions.
struct LocalWatch {
    local: Arc<Local>,
    preview: u16,
    log: Events,
    updates: SelectAll<Abortable<BoxStream<'static, Update>>>,
    watched: HashMap<SessionId, AbortHandle>,
    snapshot: Snapshot,
}

/// How far a watch is with the sessions that there were at its start.
enum Snapshot {
    NotListed,
    Awaiting(HashSet<SessionId>),
    Given,
}

impl LocalWatch {
    fn new(local: Arc<Local>, preview: u16) -> LocalWatch {
        // The log is joined before the folders are listed, so that no session falls between the two.
        let from_now = HistoryOptions::default().after(local.dir.event_log().end()).follow();
        LocalWatch {
            log: Events::new(&Machine::Local(local.clone()), from_now),
            local,
            preview,
            updates: SelectAll::new(),
            watched: HashMap::new(),
            snapshot: Snapshot::NotListed,
        }
    }

    async fn step(&mut self, roster: &mut Roster) -> Result<()> {
        match &self.snapshot {
            Snapshot::NotListed => self.snapshot = Snapshot::Awaiting(self.watch_all().await?),
            Snapshot::Awaiting(ids) if ids.is_empty() => {
                self.snapshot = Snapshot::Given;
                roster.events.push_back(FleetEvent::Synced);
            }
            _ => tokio::select! {
                biased;
                Some(update) = self.updates.next() => self.take_update(update, roster),
                entry = self.log.next() => {
                    let entry = entry?.expect("a follower of the whole log ends only with an error");
                    self.take_entry(entry, roster).await?;
                }
            },
        }
        Ok(())
    }

    async fn watch_all(&mut self) -> Result<HashSet<SessionId>> {
        let ids = self.local.ids().await?;
        for id in &ids {
            self.watch(id.clone());
        }
        Ok(HashSet::from_iter(ids))
    }

    fn watch(&mut self, id: SessionId) {
        if self.watched.contains_key(&id) {
            return;
        }
        let host = HostWatch::new(self.local.clone(), id.clone(), self.preview);
        let updates = unfold(Some(host), |host| async {
            let mut host = host?;
            let update = host.next().await;
            let host = (!update.is_last()).then_some(host);
            Some((update, host))
        });
        let (updates, handle) = abortable(updates.boxed());
        self.updates.push(updates);
        self.watched.insert(id, handle);
    }

    fn take_update(&mut self, update: Update, roster: &mut Roster) {
        if let Snapshot::Awaiting(ids) = &mut self.snapshot {
            ids.remove(&update.id);
        }
        if update.is_last()
            && let Some(handle) = self.watched.remove(&update.id)
        {
            handle.abort();
        }
        match update.summary {
            Some(summary) => roster.change(summary),
            None => roster.remove(&update.id),
        }
    }

    async fn take_entry(&mut self, entry: Entry, roster: &mut Roster) -> Result<()> {
        let Some(id) = entry.session else {
            // The log has a gap, in which sessions may have come and gone.
            roster.keep_only(&self.watch_all().await?);
            return Ok(());
        };
        match entry.what {
            Happening::Removed { .. } => self.take_update(Update { id, summary: None }, roster),
            // A host pushes its own changes. These can happen to a session whose host is not watched.
            Happening::Started { .. }
            | Happening::Restored { .. }
            | Happening::Renamed { .. }
            | Happening::Labelled { .. }
            | Happening::Stopped { .. } => self.watch(id),
            _ => {}
        }
        Ok(())
    }
}

/// News of one session.
struct Update {
    id: SessionId,
    /// `None` if the session is no longer there.
    summary: Option<Box<Summary>>,
}

impl Update {
    /// Whether the session has no host that could send more.
    fn is_last(&self) -> bool {
        self.summary.as_ref().is_none_or(|summary| summary.status.liveness == Liveness::Gone)
    }
}

/// Watches one session's host.
struct HostWatch {
    local: Arc<Local>,
    id: SessionId,
    preview: u16,
    link: Link,
    latest: Option<Box<Summary>>,
    has_failed: bool,
}

impl HostWatch {
    fn new(local: Arc<Local>, id: SessionId, preview: u16) -> HostWatch {
        let address = Machine::Local(local.clone()).address(id.clone());
        let link = Link::new(address, Deadlines::QUICK_START);
        HostWatch { local, id, preview, link, latest: None, has_failed: false }
    }

    async fn next(&mut self) -> Update {
        if self.has_failed {
            tokio::time::sleep(RETRY).await;
            self.reconnect(Deadlines::QUICK_START);
            self.has_failed = false;
        }
        self.latest = loop {
            match self.link.next().await {
                Ok(LinkEvent::Connected) => {
                    let _ = self.link.send(Request::Watch(self.preview));
                }
                Ok(LinkEvent::Event(Event::Summary(summary))) => break Some(summary),
                Ok(LinkEvent::Liveness(Liveness::Unresponsive)) => {
                    break self.recorded_summary(Liveness::Unresponsive, None);
                }
                // The caller has a status from the record, and a host sends only changes. A new
                // connection gets the whole status again.
                Ok(LinkEvent::Liveness(Liveness::Responsive)) if self.was_unheard() => {
                    self.reconnect(Deadlines::USUAL);
                    self.latest = None;
                }
                Ok(LinkEvent::Event(Event::Refused(error))) | Err(error) => {
                    self.has_failed = true;
                    break self.recorded_summary(Liveness::Unknown, Some(error.to_string()));
                }
                Ok(_) => {}
            }
        };
        Update { id: self.id.clone(), summary: self.latest.clone() }
    }

    fn was_unheard(&self) -> bool {
        self.latest.as_ref().is_some_and(|latest| latest.status.liveness != Liveness::Responsive)
    }

    fn reconnect(&mut self, deadlines: Deadlines) {
        self.link = Link::new(self.link.address().clone(), deadlines);
    }

    /// What the record says, with the preview that the host last sent.
    fn recorded_summary(
        &mut self,
        liveness: Liveness,
        problem: Option<String>,
    ) -> Option<Box<Summary>> {
        let preview = self.latest.take().map(|latest| latest.preview).unwrap_or_default();
        let status = self.local.recorded_status(&self.id, liveness, problem)?;
        Some(Box::new(Summary::new(status, preview)))
    }
}

/// Watches another machine, whose bridge runs a local watch.
struct RemoteWatch {
    remote: Arc<Remote>,
    options: ListOptions,
    bridge: Option<Bridge>,
    /// The sessions that the current bridge has given.
    present: HashSet<SessionId>,
    /// Set once a whole snapshot has come, after which the watch outlasts a dropped link.
    redial: Option<Redial>,
}

impl RemoteWatch {
    fn new(remote: Arc<Remote>, options: ListOptions) -> RemoteWatch {
        RemoteWatch { remote, options, bridge: None, present: HashSet::new(), redial: None }
    }

    async fn step(&mut self, roster: &mut Roster) -> Result<()> {
        match self.relay_one(roster).await {
            Err(error) if error.code() == ErrorCode::Link && self.redial.is_some() => {
                self.bridge = None;
                roster.mark_unreachable();
                Ok(())
            }
            result => result,
        }
    }

    async fn relay_one(&mut self, roster: &mut Roster) -> Result<()> {
        let Some(bridge) = &mut self.bridge else {
            if let Some(redial) = &mut self.redial {
                tokio::time::sleep(redial.next_pause()).await;
            }
            self.bridge = Some(self.remote.begin(Request::Fleet(self.options.clone())).await?);
            self.present.clear();
            return Ok(());
        };
        match bridge.answer().await? {
            Event::Summary(summary) => {
                self.present.insert(summary.status.id.clone());
                roster.change(summary);
            }
            Event::Removed(id) => {
                self.present.remove(&id);
                roster.remove(&id);
            }
            Event::Done(()) => {
                roster.keep_only(&self.present);
                if self.redial.is_none() {
                    roster.events.push_back(FleetEvent::Synced);
                }
                self.redial = Some(Redial::default());
            }
            other => return Err(unexpected(other)),
        }
        Ok(())
    }
}
