//! A descriptor on the runtime, with as few system calls for each keystroke as can be.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::os;

/// A socket, pipe or terminal that does not block.
///
/// It asks to hear of room to write only while a write is held up. tokio's own streams always
/// ask, and so wake each time that the peer reads.
#[derive(Debug)]
pub struct Port {
    fd: AsyncFd<OwnedFd>,
    held_up: Option<AsyncFd<OwnedFd>>,
}

impl Port {
    /// Hands a descriptor that is already non-blocking to the current runtime.
    pub fn new(fd: impl Into<OwnedFd>) -> io::Result<Port> {
        Ok(Port { fd: os::register(fd.into(), Interest::READABLE)?, held_up: None })
    }

    /// Hands over a descriptor that is only written to, so that nothing wakes for its input.
    pub fn for_writing(fd: impl Into<OwnedFd>) -> io::Result<Port> {
        Ok(Port { fd: os::register(fd.into(), Interest::ERROR)?, held_up: None })
    }

    /// When the descriptor may be readable, calls `consume`, which says whether it left nothing.
    pub fn poll_consume<T>(
        &self,
        cx: &mut Context<'_>,
        consume: impl FnOnce(BorrowedFd<'_>) -> (T, bool),
    ) -> Poll<io::Result<T>> {
        let mut guard = ready!(self.fd.poll_read_ready(cx))?;
        let (result, drained) = consume(self.fd.as_fd());
        if !drained {
            cx.waker().wake_by_ref();
        } else if !guard.ready().is_read_closed() {
            guard.clear_ready();
            // Only a poll that finds nothing leaves the waker behind. A closed descriptor stays
            // ready for ever, so asking again for one of those would spin.
            if self.fd.poll_read_ready(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        Poll::Ready(Ok(result))
    }

    /// Appends what there is, with room made for at least `room` bytes. Zero means the end.
    pub fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut BytesMut,
        room: usize,
    ) -> Poll<io::Result<usize>> {
        let is_closed = ready!(self.fd.poll_read_ready(cx))?.ready().is_read_closed();
        let read = ready!(self.poll_consume(cx, |fd| {
            buffer.reserve(room);
            let room = buffer.capacity() - buffer.len();
            let read = os::read_into(fd, buffer);
            // A short read emptied the queue, which saves the read that would say so. A
            // terminal gives a few kilobytes at most, however much more is on its way.
            // After the last bytes of a closed one, its end is still to be read.
            let enough = if is_closed { 1 } else { room.min(2048) };
            let drained = read.as_ref().map_or(true, |&read| read < enough);
            (read, drained)
        }))?;
        match read {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            read => Poll::Ready(read),
        }
    }

    /// Writes some of `bytes`.
    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            if let Some(held_up) = &self.held_up {
                ready!(held_up.poll_write_ready(cx))?.clear_ready();
            }
            match rustix::io::write(&self.fd, bytes) {
                Err(rustix::io::Errno::AGAIN) if self.held_up.is_none() => {
                    let copy = self.fd.get_ref().try_clone()?;
                    self.held_up = Some(os::register(copy, Interest::WRITABLE)?);
                }
                Err(rustix::io::Errno::AGAIN) => {}
                written => {
                    self.held_up = None;
                    return Poll::Ready(Ok(written?));
                }
            }
        }
    }

    /// Writes all of `bytes`, taking from them as it goes.
    pub fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &mut impl Buf,
    ) -> Poll<io::Result<()>> {
        while bytes.has_remaining() {
            let written = ready!(self.poll_write(cx, bytes.chunk()))?;
            bytes.advance(written);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::task::{Wake, Waker};

    use super::*;

    struct Woken(AtomicBool);

    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    /// macOS closes a terminal when its leader exits, while the server goes on for the leftovers.
    #[tokio::test]
    async fn a_closed_descriptor_that_has_nothing_left_asks_for_no_further_turn() {
        let (reader, writer) = io::pipe().unwrap();
        let port = Port::new(reader).unwrap();
        drop(writer);
        std::future::poll_fn(|cx| port.poll_consume(cx, |_| ((), false))).await.unwrap();

        let woken = Arc::new(Woken(AtomicBool::new(false)));
        let waker = Waker::from(woken.clone());
        assert!(port.poll_consume(&mut Context::from_waker(&waker), |_| ((), true)).is_ready());
        assert!(!woken.0.load(Ordering::Relaxed));
    }
}
