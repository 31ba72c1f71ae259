//! `attach --json`: a view for a frontend in any language.

use std::time::Duration;

use bytes::Bytes;
use ptyhost_client::{Error, Result, Session, Theme, View, ViewEvent, ViewOptions};
use tokio::time::{Instant, sleep_until};

use super::messages::{In, Out, VERSION};
use crate::exit_code::{self, ExitCode};
use crate::output::stdout::{StdoutWriter, reader_gone};
use crate::stdin::{bounded_line, read_on_thread};

/// The longest line that a frontend may send.
const MAX_LINE: u64 = 8 << 20;
/// Stdin is not read while this many errors wait for the first repaint, or for a slow frontend.
const MAX_ERRORS: usize = 64;
/// How long a detach waits for the first repaint, and for the program to take more of the earlier
/// input. It is also the longest that stdin is left unread for a program that has stopped reading.
const STALL_WAIT: Duration = Duration::from_secs(2);
/// How long a new session's output waits for its creator's first message, which may be its theme.
const THEME_WAIT: Duration = Duration::from_millis(100);
/// How much input is queued for the program, so that the frontend's messages behind it can be read.
const MAX_QUEUED: usize = 64 << 20;

pub async fn attach(session: &Session, options: ViewOptions, is_creator: bool) -> Result<ExitCode> {
    let stdout = StdoutWriter::open();
    let code = tokio::select! {
        code = relay(session.view(options), is_creator, &stdout) => code,
        () = reader_gone() => Ok(0),
    };
    if let Err(error) = &code {
        let _ = stdout.pieces.send(Out::Error { error: error.into() }.line()).await;
    }
    // A frontend that has stopped reading has detached.
    let _ = stdout.close().await;
    Ok(code.unwrap_or(exit_code::OWN_FAILURE))
}

async fn relay(mut view: View, is_creator: bool, stdout: &StdoutWriter) -> Result<ExitCode> {
    let mut lines = read_on_thread(|stdin| bounded_line(stdin, MAX_LINE));
    // The next line waits here while the frontend is slow to read, so that the frontend's own
    // messages are still taken.
    let mut waiting: Option<Bytes> = None;
    let mut errors = Vec::new();
    // Set once the last line is waiting.
    let mut code = None;
    let mut painted = false;
    // The reason, once a detach has begun.
    let mut leaving = None;
    let mut stall = InputStall::new(&view);
    let mut has_spoken = false;
    let mut theme_by = None;
    loop {
        if is_creator && (has_spoken || theme_by.is_some_and(|by| Instant::now() >= by)) {
            view.claim();
            theme_by = None;
        }
        let is_stalled = stall.has_lasted(&view);
        if waiting.is_none() && painted && !errors.is_empty() {
            waiting = Some(errors.remove(0));
        }
        if waiting.is_none() {
            if let Some(code) = code {
                return Ok(code);
            }
            if let Some(reason) = leaving
                && (is_stalled || (painted && view.unacknowledged() == 0))
            {
                waiting = Some(detach_lines(&view, reason));
                code = Some(0);
            }
        }
        let is_held_up = view.unacknowledged() >= MAX_QUEUED && !is_stalled;
        let takes_input = leaving.is_none() && !is_held_up && errors.len() < MAX_ERRORS;
        let is_blocked = waiting.is_some();
        tokio::select! {
            biased;
            line = lines.recv(), if takes_input => {
                has_spoken = true;
                match line.map(|line| apply_line(line, &mut view)) {
                    Some(Ok(Next::Continue)) => {}
                    Some(Ok(Next::Detach)) => {
                        leaving = Some("the frontend asked");
                        stall = InputStall::new(&view);
                    }
                    None => {
                        leaving = Some("stdin ended");
                        stall = InputStall::new(&view);
                    }
                    Some(Err(message)) => {
                        errors.push(Out::Error { error: (&Error::usage(message)).into() }.line());
                    }
                }
            }
            permit = stdout.pieces.reserve(), if is_blocked => match (permit, waiting.take()) {
                (Ok(permit), Some(line)) => permit.send(line),
                _ => return Ok(0),
            },
            event = next_or_flush(&mut view, is_blocked) => {
                let Some(event) = event? else { return Ok(0) };
                if is_creator && matches!(event, ViewEvent::Attached(_)) {
                    theme_by = Some(Instant::now() + THEME_WAIT);
                }
                painted |= matches!(&event, ViewEvent::Repaint(repaint) if repaint.last);
                code = match &event {
                    ViewEvent::Exit(exit) => Some(exit_code::for_job(Some(exit))),
                    ViewEvent::Lost => Some(exit_code::for_job(None)),
                    ViewEvent::Detached(_) => Some(0),
                    _ => None,
                };
                waiting = event_line(&event);
            }
            () = sleep_until(theme_by.unwrap_or(stall.until)), if theme_by.is_some() => {}
            () = sleep_until(stall.until), if (leaving.is_some() || is_held_up) && !is_blocked => {}
        }
    }
}

