//! One connection: its socket, what it has subscribed to, and what it is waiting for.

use std::io;
use std::os::unix::net::UnixStream;
use std::task::Poll;

use bytes::BytesMut;
use ptyhost_protocol::*;
use ptyhost_system::{Moment, Port, os, process};

use super::claims::Present;
use super::reader::Reader;
use super::viewer::Viewer;
use super::waiter::Waiter;
use super::watcher::Watcher;
use crate::peer::{Peer, Typing};
use crate::session::Session;
use crate::turn::Turn;

/// How many chunks one client is sent in a turn before the others get theirs.
const CHUNKS_PER_TURN: usize = 4;

pub struct Client {
    port: Port,
    pub peer: Peer,
    pub pid: Pid,
    /// When it connected.
    pub since: Moment,
    pub claim: Option<Present>,
    pub feed: Feed,
    pub pending: Option<Pending>,
    /// An acknowledgement waits to go along with the next frame.
    pub ack_owed: bool,
    /// When the program must have read earlier input, for the next to be written on its own.
    pub separate_by: Option<Moment>,
    /// It is in the middle of its input, which no other's may enter.
    pub floor: Option<super::typing::Floor>,
    pub gone: bool,
    heartbeats: u64,
    heartbeat_at: Moment,
}

pub enum Feed {
    None,
    View(Box<Viewer>),
    Read(Reader),
    Watch(Box<Watcher>),
}

/// A request whose answer comes later.
pub enum Pending {
    Stop,
    Wait(Waiter),
    Script(ScriptId),
    /// A rename that waits for the lock on a name, until this time.
    Change(Change, Moment),
}

impl Client {
    pub fn new(stream: UnixStream, pid: Pid, now: Moment) -> io::Result<Client> {
        Ok(Client {
            port: Port::new(stream)?,
            peer: Peer::default(),
            pid,
            since: now,
            claim: None,
            feed: Feed::None,
            pending: None,
            ack_owed: false,
            separate_by: None,
            floor: None,
            gone: false,
            heartbeats: 0,
            heartbeat_at: now + HEARTBEAT_INTERVAL,
        })
    }

    pub fn viewer(&self) -> Option<&Viewer> {
        if let Feed::View(viewer) = &self.feed { Some(viewer) } else { None }
    }

    pub fn viewer_mut(&mut self) -> Option<&mut Viewer> {
        if let Feed::View(viewer) = &mut self.feed { Some(viewer) } else { None }
    }

    /// A viewer is named as it was when it attached: by the time it has left, it may be dead.
    pub fn viewer_name(&self) -> Sender {
        self.viewer().map_or_else(|| process::sender(self.pid), |viewer| viewer.by.clone())
    }

    /// Where a lossless reader would have to resume if this server died now, or its link dropped.
    pub fn lossless_place(&self) -> Option<Offset> {
        let claimed = self.claim.as_ref().and_then(|present| present.place);
        let Feed::Read(reader) = &self.feed else { return claimed };
        claimed.or(reader.lossless_place())
    }

    /// Whether the next server is to expect it.
    pub fn is_expected_back(&self) -> bool {
        match &self.claim {
            Some(present) => present.claim.to != Claimed::Search,
            None => self.lossless_place().is_some(),
        }
    }

    /// Ends its claim if it has held the session up for too long.
    pub fn mind_claim(&mut self, is_awaited: bool, turn: &mut Turn) {
        let (place, now) = (self.lossless_place(), turn.now);
        let lapses_at = self.claim.as_mut().and_then(|own| own.lapses_at(now, place, is_awaited));
        if lapses_at.is_some_and(|at| turn.is_due(at)) {
            self.claim = None;
            if let Feed::Read(reader) = &mut self.feed {
                reader.lossless = false;
            }
        }
    }

    /// The claim that it leaves behind. A write to it may have failed before its last request was
    /// read, which gave the claim up.
    pub fn take_claim(&mut self) -> Option<Present> {
        let present = self.claim.take()?;
        let decoder = &mut self.peer.decoder;
        decoder.buffer().reserve(os::unread_bytes(&self.port));
        let _ = os::read_into(&self.port, decoder.buffer());
        let mut last = std::iter::from_fn(|| decoder.decode().ok().flatten());
        (!last.any(|request: Request| request == Request::Claim(None))).then_some(present)
    }

