//! Accepting connections, and turning away those that may not or cannot be served.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::task::Poll;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use ptyhost_protocol::{Doing, Error, ErrorCode, Pid, Responder};
use ptyhost_store::open_segments;
use ptyhost_system::{Moment, Port, os, process};

use super::client::Client;
use crate::turn::Turn;

/// The most lasting connections of one session: viewers, readers, watchers and waits.
const MAX_LASTING: usize = 1024;
/// The descriptors that a server holds besides its journal, and those that it needs for its work.
const OWN_DESCRIPTORS: usize = 46;
/// The further connections for short requests, so that `kill` and `status` always get through.
const SHORT_CONNECTIONS: usize = 4;
/// How long one of those is safe from being closed to make room for the next.
const SHORT_STAY: Duration = Duration::from_millis(100);
/// How long to wait when there is no room yet, or the system has refused to accept.
const RETRY: Duration = Duration::from_millis(10);

pub struct Acceptor {
    port: Port,
    listener: UnixListener,
    /// The number that the session gave with the listener.
    binding: u64,
    capacity: usize,
    retry_at: Option<Moment>,
}

impl Acceptor {
    pub fn new((listener, binding): (&File, u64)) -> io::Result<Acceptor> {
        let limit = getrlimit(Resource::RLIMIT_NOFILE)?.0 as usize;
        let spare = limit.saturating_sub(OWN_DESCRIPTORS + open_segments() + SHORT_CONNECTIONS);
        Ok(Acceptor {
            port: Port::new(listener.try_clone()?)?,
            listener: std::os::fd::OwnedFd::from(listener.try_clone()?).into(),
            binding,
            // A client that is slow to read takes a second descriptor.
            capacity: (spare / 2).clamp(1, MAX_LASTING),
            retry_at: None,
        })
    }

    /// Changes to the session's listener, if its socket has been bound again.
    pub fn follow(&mut self, (listener, binding): (&File, u64), turn: &Turn) {
        if binding != self.binding
            && let Ok(new) = Acceptor::new((listener, binding))
        {
            *self = new;
            turn.again();
        }
    }

    /// How many lasting connections there is room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Accepts one connection a turn.
    pub fn accept(&mut self, clients: &mut Vec<Client>, turn: &mut Turn) {
        if self.retry_at.is_some_and(|at| !turn.is_due(at)) {
            return;
        }
        self.retry_at = None;
        if clients.len() >= self.capacity + SHORT_CONNECTIONS {
            return self.make_room(turn, clients);
        }
        let accepted = self.port.poll_consume(turn.cx, |_| {
            let accepted = self.listener.accept();
            let drained =
                accepted.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
            ((!drained).then_some(accepted), drained)
        });
        match accepted {
            Poll::Ready(Ok(Some(Ok((stream, _))))) => match check(&stream) {
                Ok(pid) => {
                    if let Ok(client) = Client::new(stream, pid, turn.now) {
                        clients.push(client);
                    }
                }
                Err(error) => {
                    let mut responder = Responder::already_greeted();
                    responder.refuse(error);
                    let _ = (&stream).write(&responder.outbox);
                }
            },
            Poll::Ready(Ok(Some(Err(_)))) => self.retry_at = Some(turn.after(RETRY)),
            _ => {}
        }
    }

    /// If a connection waits, closes the oldest whose client can simply ask again.
    fn make_room(&mut self, turn: &mut Turn, clients: &mut [Client]) {
        let waits = self.port.poll_consume(turn.cx, |listener| {
            let waits = os::is_readable(listener);
            (waits, !waits)
        });
        if !matches!(waits, Poll::Ready(Ok(true))) {
            return;
        }
        let short =
            clients.iter_mut().filter(|client| !client.is_lasting() && client.floor.is_none());
        let closable = short.filter(|client| turn.now >= client.since + SHORT_STAY);
        if let Some(oldest) = closable.min_by_key(|client| client.since) {
            oldest.gone = true;
        }
        self.retry_at = Some(turn.after(RETRY));
    }
}

/// The peer's pid, if it may be served.
fn check(stream: &UnixStream) -> Result<Pid, Error> {
    stream.set_nonblocking(true).doing("serve the connection")?;
    let (pid, uid) = os::peer(stream).doing("tell who connected")?;
    if uid != process::own_uid() {
        return Err(ErrorCode::Refused
            .because(format!("this session belongs to another user than uid {uid}")));
    }
    Ok(pid)
}
