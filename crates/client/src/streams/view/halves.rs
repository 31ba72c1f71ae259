//! The two halves of a split view.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use bytes::Bytes;
use ptyhost_protocol::{ErrorCode, INPUT_WINDOW, Offset, Size, Theme};
use tokio::sync::{Semaphore, mpsc, watch};

use super::attachment::Attachment;
use super::driver::{Command, Driver};
use super::input_queue::signal_key;
use super::state::ViewEvent;
use crate::streams::ending::impl_stream;
use crate::{Error, Result};

/// How many bytes of input may be unacknowledged before the next input waits.
const INPUT_ROOM: usize = 4 * INPUT_WINDOW;
/// The least room that an input takes, which bounds the number of short ones.
const MIN_INPUT_COST: usize = 64;
/// Interrupts have this much room of their own, so that they pass input which is waiting for room.
const INTERRUPT_ROOM: usize = 64 * MIN_INPUT_COST;
/// How many commands, and how many events, are on their way between a half and the driver.
const CHANNEL: usize = 8;

/// Starts the driver. With no attachment, the halves are those of a view that has ended.
pub(super) fn split(attachment: Option<Attachment>) -> (ViewInput, ViewEvents) {
    let (commands, command_receiver) = mpsc::channel(CHANNEL);
    let (event_sender, events) = mpsc::channel(CHANNEL);
    let (settled_sender, settled) = watch::channel(0);
    if let Some(attachment) = attachment {
        tokio::spawn(Driver::new(attachment, command_receiver, settled_sender).run(event_sender));
    }
    let input = ViewInput {
        commands,
        room: Arc::new(Semaphore::new(INPUT_ROOM)),
        interrupt_room: Arc::new(Semaphore::new(INTERRUPT_ROOM)),
        latest_number: Arc::default(),
        settled,
    };
    (input, ViewEvents { events, has_ended: false })
}

/// The input half of a [`View`](crate::View). Its clones type into the same view.
///
/// Each method is safe to cancel, and fails with [`ErrorCode::Ended`] once the view has ended.
#[derive(Clone, Debug)]
pub struct ViewInput {
    commands: mpsc::Sender<Command>,
    room: Arc<Semaphore>,
    interrupt_room: Arc<Semaphore>,
    latest_number: Arc<Mutex<u64>>,
    settled: watch::Receiver<u64>,
}

fn view_ended() -> Error {
    ErrorCode::Ended.because("the view has ended")
}

impl ViewInput {
    /// Queues input, and gives the number that its [`ViewEvent::Ack`] will have: 1, then 2, and so on.
    ///
    /// It waits while a mebibyte of earlier input is unacknowledged. A lone Ctrl-C does not wait for
    /// that input, and drops it if the terminal takes the key for an interrupt.
    pub async fn send(&self, data: impl Into<Bytes>) -> Result<u64> {
        let data = data.into();
        let room = match signal_key(&data) {
            Some(_) if data.len() <= MIN_INPUT_COST => &self.interrupt_room,
            _ => &self.room,
        };
        let cost = data.len().clamp(MIN_INPUT_COST, INPUT_ROOM) as u32;
        let room = room.clone().acquire_many_owned(cost).await.map_err(|_| view_ended())?;
        let slot = self.commands.reserve().await.map_err(|_| view_ended())?;
        // The lock is held over the send, so that the inputs of clones are queued in their numbers' order.
        let mut number = self.latest_number();
        *number += 1;
        slot.send(Command::Input { number: *number, data, room });
        Ok(*number)
    }

    /// Waits until the fate of all input so far is known: written to the program or, as the events
    /// then say, discarded, refused or cut off. Await it before dropping the halves.
    pub async fn flush(&self) -> Result<()> {
        let latest = *self.latest_number();
        let mut settled = self.settled.clone();
        settled.wait_for(|&number| number >= latest).await.map(drop).map_err(|_| view_ended())
    }

    /// Drops all input that the program has not read. [`ViewEvent::Discarded`] names this view's.
    pub async fn discard_input(&self) -> Result<()> {
        self.command(Command::Discard).await
    }

    /// The viewer's terminal has this size now. Unless it is read-only, so does the session.
    pub async fn resize(&self, size: Size) -> Result<()> {
        self.command(Command::Resize(size)).await
    }

    /// Tells the host the viewer's colours, with which it answers the program's queries.
    pub async fn theme(&self, theme: Theme) -> Result<()> {
        self.command(Command::Theme(theme)).await
    }

    /// Asks for a fresh repaint.
    pub async fn repaint(&self) -> Result<()> {
        self.command(Command::Repaint).await
    }

    /// Everything before `offset` is on screen, as for [`View::shown`](crate::View::shown).
    pub async fn shown(&self, offset: Offset) -> Result<()> {
        self.command(Command::Shown(offset)).await
    }

    /// Lets a new session's output begin, as [`View::claim`](crate::View::claim) does.
    pub async fn claim(&self) -> Result<()> {
        self.command(Command::Claim).await
    }

    async fn command(&self, command: Command) -> Result<()> {
        self.commands.send(command).await.map_err(|_| view_ended())
    }

    fn latest_number(&self) -> MutexGuard<'_, u64> {
        self.latest_number.lock().expect("nothing panics with the lock")
    }
}

/// The events half of a [`View`](crate::View).
///
/// While it is not polled, a bounded amount of output waits for it. Past that the host is read only
/// for the sake of input, and a [`ViewEvent::Gap`] and a repaint stand in for the output in between.
#[derive(Debug)]
pub struct ViewEvents {
    events: mpsc::Receiver<Result<ViewEvent>>,
    has_ended: bool,
}

impl_stream!(ViewEvents, ViewEvent);

impl ViewEvents {
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<ViewEvent>>> {
        self.events.poll_recv(cx).map(Option::transpose)
    }
}
