//! The task behind a split view. It carries out the input half's commands, and reads events for the
//! other half: while that has room for them, or while input waits for acknowledgements.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use ptyhost_protocol::{ClaimId, Offset, Size, Theme, ViewOptions};
use ptyhost_system::random_bits;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::attachment::Attachment;
use super::backlog::Backlog;
use super::state::ViewEvent;
use crate::Result;

/// How long the events half may take nothing before output is dropped for the sake of input.
const LAG: Duration = Duration::from_millis(250);

/// What the input half asks for.
pub enum Command {
    Input { number: u64, data: Bytes, room: OwnedSemaphorePermit },
    Discard,
    Resize(Size),
    Theme(Theme),
    Repaint,
    Shown(Offset),
    Claim,
}

/// An input whose fate is not known yet.
struct Pending {
    number: u64,
    /// The `seq` of its last piece.
    seq: u64,
    /// Dropping this makes room for more input.
    _room: OwnedSemaphorePermit,
}

enum Step {
    Command(Option<Command>),
    Event(Option<ViewEvent>),
}

pub struct Driver {
    attachment: Attachment,
    /// `None` once the input half has been dropped.
    commands: Option<mpsc::Receiver<Command>>,
    pending: VecDeque<Pending>,
    /// The number of the last input whose fate is known.
    settled: watch::Sender<u64>,
    backlog: Backlog,
    /// When the events half last took an event.
    taken_at: Instant,
    /// The event that ends the view, which waits for any repaint that is owed.
    last_event: Option<ViewEvent>,
}

type EventSender = mpsc::Sender<Result<ViewEvent>>;

impl Driver {
    pub fn new(
        attachment: Attachment,
        commands: mpsc::Receiver<Command>,
        settled: watch::Sender<u64>,
    ) -> Driver {
        Driver {
            attachment,
            commands: Some(commands),
            pending: VecDeque::new(),
            settled,
            backlog: Backlog::default(),
            taken_at: Instant::now(),
            last_event: None,
        }
    }

    pub async fn run(mut self, events: EventSender) {
        let result = self.drive(&events).await;
        let (mut backlog, last_event, reattach) = self.close();
        let deliver = async {
            send_all(&mut backlog, &events).await;
            if let Some(attachment) = reattach {
                // If the session has been removed meanwhile, the gap is all that can be given.
                let _ = fetch_last_screen(attachment, &mut backlog).await;
            }
            backlog.give_up_repaint();
            send_all(&mut backlog, &events).await;
            if let Some(last) = result.map(|()| last_event).transpose() {
                let _ = events.send(last).await;
            }
        };
        tokio::select! {
            () = deliver => {}
            () = events.closed() => {}
        }
    }

    /// Ends the connection and the input half, neither of which should wait for the last events to
    /// be taken. If the program ended while output was being dropped, it gives a new attachment, which
    /// connects only when it is polled.
    fn close(self) -> (Backlog, Option<ViewEvent>, Option<Attachment>) {
        let has_exited = matches!(self.last_event, Some(ViewEvent::Exit(_) | ViewEvent::Lost));
        let reattach = self.backlog.skipped().filter(|_| has_exited).map(|gap| {
            let options = self.attachment.state.options().clone();
            let options = ViewOptions { resumed: Some(gap.from), ..options.read_only() };
            Attachment::new(self.attachment.address().clone(), options)
        });
        (self.backlog, self.last_event, reattach)
    }

