//! One connection: its socket, what it has subscribed to, and what it is waiting for.

use std::io;
use std::os::unix::net::UnixStream;
use std::task::Poll;

use ptyhost_protocol::*;
use ptyhost_system::{Moment, Port, os};

use super::claims::HeldClaim;
use super::feeds::{Reader, ScriptWaiter, Viewer, Waiter, Watcher};
use super::peer::Peer;
use crate::session::Session;
use crate::turn::Turn;

/// How many chunks one client is sent in a turn before the others get theirs.
const CHUNKS_PER_TURN: usize = 4;
/// A feed adds to an outbox that has this much in it, so that an answer shares a write with what
/// follows it.
const SMALL_OUTBOX: usize = 4096;

pub struct Client {
    port: Port,
    pub peer: Peer,
    pub pid: Pid,
    /// When it connected.
    pub since: Moment,
    pub claim: Option<HeldClaim>,
    pub feed: Feed,
    /// A request that is served in the next turn, ahead of the rest, since it needs fresher facts.
    pub deferred: Option<Request>,
    pub awaiting: Option<Awaiting>,
    /// When the program must have read earlier input, for the next to be written on its own.
    pub separate_by: Option<Moment>,
    /// It is in the middle of its input, which no other's may enter.
    pub floor: Option<Floor>,
    /// The latest size in the layout that it was sent, if it has asked for that.
    pub layout_sent: Option<SizeAt>,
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
pub enum Awaiting {
    Stop,
    Wait(Waiter),
    Script(ScriptWaiter),
    /// A rename that waits for the lock on a name, until this time.
    Change(Change, Moment),
}

/// A client's turn at the keyboard.
pub enum Floor {
    /// One of its frames is partly written.
    Frame,
    /// It has begun, and has until this time to send more.
    Begun(Moment),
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
            deferred: None,
            awaiting: None,
            separate_by: None,
            floor: None,
            layout_sent: None,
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

    /// Where a lossless reader would have to resume if this server died now, or its link dropped.
    pub fn lossless_place(&self) -> Option<Offset> {
        let claimed = self.claim.as_ref().and_then(|held| held.place);
        let Feed::Read(reader) = &self.feed else { return claimed };
        claimed.or(reader.lossless_place())
    }

    /// Whether the next server is to expect it.
    pub fn is_expected_back(&self) -> bool {
        match &self.claim {
            Some(held) => held.claim.to != Claimed::Search,
            None => self.lossless_place().is_some(),
        }
    }

    /// Ends its claim if it has held the session up for too long.
    pub fn expire_claim(&mut self, is_awaited: bool, turn: &mut Turn) {
        let place = self.lossless_place();
        let lapses_at =
            self.claim.as_mut().and_then(|own| own.lapses_at(turn.now, place, is_awaited));
        if lapses_at.is_some_and(|at| turn.is_due(at)) {
            self.claim = None;
            if let Feed::Read(reader) = &mut self.feed {
                reader.lossless = false;
            }
        }
    }

    /// The claim that it leaves behind. A write to it may have failed before its last request was
    /// read, which gave the claim up.
    pub fn take_claim(&mut self) -> Option<HeldClaim> {
        let held = self.claim.take()?;
        self.peer.inbox().reserve(os::unread_bytes(&self.port));
        let _ = os::read_into(&self.port, self.peer.inbox());
        let gives_up = self.peer.gives_up_claim();
        (!gives_up).then_some(held)
    }

    /// Whether it stays for longer than one request takes.
    pub fn is_lasting(&self) -> bool {
        !matches!(self.feed, Feed::None)
            || self.claim.is_some()
            || matches!(self.awaiting, Some(Awaiting::Wait(_) | Awaiting::Script(_)))
    }

    /// Whether it still expects something of this server.
    pub fn is_owed(&self) -> bool {
        let streaming = matches!(self.feed, Feed::View(_) | Feed::Read(_));
        let has_asked = self.deferred.is_some() || self.awaiting.is_some();
        streaming || has_asked || self.peer.unsent() > 0
    }

    /// Reads once from the socket, if there is room for what may come.
    pub fn receive(&mut self, turn: &mut Turn) {
        if !self.peer.has_room() {
            return;
        }
        let room = if self.peer.inbox().is_empty() { 1024 } else { CHUNK };
        let read = self.port.poll_read(turn.cx, self.peer.inbox(), room);
        self.gone |= matches!(read, Poll::Ready(Ok(0) | Err(_)));
    }

    /// Makes the repaint that its viewer is due, if it could be sent now.
    pub fn make_repaint(&mut self, session: &mut Session, turn: &Turn) {
        let Feed::View(viewer) = &mut self.feed else { return };
        viewer.observe(session, turn.now);
        if !self.gone && self.peer.unsent() <= SMALL_OUTBOX {
            viewer.make_repaint(&mut self.peer, session, turn.now);
        }
    }

    /// Sends what is queued, then what its feed has next.
    pub fn send(&mut self, session: &Session, turn: &mut Turn) {
        if self.gone {
            return;
        }
        self.queue_heartbeat(session, turn);
        if self.layout_sent.is_some_and(|sent| session.record().sizes.last() != Some(&sent)) {
            self.send_layout(session.record());
        }
        let had_room = self.peer.has_room();
        for _ in 0..CHUNKS_PER_TURN {
            let before = self.peer.unsent();
            if before <= SMALL_OUTBOX {
                self.fill(session, turn);
            }
            let may_have_more = before > SMALL_OUTBOX || self.peer.unsent() > before;
            let Poll::Ready(result) = self.port.poll_flush(turn.cx, self.peer.outbox()) else {
                return;
            };
            self.gone = result.is_err() || self.peer.is_closing();
            // The next turn dismisses it, or reads the requests that waited for room in its outbox.
            if self.gone || (!had_room && self.peer.has_room()) {
                turn.again();
            }
            if self.gone || !may_have_more {
                return;
            }
        }
        turn.again();
    }

    pub fn send_layout(&mut self, record: &Record) {
        self.layout_sent = record.sizes.last().copied();
        self.peer.send(Event::Layout(record.layout()));
    }

    /// Queues the feed's next frames.
    fn fill(&mut self, session: &Session, turn: &mut Turn) {
        let has_ended = match &mut self.feed {
            Feed::View(viewer) => viewer.fill(&mut self.peer, session, turn),
            Feed::Read(reader) => reader.fill(&mut self.peer, session),
            Feed::None | Feed::Watch(_) => false,
        };
        if has_ended {
            self.feed = Feed::None;
            self.peer.unsubscribe();
        }
    }

    fn queue_heartbeat(&mut self, session: &Session, turn: &mut Turn) {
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
        if self.peer.unsent() <= 2 * CHUNK {
            self.heartbeats += 1;
            self.peer.send(Event::Heartbeat(Heartbeat {
                seq: self.heartbeats,
                offset: session.journal().end(),
                state: session.record().state(Liveness::Responsive),
            }));
        }
    }
}
