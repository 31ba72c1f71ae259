//! Seeing a session as a terminal does: a repaint, then live output.

mod attachment;
mod backlog;
mod driver;
pub mod halves;
pub mod input_queue;
pub mod state;

use std::future::poll_fn;
use std::task::{Context, Poll};

use bytes::Bytes;
use ptyhost_protocol::{ClaimId, Offset, Size, Theme, ViewOptions};
use ptyhost_system::random_bits;

use self::attachment::Attachment;
use self::halves::{ViewEvents, ViewInput};
use self::state::ViewEvent;
use super::ending::impl_stream;
use crate::Result;
use crate::machine::Address;

/// An attached viewer, and the stream of its events. Dropping it detaches, and types nothing.
///
/// It has no task of its own: what its methods queue is written while the stream is polled or
/// [`View::flush`] is awaited. [`View::split`] gives input that moves by itself.
#[derive(Debug)]
pub struct View {
    attachment: Attachment,
    has_ended: bool,
}

impl_stream!(View, ViewEvent);

impl View {
    pub(crate) fn new(address: Address, options: ViewOptions) -> View {
        View { attachment: Attachment::new(address, options), has_ended: false }
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<ViewEvent>>> {
        self.attachment.poll_event(cx)
    }

    /// Splits it into input and events, which different tasks can use. A task on the current runtime
    /// then drives the view, so input reaches the program whether or not the events are polled.
    /// The view detaches when both halves have been dropped.
    pub fn split(self) -> (ViewInput, ViewEvents) {
        let is_over = self.has_ended || self.attachment.has_given_last();
        halves::split((!is_over).then_some(self.attachment))
    }

    /// Writes what is queued, for a caller that is not ready for more events.
    pub async fn flush(&mut self) -> Result<()> {
        poll_fn(|cx| self.poll_flush(cx)).await
    }

    /// [`View::flush`], for a caller that polls.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.attachment.poll_flush(cx)
    }

    /// Queues input. [`ViewEvent::Ack`] gives `number` back once the program has been given it.
    /// A lone Ctrl-C that the terminal takes for an interrupt drops the input before it, as the
    /// terminal itself would.
    pub fn input(&mut self, number: u64, data: impl Into<Bytes>) {
        self.attachment.state.input(number, data.into());
    }

    /// Drops all input that the program has not read. [`ViewEvent::Discarded`] names this view's.
    pub fn discard_input(&mut self) {
        self.attachment.state.discard(None);
    }

    /// Lets the output of a session from [`Client::start_viewed`](crate::Client::start_viewed)
    /// begin, so call [`View::theme`] first. The session's end then waits for this view.
    pub fn claim(&mut self) {
        self.attachment.state.claim(ClaimId(random_bits()));
    }

    /// How many bytes of input have not been acknowledged. [`View::input`] queues whatever it is
    /// given, so this is the number to hold a limit against.
    pub fn unacknowledged(&self) -> usize {
        self.attachment.state.inputs.unacknowledged()
    }

    /// How many bytes the program has been given since the last reconnect. It moves while a long
    /// input is being written, before that has its [`ViewEvent::Ack`].
    pub fn written(&self) -> u64 {
        self.attachment.state.written
    }

    /// The numbers of the inputs whose acknowledgement is due. After a detach now, it would be
    /// unknown how much of them the program gets.
    pub fn outstanding(&self) -> Vec<u64> {
        self.attachment.state.inputs.outstanding()
    }

    /// Writes what is queued and waits until no acknowledgement is due, for a caller that is about
    /// to detach. Events that come meanwhile are dropped.
    pub async fn deliver(&mut self) -> Result<()> {
        while !self.outstanding().is_empty() {
            let Some(_) = self.next().await? else { break };
        }
        self.flush().await
    }

    /// Lets the acknowledgement of a single key wait for the next output, a second at most, which
    /// saves both sides a wake-up.
    pub fn allow_lazy_acks(&mut self) {
        self.attachment.state.inputs.allow_lazy_acks();
    }

    /// The viewer's terminal has this size now. Unless it is read-only, so does the session.
    pub fn resize(&mut self, size: Size) {
        self.attachment.state.resize(size);
    }

    /// Tells the host the viewer's colours, with which it answers the program's queries.
    pub fn theme(&mut self, theme: Theme) {
        self.attachment.state.theme(theme);
    }

    /// Asks for a fresh repaint.
    pub fn repaint(&mut self) {
        self.attachment.state.repaint();
    }

    /// Everything before `offset` is on screen. Once a viewer says this, it is sent little more
    /// than it has shown, and gets repaints in place of a flood that it cannot keep up with.
    pub fn shown(&mut self, offset: Offset) {
        self.attachment.state.shown(offset);
    }
}
