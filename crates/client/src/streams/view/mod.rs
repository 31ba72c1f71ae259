//! Seeing a session as a terminal does: a repaint, then live output.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use ptyhost_protocol::{ClaimId, INPUT_WINDOW, Offset, Size, Theme, ViewOptions};
use ptyhost_system::random_bits;

use crate::link::Link;
use crate::liveness::Patience;
use crate::view_state::ViewState;
use crate::{Result, Session, ViewEvent};

/// An attached viewer. Dropping it detaches, and types nothing.
///
/// What its methods queue is written while [`View::next`] or [`View::flush`] is awaited.
pub struct View {
    link: Link,
    state: ViewState,
    ended: bool,
}

impl Session {
    /// Attaches. The first events are [`ViewEvent::Attached`], the liveness, and a repaint; an
    /// ended session gives its last screen and then its end.
    pub fn view(&self, options: ViewOptions) -> View {
        View {
            link: Link::new(self, Patience::USUAL),
            state: ViewState::new(options),
            ended: false,
        }
    }
}

impl View {
    /// The next event; `None` after the last. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<ViewEvent>> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// [`View::next`], for a caller that polls.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<ViewEvent>>> {
        while !self.ended {
            let _ = self.poll_flush(cx)?;
            if let Some(event) = self.state.events.pop_front() {
                self.ended =
                    matches!(event, ViewEvent::Exit(_) | ViewEvent::Lost | ViewEvent::Detached(_));
                return Poll::Ready(Ok(Some(event)));
            }
            self.state.hear(ready!(self.link.poll_next(cx))?)?;
        }
        Poll::Ready(Ok(None))
    }

    /// Writes what is queued, for a caller that is not ready for more events.
    pub async fn flush(&mut self) -> Result<()> {
        poll_fn(|cx| self.poll_flush(cx)).await
    }

    /// [`View::flush`], for a caller that polls.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Some(request) = self.state.requests.pop_front() {
            self.link.send(request)?;
        }
        self.link.poll_flush(cx).map(Ok)
    }

    /// Queues input. [`ViewEvent::Ack`] gives `number` back once the program has been given it.
    /// A lone Ctrl-C that the terminal takes for an interrupt drops the input before it, as the
    /// terminal itself would.
    pub fn input(&mut self, number: u64, data: impl Into<Bytes>) {
        self.state.input(number, data.into());
    }

    /// Drops all input that the program has not read. [`ViewEvent::Discarded`] names this view's.
    pub fn discard_input(&mut self) {
        self.state.discard(None);
    }

    /// Lets the output of a session from [`Client::start_viewed`](crate::Client::start_viewed)
    /// begin, so call [`View::theme`] first. The session's end then waits for this view.
    pub fn claim(&mut self) {
        self.state.claim(ClaimId(random_bits()));
    }

    /// Whether to go on calling [`View::input`]. `false` is the program's back-pressure.
    pub fn has_room(&self) -> bool {
        self.unacknowledged() < 4 * INPUT_WINDOW
    }

    /// How many bytes of input have not been acknowledged.
    pub fn unacknowledged(&self) -> usize {
        self.state.unacknowledged()
    }

    /// How many bytes the program has been given since the last reconnect. It moves while a long
    /// input is being written, before that has its [`ViewEvent::Ack`].
    pub fn written(&self) -> u64 {
        self.state.written
    }

    /// The numbers of the inputs whose acknowledgement is due. After a detach now, it would be
    /// unknown how much of them the program gets.
    pub fn outstanding(&self) -> Vec<u64> {
        self.state.outstanding()
    }

    /// Writes what is queued and waits until no acknowledgement is due, for a caller that is about
    /// to detach. Events that come meanwhile are dropped.
    pub async fn deliver(&mut self) -> Result<()> {
        while !self.outstanding().is_empty() && self.next().await?.is_some() {}
        self.flush().await
    }

    /// Lets the acknowledgement of a single key wait for the next output, a second at most, which
    /// saves both sides a wake-up.
    pub fn allow_lazy_acks(&mut self) {
        self.state.lazy_acks = true;
    }

    /// The viewer's terminal has this size now. Unless it is read-only, so does the session.
    pub fn resize(&mut self, size: Size) {
        self.state.resize(size);
    }

    /// Tells the host the viewer's colours, with which it answers the program's queries.
    pub fn theme(&mut self, theme: Theme) {
        self.state.theme(theme);
    }

    /// Asks for a fresh repaint.
    pub fn repaint(&mut self) {
        self.state.repaint();
    }

    /// Everything before `offset` is on screen. Once a viewer says this, it is sent little more
    /// than it has shown, and gets repaints in place of a flood that it cannot keep up with.
    pub fn shown(&mut self, offset: Offset) {
        self.state.shown(offset);
    }
}
