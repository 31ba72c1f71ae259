//! What the command that reaches another machine says on stderr. It is always read, since a full
//! pipe would stop the command and the link with it.

use std::future::poll_fn;
use std::io;
use std::process::ChildStderr;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::BytesMut;
use ptyhost_system::{Port, os};
use tokio::task::JoinHandle;

/// How much of its end is kept.
const KEPT: usize = 4096;

pub struct Stderr {
    tail: Arc<Mutex<Tail>>,
    reader: JoinHandle<()>,
}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    /// How many bytes at the end of `bytes` have not been shown.
    unshown: usize,
}

fn lock(tail: &Mutex<Tail>) -> MutexGuard<'_, Tail> {
    tail.lock().expect("nothing panics with the lock")
}

fn lines(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

impl Stderr {
    /// Reads the pipe until the command has gone.
    pub fn read(pipe: ChildStderr) -> io::Result<Stderr> {
        os::set_nonblocking(&pipe)?;
        let port = Port::new(pipe)?;
        let tail = Arc::new(Mutex::new(Tail::default()));
        let shared = tail.clone();
        let reader = tokio::spawn(async move {
            let mut bytes = BytesMut::new();
            while let Ok(read @ 1..) = poll_fn(|cx| port.poll_read(cx, &mut bytes, KEPT)).await {
                let mut tail = lock(&shared);
                tail.bytes.extend_from_slice(&bytes.split());
                let surplus = tail.bytes.len().saturating_sub(KEPT);
                tail.bytes.drain(..surplus);
                tail.unshown = (tail.unshown + read).min(KEPT);
            }
        });
        Ok(Stderr { tail, reader })
    }

    pub fn is_closed(&self) -> bool {
        self.reader.is_finished()
    }

    /// The lines that have come since the last call.
    pub fn take_unshown(&self) -> Vec<String> {
        let mut tail = lock(&self.tail);
        let unshown = std::mem::take(&mut tail.unshown);
        lines(&tail.bytes[tail.bytes.len() - unshown..])
    }

    /// The lines that are kept, joined into one.
    pub fn last_lines(&self) -> String {
        lines(&lock(&self.tail).bytes).join("; ")
    }
}
