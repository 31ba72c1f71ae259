//! `exec`: scripts in a persistent shell.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use nix::sys::signal::Signal;
use ptyhost_client::{Error, LogPiece, MAX_SCRIPT, Result, ScriptId, ScriptState, Spec};
use ptyhost_system::process::passed_descriptor;

use crate::args::options::SessionOptions;
use crate::args::parse;
use crate::context::Context;
use crate::exit_code::{self, ExitCode};
use crate::output::print;
use crate::signals::Signals;
use crate::stdin::read_stdin;

/// How much output a JSON answer holds without `--max-output`.
const JSON_OUTPUT: u64 = 64 << 20;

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
    /// Abandon the running script, and keep the shell
    #[arg(long, conflicts_with_all = ["script", "id"])]
    cancel: bool,
    /// The script, whose words are joined by spaces [default: stdin; with --id, none]
    #[arg(last = true)]
    script: Vec<String>,
    #[command(flatten)]
    options: SessionOptions,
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
        let paths: Vec<_> =
            self.script.iter().filter(|word| !word.contains(' ')).map(Into::into).collect();
        if let Some(fd) = passed_descriptor(&paths) {
            return Err(Error::usage(format!(
                "the script names this command's descriptor {fd}, as `<(...)` does, which the \
                 shell does not have: quote the script"
            )));
        }
        let script = match &self.script[..] {
            [] if self.id.is_some() => None,
            [] if std::io::stdin().is_terminal() => {
                return Err(Error::usage("give the script after --, or on stdin"));
            }
            [] => Some(
                String::from_utf8(read_stdin(MAX_SCRIPT)?)
                    .map_err(|_| Error::usage("the script is not UTF-8"))?,
            ),
            words => Some(words.join(" ")),
        };
        let shell = Spec { kind: ptyhost_client::Kind::ScriptShell, ..Spec::default() };
        let shell = self.options.apply(shell, context)?;
        let request = ptyhost_client::Exec { script, id: self.id, timeout: self.timeout, shell };
        let mut execution = context.client.exec(&self.session, request).await?;
        let session = execution.session().clone();
        let mut interrupts = Signals::catch(&[Signal::SIGINT])?;
        tokio::spawn(async move {
            interrupts.next().await;
            session.cancel_script().await
        });
        let mut lost_output = false;
        let (id, state, code) = if context.json || self.max_output.is_some() {
            let result = execution.collect(self.max_output.unwrap_or(JSON_OUTPUT)).await?;
            if context.json {
                print::json(&result)?;
            } else {
                print::bytes(&result.output)?;
                if let Some(omission) = result.omission() {
                    print::note(omission);
                }
            }
            (result.id, result.state, result.code)
        } else {
            while let Some(piece) = execution.next().await? {
                match piece {
                    LogPiece::Data(data) => print::bytes(&data)?,
                    LogPiece::Gap(gap) => {
                        print::gap(gap);
                        lost_output = true;
                    }
                    _ => {}
                }
            }
            let script = execution.script();
            (script.id.clone(), script.state, script.code)
        };
        let shell = &self.session;
        match state {
            _ if context.json => {}
            ScriptState::Running => print::note(format_args!(
                "timed out; the script goes on: collect it with `ptyhost exec {shell} --id {id}`"
            )),
            ScriptState::ShellExited => {
                print::note("the shell has ended; the next script gets a new one")
            }
            ScriptState::Cancelled => print::note("the script was cancelled"),
            _ => {}
        }
        if state == ScriptState::Running {
            return Ok(exit_code::TIMED_OUT);
        }
        let code = code.map_or(exit_code::OWN_FAILURE, |code| code as ExitCode);
        Ok(exit_code::after_gaps(code, lost_output))
    }
}
