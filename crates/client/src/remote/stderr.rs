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
    said: Arc<Mutex<Said>>,
    reader: JoinHandle<()>,
}

#[derive(Default)]
struct Said {
    last: Vec<u8>,
    /// How many bytes at the end of that have not been shown.
    unshown: usize,
}

fn lock(said: &Mutex<Said>) -> MutexGuard<'_, Said> {
    said.lock().expect("nothing panics with the lock")
}

fn lines(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

impl Stderr {
    /// Reads the pipe until the command has gone.
    pub fn read(pipe: ChildStderr) -> io::Result<Stderr> {
        os::set_nonblocking(&pipe)?;
        let (port, said) = (Port::new(pipe)?, Arc::new(Mutex::new(Said::default())));
        let shared = said.clone();
        let reader = tokio::spawn(async move {
            let mut bytes = BytesMut::new();
            while let Ok(read @ 1..) = poll_fn(|cx| port.poll_read(cx, &mut bytes, KEPT)).await {
                let mut said = lock(&shared);
                said.last.extend_from_slice(&bytes.split());
                let surplus = said.last.len().saturating_sub(KEPT);
                said.last.drain(..surplus);
                said.unshown = (said.unshown + read).min(KEPT);
            }
        });
        Ok(Stderr { said, reader })
    }

    pub fn is_closed(&self) -> bool {
        self.reader.is_finished()
    }

    /// The lines that have come since the last call.
    pub fn take_unshown(&self) -> Vec<String> {
        let mut said = lock(&self.said);
        let unshown = std::mem::take(&mut said.unshown);
        lines(&said.last[said.last.len() - unshown..])
    }

    /// The last that it said, on one line.
    pub fn last_words(&self) -> String {
        lines(&lock(&self.said).last).join("; ")
    }
}
