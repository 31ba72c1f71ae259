//! Reading a session's exact bytes.

use ptyhost_protocol::*;

use crate::link::{Heard, Link};
use crate::liveness::Patience;
use crate::wire::unexpected;
use crate::{Error, Result, Session};

/// What a [`Reader`] gives.
#[derive(Clone, Debug, PartialEq)]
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
pub struct Reader {
    link: Option<Link>,
    read: Read,
}

/// One read, over a link that its owner lends it.
pub(crate) struct Read {
    /// What to ask for now, which moves on as output comes.
    options: ReadOptions,
    /// Where a read that does not follow ends, once that is known.
    until: Option<Offset>,
    began: bool,
}

impl Session {
    /// Reads exact output. An offset past its end is an error. The session cannot be removed
    /// before a lossless reader has finished or is dropped.
    pub fn read(&self, options: ReadOptions) -> Reader {
        self.read_claiming(options, Claimed::Output)
    }

    /// The same, with what a lossless read is for.
    pub(crate) fn read_claiming(&self, options: ReadOptions, to: Claimed) -> Reader {
        let mut link = Link::new(self, Patience::USUAL);
        if options.lossless {
            link.claim(to);
        }
        Reader { read: Read::begin(options, &mut link), link: Some(link) }
    }
}

impl Reader {
    /// The next event. It is safe to cancel.
    pub async fn next(&mut self) -> Result<ReadEvent> {
        let Some(link) = &mut self.link else { return Ok(ReadEvent::End(None)) };
        let event = self.read.next(link).await?;
        if let ReadEvent::End(_) = event {
            self.link.take().into_iter().for_each(Link::finish);
        }
        Ok(event)
    }
}

impl Read {
    pub fn begin(options: ReadOptions, link: &mut Link) -> Read {
        // A link that is not connected yet is asked when it is.
        let _ = link.send(Request::Read(options));
        Read { options, until: None, began: false }
    }

    pub async fn next(&mut self, link: &mut Link) -> Result<ReadEvent> {
        let follows = self.options.until == ReadUntil::Exit;
        let (event, place) = loop {
            let event = match link.next().await? {
                Heard::Event(event) => event,
                Heard::Connected => {
                    link.send(Request::Read(self.options))?;
                    continue;
                }
                Heard::Disconnected => continue,
                Heard::Liveness(liveness) => match link.failure(liveness) {
                    Some(error) if !follows => return Err(error),
                    _ => return Ok(ReadEvent::Liveness(liveness)),
                },
            };
            match event {
                Event::Reading(_) if self.began => {}
                // The end of a script that was asked for on the same link.
                Event::Script(_) => {}
                Event::Reading(Extent { from, end, .. }) if from > end => {
                    return Err(Error::usage(format!(
                        "offset {from} is past the end of the output, at {end}"
                    )));
                }
                Event::Reading(extent) => {
                    self.began = true;
                    self.until =
                        (!follows).then(|| self.options.until.end(extent.from, extent.end));
                    break (ReadEvent::Began(extent), extent.from);
                }
                Event::Output(output) => break (ReadEvent::Output(output.clone()), output.end()),
                Event::Gap(gap) => break (ReadEvent::Gap(gap), gap.to),
                Event::Done(()) => return Ok(ReadEvent::End(None)),
                Event::Exit(exit) => return Ok(ReadEvent::End(Some(exit))),
                other => return Err(unexpected(other)),
            }
        };
        link.confirm(place);
        self.options.from = ReadFrom::Offset(place);
        if let Some(until) = self.until {
            self.options.until = ReadUntil::Bytes(until.since(place));
        }
        Ok(event)
    }
}