    /// Returns when the view has ended, or both halves have been dropped.
    async fn drive(&mut self, events: &EventSender) -> Result<()> {
        while self.last_event.is_none() {
            let is_abandoned = events.is_closed();
            if is_abandoned {
                self.backlog = Backlog::default();
            }
            let has_input_half =
                self.commands.as_ref().is_some_and(|commands| !commands.is_closed());
            if is_abandoned && !has_input_half {
                break;
            }
            let needs_repaint = self.backlog.take_repaint_request();
            if needs_repaint {
                self.attachment.state.repaint();
            }
            let has_input = self.attachment.state.inputs.oldest_seq().is_some();
            let reads = self.backlog.has_room() || (has_input && self.may_drop_output());
            let awaits_lag = has_input && !reads && !self.backlog.is_at_limit();
            let has_events = !self.backlog.is_empty();
            let lags_at = self.taken_at + LAG;
            tokio::select! {
                Ok(permit) = events.reserve(), if has_events => {
                    self.taken_at = Instant::now();
                    permit.send(Ok(self.backlog.pop().expect("the backlog is not empty")));
                }
                step = poll_fn(|cx| self.poll_step(reads, cx)) => match step? {
                    Step::Command(Some(command)) => self.carry_out(command)?,
                    Step::Command(None) => self.commands = None,
                    Step::Event(Some(event)) => self.take(event),
                    Step::Event(None) => break,
                },
                () = sleep_until(lags_at), if awaits_lag => {}
                () = events.closed(), if !is_abandoned => {}
            }
        }
        Ok(())
    }

    fn may_drop_output(&self) -> bool {
        self.taken_at.elapsed() >= LAG && !self.backlog.is_at_limit()
    }

    fn poll_step(&mut self, reads: bool, cx: &mut Context<'_>) -> Poll<Result<Step>> {
        // Commands come first, so that a flood of output does not hold up a key.
        if let Poll::Ready(command) = self.poll_command(cx)? {
            return Poll::Ready(Ok(Step::Command(command)));
        }
        if !reads {
            return Poll::Pending;
        }
        if let Poll::Ready(event) = self.attachment.poll_event(cx)? {
            return Poll::Ready(Ok(Step::Event(event)));
        }
        // Reading writes too, and may have finished the write for which the commands were waiting.
        self.poll_command(cx).map_ok(Step::Command)
    }

    /// Commands wait while the host does not read its socket, where they would pile up.
    fn poll_command(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Command>>> {
        let flushed = self.attachment.poll_flush(cx)?;
        match &mut self.commands {
            Some(commands) if flushed.is_ready() || commands.is_closed() => {
                commands.poll_recv(cx).map(Ok)
            }
            _ => Poll::Pending,
        }
    }

    fn carry_out(&mut self, command: Command) -> Result<()> {
        let state = &mut self.attachment.state;
        match command {
            Command::Input { number, data, room } => {
                self.catch_up()?;
                self.attachment.state.input(number, data);
                let seq = self.attachment.state.inputs.latest_seq();
                self.pending.push_back(Pending { number, seq, _room: room });
            }
            Command::Discard => state.discard(None),
            Command::Resize(size) => state.resize(size),
            Command::Theme(theme) => state.theme(theme),
            Command::Repaint => state.repaint(),
            Command::Shown(offset) => state.shown(offset),
            Command::Claim => state.claim(ClaimId(random_bits())),
        }
        Ok(())
    }

    /// Reads what has come while the connection was left unread. The connection may have closed
    /// meanwhile, and input that was written to it would be lost.
    fn catch_up(&mut self) -> Result<()> {
        if self.backlog.has_room() || !self.pending.is_empty() {
            return Ok(());
        }
        while self.may_drop_output() {
            let polled = poll_fn(|cx| self.attachment.poll_event(cx)).now_or_never();
            let Some(event) = polled.transpose()?.flatten() else { break };
            self.take(event);
        }
        Ok(())
    }

    fn take(&mut self, event: ViewEvent) {
        let oldest = self.attachment.state.inputs.oldest_seq().unwrap_or(u64::MAX);
        while let Some(input) = self.pending.pop_front_if(|input| input.seq < oldest) {
            self.settled.send_replace(input.number);
        }
        if event.is_last() {
            self.last_event = Some(event);
        } else {
            self.backlog.push(event);
        }
    }
}

async fn send_all(backlog: &mut Backlog, events: &EventSender) {
    while let Some(event) = backlog.pop() {
        let _ = events.send(Ok(event)).await;
    }
}

/// Adds the repaint of an ended session to the backlog.
async fn fetch_last_screen(mut attachment: Attachment, backlog: &mut Backlog) -> Result<()> {
    while let Some(event) = poll_fn(|cx| attachment.poll_event(cx)).await? {
        if let ViewEvent::Repaint(_) = event {
            backlog.push(event);
        }
    }
    Ok(())
}
