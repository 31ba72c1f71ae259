//! `exec`: scripts in a persistent shell.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use nix::sys::signal::Signal;
use ptyhost_client::{
    Error, ErrorCode, Execution, Kind, LogPiece, Lost, MAX_SCRIPT, Offset, Result, ScriptId,
    ScriptState, Spec,
};
use ptyhost_screen::QueryFilter;
use ptyhost_system::process::passed_descriptor;

use crate::args::options::SessionOptions;
use crate::args::parse;
use crate::context::Context;
use crate::exit_code::{self, ExitCode};
use crate::output::ending::{NEW_SHELL, SESSION_ENDED, describe_loss};
use crate::output::{listing, print};
use crate::signals::Signals;
use crate::stdin::{read_stdin, stdin_is_ready};

/// How much output a JSON answer holds without `--max-output`.
const JSON_OUTPUT: u64 = 64 << 20;
/// How long stdin gets to bring a script for an id that is not known. A caller that only meant to
/// collect may have left its stdin open.
const STDIN_WAIT: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Exec {
    /// The shell's name or id
    session: String,
    /// Stop waiting after this long; the script goes on, and --id collects it
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    timeout: Option<Duration>,
    /// Cut longer output in the middle
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes)]
    max_output: Option<u64>,
    /// Run the script once under this id, however often it is asked for
    #[arg(long, value_name = "KEY")]
    id: Option<ScriptId>,
    /// Print the output as plain text, without colours or a progress bar's earlier states
    #[arg(long)]
    plain: bool,
    /// Print only the output from this offset on, such as the `to` of an earlier call
    #[arg(long, value_name = "OFFSET", value_parser = parse::offset, allow_hyphen_values = true)]
    from: Option<Offset>,
    /// Make the shell with a terminal, so that a script can ask for input and `send` can answer
    #[arg(long, conflicts_with = "no_tty")]
    tty: bool,
    /// Abandon the running script, and keep the shell
    #[arg(long, conflicts_with_all = ["script", "id"])]
    cancel: bool,
    /// The script, or the words of one command [default: stdin, unless --id is known]
    #[arg(last = true)]
    script: Vec<String>,
    #[command(flatten)]
    options: SessionOptions,
}

/// How a script stands once its output is printed.
struct Outcome {
    id: ScriptId,
    state: ScriptState,
    code: Option<i32>,
    lost: Option<Lost>,
    /// Where to collect from.
    next: Offset,
    has_gap: bool,
}

impl Exec {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        if self.cancel {
            let script = context.find(&self.session).await?.cancel_script().await?;
            match script {
                _ if context.json => print::json(&serde_json::json!({ "cancelled": script }))?,
                Some(script) => {
                    print::line(format_args!("script {}: {}", script.id, script.state))?
                }
                None => print::line("no script is running")?,
            }
            return Ok(0);
        }
        let shell = self.session.clone();
        let max_output = self.max_output;
        let is_plain = self.plain;
        let request = self.request(context)?;
        let execution = match submit(&shell, request, context).await {
            Ok(execution) => execution,
            Err(error) => {
                // This has the message call the shell by its name.
                if error.code() != ErrorCode::Link {
                    let _ = context.find(&shell).await;
                }
                return Err(error);
            }
        };
        if execution.replaces_ended_shell() && !context.json {
            print::note(NEW_SHELL);
        }
        cancel_on_interrupt(&execution)?;
        let outcome = if context.json || max_output.is_some() {
            collect(execution, max_output.unwrap_or(JSON_OUTPUT), context.json).await?
        } else {
            stream(execution, is_plain).await?
        };
        if !context.json {
            explain(&shell, &outcome);
        }
        Ok(match (outcome.state, outcome.code) {
            (ScriptState::Running | ScriptState::Waiting, _) => exit_code::TIMED_OUT,
            (_, Some(code)) => exit_code::after_gaps(code as ExitCode, outcome.has_gap),
            (_, None) => exit_code::OWN_FAILURE,
        })
    }

    fn request(self, context: &Context) -> Result<ptyhost_client::Exec> {
        let paths: Vec<_> =
            self.script.iter().filter(|word| !word.contains(' ')).map(Into::into).collect();
        if let Some(fd) = passed_descriptor(&paths) {
            return Err(Error::usage(format!(
                "the script names this command's descriptor {fd}, as `<(...)` does, which the \
                 shell does not have: quote the script"
            )));
        }
        if self.options.stdin {
            return Err(Error::usage(
                "a script has no stdin to keep open: --tty lets it be typed at",
            ));
        }
        let script = match &self.script[..] {
            [] if self.id.is_some() => None,
            [] if std::io::stdin().is_terminal() => {
                return Err(Error::usage("give the script after --, or on stdin"));
            }
            [] => Some(read_script()?),
            [script] => Some(script.clone()),
            words => Some(listing::join_words(words)),
        };
        let kind = match (self.tty, self.options.no_tty) {
            (true, _) => Kind::ScriptTerminal,
            (_, true) => Kind::ScriptShell,
            _ => Kind::default(),
        };
        let shell =
            self.options.apply(Spec::default().kind(Kind::ScriptShell), context)?.kind(kind);
        let Exec { id, timeout, plain, from, .. } = self;
        Ok(ptyhost_client::Exec {
            script,
            id,
            timeout,
            plain,
            from,
            shell,
            defaults: Spec::default(),
        })
    }
}

