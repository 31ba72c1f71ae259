//! One connection to whatever answers for a session. Each kind gives the same events.

use std::task::{Context, Poll, ready};

use ptyhost_protocol::{Event, Request};

use crate::Result;
use crate::local::Endpoint;
use crate::local::archive::Archive;
use crate::remote::bridge::Bridge;
use crate::wire::{Handshake, Wire};

pub enum Connection {
    /// The socket of the session's server.
    Socket { wire: Wire, has_greeted: bool },
    /// The stored files of a session that has no host.
    Archive(Box<Archive>),
    /// `ptyhost bridge` on another machine.
    Bridge(Box<Bridge>),
}

impl From<Endpoint> for Connection {
    fn from(endpoint: Endpoint) -> Connection {
        match endpoint {
            Endpoint::Socket(wire) => Connection::Socket { wire, has_greeted: false },
            Endpoint::Archive(archive) => Connection::Archive(archive),
        }
    }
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
            Connection::Socket { wire, .. } => wire.send(&request),
            Connection::Bridge(bridge) => bridge.wire.send(&request),
            Connection::Archive(archive) => {
                archive.serve(request);
                Ok(())
            }
        }
    }

    pub fn wire(&mut self) -> Option<&mut Wire> {
        match self {
            Connection::Socket { wire, .. } => Some(wire),
            Connection::Bridge(bridge) => Some(&mut bridge.wire),
            Connection::Archive(_) => None,
        }
    }

    pub fn poll_incoming(&mut self, cx: &mut Context<'_>) -> Poll<Result<Incoming>> {
        let event = match self {
            Connection::Socket { wire, has_greeted: has_greeted @ false } => {
                match ready!(wire.poll_handshake(cx))? {
                    Handshake::Greeted => {
                        *has_greeted = true;
                        Event::Opened(())
                    }
                    Handshake::Outdated => return Poll::Ready(Ok(Incoming::OutdatedServer)),
                    Handshake::Closed => Event::Closed(()),
                }
            }
            Connection::Socket { wire, has_greeted: true } => {
                ready!(wire.poll_event(cx))?.unwrap_or(Event::Closed(()))
            }
            Connection::Bridge(bridge) => {
                let Some(event) = ready!(bridge.wire.poll_event(cx))? else {
                    return Poll::Ready(Ok(Incoming::BridgeDropped));
                };
                // A stale event still shows that the link works.
                bridge.unless_stale(event).unwrap_or(Event::Relay(()))
            }
            Connection::Archive(archive) => ready!(archive.poll_event(cx))?,
        };
        Poll::Ready(Ok(Incoming::Event(event)))
    }
}
