//! Attaching a real terminal. It is transparent: no status bar and no alternate screen of ours,
//! so the user's own scrollback, search and selection work.

use std::future::poll_fn;
use std::io::IsTerminal;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use futures_util::StreamExt;
use nix::sys::signal::Signal::{self, *};
use ptyhost_client::{
    Exit, Key, Liveness, Offset, Result, Session, State, View, ViewEvent, ViewOptions,
};
use ptyhost_protocol::AGENT_VARIABLE;
use ptyhost_screen::KeyScanner;
use tokio::time::Sleep;

use super::tty::Tty;
use crate::output::ending::describe_end;
use crate::output::listing::fit_width;
use crate::output::print;
use crate::signals::Signals;

/// How long leaving waits for the terminal's answers to the probe, which would otherwise be typed
/// at the user's prompt.
const REPLY_WAIT: Duration = Duration::from_millis(100);
/// For how long after the probe its answers are expected.
const REPLIES_EXPECTED: Duration = Duration::from_secs(2);
/// How long a detach waits for what was typed before it to be sent.
const FLUSH_WAIT: Duration = Duration::from_millis(200);
/// How much is typed ahead for a host or a program that is not taking it. The rest is dropped,
/// and the user told: reading on is what keeps the detach key working.
const MAX_TYPED_AHEAD: usize = 64 << 20;
/// How long a new session's output waits for a terminal that does not answer the probe.
const THEME_WAIT: Duration = Duration::from_millis(300);
const CTRL_C: u8 = 0x03;

/// What this terminal is to a session.
#[derive(Clone, Copy)]
pub struct Role {
    /// The key that detaches.
    pub key: Option<Key>,
    /// This command created the session, whose output is held back until this terminal claims it.
    pub is_creator: bool,
    /// `false` if the terminal is only a keyboard: the caller then prints the output, and handles
    /// the signals that end a command.
    pub shows_output: bool,
}

/// Why an attach is over.
pub enum Outcome {
    Detached(String),
    Signal(Signal),
    /// `None` for a session that was lost.
    Ended(Option<Box<Exit>>),
    /// The session had ended before the attach, and nothing was shown.
    AlreadyEnded(Option<Box<Exit>>),
}

impl Outcome {
    pub fn describe(&self, session: &Session) -> String {
        let id = session.id();
        match self {
            Outcome::Detached(reason) => format!("{reason}; session {id} goes on"),
            Outcome::Signal(signal) => format!("detached by {signal}; session {id} goes on"),
            Outcome::Ended(exit) | Outcome::AlreadyEnded(exit) => {
                format!("session {id}: {}", describe_end(exit.as_deref()))
            }
        }
    }
}

struct Viewer {
    tty: Tty,
    view: View,
    signals: Signals,
    scanner: KeyScanner,
    role: Role,
    /// Fires when a session's creator stops waiting for the terminal's colours. `None` when no such
    /// wait is running.
    theme_wait: Option<Pin<Box<Sleep>>>,
    /// When the scanner is to release an unfinished sequence.
    release_timer: Option<Pin<Box<Sleep>>>,
    typed: BytesMut,
    read_only: bool,
    /// The session has the size that was asked for, whatever this terminal's is.
    keeps_size: bool,
    /// See [`Tty::make_raw`].
    newlines: bool,
    /// The session has no terminal.
    session_has_no_tty: bool,
    probed_at: Option<Instant>,
    painted: bool,
    /// The offset that the terminal will have shown once its queue is written.
    queued_offset: Option<Offset>,
    /// Output is dropped until the repaint that has been asked for.
    skipping: bool,
    /// A notice of ours is on the screen.
    notice_shown: bool,
    /// A note to print on stderr after leaving.
    remark: Option<String>,
}

/// Shows a session on this terminal until the session ends or the terminal detaches.
pub async fn attach_terminal(
    session: &Session,
    options: ViewOptions,
    role: Role,
) -> Result<Outcome> {
    let leaving = if role.shows_output { &[SIGTERM, SIGHUP, SIGINT, SIGQUIT][..] } else { &[] };
    let signals = Signals::catch(&[leaving, &[SIGWINCH, SIGTSTP, SIGCONT]].concat())?;
    let tty = Tty::open()?;
    // A pager that the output is piped to expects its line feeds to return the carriage.
    let newlines = !role.shows_output && !std::io::stdout().is_terminal();
    if newlines {
        let _ = tty.make_raw(true);
    }
    let inside = match &tty.path {
        Some(path) => session.check_terminal(path).await?,
        None => None,
    };
    let agent = std::env::var_os(AGENT_VARIABLE).filter(|_| !session.is_remote());
    let keeps_size = !role.shows_output && options.size.is_some();
    let size = if keeps_size { options.size } else { tty.size().or(options.size) };
    let read_only = options.read_only;
    let mut view =
        session.view(ViewOptions { size, keeps_scrollback: true, agent, inside, ..options });
    view.allow_lazy_acks();
    let mut viewer = Viewer {
        tty,
        view,
        signals,
        scanner: KeyScanner::new(role.key),
        role,
        theme_wait: None,
        keeps_size,
        newlines,
        release_timer: None,
        typed: BytesMut::new(),
        read_only,
        session_has_no_tty: false,
        probed_at: None,
        painted: false,
        queued_offset: None,
        skipping: false,
        notice_shown: false,
        remark: None,
    };
    let outcome = tokio::task::unconstrained(poll_fn(|cx| viewer.poll(cx))).await;
    viewer.finish(matches!(outcome, Ok(Outcome::Ended(_)))).await;
    outcome
}

