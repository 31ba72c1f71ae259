//! Reading stdin.

use std::io::{self, BufRead, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::mpsc;

/// How many items wait for the command to take them.
const QUEUE: usize = 4;

/// Calls `next` on a thread of its own until it gives `None`, and passes each item on. The command
/// so goes on answering while stdin is slow. Stdin may be a file, which the runtime cannot poll.
pub fn read_on_thread<T: Send + 'static>(
    mut next: impl FnMut(&mut io::StdinLock) -> Option<T> + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel(QUEUE);
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        while let Some(item) = next(&mut stdin) {
            if sender.blocking_send(item).is_err() {
                break;
            }
        }
    });
    receiver
}

/// One line of `most` bytes at most. A longer one is skipped, and is an error.
pub fn bounded_line(input: &mut impl BufRead, most: u64) -> Option<Result<Vec<u8>, String>> {
    let mut line = Vec::new();
    let read = input.take(most + 1).read_until(b'\n', &mut line).ok()?;
    if read == 0 {
        return None;
    }
    if line.len() as u64 > most && !line.ends_with(b"\n") {
        input.skip_until(b'\n').ok()?;
        return Some(Err(format!("the line is over the limit of {most} bytes")));
    }
    Some(Ok(line))
}

/// Reads stdin to its end, but at most `most + 1` bytes, so that the caller can refuse an excess.
pub fn read_stdin(most: usize) -> ptyhost_client::Result<Vec<u8>> {
    let mut all = Vec::new();
    let read = io::stdin().take(most as u64 + 1).read_to_end(&mut all);
    read.map(|_| all).map_err(|error| ptyhost_client::Error::failed("read stdin", error))
}

/// Whether stdin has something to read, or has ended, within this time.
pub fn stdin_is_ready(wait: Duration) -> bool {
    let wait = PollTimeout::try_from(wait).unwrap_or(PollTimeout::MAX);
    poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], wait)
        .is_ok_and(|ready| ready > 0)
}
