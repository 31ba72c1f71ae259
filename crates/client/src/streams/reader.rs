//! Reading a session's exact bytes.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use ptyhost_protocol::*;

use super::ending::impl_stream;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent};
use crate::machine::Address;
use crate::wire::unexpected;
use crate::{Error, Result};

/// What a [`Reader`] gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ReadEvent {
    /// The read has begun. It comes once, before any output.
    Began(Extent),
    /// The next bytes.
    Output(Output),
    /// Bytes that the journal no longer has.
    Gap(Gap),
    /// The judgement of the host has changed. A reader that follows waits it out.
    Liveness(Liveness),
    /// The last event. A reader that follows gets the program's end, unless the session is lost.
    End(Option<Box<Exit>>),
}

/// A stream of exact output that resumes by itself after a reconnect.
#[derive(Debug)]
pub struct Reader {
    /// `None` once the read has ended, so that the host need not stay for it.
    link: Option<Link>,
    read: ReadState,
    has_ended: bool,
}

impl_stream!(Reader, ReadEvent);

impl Reader {
    /// `purpose` is what a lossless read claims the host for.
    pub(crate) fn new(address: Address, options: ReadOptions, purpose: Claimed) -> Reader {
        let mut link = Link::new(address, Deadlines::USUAL);
        if options.lossless {
            link.claim(purpose);
        }
        let read = ReadState::begin(options, &mut link);
        Reader { link: Some(link), read, has_ended: false }
    }

    /// Also asks for what plain text needs, which [`Reader::layout`] has once the read has begun.
    pub(crate) fn for_text(mut self) -> Reader {
        self.read.wants_layout = true;
        self
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.read.layout
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<ReadEvent>>> {
        let Some(link) = &mut self.link else { return Poll::Ready(Ok(None)) };
        let event = ready!(self.read.poll_next(link, cx))?;
        if let ReadEvent::End(_) = event {
            self.release_link();
        }
        Poll::Ready(Ok(Some(event)))
    }

    fn release_link(&mut self) {
        if let Some(link) = self.link.take() {
            link.finish();
        }
    }
}

/// One read, over a link that its owner lends it.
#[derive(Debug)]
pub struct ReadState {
    /// What to ask for after a reconnect, which moves on as output comes.
    options: ReadOptions,
    /// Where a read that does not follow ends, once that is known.
    until: Option<Offset>,
    has_begun: bool,
    wants_layout: bool,
    pub layout: Layout,
}

impl ReadState {
    pub fn begin(options: ReadOptions, link: &mut Link) -> ReadState {
        // A link that is not connected yet is asked when it is.
        let _ = link.send(Request::Read(options));
        ReadState {
            options,
            until: None,
            has_begun: false,
            wants_layout: false,
            layout: Layout::default(),
        }
    }

    /// The same, and [`ReadState::layout`] is known before any output.
    pub fn begin_for_text(options: ReadOptions, link: &mut Link) -> ReadState {
        let _ = link.send(Request::Layout(()));
        ReadState { wants_layout: true, ..ReadState::begin(options, link) }
    }

    pub async fn next(&mut self, link: &mut Link) -> Result<ReadEvent> {
        poll_fn(|cx| self.poll_next(link, cx)).await
    }

    fn poll_next(&mut self, link: &mut Link, cx: &mut Context<'_>) -> Poll<Result<ReadEvent>> {
        loop {
            match ready!(link.poll_next(cx))? {
                LinkEvent::Connected => {
                    if self.wants_layout {
                        link.send(Request::Layout(()))?;
                    }
                    link.send(Request::Read(self.options))?;
                }
                LinkEvent::Event(Event::Layout(layout)) => self.layout = layout,
                LinkEvent::Disconnected => {}
                LinkEvent::Liveness(liveness) => {
                    return Poll::Ready(match link.failure(liveness) {
                        Some(error) if !self.follows() => Err(error),
                        _ => Ok(ReadEvent::Liveness(liveness)),
                    });
                }
                // The extent comes again after a reconnect.
                LinkEvent::Event(Event::Reading(_)) if self.has_begun => {}
                // The end of a script that was asked for on the same link.
                LinkEvent::Event(Event::Script(_)) => {}
                LinkEvent::Event(event) => return Poll::Ready(self.take(event, link)),
            }
        }
    }

    fn follows(&self) -> bool {
        self.options.until == ReadUntil::Exit
    }

    fn take(&mut self, event: Event, link: &mut Link) -> Result<ReadEvent> {
        match event {
            Event::Reading(Extent { from, end, .. }) if from > end => {
                Err(Error::usage(format!("offset {from} is past the end of the output, at {end}")))
            }
            Event::Reading(extent) => {
                self.has_begun = true;
                if !self.follows() {
                    self.until = Some(self.options.until.end(extent.from, extent.end));
                }
                self.advance_to(extent.from, link);
                Ok(ReadEvent::Began(extent))
            }
            Event::Output(output) => {
                self.advance_to(output.end(), link);
                Ok(ReadEvent::Output(output))
            }
            Event::Gap(gap) => {
                self.advance_to(gap.to, link);
                Ok(ReadEvent::Gap(gap))
            }
            Event::Done(()) => Ok(ReadEvent::End(None)),
            Event::Exit(exit) => Ok(ReadEvent::End(Some(exit))),
            other => Err(unexpected(other)),
        }
    }

    fn advance_to(&mut self, place: Offset, link: &mut Link) {
        link.confirm(place);
        self.options.from = ReadFrom::Offset(place);
        if let Some(until) = self.until {
            self.options.until = ReadUntil::Bytes(until.since(place));
        }
    }
}
