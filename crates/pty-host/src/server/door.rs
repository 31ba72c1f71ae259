//! Accepting connections, and turning away those that may not or cannot be served.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::task::Poll;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use ptyhost_protocol::{ErrorCode, Pid, Refusal};
use ptyhost_system::store::open_segments;
use ptyhost_system::{Doing, Moment, Port, os, process};

use super::client::Client;
use crate::peer::Peer;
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

pub struct Door {
    port: Port,
    listener: UnixListener,
    /// How many lasting connections there is room for.
    capacity: usize,
    retry_at: Option<Moment>,
}

impl Door {
    pub fn new(listener: &File) -> io::Result<Door> {
        let limit = getrlimit(Resource::RLIMIT_NOFILE)?.0 as usize;
        let spare = limit.saturating_sub(OWN_DESCRIPTORS + open_segments() + SHORT_CONNECTIONS);
        Ok(Door {
            port: Port::new(listener.try_clone()?)?,
            listener: std::os::fd::OwnedFd::from(listener.try_clone()?).into(),
            // A client that is slow to read takes a second descriptor.
            capacity: (spare / 2).clamp(1, MAX_LASTING),
            retry_at: None,
        })
    }

    /// Refuses unless one more client may stay.
    pub fn require_room(&self, clients: &[Client]) -> Result<(), Refusal> {
        if clients.iter().filter(|client| client.is_lasting()).count() < self.capacity {
            return Ok(());
        }
        Err(ErrorCode::Failed.because(format!(
            "the session's server has no descriptors left for more than its {} clients",
            self.capacity
        )))
    }

    /// Accepts one connection a turn.
    pub fn admit(&mut self, turn: &mut Turn, clients: &mut Vec<Client>) {
        if self.retry_at.is_some() && !turn.fires(&mut self.retry_at) {
            return;
        }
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
                Ok(pid) => clients.extend(Client::new(stream, pid, turn.now).ok()),
                Err(refusal) => {
                    let mut peer = Peer::default();
                    peer.refuse(refusal);
                    let _ = (&stream).write(&peer.outbox);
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
        let has_had_its_time = short.filter(|client| turn.now >= client.since + SHORT_STAY);
        if let Some(oldest) = has_had_its_time.min_by_key(|client| client.since) {
            oldest.gone = true;
        }
        self.retry_at = Some(turn.after(RETRY));
    }
}

/// The peer's pid, if it may be served.
fn check(stream: &UnixStream) -> Result<Pid, Refusal> {
    stream.set_nonblocking(true).doing("serve the connection")?;
    let (pid, uid) = os::peer(stream).doing("tell who connected")?;
    if uid != process::own_uid() {
        return Err(ErrorCode::Refused
            .because(format!("this session belongs to another user than uid {uid}")));
    }
    Ok(pid)
}
