//! A viewer's state on its link: what a whole view and a split one both drive.

use std::fmt;
use std::task::{Context, Poll, ready};

use ptyhost_protocol::ViewOptions;

use super::state::{ViewEvent, ViewState};
use crate::Result;
use crate::link::Link;
use crate::link::liveness::Deadlines;
use crate::machine::Address;

pub struct Attachment {
    link: Link,
    pub state: ViewState,
    has_given_last: bool,
}

impl Attachment {
    pub fn new(address: Address, options: ViewOptions) -> Attachment {
        let link = Link::new(address, Deadlines::USUAL);
        Attachment { link, state: ViewState::new(options), has_given_last: false }
    }

    pub fn address(&self) -> &Address {
        self.link.address()
    }

    pub fn has_given_last(&self) -> bool {
        self.has_given_last
    }

    /// Writes what is queued, and reads as far as the next event.
    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<ViewEvent>>> {
        while !self.has_given_last {
            let _ = self.poll_flush(cx)?;
            if let Some(event) = self.state.events.pop_front() {
                self.has_given_last = event.is_last();
                return Poll::Ready(Ok(Some(event)));
            }
            let event = ready!(self.link.poll_next(cx))?;
            self.state.handle(event)?;
        }
        Poll::Ready(Ok(None))
    }

    /// Writes what is queued, and reads nothing.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while let Some(request) = self.state.requests.pop_front() {
            self.link.send(request)?;
        }
        self.link.poll_flush(cx).map(Ok)
    }
}

/// The state is left out, because it holds what was typed.
impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attachment").field("link", &self.link).finish_non_exhaustive()
    }
}
