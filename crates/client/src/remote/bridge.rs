//! The near end of a link: the command that reaches `ptyhost bridge`, and why it failed.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use ptyhost_protocol::{Doing, ErrorCode, Event, FrameError, Request};
use tokio::time::timeout;

use super::stderr::Stderr;
use crate::wire::{Handshake, Wire};
use crate::{Error, Result};

/// How long a link may be silent before it is dropped. A bridge says something each second.
pub const LINK_TIMEOUT: Duration = Duration::from_secs(10);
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
pub struct DialHistory {
    /// A bridge has said hello.
    pub reached: AtomicBool,
    /// A bridge has gone silent.
    pub went_silent: AtomicBool,
}

pub struct Bridge {
    pub wire: Wire,
    /// Taken only when the bridge is dropped.
    child: Option<Child>,
    stderr: Stderr,
    /// The command will see the end of its input, and then exit by itself.
    is_answering: bool,
    history: Arc<DialHistory>,
    name: String,
    idle_since: Instant,
    /// How many `Idle` events are owed for `Close` requests. What comes before them is stale.
    closes_unanswered: usize,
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
        history: Arc<DialHistory>,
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
            idle_since: Instant::now(),
            closes_unanswered: 0,
        };
        bridge.await_hello(show).await?;
        bridge.is_answering = true;
        // A banner is shown once, and not again in the middle of a screen at each new dial.
        let was_reached = bridge.history.reached.swap(true, Ordering::Relaxed);
        if !was_reached {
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
        for line in self.stderr.take_unshown() {
            show(&format!("{}: {line}", self.name));
        }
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
        while began.elapsed() < EXIT_WAIT {
            let has_exited = self.exit_status().is_some();
            if has_exited && self.stderr.is_closed() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let said = self.stderr.last_lines();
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
        let mut has_had_second_chance = false;
        loop {
            let began = Instant::now();
            let Ok(event) = timeout(LINK_TIMEOUT, poll_fn(|cx| self.wire.poll_event(cx))).await
            else {
                // A timer that fires late shows that this process was not running, so the silence
                // may be its own.
                let is_late = began.elapsed() > LINK_TIMEOUT.mul_f32(1.1);
                if is_late && !has_had_second_chance {
                    has_had_second_chance = true;
                    continue;
                }
                self.abandon();
                return Err(self.failure(&format!("the link has been silent for {LINK_TIMEOUT:?}")));
            };
            let Some(event) = event? else {
                return Err(self.explain_end("the link dropped").await);
            };
            match self.unless_stale(event) {
                None | Some(Event::Relay(())) => {}
                Some(event) => return Ok(event),
            }
        }
    }

    /// The event, unless it belongs to an earlier use of the bridge.
    pub fn unless_stale(&mut self, event: Event) -> Option<Event> {
        if self.closes_unanswered == 0 {
            return Some(event);
        }
        if event == Event::Idle(()) {
            self.closes_unanswered -= 1;
        }
        None
    }

    /// Ends the bridge's current use, and says whether it can serve another call.
    pub fn end_use(&mut self) -> bool {
        self.idle_since = Instant::now();
        self.closes_unanswered += 1;
        if self.wire.send(&Request::Close(())).is_err() {
            return false;
        }
        self.wire.poll_flush(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    /// The bridge, if it is likely to still work.
    pub fn reuse(mut self) -> Option<Bridge> {
        (self.idle_since.elapsed() < MAX_IDLE && self.exit_status().is_none()).then_some(self)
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
