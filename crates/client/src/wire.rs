//! Frames over a descriptor.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use ptyhost_protocol::{
    CHUNK, Decoder, ErrorCode, Event, FrameError, Greeting, HELLO, Message, Request,
};
use ptyhost_system::Port;

use crate::{Error, Result};

pub struct Wire {
    port: Port,
    decoder: Decoder,
    outbox: BytesMut,
    /// How much to ask for in a read: little at first, since a fleet holds a thousand of these.
    read_size: usize,
}

/// How a connection began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handshake {
    Greeted,
    /// The peer is release 0.1.0, which sends no greeting and refuses ours.
    Outdated,
    Closed,
}

impl Wire {
    /// Takes a socket that does not block. The hello and the greeting go out with the first request.
    pub fn new(socket: impl Into<OwnedFd>) -> io::Result<Wire> {
        let mut outbox = BytesMut::from(&HELLO[..]);
        Request::Greeting(Greeting::own()).encode(&mut outbox).map_err(io::Error::other)?;
        Ok(Wire { port: Port::new(socket)?, decoder: Decoder::default(), outbox, read_size: 2048 })
    }

    /// Queues a request. It is written while the wire is polled.
    pub fn send(&mut self, request: &Request) -> Result<()> {
        request.encode(&mut self.outbox).map_err(|error| Error::usage(error.to_string()))
    }

    pub fn unsent(&self) -> usize {
        self.outbox.len()
    }

    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let flushed = ready!(self.port.poll_flush(cx, &mut self.outbox));
        // A failed write is not reported: the peer may have said why it closed, and the next read
        // gives that reason and then the end of the stream.
        if flushed.is_err() {
            self.outbox.clear();
        }
        Poll::Ready(())
    }

    /// Reads more; `false` at the end of the stream.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let read =
            ready!(self.port.poll_read(cx, self.decoder.buffer(), self.read_size)).unwrap_or(0);
        if read >= self.read_size {
            self.read_size = (self.read_size * 8).min(2 * CHUNK);
        }
        Poll::Ready(read > 0)
    }

    /// Waits for the peer's hello and greeting, which come together. Only if the hello comes alone
    /// is anything sent, so that a peer which has no greeting shows that by its refusal of ours.
    pub fn poll_handshake(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<std::result::Result<Handshake, FrameError>> {
        loop {
            match self.decoder.decode() {
                Ok(Some(Event::Greeting(_))) => return Poll::Ready(Ok(Handshake::Greeted)),
                Ok(Some(_)) | Err(FrameError::RetiredKind(_)) => {
                    return Poll::Ready(Ok(Handshake::Outdated));
                }
                Ok(None) => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
            if self.decoder.has_hello()? {
                let _ = self.poll_flush(cx);
            }
            let has_more = ready!(self.poll_fill(cx));
            if !has_more {
                return Poll::Ready(Ok(Handshake::Closed));
            }
        }
    }

    /// A second descriptor of the socket, which shows when the peer has gone.
    pub fn copy_socket(&self) -> io::Result<OwnedFd> {
        self.port.as_fd().try_clone_to_owned()
    }

    /// The next event that this build knows; `None` at the end of the stream.
    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Event>>> {
        let _ = self.poll_flush(cx);
        loop {
            match self.decoder.decode() {
                Ok(Some(event)) => return Poll::Ready(Ok(Some(event))),
                Ok(None) => {
                    let has_more = ready!(self.poll_fill(cx));
                    if !has_more {
                        return Poll::Ready(Ok(None));
                    }
                }
                Err(FrameError::UnknownKind(kind)) => {
                    tracing::debug!(kind, "skipped an unknown event")
                }
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
    }
}

/// The error for an event that does not answer the request.
pub fn unexpected(event: Event) -> Error {
    match event {
        Event::Refused(refusal) => refusal,
        other => {
            let shown: String = format!("{other:?}").chars().take(60).collect();
            ErrorCode::Protocol.because(format!("the host answered with {shown}"))
        }
    }
}
