//! What keeper and server tell each other, a datagram at a time. Neither ever waits to send.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use ptyhost_protocol::Pid;
use ptyhost_system::os;
use ptyhost_system::process::TerminalWait;
use serde::{Deserialize, Serialize};

/// One datagram. An older keeper ignores what it does not know.
#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    /// The shared page has changed, or a process was reaped.
    Look,
    /// The server made the folder again; the new lock and listener come with this.
    Rebound,
    /// What is this process waiting for? Under Yama only the keeper, an ancestor, may look.
    Ask { nonce: u64, pid: Pid, device: u64 },
    /// `None` if the keeper may not look either.
    Answer {
        nonce: u64,
        wait: Option<TerminalWait>,
        #[serde(default)]
        listens: bool,
        #[serde(default)]
        stack: u64,
        timeout: Option<Duration>,
    },
    /// The program's process is about to exec. With this come a pipe, which the exec closes and a
    /// failure is written to, and a watch on the process if the system has those.
    Execing,
    /// Stands for a datagram that could not be read.
    Unknown,
}

impl Note {
    /// A full socket means that the other side is frozen, and has enough to wake up to.
    pub fn send(&self, socket: impl AsFd, fds: &[BorrowedFd<'_>]) {
        let _ = os::send_with_fds(socket, &serde_json::to_vec(self).unwrap_or_default(), fds);
    }

    pub fn receive(socket: impl AsFd) -> Option<(Note, Vec<OwnedFd>)> {
        let mut bytes = [0; 256];
        let (length, fds) = os::receive_with_fds(socket, &mut bytes).ok()?;
        if length == 0 {
            return None;
        }
        Some((serde_json::from_slice(&bytes[..length]).unwrap_or(Note::Unknown), fds))
    }
}