    /// Whether it stays for longer than one request takes.
    pub fn is_lasting(&self) -> bool {
        !matches!(self.feed, Feed::None)
            || self.claim.is_some()
            || matches!(self.pending, Some(Pending::Wait(_) | Pending::Script(_)))
    }

    pub fn has_queued_input(&self) -> bool {
        matches!(self.peer.typing(), Some(Typing::Bytes(_)))
    }

    /// Whether it still expects something of this server.
    pub fn is_owed(&self) -> bool {
        let streaming = matches!(self.feed, Feed::View(_) | Feed::Read(_));
        streaming || self.pending.is_some() || !self.peer.outbox.is_empty()
    }

    /// Reads once from the socket, if there is room for what may come.
    pub fn receive(&mut self, turn: &mut Turn) {
        if !self.peer.has_room() {
            return;
        }
        let room = if self.peer.decoder.buffer().is_empty() { 1024 } else { CHUNK };
        let read = self.port.poll_read(turn.cx, self.peer.decoder.buffer(), room);
        self.gone |= matches!(read, Poll::Ready(Ok(0) | Err(_)));
    }

    /// Sends what is queued, then what its feed has next.
    pub fn send(&mut self, session: &mut Session, turn: &mut Turn) {
        if self.gone {
            return;
        }
        self.beat(session, turn);
        let had_room = self.peer.has_room();
        if let Feed::View(viewer) = &mut self.feed {
            viewer.observe(session, turn);
        }
        for _ in 0..CHUNKS_PER_TURN {
            // A little may be queued: an answer then shares a write with what follows it.
            let more = self.peer.outbox.len() > 4096 || self.fill(session, turn);
            if !self.peer.outbox.is_empty() && std::mem::take(&mut self.ack_owed) {
                self.peer.acknowledge();
            }
            match self.port.poll_flush(turn.cx, &mut self.peer.outbox) {
                Poll::Pending => return,
                Poll::Ready(result) => self.gone = result.is_err() || self.peer.is_closing(),
            }
            // Its requests were not read while its outbox was full.
            if !had_room && self.peer.has_room() {
                turn.again();
            }
            if self.gone || !more {
                return;
            }
        }
        turn.again();
    }

    /// Queues the feed's next frames, and says whether there were any.
    fn fill(&mut self, session: &mut Session, turn: &mut Turn) -> bool {
        let before = self.peer.outbox.len();
        let ended = match &mut self.feed {
            Feed::View(viewer) => viewer.fill(&mut self.peer, session, turn),
            Feed::Read(reader) => reader.fill(&mut self.peer, session),
            Feed::None | Feed::Watch(_) => false,
        };
        if ended {
            self.feed = Feed::None;
            self.peer.unsubscribe();
        }
        self.peer.outbox.len() > before
    }

    fn beat(&mut self, session: &Session, turn: &mut Turn) {
        if !turn.is_due(self.heartbeat_at) {
            return;
        }
        self.heartbeat_at = turn.wake_at(match self.feed {
            // On the clock's beat, so that a fleet's heartbeats wake its watcher all at once.
            Feed::Watch(_) => Moment(
                (turn.now.0 + 1).next_multiple_of(WATCH_HEARTBEAT_INTERVAL.as_micros() as u64),
            ),
            _ => turn.now + HEARTBEAT_INTERVAL,
        });
        if self.peer.outbox.len() <= 2 * CHUNK {
            self.heartbeats += 1;
            let (offset, state) =
                (session.journal.end(), session.record().state(Liveness::Responsive));
            self.peer.send(Event::Heartbeat(Heartbeat { seq: self.heartbeats, offset, state }));
        }
    }

    pub fn free_buffers(&mut self) {
        for buffer in [&mut self.peer.outbox, self.peer.decoder.buffer()] {
            *buffer = BytesMut::from(&buffer[..]);
        }
    }
}
