//! One connection to whatever answers for a session. Each kind gives the same events.

use std::task::{Context, Poll, ready};

use ptyhost_protocol::{Event, Request};

use crate::Result;
use crate::local::Archive;
use crate::remote::Bridge;
use crate::wire::{Wire, broken};

pub enum Connection {
    /// The session's server, and whether it has said hello.
    Server(Wire, bool),
    /// The stored files of a session that has no host.
    Archive(Box<Archive>),
    /// `ptyhost bridge` on another machine.
    Bridge(Box<Bridge>),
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

    /// [`Event::Opened`] comes first, and [`Event::Closed`] last. `None` is a bridge that dropped.
    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Event>>> {
        let closed = Event::Closed(());
        Poll::Ready(Ok(match self {
            Connection::Server(wire, greeted @ false) => {
                *greeted = ready!(wire.poll_hello(cx)).map_err(broken)?;
                Some(if *greeted { Event::Opened(()) } else { closed })
            }
            Connection::Server(wire, true) => Some(ready!(wire.poll_event(cx))?.unwrap_or(closed)),
            Connection::Bridge(bridge) => ready!(bridge.wire.poll_event(cx))?
                .map(|event| if bridge.is_stale(&event) { Event::Relay(()) } else { event }),
            Connection::Archive(archive) => Some(ready!(archive.poll_event(cx))?),
        }))
    }
}
