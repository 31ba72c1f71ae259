//! Reading and following the event log.

use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BytesMut;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, try_unfold};
use ptyhost_protocol::{
    Doing, Entry, ErrorCode, Event, Happening, HistoryOptions, LogCursor, Request,
};
use ptyhost_store::{Folder, Presence, StateDir};
use ptyhost_system::{Port, os};

use super::ending::impl_stream;
use crate::Result;
use crate::blocking::blocking;
use crate::machine::Machine;
use crate::remote::bridge::Bridge;
use crate::remote::{Redial, Remote};
use crate::wire::unexpected;

/// How often the log is read when its changes are not announced.
const POLL: Duration = Duration::from_millis(250);
/// How often it is read when they are: the directory may have been deleted and made again.
const RECHECK: Duration = Duration::from_secs(5);

/// A stream of the event log's entries, oldest first.
///
/// Following one session ends when its host has gone. Following all of them never ends.
pub struct Events {
    entries: BoxStream<'static, Result<Entry>>,
    has_ended: bool,
}

impl_stream!(Events, Entry);

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("has_ended", &self.has_ended).finish_non_exhaustive()
    }
}

impl Events {
    pub(crate) fn new(machine: &Machine, options: HistoryOptions) -> Events {
        let entries = match machine {
            Machine::Local(local) => {
                let log = LocalLog::new(local.dir.clone(), options);
                try_unfold(log, |mut log| async { Ok(log.next().await?.map(|entry| (entry, log))) })
                    .boxed()
            }
            Machine::Remote(remote) => {
                let log = RemoteLog { remote: remote.clone(), options, bridge: None, redial: None };
                try_unfold(log, |mut log| async { Ok(log.next().await?.map(|entry| (entry, log))) })
                    .boxed()
            }
        };
        Events { entries, has_ended: false }
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Entry>>> {
        self.entries.poll_next_unpin(cx).map(Option::transpose)
    }
}

/// Another machine's log.
struct RemoteLog {
    remote: Arc<Remote>,
    /// What is still wanted: `after` moves on as entries are given.
    options: HistoryOptions,
    bridge: Option<Bridge>,
    /// Set once the machine has been reached, after which a follower outlasts a dropped link.
    redial: Option<Redial>,
}

impl RemoteLog {
    async fn next(&mut self) -> Result<Option<Entry>> {
        loop {
            let error = match self.next_on_one_bridge().await {
                Ok(entry) => return Ok(entry),
                Err(error) => error,
            };
            self.bridge = None;
            match &mut self.redial {
                Some(redial) if self.options.follow && error.code() == ErrorCode::Link => {
                    tokio::time::sleep(redial.next_pause()).await;
                }
                _ => return Err(error),
            }
        }
    }

    async fn next_on_one_bridge(&mut self) -> Result<Option<Entry>> {
        let bridge = match &mut self.bridge {
            Some(bridge) => bridge,
            None => {
                let bridge = self.remote.begin(Request::History(self.options.clone())).await?;
                self.redial = Some(Redial::default());
                self.bridge.insert(bridge)
            }
        };
        match bridge.answer().await? {
            Event::Logged(entry) => {
                self.options.after = Some(entry.cursor);
                Ok(Some(*entry))
            }
            Event::Done(()) => Ok(None),
            other => Err(unexpected(other)),
        }
    }
}

/// This machine's log.
struct LocalLog {
    dir: StateDir,
    options: HistoryOptions,
    /// The folder of the one session whose entries are wanted.
    session: Option<Folder>,
    ready: VecDeque<Entry>,
    /// The place in the shared log; `None` before a session's own log has been read.
    place: Option<LogCursor>,
    changes: Option<Port>,
    /// The session's program has ended, so its host is likely to go at any moment.
    is_ending: bool,
}

impl LocalLog {
    fn new(dir: StateDir, options: HistoryOptions) -> LocalLog {
        LocalLog {
            session: options.session.as_ref().map(|id| dir.folder(id)),
            place: options.session.is_none().then(|| options.after.unwrap_or_default()),
            dir,
            options,
            ready: VecDeque::new(),
            changes: None,
            is_ending: false,
        }
    }

    async fn next(&mut self) -> Result<Option<Entry>> {
        let log = self.dir.event_log();
        loop {
            if let Some(entry) = self.ready.pop_front() {
                if self.session.is_some() && matches!(entry.what, Happening::Exited { .. }) {
                    self.is_ending = true;
                }
                return Ok(Some(entry));
            }
            if self.options.follow && self.changes.is_none() {
                self.changes = os::watch_folder(log.path()).and_then(Port::new).ok();
            }
            let Some(place) = self.place else {
                self.read_own_log().await?;
                continue;
            };
            if self.session.is_some() && !self.options.follow {
                return Ok(None);
            }
            // The lock is probed first, because a host logs its last entry before it releases that.
            let has_host =
                self.session.as_ref().is_none_or(|folder| folder.presence() == Ok(Presence::Held));
            let log = log.clone();
            let mut entries = blocking(move || log.read(place).doing("read the event log")).await?;
            if let Some(last) = entries.last() {
                self.place = Some(last.cursor);
                if self.session.is_some() {
                    entries.retain(|entry| entry.session == self.options.session);
                }
                self.ready.extend(entries);
            } else if self.options.follow && has_host {
                self.await_change().await;
            } else {
                return Ok(None);
            }
        }
    }

    /// Queues the entries of the session's own log, and finds the place in the shared log to go on
    /// from. An entry reaches the shared log first, so any that the session's own log still lacks
    /// comes after the last that it has.
    async fn read_own_log(&mut self) -> Result<()> {
        let log = self.dir.event_log();
        let session = self.session.clone();
        let mut own =
            blocking(move || Ok(session.map(|folder| folder.entries()).unwrap_or_default()))
                .await?;
        let last = own.iter().map(|entry| entry.cursor).max().unwrap_or_else(|| log.end());
        let after = self.options.after;
        self.place = Some(last.max(after.unwrap_or_default()).min(log.end()));
        own.retain(|entry| after.is_none_or(|after| entry.cursor > after));
        self.ready.extend(own);
        Ok(())
    }

    async fn await_change(&mut self) {
        let Some(changes) = &self.changes else { return tokio::time::sleep(POLL).await };
        let mut ignored = BytesMut::new();
        let change = poll_fn(|cx| changes.poll_read(cx, &mut ignored, 16 << 10));
        let limit = if self.is_ending { POLL } else { RECHECK };
        let changed = tokio::time::timeout(limit, change).await;
        if changed.is_err() {
            self.changes = None;
        }
    }
}
