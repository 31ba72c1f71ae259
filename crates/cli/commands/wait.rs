//! `wait`.

use std::time::Duration;

use clap::Args;
use ptyhost_client::{Result, Session, WaitReason, Waited};
use serde::Serialize;

use crate::args::conditions::ConditionOptions;
use crate::args::parse;
use crate::context::Context;
use crate::exit_code::{self, ExitCode};
use crate::output::ending::{describe_timeout, explain_early_end, explain_end};
use crate::output::print;

#[derive(Args)]
pub struct Wait {
    /// The session's name or id; of several, the first whose wait ends is printed
    #[arg(required = true, value_name = "SESSION")]
    sessions: Vec<String>,
    /// Give up with code 124 after this long; the job goes on
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    conditions: ConditionOptions,
}

#[derive(Serialize)]
struct WaitedJson<'a> {
    /// The session as the command line names it.
    name: &'a str,
    #[serde(flatten)]
    waited: &'a Waited,
}

impl Wait {
    /// Whether no condition is given, so that the wait is for the session's end alone.
    pub fn is_plain(&self) -> bool {
        !self.conditions.has_conditions()
    }

    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let mut wait = self.conditions.wait(self.timeout)?;
        if !context.json {
            wait.max_text = Some(0);
        }
        let mut sessions = Vec::new();
        for session in &self.sessions {
            sessions.push(context.find(session).await?);
        }
        let waited = Session::wait_any(&sessions, wait).await?;
        let name = context.names.of(&waited.session);
        let exit = waited.exit.as_deref();
        if let Some(gap) = waited.gap {
            print::gap(gap);
        }
        if sessions.len() > 1 && !context.json && waited.reason != WaitReason::Timeout {
            print::line(&name)?;
        }
        match waited.reason {
            _ if context.json => print::json(&WaitedJson { name: &name, waited: &waited })?,
            WaitReason::Exit if self.is_plain() => explain_end(&name, exit),
            WaitReason::Exit => explain_early_end(&name, exit),
            WaitReason::Timeout => print::note(describe_timeout(&name, &waited)),
            reason => print::line(waited.matched.clone().unwrap_or_else(|| reason.to_string()))?,
        }
        Ok(match waited.reason {
            WaitReason::Exit if self.is_plain() => exit_code::for_job(exit),
            WaitReason::Exit => 1,
            WaitReason::Timeout => exit_code::TIMED_OUT,
            _ => 0,
        })
    }
}