impl Viewer {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Outcome>> {
        if let Some(outcome) = self.take_keys(cx) {
            return Poll::Ready(Ok(outcome));
        }
        if let Some(outcome) = self.take_signals(cx) {
            return Poll::Ready(Ok(outcome));
        }
        if let Some(wait) = &mut self.theme_wait {
            let is_over = !self.scanner.awaits_replies() || wait.as_mut().poll(cx).is_ready();
            if is_over {
                self.theme_wait = None;
                self.view.claim();
            }
        }
        // A few events a poll, so that the runtime gets to see keys during a flood.
        for _ in 0..4 {
            let flushed = self.tty.poll_flush(cx);
            if let Poll::Ready(Err(_)) = flushed {
                return Poll::Ready(Ok(Outcome::Signal(SIGHUP)));
            }
            if flushed.is_pending() {
                let _ = self.view.poll_flush(cx)?;
                return Poll::Pending;
            }
            if let Some(offset) = self.queued_offset.take() {
                self.view.shown(offset);
            }
            let Some(event) = ready!(self.view.poll_next_unpin(cx)).transpose()? else { continue };
            if let Some(outcome) = self.take_event(event, cx) {
                return Poll::Ready(Ok(outcome));
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn take_keys(&mut self, cx: &mut Context<'_>) -> Option<Outcome> {
        let due = self
            .release_timer
            .as_mut()
            .is_some_and(|release_timer| release_timer.as_mut().poll(cx).is_ready());
        match self.tty.poll_read(cx, &mut self.typed) {
            Poll::Ready(false) => return Some(Outcome::Signal(SIGHUP)),
            Poll::Pending if !due => return None,
            _ => {}
        }
        let mut keys = Vec::new();
        let scanned = self.scanner.scan(&self.typed, Instant::now(), &mut keys);
        self.typed.clear();
        self.release_timer =
            self.scanner.deadline().map(|at| Box::pin(tokio::time::sleep_until(at.into())));
        if self.release_timer.is_some() {
            cx.waker().wake_by_ref();
        }
        if let Some(theme) = scanned.theme {
            self.view.theme(theme);
        }
        // A terminal that is only a keyboard has no detach key. While the host does not answer,
        // Ctrl-C cannot reach the job, so it leaves instead.
        if !self.role.shows_output && self.notice_shown && keys.contains(&CTRL_C) {
            return Some(Outcome::Signal(SIGINT));
        }
        if !keys.is_empty() && !self.read_only {
            self.type_keys(keys);
        }
        scanned.detach.then(|| Outcome::Detached("detached".to_owned()))
    }

    fn type_keys(&mut self, mut keys: Vec<u8>) {
        if self.session_has_no_tty {
            // With no terminal to translate Enter, each CR or CRLF becomes a line feed here.
            keys.dedup_by(|next, last| *last == b'\r' && *next == b'\n');
            for key in &mut keys {
                if *key == b'\r' {
                    *key = b'\n';
                }
            }
        }
        if self.view.unacknowledged() > MAX_TYPED_AHEAD {
            self.remark =
                Some("some input was dropped, because the program was not reading".to_owned());
            return;
        }
        let interrupts = keys == [CTRL_C];
        self.view.input(0, keys);
        // Whoever interrupts a flood does not want to sit through what is still on its way.
        if interrupts && self.tty.is_behind() && !self.skipping {
            self.skipping = true;
            self.tty.undo();
            self.view.repaint();
        }
    }

    fn take_signals(&mut self, cx: &mut Context<'_>) -> Option<Outcome> {
        while let Some(signal) = self.signals.poll_next(cx) {
            match signal {
                SIGWINCH => self.send_size(),
                SIGTSTP => {
                    self.tty.leave();
                    self.skipping = true;
                    let _ = nix::sys::signal::raise(SIGSTOP);
                }
                // While this process was stopped, a shell may have changed the terminal's settings
                // and screen.
                SIGCONT => {
                    let _ = self.tty.make_raw(self.newlines);
                    self.send_size();
                    self.view.repaint();
                }
                signal => return Some(Outcome::Signal(signal)),
            }
        }
        None
    }

    fn send_size(&mut self) {
        if !self.keeps_size
            && let Some(size) = self.tty.size()
        {
            self.view.resize(size);
        }
    }

    fn take_event(&mut self, event: ViewEvent, cx: &mut Context<'_>) -> Option<Outcome> {
        match event {
            ViewEvent::Attached(status) if status.state != State::Running => {
                return Some(Outcome::AlreadyEnded(status.exit.map(Box::new)));
            }
            ViewEvent::Attached(status) if !status.tty => {
                self.session_has_no_tty = true;
                self.newlines = true;
                let _ = self.tty.make_raw(true);
            }
            // A terminal that is only a keyboard reports just this first repaint as shown. The
            // server takes it for a viewer that lags, and soon sends it next to no output.
            ViewEvent::Repaint(repaint) if !self.role.shows_output && self.probed_at.is_none() => {
                self.probe(cx);
                self.view.shown(repaint.offset);
            }
            ViewEvent::Repaint(_) | ViewEvent::Output(_) if !self.role.shows_output => {}
            ViewEvent::Liveness { state, .. } if !self.role.shows_output => {
                let is_cut_off = matches!(state, Liveness::Unknown | Liveness::Unresponsive);
                if is_cut_off && !self.notice_shown {
                    self.tty.queue(b"\r\nptyhost: the host does not answer; waiting for it (Ctrl-C leaves)\r\n");
                }
                self.notice_shown = is_cut_off;
            }
            ViewEvent::Repaint(repaint) => {
                if repaint.first {
                    self.begin_repaint();
                    self.probe(cx);
                }
                if !self.skipping {
                    self.tty.queue(&repaint.data);
                    self.queued_offset = repaint.last.then_some(repaint.offset);
                }
            }
            ViewEvent::Output(output) if !self.skipping => {
                self.tty.queue(&output.data);
                self.queued_offset = Some(output.end());
            }
            ViewEvent::Liveness { state: Liveness::Unresponsive, .. } => {
                self.notice("the host is unresponsive; waiting for it")
            }
            ViewEvent::Liveness { state: Liveness::Unknown, .. } => {
                self.notice("the link dropped; reconnecting")
            }
            ViewEvent::Liveness { .. } if self.notice_shown => self.view.repaint(),
            ViewEvent::DeliveryUnknown(_) => {
                self.remark = Some(
                    "the connection broke while you typed, so some keys may not have arrived"
                        .to_owned(),
                );
            }
            ViewEvent::Refused(error) => self.remark = Some(error.to_string()),
            ViewEvent::Exit(exit) => return Some(Outcome::Ended(Some(exit))),
            ViewEvent::Lost => return Some(Outcome::Ended(None)),
            ViewEvent::Detached(reason) => return Some(Outcome::Detached(reason)),
            _ => {}
        }
        None
    }

    fn begin_repaint(&mut self) {
        self.tty.undo();
        self.skipping = false;
        self.notice_shown = false;
        if !self.painted {
            self.painted = true;
            // What the user had on screen goes into the scrollback, instead of being painted over.
            let rows = self.tty.size().map_or(1, |size| size.rows);
            self.tty.queue(&b"\n".repeat(usize::from(rows) - 1));
        }
    }

    /// Asks the terminal for its colours, once.
    fn probe(&mut self, cx: &mut Context<'_>) {
        if self.probed_at.is_some() {
            return;
        }
        self.tty.queue(KeyScanner::PROBE);
        self.probed_at = Some(Instant::now());
        if self.role.is_creator {
            self.theme_wait = Some(Box::pin(tokio::time::sleep(THEME_WAIT)));
            cx.waker().wake_by_ref();
        }
    }

    /// Writes a notice over the screen's last row. The next repaint removes it.
    fn notice(&mut self, text: &str) {
        let hint = self.role.key.map(|key| format!(" ({key} detaches)")).unwrap_or_default();
        let columns = self.tty.size().map_or(80, |size| usize::from(size.cols) - 1);
        let text = fit_width(&format!("ptyhost: {text}{hint}"), columns);
        let place = if self.painted { "\x1b[9999;1H" } else { "\r" };
        self.tty.queue(
            format!("\x18\x1b[?2026l\x1b7\x1b[?6l\x1b(B{place}\x1b[0;7m{text}\x1b[m\x1b[K\x1b8")
                .as_bytes(),
        );
        self.notice_shown = self.painted;
    }

    async fn finish(mut self, ended: bool) {
        if self.role.is_creator {
            self.view.claim();
        }
        let delivery = tokio::time::timeout(FLUSH_WAIT, self.view.deliver()).await;
        if delivery.is_err() {
            self.remark =
                Some("some of what you typed may not have reached the program".to_owned());
        }
        drop(self.view);
        let expects_replies = self.probed_at.is_some_and(|at| at.elapsed() < REPLIES_EXPECTED);
        let swallow = poll_fn(|cx| {
            while expects_replies && self.scanner.awaits_replies() {
                let is_open = ready!(self.tty.poll_read(cx, &mut self.typed));
                if !is_open {
                    break;
                }
                self.scanner.scan(&self.typed.split(), Instant::now(), &mut Vec::new());
            }
            Poll::Ready(())
        });
        let _ = tokio::time::timeout(REPLY_WAIT, swallow).await;
        drop(self.tty);
        if self.painted {
            // A running program may have drawn below its cursor, where the user's prompt will be.
            let fresh_line = if ended { "\r\n" } else { "\r\n\x1b[J" };
            let _ = print::write_all(std::io::stdout(), fresh_line.as_bytes());
        }
        if let Some(remark) = self.remark {
            print::note(remark);
        }
    }
}
