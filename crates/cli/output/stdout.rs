//! Stdout on a thread of its own, for commands that must go on answering while its reader is slow.
//! Stdout may be a file, which the runtime cannot poll.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::{mpsc, oneshot};

use super::print;
use crate::exit_code::{self, ExitCode};

/// How many pieces wait to be written.
const QUEUE: usize = 4;
/// What any pipe that has room takes whole.
const ATOMIC_WRITE: usize = 512;

/// The sending end of the thread that writes stdout.
pub struct StdoutWriter {
    /// Closed once a write has failed.
    pub pieces: mpsc::Sender<Bytes>,
    pub direct: DirectStdout,
    result: oneshot::Receiver<io::Result<()>>,
}

impl StdoutWriter {
    pub fn open() -> StdoutWriter {
        let (pieces, mut queue) = mpsc::channel::<Bytes>(QUEUE);
        let (finished, result) = oneshot::channel();
        let direct = DirectStdout::default();
        let own = direct.clone();
        std::thread::spawn(move || {
            let mut all = std::iter::from_fn(|| queue.blocking_recv());
            let _ = finished.send(all.try_for_each(|piece| own.write(&piece)));
        });
        StdoutWriter { pieces, direct, result }
    }

    /// Waits until all has been written, or gives why it was not.
    pub async fn close(self) -> io::Result<()> {
        drop(self.pieces);
        self.result.await.map_err(io::Error::other)?
    }
}

/// Stdout without that thread. A piece may overtake those in the queue, and never splits one.
#[derive(Clone, Default)]
pub struct DirectStdout(Arc<Mutex<()>>);

impl DirectStdout {
    pub fn write(&self, piece: &[u8]) -> io::Result<()> {
        let _writing = self.0.lock();
        print::write_all(io::stdout(), piece)
    }

    /// Writes a short piece if that cannot block, which spares a wake-up, and says whether it did.
    pub fn try_write(&self, piece: &[u8]) -> bool {
        let Ok(_writing) = self.0.try_lock() else { return false };
        let stdout = io::stdout();
        let mut room = [PollFd::new(stdout.as_fd(), PollFlags::POLLOUT)];
        piece.len() <= ATOMIC_WRITE
            && poll(&mut room, PollTimeout::ZERO) == Ok(1)
            && print::write_all(&stdout, piece).is_ok()
    }
}

/// Returns once nobody reads stdout. Without this, a command that has nothing to print would
/// outlive its reader until its next write.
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
pub async fn until_reader_gone(
    stream: impl Future<Output = ptyhost_client::Result<ExitCode>>,
) -> ptyhost_client::Result<ExitCode> {
    tokio::select! {
        code = stream => code,
        () = reader_gone() => Ok(exit_code::BROKEN_PIPE),
    }
}
