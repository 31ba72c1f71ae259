//! A script that is running or has run: its output as a stream, or its result as a whole.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ptyhost_protocol::*;
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};

use super::Exec;
use super::output::ExecOutput;
use super::text_stream::TextStream;
use crate::Result;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent, Repeat};
use crate::machine::Machine;
use crate::session::Session;
use crate::streams::ending::impl_stream;
use crate::streams::excerpt::{fetch_raw, fetch_text, output_end};
use crate::streams::logs::LogPiece;
use crate::wire::unexpected;

/// A script that a shell has accepted. Dropping this leaves it running. Until then its output is
/// kept, so a script that prints more than a journal waits for it to be streamed or collected.
///
/// As a stream it gives the script's output as that comes. The stream ends with the script, when that
/// waits for input, or at the timeout, which [`Execution::script`] tells apart.
#[derive(Debug)]
pub struct Execution {
    session: Session,
    link: Link,
    script: Script,
    /// The session was made for this script, and whether an earlier one had its name.
    pub(super) made: Made,
    /// Where the wanted output begins.
    from: Offset,
    text: Option<Box<TextStream>>,
    timeout: Pin<Box<Sleep>>,
    /// The end of the output that has been given, once it is being streamed.
    streamed: Option<Offset>,
    has_ended: bool,
}

impl_stream!(Execution, LogPiece);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Made {
    Earlier,
    Now,
    NowInPlaceOfAnother,
}

impl Execution {
    /// Gives the request to a shell, and waits for the shell to accept it.
    pub(crate) async fn begin(
        machine: &Machine,
        shell: SessionId,
        request: ExecRequest,
        exec: &Exec,
        deadline: Instant,
    ) -> Result<Execution> {
        let address = machine.address(shell);
        let mut link = Link::new(address.clone(), Deadlines::USUAL);
        link.claim(Claimed::Output);
        let script = match link.ask(Request::Exec(request), Repeat::Safe).await? {
            Event::Script(script) => *script,
            other => return Err(unexpected(other)),
        };
        let from = exec
            .from
            .unwrap_or_default()
            .max(script.from)
            .min(script.to.unwrap_or(Offset(u64::MAX)));
        let text = exec.plain.then(|| Box::new(TextStream::new(script.terminal, from)));
        Ok(Execution {
            session: Session::new(address),
            link,
            script,
            made: Made::Earlier,
            from,
            text,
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

    /// Whether the shell is new because the session that had its name has ended. Nothing has
    /// carried over from that.
    pub fn replaces_ended_shell(&self) -> bool {
        self.made == Made::NowInPlaceOfAnother
    }

    /// Acts on one event of the link, and gives it back if it is part of the read.
    fn take(&mut self, event: LinkEvent) -> Result<Option<Event>> {
        match event {
            LinkEvent::Connected => {
                self.link.send(Request::Exec(ExecRequest::collect(self.script.id.clone())))?;
                if let Some(place) = self.streamed {
                    self.subscribe(place)?;
                }
            }
            LinkEvent::Event(Event::Script(script)) => self.script = *script,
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
        let Some(mut text) = self.text.take() else { return self.poll_raw(cx) };
        let item = text.poll_next(cx, |cx| self.poll_raw(cx));
        self.text = Some(text);
        item
    }

    /// The end of the output that the stream has given, to collect the rest from.
    pub fn cursor(&self) -> Offset {
        match &self.text {
            Some(text) => text.cursor(),
            None => self.streamed.unwrap_or(self.from),
        }
    }

    fn poll_raw(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<LogPiece>>> {
        loop {
            let place = self.streamed.unwrap_or(self.from);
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

    /// Waits for its end, a question or the timeout, and gives its result. Output past `max_output`
    /// bytes is cut from the middle.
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
        let from = self.from;
        let to = match self.script.to {
            Some(to) => to.max(from),
            None => output_end(&mut self.link).await?.max(from),
        };
        let excerpt = match self.text {
            Some(_) => fetch_text(&mut self.link, from, to, max_output).await?,
            None => fetch_raw(&mut self.link, from, to, max_output).await?,
        };
        self.link.finish();
        Ok(ExecOutput {
            id: self.script.id,
            session: self.session.id().clone(),
            state: self.script.state,
            code: self.script.code,
            omitted_bytes: excerpt.omitted_bytes,
            output: excerpt.bytes.into(),
            from,
            to: excerpt.to,
            omitted: excerpt.omitted,
            cut_at: excerpt.cut_at,
            cwd: self.script.cwd,
            changed_cwd: self.script.changed_cwd,
            new_shell: self.made != Made::Earlier,
            lost: self.script.lost,
        })
    }
}
