//! `run`: a job whose life does not depend on this command's.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};
use std::time::Duration;

use bytes::Bytes;
use clap::Args;
use nix::sys::signal::Signal;
use ptyhost_client::{
    Error, ErrorCode, Exit, Kind, Liveness, Name, ReadEvent, ReadOptions, Result, Session, Size,
    Spec, State, Stdin, Typed, ViewOptions, can_resend,
};
use ptyhost_screen::QueryFilter;
use tokio::sync::Notify;

use crate::args::options::SessionOptions;
use crate::attach::messages::Out;
use crate::attach::terminal::{Outcome, Role, attach_terminal};
use crate::context::Context;
use crate::exit_code::{self, ExitCode};
use crate::output::ending::explain_end;
use crate::output::print;
use crate::output::stdout::StdoutWriter;
use crate::signals::Signals;
use crate::stdin::read_on_thread;

/// How long input waits for a host or a link that does not answer, before it is tried again.
const INPUT_RETRY: Duration = Duration::from_secs(1);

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
    options: SessionOptions,
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let has_input = !std::io::stdin().is_terminal();
        let (kind, forwards_stdin) = if self.tty {
            // With `--json` the user's terminal is not made raw, so it edits lines, and those are forwarded.
            (Kind::Terminal, has_input || (context.json && has_keyboard()))
        } else if !has_input {
            (Kind::Background(Stdin::Null), false)
        } else if context.client.is_remote() {
            (Kind::Background(Stdin::Pipe), true)
        } else {
            // The job gets stdin itself, so that its input does not depend on this process.
            (Kind::Background(Stdin::Inherit), false)
        };
        let spec =
            Spec { name: self.name, kind, await_reader: true, ..Spec::terminal(self.command) };
        let size = self.options.size;
        let spec = self.options.apply(spec, context)?;
        let uses_keyboard = self.tty && !context.json && has_keyboard();
        let mut signals =
            Signals::catch(&[Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP, Signal::SIGTERM])?;
        let started = if uses_keyboard {
            context.client.start_viewed(spec).await?
        } else {
            context.client.start_or_find(spec).await?
        };
        let session = context.client.session(started.id);
        let with_job_note =
            |why: String| format!("{why}; the job goes on as session {}", session.id());
        let input = if uses_keyboard {
            Input::Keyboard(size)
        } else if forwards_stdin {
            Input::Forwarded
        } else {
            Input::None
        };
        let filters_queries = self.tty && std::io::stdout().is_terminal();
        let mut job = std::pin::pin!(relay_job(&session, input, context.json, filters_queries));
        let signal = loop {
            let signal = tokio::select! {
                ended = &mut job => match ended {
                    Ok(OutputEnd { exit, has_gap }) => {
                        explain_end(session.id(), exit.as_deref());
                        return Ok(exit_code::after_gaps(exit_code::for_job(exit.as_deref()), has_gap));
                    }
                    Err(EarlyExit::Failed(error)) => return Err(error.code().because(with_job_note(error.to_string()))),
                    Err(EarlyExit::Signal(signal)) => break signal,
                },
                signal = signals.next() => signal,
            };
            if !matches!(signal, Signal::SIGINT | Signal::SIGQUIT) {
                break signal;
            }
            let passed_on = session.signal(signal.as_str()).await;
            if passed_on.is_err_and(|error| error.code() != ErrorCode::Ended) {
                break signal;
            }
        };
        print::note(with_job_note(format!("got {signal}")));
        Ok(exit_code::for_signal(signal))
    }
}

/// What this command does with its stdin.
enum Input {
    None,
    Forwarded,
    /// Stdin is a terminal whose keys go to the job. The job has the size given here, if there is
    /// one, and otherwise follows the terminal's.
    Keyboard(Option<Size>),
}

/// Why this command ends before its job does.
enum EarlyExit {
    Failed(Error),
    Signal(Signal),
}

