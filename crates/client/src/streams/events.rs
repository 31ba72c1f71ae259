//! Reading and following the event log.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ptyhost_protocol::Doing;
use ptyhost_protocol::{Entry, ErrorCode, Event, Happening, HistoryOptions, LogCursor, Request};
use ptyhost_store::{Folder, Presence, StateDir};
use ptyhost_system::{Port, os};

use crate::client::Machine;
use crate::remote::{Bridge, Redial, Remote};
use crate::wire::unexpected;
use crate::{Client, Result, blocking};

/// How often the log is read when its changes are not announced.
const POLL: Duration = Duration::from_millis(250);
/// How often it is read when they are: the directory may have been deleted and made again.
const RECHECK: Duration = Duration::from_secs(5);

/// A stream of the event log's entries, oldest first.
///
/// Following one session ends when its host has gone. Following all of them never ends.
pub struct Events {
    /// What is still wanted: `after` moves on as entries are given.
    options: HistoryOptions,
    source: Source,
}

enum Source {
    Files(Box<Files>),
    Remote { remote: Arc<Remote>, bridge: Option<Box<Bridge>>, redial: Option<Redial> },
    Ended,
}

struct Files {
    dir: StateDir,
    session: Option<Folder>,
    ready: VecDeque<Entry>,
    /// The place in the shared log; `None` before a session's own log has been read.
    place: Option<LogCursor>,
    changes: Option<Port>,
    /// The session's host is likely to go at any moment.
    ending: bool,
}

impl Events {
    pub(crate) fn new(client: &Client, options: HistoryOptions) -> Events {
        let source = match client.machine() {
            Machine::Remote(remote) => {
                Source::Remote { remote: remote.clone(), bridge: None, redial: None }
            }
            Machine::Local(local) => Source::Files(Box::new(Files {
                dir: local.dir.clone(),
                session: options.session.as_ref().map(|id| local.dir.folder(id)),
                ready: VecDeque::new(),
                place: options.session.is_none().then(|| options.after.unwrap_or_default()),
                changes: None,
                ending: false,
            })),
        };
        Events { options, source }
    }

    /// The next entry; `None` after the last. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        let entry = match &mut self.source {
            Source::Files(files) => files.next(&self.options).await?,
            Source::Remote { remote, bridge, redial } => loop {
                match next_remote(remote, bridge, &self.options).await {
                    Err(error)
                        if error.code() == ErrorCode::Link
                            && self.options.follow
                            && redial.is_some() =>
                    {
                        *bridge = None;
                        tokio::time::sleep(redial.get_or_insert_default().next_pause()).await;
                    }
                    Ok(None) if bridge.is_some() => *redial = Some(Redial::default()),
                    entry => {
                        *redial = Some(Redial::default());
                        break entry?;
                    }
                }
            },
            Source::Ended => None,
        };
        match &entry {
            Some(entry) => self.options.after = Some(entry.cursor),
            None => self.source = Source::Ended,
        }
        Ok(entry)
    }
}

/// `None` with the bridge still there is a sign of life; with it gone, the end.
async fn next_remote(
    remote: &Remote,
    bridge: &mut Option<Box<Bridge>>,
    options: &HistoryOptions,
) -> Result<Option<Entry>> {
    let Some(open) = bridge else {
        *bridge = Some(Box::new(remote.begin(Request::History(options.clone())).await?));
        return Ok(None);
    };
    match open.answer().await? {
        Event::Logged(entry) => Ok(Some(*entry)),
        Event::Done(()) => Ok(bridge.take().and(None)),
        other => Err(unexpected(other)),
    }
}

impl Files {
    async fn next(&mut self, options: &HistoryOptions) -> Result<Option<Entry>> {
        let log = self.dir.event_log();
        loop {
            if let Some(entry) = self.ready.pop_front() {
                self.ending |=
                    self.session.is_some() && matches!(entry.what, Happening::Exited { .. });
                return Ok(Some(entry));
            }
            if options.follow && self.changes.is_none() {
                self.changes = os::watch_folder(log.path()).and_then(Port::new).ok();
            }
            let Some(place) = self.place else {
                // An entry reaches the shared log first, so one that the session's own still
                // lacks is after the last that it has.
                let session = self.session.clone();
                let own = blocking(move || {
                    Ok(session.iter().flat_map(Folder::entries).collect::<Vec<_>>())
                })
                .await?;
                let last = own.iter().map(|entry| entry.cursor).max().unwrap_or_else(|| log.end());
                self.place = Some(last.max(options.after.unwrap_or_default()).min(log.end()));
                self.ready.extend(
                    own.into_iter()
                        .filter(|entry| options.after.is_none_or(|after| entry.cursor > after)),
                );
                continue;
            };
            let has_host =
                self.session.as_ref().is_none_or(|folder| folder.presence() == Ok(Presence::Held));
            let entries = match &self.session {
                Some(_) if !options.follow => Vec::new(),
                _ => {
                    let log = log.clone();
                    blocking(move || log.read(place).doing("read the event log")).await?
                }
            };
            if let Some(last) = entries.last() {
                self.place = Some(last.cursor);
                let wanted =
                    |entry: &Entry| options.session.is_none() || entry.session == options.session;
                self.ready.extend(entries.into_iter().filter(wanted));
            } else if options.follow && has_host {
                self.await_change().await;
            } else {
                return Ok(None);
            }
        }
    }

    async fn await_change(&mut self) {
        let Some(changes) = &self.changes else { return tokio::time::sleep(POLL).await };
        let mut ignored = BytesMut::new();
        let change = poll_fn(|cx| changes.poll_read(cx, &mut ignored, 16 << 10));
        if tokio::time::timeout(if self.ending { POLL } else { RECHECK }, change).await.is_err() {
            self.changes = None;
        }
    }
}
