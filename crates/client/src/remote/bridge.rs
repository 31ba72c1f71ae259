//! The near end of a link: the command that reaches `ptyhost bridge`, and why it failed.

use std::future::poll_fn;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use ptyhost_protocol::{ErrorCode, Event, FrameError, Request};
use ptyhost_system::{Doing, os};
use tokio::time::timeout;

use super::LINK_TIMEOUT;
use crate::wire::Wire;
use crate::{Error, Result};

/// How long a login may take, with a person typing a passphrase.
const LOGIN_WAIT: Duration = Duration::from_secs(120);
/// How long an unused bridge is trusted to still work.
const MAX_IDLE: Duration = Duration::from_secs(5);
/// How long a command that has closed its output gets to exit and say why.
const EXIT_WAIT: Duration = Duration::from_millis(500);
/// The most of its stderr that is read.
const MAX_COMPLAINT: u64 = 4096;

pub struct Bridge {
    pub wire: Wire,
    child: Child,
    name: String,
    rested: Instant,
    /// How many `Idle` events are owed for `Close` requests. What comes before them is stale.
    stale: usize,
}

impl std::fmt::Debug for Bridge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Bridge({})", self.name)
    }
}

impl Bridge {
    /// Runs the command, and waits for the far end's hello.
    pub async fn dial(mut command: Command, name: &str) -> Result<Bridge> {
        let (ours, theirs) = UnixStream::pair().doing("make a socket")?;
        let wire =
            ours.set_nonblocking(true).and_then(|()| Wire::new(ours)).doing("watch a socket")?;
        command.stdin(OwnedFd::from(theirs.try_clone().doing("make a socket")?));
        command.stdout(OwnedFd::from(theirs)).stderr(Stdio::piped());
        let program = command.get_program().display().to_string();
        let child = command
            .spawn()
            .map_err(|error| ErrorCode::Link.because(format!("cannot run {program}: {error}")))?;
        drop(command);
        let mut bridge =
            Bridge { wire, child, name: name.to_owned(), rested: Instant::now(), stale: 0 };
        match timeout(LOGIN_WAIT, poll_fn(|cx| bridge.wire.poll_hello(cx))).await {
            Ok(Ok(true)) => Ok(bridge),
            Ok(Err(FrameError::NoHello(text))) => Err(bridge.failure(&format!(
                "its shell printed {text:?} before ptyhost's hello: \
                 remove that banner from the start-up files of a shell that is not interactive"
            ))),
            Ok(_) => Err(bridge.explain_end("cannot be reached").await),
            Err(_) => Err(bridge.failure(&format!("no answer in {LOGIN_WAIT:?}"))),
        }
    }

    fn failure(&self, what: &str) -> Error {
        ErrorCode::Link.because(format!("{}: {what}", self.name))
    }

    async fn explain_end(&mut self, what: &str) -> Error {
        let began = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && began.elapsed() < EXIT_WAIT {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let mut said = Vec::new();
        if let Some(stderr) =
            self.child.stderr.take().filter(|stderr| os::set_nonblocking(stderr).is_ok())
        {
            let _ = stderr.take(MAX_COMPLAINT).read_to_end(&mut said);
        }
        let said = String::from_utf8_lossy(&said);
        let said = said
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>()
            .join("; ");
        let what = match self.child.try_wait().ok().flatten() {
            Some(status) if status.code() == Some(127) => {
                "ptyhost, or the command that reaches it, was not found on its PATH".to_owned()
            }
            Some(status) => format!("{what} ({status})"),
            None => what.to_owned(),
        };
        self.failure(&if said.is_empty() { what } else { format!("{what}: {said}") })
    }

    /// The next event that is more than a sign of life. It is safe to cancel.
    pub async fn answer(&mut self) -> Result<Event> {
        let mut late = false;
        loop {
            let began = Instant::now();
            match timeout(LINK_TIMEOUT, poll_fn(|cx| self.wire.poll_event(cx))).await {
                // This process was not running, so the silence may be its own.
                Err(_)
                    if !std::mem::replace(&mut late, true)
                        && began.elapsed() > LINK_TIMEOUT.mul_f32(1.1) => {}
                Err(_) => {
                    return Err(
                        self.failure(&format!("the link has been silent for {LINK_TIMEOUT:?}"))
                    );
                }
                Ok(event) => match event? {
                    None => return Err(self.explain_end("the link dropped").await),
                    Some(event) if self.is_stale(&event) || event == Event::Relay(()) => {}
                    Some(event) => return Ok(event),
                },
            }
        }
    }

    /// Whether this event belongs to an earlier use of the bridge.
    pub fn is_stale(&mut self, event: &Event) -> bool {
        let stale = self.stale > 0;
        self.stale -= usize::from(stale && *event == Event::Idle(()));
        stale
    }

    /// Ends its current use; `false` if it is of no more.
    pub fn rest(&mut self) -> bool {
        (self.rested, self.stale) = (Instant::now(), self.stale + 1);
        self.wire.send(&Request::Close(())).is_ok()
            && self.wire.poll_flush(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    /// The bridge, if it is likely to still work.
    pub fn wake(mut self) -> Option<Bridge> {
        (self.rested.elapsed() < MAX_IDLE && matches!(self.child.try_wait(), Ok(None)))
            .then_some(self)
    }
}

impl Drop for Bridge {
    /// The command is this process's own child, and only a pipe to the far end.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