/// The last lines of a detach: each input that may not have arrived, then the reason.
fn detach_lines(view: &View, reason: &str) -> Bytes {
    let mut lines = Vec::new();
    for seq in view.outstanding() {
        lines.extend_from_slice(&Out::DeliveryUnknown { seq }.line());
    }
    lines.extend_from_slice(&Out::Detached { reason }.line());
    lines.into()
}

/// Tells when the program has taken no input for a while.
struct InputStall {
    /// The bytes of input that were queued at the last change.
    queued: usize,
    /// The bytes of input that had been written by then.
    written: u64,
    until: Instant,
}

impl InputStall {
    fn new(view: &View) -> InputStall {
        InputStall {
            queued: view.unacknowledged(),
            written: view.written(),
            until: Instant::now() + STALL_WAIT,
        }
    }

    fn has_lasted(&mut self, view: &View) -> bool {
        if view.unacknowledged() != self.queued || view.written() != self.written {
            *self = InputStall::new(view);
        }
        Instant::now() >= self.until
    }
}

async fn next_or_flush(view: &mut View, is_blocked: bool) -> Result<Option<ViewEvent>> {
    if is_blocked {
        view.flush().await?;
        std::future::pending::<()>().await;
    }
    view.next().await
}

/// What the relay does after one of the frontend's lines.
enum Next {
    Continue,
    Detach,
}

/// Carries out one of the frontend's lines.
fn apply_line(
    line: std::result::Result<Vec<u8>, String>,
    view: &mut View,
) -> std::result::Result<Next, String> {
    let line = line?;
    if line.trim_ascii().is_empty() {
        return Ok(Next::Continue);
    }
    let message = serde_json::from_slice(&line).map_err(|error| {
        format!("malformed JSON message: {error:.200}", error = error.to_string())
    })?;
    match message {
        // A single byte is never dropped, so that Ctrl-C still gets through.
        In::Input { seq, data } if data.len() > 1 && view.unacknowledged() >= MAX_QUEUED => {
            return Err(format!(
                "input {seq} was dropped: the program has stopped reading, with {MAX_QUEUED} bytes queued"
            ));
        }
        In::Discard => view.discard_input(),
        In::Input { seq, data } => view.input(seq, data),
        In::Resize(size) => view.resize(size),
        In::Theme { foreground, background } => {
            view.theme(Theme {
                foreground: foreground.map(|c| c.0),
                background: background.map(|c| c.0),
                cell: None,
            });
        }
        In::Repaint => view.repaint(),
        In::Shown { offset } => view.shown(offset),
        In::Detach => return Ok(Next::Detach),
    }
    Ok(Next::Continue)
}

/// `None` for an event that the JSON protocol has no message for.
fn event_line(event: &ViewEvent) -> Option<Bytes> {
    let message = match *event {
        ViewEvent::Repaint(ref repaint) => return Some(Out::repaint(repaint)),
        ViewEvent::Output(ref output) => return Some(Out::output(output)),
        ViewEvent::Attached(ref status) => Out::Hello { version: VERSION, status },
        ViewEvent::Gap(gap) => Out::Gap(gap),
        ViewEvent::Resized(size) => Out::Resized(size),
        ViewEvent::Ack(seq) => Out::Ack { seq },
        ViewEvent::DeliveryUnknown(seq) => Out::DeliveryUnknown { seq },
        ViewEvent::Discarded(seq) => Out::Discarded { seq },
        ViewEvent::Liveness { state, output_since_attach } => {
            Out::Liveness { state, output_since_attach }
        }
        ViewEvent::Refused(ref error) => Out::Error { error: error.into() },
        ViewEvent::Exit(ref exit) => Out::end(Some(exit)),
        ViewEvent::Lost => Out::end(None),
        ViewEvent::Detached(ref reason) => Out::Detached { reason },
        _ => return None,
    };
    Some(message.line())
}
