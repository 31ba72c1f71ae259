//! `hold`, `release`, `report` and `adopt`: what decides whether a rule may stop a session.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::time::Duration;

use clap::{Args, ValueEnum};
use ptyhost_client::{Declared, Error, Pid, Result};

use crate::args::parse;
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Hold {
    /// The session's name or id [default: the one that this runs in]
    session: Option<String>,
    /// What the work is
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: String,
    /// It lapses after this long
    #[arg(long = "for", value_name = "D", value_parser = parse::duration, group = "end")]
    lasts: Option<Duration>,
    /// It lapses when this process ends
    #[arg(long, value_parser = parse::pid, group = "end")]
    pid: Option<Pid>,
    /// Run this, and hold while it runs
    #[arg(last = true, group = "end")]
    command: Vec<OsString>,
}

impl Hold {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let session = context.find_for_hook(self.session.as_deref()).await?;
        let process = match self.pid {
            Some(pid) => Some(context.process("--pid", pid)?),
            None if self.command.is_empty() => None,
            None => Some(context.process("a held command", Pid(std::process::id()))?),
        };
        let id = session.hold(&self.reason, self.lasts, process).await?;
        let [program, arguments @ ..] = &self.command[..] else {
            print::json_or_line(context.json, &serde_json::json!({ "id": id }), &id)?;
            return Ok(0);
        };
        // The command takes this process's place, so the hold lasts exactly as long as it does.
        // Stdout is the command's.
        print::note(format_args!("hold {id}"));
        let error = std::process::Command::new(program).args(arguments).exec();
        Err(Error::cannot_run(program, false, error))
    }
}

#[derive(Args)]
#[command(override_usage = "ptyhost release [OPTIONS] [SESSION] <HOLD>")]
pub struct Release {
    /// The session's name or id [default: the one that this runs in], then the id that `hold` printed
    #[arg(value_name = "[SESSION] HOLD", num_args = 0..=2)]
    words: Vec<String>,
}

impl Release {
    pub async fn run(mut self, context: &Context) -> Result<ExitCode> {
        // The session is looked up before a missing id is refused. Outside a session `hold` printed
        // no id, and the error to report is that there is no session.
        let hold = self.words.pop();
        let session = context.find_for_hook(self.words.first().map(String::as_str)).await?;
        let hold =
            hold.ok_or_else(|| Error::usage("name the <HOLD>, by the id that `hold` printed"))?;
        session.release(hold.trim().parse()?).await?;
        context.print_status_if_json(&session).await
    }
}

#[derive(Args)]
pub struct Report {
    /// What the program is doing
    #[arg(value_enum, ignore_case = true)]
    status: DeclaredName,
    /// What it is working on, or its question
    #[arg(allow_hyphen_values = true)]
    text: Option<String>,
    /// The session's name or id [default: the one that this runs in]
    #[arg(long)]
    session: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeclaredName {
    Idle,
    Working,
    Blocked,
}

impl Report {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let declared = match self.status {
            DeclaredName::Idle => Declared::Idle,
            DeclaredName::Working => Declared::Working,
            DeclaredName::Blocked => Declared::Blocked,
        };
        let session = context.find_for_hook(self.session.as_deref()).await?;
        session.report(declared, self.text).await?;
        context.print_status_if_json(&session).await
    }
}

#[derive(Args)]
pub struct Adopt {
    /// The session's name or id
    session: String,
    /// Stop it when this process ends
    #[arg(long, value_name = "PID", value_parser = parse::pid, required_unless_present = "no_owner")]
    owner: Option<Pid>,
    /// Leave it with no owner
    #[arg(long, conflicts_with = "owner")]
    no_owner: bool,
}

impl Adopt {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let owner = self.owner.map(|pid| context.process("--owner", pid)).transpose()?;
        let session = context.find(&self.session).await?;
        session.adopt(owner).await?;
        context.print_status_if_json(&session).await
    }
}
