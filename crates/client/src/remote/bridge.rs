//! The near end of a link: the command that reaches `ptyhost bridge`, and why it failed.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use ptyhost_protocol::Doing;
use ptyhost_protocol::{ErrorCode, Event, FrameError, Request};
use tokio::time::timeout;

use super::LINK_TIMEOUT;
use super::stderr::Stderr;
use crate::wire::{Handshake, Wire};
use crate::{Error, Result};

/// How long a login may take, with a person typing a passphrase.
const LOGIN_WAIT: Duration = Duration::from_secs(120);
/// How long an unused bridge is trusted to still work.
const MAX_IDLE: Duration = Duration::from_secs(5);
/// How long a command that has closed its output gets to exit and say why.
const EXIT_WAIT: Duration = Duration::from_millis(500);
/// How long the login's messages wait to be shown. Those of a quick failure go into its error.
const MESSAGE_DELAY: Duration = Duration::from_millis(250);

/// What the bridges to one machine have in common.
#[derive(Debug, Default)]
pub struct History {
    /// One has said hello.
    pub reached: AtomicBool,
    /// One has gone silent.
    pub went_silent: AtomicBool,
}

pub struct Bridge {
    pub wire: Wire,
    /// Taken only when the bridge is dropped.
    child: Option<Child>,
    stderr: Stderr,
    /// The command will see the end of its input, and then exit by itself.
    is_answering: bool,
    history: Arc<History>,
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
    /// Runs the command, and waits for the far end's hello. What it says meanwhile goes to `show`.
    pub async fn dial(
        mut command: Command,
        name: &str,
        history: Arc<History>,
        show: fn(&str),
    ) -> Result<Bridge> {
        let (ours, theirs) = UnixStream::pair().doing("make a socket")?;
        let wire =
            ours.set_nonblocking(true).and_then(|()| Wire::new(ours)).doing("watch a socket")?;
        command.stdin(OwnedFd::from(theirs.try_clone().doing("make a socket")?));
        command.stdout(OwnedFd::from(theirs)).stderr(Stdio::piped());
        let program = command.get_program().display().to_string();
        let mut child = command
            .spawn()
            .map_err(|error| ErrorCode::Link.because(format!("cannot run {program}: {error}")))?;
        drop(command);
        let stderr =
            Stderr::read(child.stderr.take().expect("it is piped")).doing("read stderr")?;
        let mut bridge = Bridge {
            wire,
            child: Some(child),
            stderr,
            is_answering: false,
            history,
            name: name.to_owned(),
            rested: Instant::now(),
            stale: 0,
        };
        bridge.await_hello(show).await?;
        bridge.is_answering = true;
        // A banner is shown once, and not again in the middle of a screen at each new dial.
        if !bridge.history.reached.swap(true, Ordering::Relaxed) {
            tokio::task::yield_now().await;
            bridge.show_messages(show);
        }
        Ok(bridge)
    }

    async fn await_hello(&mut self, show: fn(&str)) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < LOGIN_WAIT {
            match timeout(MESSAGE_DELAY, poll_fn(|cx| self.wire.poll_handshake(cx))).await {
                Ok(Ok(Handshake::Greeted)) => return Ok(()),
                Ok(Ok(Handshake::Outdated)) => {
                    self.is_answering = true;
                    return Err(Error::OutdatedPeer { peer: self.name.clone() });
                }
                Ok(Err(FrameError::NoHello(text))) => {
                    return Err(self.failure(&format!(
                        "its shell printed {text:?} before ptyhost's hello: \
                         remove that banner from the start-up files of a shell that is not interactive"
                    )));
                }
                Ok(_) => return Err(self.explain_end("cannot be reached").await),
                Err(_) => self.show_messages(show),
            }
        }
        Err(self.failure(&format!("no answer in {LOGIN_WAIT:?}")))
    }

    fn show_messages(&self, show: fn(&str)) {
        self.stderr.take_unshown().iter().for_each(|line| show(&format!("{}: {line}", self.name)));
    }

    /// The link has gone silent, so the command may never notice that it is no longer wanted.
    pub fn abandon(&mut self) {
        self.is_answering = false;
        self.history.went_silent.store(true, Ordering::Relaxed);
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().ok()?
    }

    fn failure(&self, what: &str) -> Error {
        ErrorCode::Link.because(format!("{}: {what}", self.name))
    }

    async fn explain_end(&mut self, what: &str) -> Error {
        let began = Instant::now();
        while !(self.exit_status().is_some() && self.stderr.is_closed())
            && began.elapsed() < EXIT_WAIT
        {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let said = self.stderr.last_words();
        let what = match self.exit_status() {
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
                    self.abandon();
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
        (self.rested.elapsed() < MAX_IDLE && self.exit_status().is_none()).then_some(self)
    }
}

impl Drop for Bridge {
    /// A command that answers is left to exit at the end of its input: an ssh may be carrying the
    /// user's other connections.
    fn drop(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        if !self.is_answering {
            let _ = child.kill();
        }
        let _ = std::thread::Builder::new().spawn(move || child.wait());
    }
}