/// Passes input in and output out until the job has ended. `filters_queries` takes the job's
/// terminal queries out of the output: the host answers them, and a terminal on stdout would answer
/// them again.
async fn relay_job(
    session: &Session,
    input: Input,
    json: bool,
    filters_queries: bool,
) -> std::result::Result<OutputEnd, EarlyExit> {
    let connected = Notify::new();
    let output = async {
        copy_output(session, json, filters_queries, &connected).await.map_err(EarlyExit::Failed)
    };
    match input {
        Input::None => output.await,
        Input::Forwarded => tokio::select! {
            streamed = output => streamed,
            Err(error) = forward_input(session) => Err(EarlyExit::Failed(error)),
        },
        Input::Keyboard(size) => {
            let keyboard = async {
                connected.notified().await;
                match attach_keyboard(session, size).await.map_err(EarlyExit::Failed)? {
                    Outcome::Signal(signal) => Err(EarlyExit::Signal(signal)),
                    _ => Ok(()),
                }
            };
            // The keyboard's view ends with the job, and puts the terminal back as it does.
            tokio::try_join!(output, keyboard).map(|(streamed, ())| streamed)
        }
    }
}

async fn attach_keyboard(session: &Session, size: Option<Size>) -> Result<Outcome> {
    if session.is_remote() {
        // The view needs a login of its own, which may ask for a password on this terminal.
        session.status().await?;
    }
    let role = Role { key: None, is_creator: true, shows_output: false };
    attach_terminal(session, ViewOptions { size, history: 0, ..ViewOptions::default() }, role).await
}

/// Whether stdin is a terminal that this command may read: in the background it would be stopped.
fn has_keyboard() -> bool {
    nix::unistd::tcgetpgrp(std::io::stdin()) == Ok(nix::unistd::getpgrp())
}

struct OutputEnd {
    exit: Option<Box<Exit>>,
    has_gap: bool,
}

async fn copy_output(
    session: &Session,
    json: bool,
    filters_queries: bool,
    connected: &Notify,
) -> Result<OutputEnd> {
    let mut filter = filters_queries.then(QueryFilter::default);
    let mut has_gap = false;
    let mut reader = session.read(ReadOptions::default().follow().lossless());
    let stdout = StdoutWriter::open();
    let mut exit = None;
    while let Some(event) = reader.next().await? {
        if let ReadEvent::Began(_) = event {
            connected.notify_one();
        }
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
            ReadEvent::End(end) => {
                let last = if json { Out::end(end.as_deref()).line() } else { Bytes::new() };
                exit = end;
                last
            }
            _ => continue,
        };
        if stdout.pieces.send(piece).await.is_err() {
            break;
        }
    }
    stdout.close().await.map_err(|error| Error::failed("write to stdout", error))?;
    Ok(OutputEnd { exit, has_gap })
}

async fn forward_input(session: &Session) -> Result<()> {
    let mut pieces = read_on_thread(|stdin| {
        let mut piece = vec![0; 1 << 20];
        let read = stdin.read(&mut piece).ok().filter(|&read| read > 0)?;
        piece.truncate(read);
        Some(piece)
    });
    loop {
        let typed = match pieces.recv().await {
            Some(piece) => Typed::text(piece),
            None => Typed { eof: true, ..Typed::default() },
        };
        let sent = loop {
            match session.send_stream(typed.clone()).await {
                Err(error) if can_resend(&error) => {
                    tokio::time::sleep(INPUT_RETRY).await;
                }
                sent => break sent,
            }
        };
        match sent {
            Ok(_) if !typed.eof => {}
            Ok(_) => return Ok(()),
            // The job is not sent an end of input, or it would take partial input for the whole.
            Err(error) if error.code() != ErrorCode::Ended && is_running(session).await => {
                return Err(Error::failed("pass stdin on", error));
            }
            // The job has ended and needs no more input. An error here would cut its output short.
            Err(_) => return Ok(()),
        }
    }
}

async fn is_running(session: &Session) -> bool {
    match session.status().await {
        Ok(status) => status.state == State::Running,
        Err(error) => error.code() != ErrorCode::NoSuchSession,
    }
}
