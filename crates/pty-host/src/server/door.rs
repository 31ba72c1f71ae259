//! Accepting connections, and turning away those that may not or cannot be served.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::task::Poll;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use ptyhost_protocol::{ErrorCode, Pid, Refusal};
use ptyhost_system::{Doing, Moment, Port, os, process};

use super::client::Client;
use crate::peer::Peer;
use crate::turn::Turn;

/// The most connections of one session.
const MAX_CLIENTS: usize = 1024;
/// The descriptors that are kept for the server's own work: the record, the log, a stop.
const OWN_DESCRIPTORS: u64 = 6;
/// The connections that are kept for short requests, so that `kill` always gets through.
const SHORT_CONNECTIONS: u64 = 6;
/// How long to wait after the system has refused to accept.
const RETRY: Duration = Duration::from_millis(100);

pub struct Door {
    port: Port,
    listener: UnixListener,
    descriptors: u64,
    retry_at: Option<Moment>,
}

impl Door {
    pub fn new(listener: &File) -> io::Result<Door> {
        Ok(Door {
            port: Port::new(listener.try_clone()?)?,
            listener: std::os::fd::OwnedFd::from(listener.try_clone()?).into(),
            descriptors: getrlimit(Resource::RLIMIT_NOFILE)?.0,
            retry_at: None,
        })
    }

    /// Accepts one connection a turn.
    pub fn admit(&mut self, turn: &mut Turn, clients: &mut Vec<Client>) {
        if self.retry_at.is_some() && !turn.fires(&mut self.retry_at) {
            return;
        }
        let accepted = self.port.poll_consume(turn.cx, |_| {
            let accepted = self.listener.accept();
            let drained =
                accepted.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
            ((!drained).then_some(accepted), drained)
        });
        match accepted {
            Poll::Ready(Ok(Some(Ok((stream, _))))) => match self.check(&stream, clients.len()) {
                Ok((pid, crowded)) => {
                    clients.extend(Client::new(stream, pid, crowded, turn.now).ok())
                }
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

    /// The peer's pid, and whether there is room only for short requests.
    fn check(&self, stream: &UnixStream, clients: usize) -> Result<(Pid, bool), Refusal> {
        stream.set_nonblocking(true).doing("serve the connection")?;
        let (pid, uid) = os::peer(stream).doing("tell who connected")?;
        if uid != process::own_uid() {
            return Err(ErrorCode::Refused
                .because(format!("this session belongs to another user than uid {uid}")));
        }
        // Descriptors are given out lowest first, so this one's number says how many are left.
        let free = self.descriptors.saturating_sub(stream.as_raw_fd() as u64 + OWN_DESCRIPTORS);
        match free.min(MAX_CLIENTS.saturating_sub(clients) as u64) {
            0 => Err(crowded()),
            room => Ok((pid, room <= SHORT_CONNECTIONS)),
        }
    }
}

pub fn crowded() -> Refusal {
    ErrorCode::Failed.because("the session's server has no descriptors left for another client")
}