fn read_script() -> Result<String> {
    String::from_utf8(read_stdin(MAX_SCRIPT)?).map_err(|_| Error::usage("the script is not UTF-8"))
}

/// With an id and no script, stdin is read only if the shell does not know that id.
async fn submit(
    shell: &str,
    mut request: ptyhost_client::Exec,
    context: &Context,
) -> Result<Execution> {
    let error = match context.client.exec(shell, request.clone()).await {
        Err(error) if request.script.is_none() => error,
        result => return result,
    };
    let is_unknown =
        matches!(error, Error::NoSuchScript { .. }) || error.code() == ErrorCode::NoSuchSession;
    if is_unknown && !std::io::stdin().is_terminal() && stdin_is_ready(STDIN_WAIT) {
        request.script = Some(read_script()?).filter(|script| !script.is_empty());
    }
    if request.script.is_none() { Err(error) } else { context.client.exec(shell, request).await }
}

/// The first Ctrl-C cancels this script and no other, however late the host answers. The second
/// ends this command.
fn cancel_on_interrupt(execution: &Execution) -> Result<()> {
    let session = execution.session().clone();
    let id = execution.script().id.clone();
    let mut interrupts = Signals::catch(&[Signal::SIGINT])?;
    tokio::spawn(async move {
        interrupts.next().await;
        let cancel = tokio::spawn(async move { session.cancel_script_by_id(id).await });
        interrupts.next().await;
        if !cancel.is_finished() {
            print::note("left before the script had ended; it may still be running");
        }
        std::process::exit(exit_code::for_signal(Signal::SIGINT).into())
    });
    Ok(())
}

async fn collect(execution: Execution, max_output: u64, as_json: bool) -> Result<Outcome> {
    let result = execution.collect(max_output).await?;
    if as_json {
        print::json(&result)?;
    } else {
        print::bytes(&result.output)?;
        if let Some(omission) = result.omission() {
            print::note(omission);
        }
    }
    let ptyhost_client::ExecOutput { id, state, code, lost, to: next, .. } = result;
    Ok(Outcome { id, state, code, lost, next, has_gap: false })
}

async fn stream(mut execution: Execution, is_plain: bool) -> Result<Outcome> {
    // The host has answered the queries, and this terminal would answer them again.
    let has_queries = execution.script().terminal.is_some() && !is_plain;
    let mut filter = (has_queries && std::io::stdout().is_terminal()).then(QueryFilter::default);
    let mut has_gap = false;
    while let Some(piece) = execution.next().await? {
        match (piece, &mut filter) {
            (LogPiece::Data(data), Some(filter)) => print::bytes(&filter.feed(&data))?,
            (LogPiece::Data(data), None) => print::bytes(&data)?,
            (LogPiece::Gap(gap), _) => {
                print::gap(gap);
                has_gap = true;
            }
            _ => {}
        }
    }
    let ptyhost_client::Script { id, state, code, lost, .. } = execution.script().clone();
    Ok(Outcome { id, state, code, lost, next: execution.cursor(), has_gap })
}

fn explain(shell: &str, outcome: &Outcome) {
    let Outcome { id, next, .. } = outcome;
    match outcome.state {
        ScriptState::Running => print::note(format_args!(
            "timed out; the script goes on: collect it with `ptyhost exec {shell} --id {id} --from {next}`"
        )),
        ScriptState::Waiting => print::note(format_args!(
            "script {id} waits for input: answer with `ptyhost send {shell} TEXT --enter --wait`"
        )),
        ScriptState::ShellExited => print::note(SESSION_ENDED),
        ScriptState::Cancelled => print::note("the script was cancelled"),
        _ => {}
    }
    if let Some(lost) = outcome.lost {
        print::note(describe_loss(lost));
    }
}
