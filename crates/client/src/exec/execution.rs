//! A script that is running or has run: its output as a stream, or its result as a whole.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ptyhost_protocol::*;
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};

use super::output::{ExecOutput, fetch_excerpt, output_end};
use crate::Result;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent, Repeat};
use crate::machine::Machine;
use crate::session::Session;
use crate::streams::ending::impl_stream;
use crate::streams::logs::LogPiece;
use crate::wire::unexpected;

/// A script that a shell has accepted. Dropping this leaves it running. Until then its output is
/// kept, so a script that prints more than a journal waits for it to be streamed or collected.
///
/// As a stream it gives the script's exact output as that comes. The stream ends with the script or
/// at the timeout, which [`Execution::script`] tells apart.
#[derive(Debug)]
pub struct Execution {
    session: Session,
    link: Link,
    script: Script,
    new_shell: bool,
    timeout: Pin<Box<Sleep>>,
    /// The end of the output that has been given, once it is being streamed.
    streamed: Option<Offset>,
    has_ended: bool,
}

impl_stream!(Execution, LogPiece);

impl Execution {
    /// Gives the request to a shell, and waits for the shell to accept it.
    pub(crate) async fn begin(
        machine: &Machine,
        shell: Started,
        request: &ExecRequest,
        deadline: Instant,
    ) -> Result<Execution> {
        let address = machine.address(shell.id);
        let mut link = Link::new(address.clone(), Deadlines::USUAL);
        link.claim(Claimed::Output);
        let script = match link.ask(Request::Exec(request.clone()), Repeat::Safe).await? {
            Event::Script(script) => script,
            other => return Err(unexpected(other)),
        };
        Ok(Execution {
            session: Session::new(address),
            link,
            script,
            new_shell: shell.created,
            timeout: Box::pin(sleep_until(deadline)),
            streamed: None,
            has_ended: false,
        })
    }

    /// The script as it stands.
    pub fn script(&self) -> &Script {
        &self.script
    }

    /// The shell.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Acts on one event of the link, and gives it back if it is part of the read.
    fn take(&mut self, event: LinkEvent) -> Result<Option<Event>> {
        match event {
            LinkEvent::Connected => {
                let Script { id, keyed, .. } = self.script.clone();
                self.link.send(Request::Exec(ExecRequest { id, keyed, script: None }))?;
                if let Some(place) = self.streamed {
                    self.subscribe(place)?;
                }
            }
            LinkEvent::Event(Event::Script(script)) => self.script = script,
            LinkEvent::Event(Event::Refused(error)) => return Err(error),
            LinkEvent::Event(event) => return Ok(Some(event)),
            LinkEvent::Disconnected | LinkEvent::Liveness(_) => {}
        }
        Ok(None)
    }

    /// Asks for the output on the connection that tells of the script's end, so that the news of
    /// the end comes before any output of a later script.
    fn subscribe(&mut self, from: Offset) -> Result<()> {
        self.streamed = Some(from);
        let read = ReadOptions::default().from(from).lossless();
        let read = match self.script.to {
            Some(to) => read.max_bytes(to.since(from)),
            None => read.follow(),
        };
        self.link.send(Request::Read(read))
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<LogPiece>>> {
        loop {
            let place = self.streamed.unwrap_or(self.script.from);
            if self.script.to.is_some_and(|to| place >= to) {
                return Poll::Ready(Ok(None));
            }
            if self.streamed.is_none() {
                self.subscribe(place)?;
            }
            // The timeout is for the script, and does not cut short the output of one that has ended.
            if self.script.to.is_none() {
                let timer = self.timeout.as_mut().poll(cx);
                if timer.is_ready() || Instant::now() >= self.timeout.deadline() {
                    return Poll::Ready(Ok(None));
                }
            }
            let event = ready!(self.link.poll_next(cx))?;
            let event = self.take(event)?;
            let to = self.script.to.unwrap_or(Offset(u64::MAX));
            match event {
                Some(Event::Output(mut output)) => {
                    output.data.truncate(to.since(output.offset) as usize);
                    self.advance_to(output.end());
                    return Poll::Ready(Ok(Some(LogPiece::Data(output.data))));
                }
                Some(Event::Gap(gap)) => {
                    self.advance_to(gap.to);
                    let gap = Gap { to: gap.to.min(to), ..gap };
                    return Poll::Ready(Ok(Some(LogPiece::Gap(gap))));
                }
                _ => {}
            }
        }
    }

    fn advance_to(&mut self, place: Offset) {
        self.streamed = Some(place);
        self.link.confirm(place);
    }

    /// Waits for its end or the timeout, and gives its result. Output past `max_output` bytes is
    /// cut from the middle.
    pub async fn collect(mut self, max_output: u64) -> Result<ExecOutput> {
        if self.streamed.is_some() {
            // A connection serves one read at a time, and the stream's may not be over.
            self.link = Link::new(self.link.address().clone(), Deadlines::USUAL);
            self.streamed = None;
        }
        self.link.claim(Claimed::Result);
        while self.script.state == ScriptState::Running {
            let Ok(event) = timeout_at(self.timeout.deadline(), self.link.next()).await else {
                break;
            };
            self.take(event?)?;
        }
        let from = self.script.from;
        let to = match self.script.to {
            Some(to) => to,
            None => output_end(&mut self.link).await?.max(from),
        };
        let excerpt = fetch_excerpt(&mut self.link, from, to, max_output).await?;
        self.link.finish();
        Ok(ExecOutput {
            id: self.script.id,
            session: self.session.id().clone(),
            state: self.script.state,
            code: self.script.code,
            omitted_bytes: to.since(from) - excerpt.bytes.len() as u64,
            output: excerpt.bytes.into(),
            from,
            to,
            omitted: excerpt.omitted,
            cut_at: excerpt.cut_at,
            cwd: self.script.cwd,
            new_shell: self.new_shell,
        })
    }
}
