//! `run`: a job whose life does not depend on this command's.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};

use bytes::Bytes;
use clap::Args;
use nix::sys::signal::Signal;
use ptyhost_client::protocol::{ReadFrom, ReadOptions, ReadUntil, Stdin};
use ptyhost_client::terminal::{QueryFilter, is_ignored};
use ptyhost_client::{
    Error, ErrorCode, Exit, Kind, Liveness, Name, Offset, ReadEvent, Result, Session, Spec, Typed,
    ViewOptions,
};
use tokio::signal::unix::{self, SignalKind};

use super::{Code, Context, after_gaps, explain_end, job_code};
use crate::attach::messages::Out;
use crate::attach::{Manner, attach_terminal};
use crate::options::Options;
use crate::outlet::{Outlet, inlet};
use crate::print;

#[derive(Args)]
pub struct Run {
    /// A name to find it by
    #[arg(long)]
    name: Option<Name>,
    /// Give the job a terminal, and this one's keys
    #[arg(long, conflicts_with = "no_tty")]
    tty: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

/// Signals that this process catches. One that its launcher ignores, as `nohup` does, stays so.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn catch(signals: &[Signal]) -> Result<Signals> {
        let wanted = signals.iter().filter(|&&signal| !is_ignored(signal));
        let caught =
            wanted.map(|&signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?)));
        caught
            .collect::<std::io::Result<_>>()
            .map(Signals)
            .map_err(|error| Error::failed("catch signals", error))
    }

    pub fn poll_next(&mut self, cx: &mut std::task::Context<'_>) -> Option<Signal> {
        self.0
            .iter_mut()
            .find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal))
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| self.poll_next(cx).map_or(std::task::Poll::Pending, Into::into))
            .await
    }
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<Code> {
        let has_input = !std::io::stdin().is_terminal();
        // Where it can, the job gets stdin itself, which then needs nothing of this process.
        let (kind, forwards) = match (self.tty, has_input, context.client.is_remote()) {
            (true, ..) => (Kind::Terminal, has_input),
            (false, false, _) => (Kind::Background(Stdin::Null), false),
            (false, true, false) => (Kind::Background(Stdin::Inherit), false),
            (false, true, true) => (Kind::Background(Stdin::Pipe), true),
        };
        let spec =
            Spec { name: self.name, kind, await_reader: true, ..Spec::terminal(self.command) };
        let size = self.options.size;
        let spec = self.options.apply(spec, context)?;
        let interacts = self.tty && !context.json && has_keyboard();
        let mut signals =
            Signals::catch(&[Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP, Signal::SIGTERM])?;
        let started = match interacts {
            true => context.client.start_viewed(spec).await?,
            false => context.client.start_or_find(spec).await?,
        };
        let session = context.client.session(started.id);
        let goes_on = |why: String| format!("{why}; the job goes on as session {}", session.id());
        let input = async {
            if interacts {
                let manner = Manner { key: None, is_creator: true, shows: false };
                let options = ViewOptions { size, history: 0, ..ViewOptions::default() };
                attach_terminal(&session, options, manner).await?;
            } else if forwards {
                forward_input(&session).await?;
            }
            Ok(())
        };
        let output = stream(&session, context.json, self.tty && std::io::stdout().is_terminal());
        let mut job = std::pin::pin!(async {
            if interacts {
                // The keyboard's view ends with the job, and puts the terminal back as it does.
                return tokio::try_join!(output, input).map(|(streamed, ())| streamed);
            }
            tokio::select! {
                streamed = output => streamed,
                Err(error) = input => Err(error),
            }
        });
        loop {
            let signal = tokio::select! {
                streamed = &mut job => {
                    let Streamed { exit, has_gap } =
                        streamed.map_err(|error| error.code.because(goes_on(error.message)))?;
                    explain_end(&session, exit.as_deref());
                    return Ok(after_gaps(job_code(exit.as_deref()), has_gap));
                }
                signal = signals.next() => signal,
            };
            let passed_on = matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
            if !passed_on
                || session
                    .signal(signal.as_str())
                    .await
                    .is_err_and(|error| error.code != ErrorCode::Ended)
            {
                print::note(goes_on(format!("got {signal}")));
                return Ok(128 + signal as Code);
            }
        }
    }
}

/// Whether stdin is a terminal that this command may read: in the background it would be stopped.
fn has_keyboard() -> bool {
    nix::unistd::tcgetpgrp(std::io::stdin()) == Ok(nix::unistd::getpgrp())
}

struct Streamed {
    exit: Option<Box<Exit>>,
    has_gap: bool,
}

/// `is_answered` says that the host answers the job's queries, and stdout would do so too.
async fn stream(session: &Session, json: bool, is_answered: bool) -> Result<Streamed> {
    let (mut filter, mut has_gap) = (is_answered.then(QueryFilter::default), false);
    let from = ReadFrom::Offset(Offset(0));
    let mut reader = session.read(ReadOptions { from, until: ReadUntil::Exit, lossless: true });
    let (outlet, mut exit) = (Outlet::open(), None);
    while exit.is_none() {
        let event = reader.next().await?;
        has_gap |= matches!(event, ReadEvent::Gap(_));
        let piece = match event {
            ReadEvent::Began(_) if json => Out::Started { id: session.id() }.line(),
            ReadEvent::Output(output) if json => Out::output(&output),
            ReadEvent::Output(output) => match &mut filter {
                Some(filter) => filter.feed(&output.data).into(),
                None => output.data,
            },
            ReadEvent::Gap(gap) if json => Out::Gap(gap).line(),
            ReadEvent::Gap(gap) => {
                print::gap(gap);
                continue;
            }
            ReadEvent::Liveness(Liveness::Unresponsive) => {
                print::note(format_args!(
                    "the host of session {} is unresponsive; waiting for it",
                    session.id()
                ));
                continue;
            }
            ReadEvent::Began(_) | ReadEvent::Liveness(_) => continue,
            ReadEvent::End(end) => {
                let last = if json { Out::end(end.as_deref()).line() } else { Bytes::new() };
                exit = Some(end);
                last
            }
        };
        if outlet.pieces.send(piece).await.is_err() {
            break;
        }
    }
    outlet.close().await.map_err(|error| Error::failed("write to stdout", error))?;
    Ok(Streamed { exit: exit.flatten(), has_gap })
}

async fn forward_input(session: &Session) -> Result<()> {
    let mut pieces = inlet(|stdin| {
        let mut piece = vec![0; 1 << 20];
        let read = stdin.read(&mut piece).ok().filter(|&read| read > 0)?;
        piece.truncate(read);
        Some(piece)
    });
    loop {
        let typed =
            pieces.recv().await.map_or(Typed { eof: true, ..Typed::default() }, Typed::text);
        let is_last = typed.eof;
        match session.send_stream(typed).await {
            Ok(_) if !is_last => {}
            Err(error) if error.code != ErrorCode::Ended => {
                // The job is not given an end of input: it would take what it got for the whole.
                return Err(Error::failed("pass stdin on", error));
            }
            _ => return Ok(()),
        }
    }
}
