//! One connection to whatever answers for a session. Each kind gives the same events.

use std::task::{Context, Poll, ready};

use ptyhost_protocol::{Event, Request};

use crate::Result;
use crate::local::Archive;
use crate::remote::Bridge;
use crate::wire::{Handshake, Wire};

pub enum Connection {
    /// The session's server, and whether it has said hello.
    Server(Wire, bool),
    /// The stored files of a session that has no host.
    Archive(Box<Archive>),
    /// `ptyhost bridge` on another machine.
    Bridge(Box<Bridge>),
}

/// What a connection gives.
pub enum Incoming {
    /// [`Event::Opened`] comes first, and [`Event::Closed`] last.
    Event(Event),
    /// The server is release 0.1.0, and nothing else will come.
    OutdatedServer,
    BridgeDropped,
}

impl Connection {
    pub fn send(&mut self, request: Request) -> Result<()> {
        match self {
            Connection::Server(wire, _) => wire.send(&request),
            Connection::Bridge(bridge) => bridge.wire.send(&request),
            Connection::Archive(archive) => {
                archive.serve(request);
                Ok(())
            }
        }
    }

    pub fn wire(&mut self) -> Option<&mut Wire> {
        match self {
            Connection::Server(wire, _) => Some(wire),
            Connection::Bridge(bridge) => Some(&mut bridge.wire),
            Connection::Archive(_) => None,
        }
    }

    pub fn poll_incoming(&mut self, cx: &mut Context<'_>) -> Poll<Result<Incoming>> {
        let event = match self {
            Connection::Server(wire, greeted @ false) => match ready!(wire.poll_handshake(cx))? {
                Handshake::Greeted => {
                    *greeted = true;
                    Event::Opened(())
                }
                Handshake::Outdated => return Poll::Ready(Ok(Incoming::OutdatedServer)),
                Handshake::Closed => Event::Closed(()),
            },
            Connection::Server(wire, true) => {
                ready!(wire.poll_event(cx))?.unwrap_or(Event::Closed(()))
            }
            Connection::Bridge(bridge) => {
                let Some(event) = ready!(bridge.wire.poll_event(cx))? else {
                    return Poll::Ready(Ok(Incoming::BridgeDropped));
                };
                let is_stale = bridge.is_stale(&event);
                if is_stale { Event::Relay(()) } else { event }
            }
            Connection::Archive(archive) => ready!(archive.poll_event(cx))?,
        };
        Poll::Ready(Ok(Incoming::Event(event)))
    }
}
