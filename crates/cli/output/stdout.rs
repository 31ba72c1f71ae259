//! Stdin and stdout on threads of their own, for commands that must go on answering while the
//! other end is slow. Either may be a file, which the runtime cannot poll.

use std::io::{self, BufRead, Read};
use std::os::fd::AsFd;

use bytes::Bytes;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::{mpsc, oneshot};

use crate::commands::Code;
use crate::output::print;

/// How many pieces wait in either direction.
const QUEUE: usize = 4;

/// Stdout.
pub struct Outlet {
    /// Closed once a write has failed.
    pub pieces: mpsc::Sender<Bytes>,
    result: oneshot::Receiver<io::Result<()>>,
}

impl Outlet {
    pub fn open() -> Outlet {
        let (pieces, mut queue) = mpsc::channel::<Bytes>(QUEUE);
        let (finished, result) = oneshot::channel();
        std::thread::spawn(move || {
            let mut all = std::iter::from_fn(|| queue.blocking_recv());
            let _ = finished.send(all.try_for_each(|piece| print::write_all(io::stdout(), &piece)));
        });
        Outlet { pieces, result }
    }

    /// Waits until all has been written, or gives why it was not.
    pub async fn close(self) -> io::Result<()> {
        drop(self.pieces);
        self.result.await.map_err(io::Error::other)?
    }
}

/// Returns once nobody reads stdout. A stream with nothing to say would otherwise outlive its
/// reader until its next write.
pub async fn reader_gone() {
    let (gone, heard) = oneshot::channel();
    std::thread::spawn(move || {
        let stdout = io::stdout();
        let mut watched = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
        while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
        let closed = PollFlags::POLLERR | PollFlags::POLLHUP;
        if watched[0].revents().is_some_and(|events| events.intersects(closed)) {
            let _ = gone.send(());
        }
    });
    if heard.await.is_err() {
        std::future::pending().await
    }
}

/// Runs a command that follows something, until it ends or its reader goes.
pub async fn while_read(
    stream: impl Future<Output = ptyhost_client::Result<Code>>,
) -> ptyhost_client::Result<Code> {
    tokio::select! {
        code = stream => code,
        () = reader_gone() => Ok(print::UNREAD),
    }
}

/// What `next` reads from stdin, until it gives `None`.
pub fn inlet<T: Send + 'static>(
    mut next: impl FnMut(&mut io::StdinLock) -> Option<T> + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel(QUEUE);
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        while next(&mut stdin).is_some_and(|item| sender.blocking_send(item).is_ok()) {}
    });
    receiver
}

/// One line of `most` bytes at most. A longer one is skipped, and is an error.
pub fn bounded_line(input: &mut impl BufRead, most: u64) -> Option<Result<Vec<u8>, String>> {
    let mut line = Vec::new();
    input.take(most + 1).read_until(b'\n', &mut line).ok().filter(|&read| read > 0)?;
    if line.len() as u64 > most && !line.ends_with(b"\n") {
        input.skip_until(b'\n').ok()?;
        return Some(Err(format!("the line is over the limit of {most} bytes")));
    }
    Some(Ok(line))
}

/// All of stdin, or one byte more than `most` for the caller to refuse.
pub fn read_stdin(most: usize) -> ptyhost_client::Result<Vec<u8>> {
    let mut all = Vec::new();
    let read = io::stdin().take(most as u64 + 1).read_to_end(&mut all);
    read.map(|_| all).map_err(|error| ptyhost_client::Error::failed("read stdin", error))
}
