//! `wait`.

use std::time::Duration;

use clap::Args;
use ptyhost_client::{Conditions, Offset, Pattern, Result, WaitReason};

use crate::args::parse;
use crate::context::Context;
use crate::exit_code::{self, ExitCode};
use crate::output::ending::{describe_end, explain_end};
use crate::output::print;

#[derive(Args)]
pub struct Wait {
    /// The session's name or id
    session: String,
    /// A line of its plain output matches, the unfinished line and echo included
    #[arg(long = "for", value_name = "REGEX", allow_hyphen_values = true)]
    pattern: Option<String>,
    /// Where --for begins [default: at the latest input, else the start]
    #[arg(long, value_name = "OFFSET", value_parser = parse::offset, allow_hyphen_values = true)]
    from: Option<Offset>,
    /// It has read all of its input and is idle
    #[arg(long)]
    idle: bool,
    /// It has read all of its input and waits for more
    #[arg(long)]
    input: bool,
    /// There has been no output or input for this long
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    quiet: Option<Duration>,
    /// This port accepts connections on loopback
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Give up with code 124 after this long; the job goes on
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    timeout: Option<Duration>,
}

impl Wait {
    fn conditions(&self) -> Conditions {
        Conditions {
            idle: self.idle,
            input: self.input,
            quiet: self.quiet.map(Into::into),
            port: self.port,
        }
    }

    /// Whether no condition is given, so that the wait is for the session's end alone.
    pub fn is_plain(&self) -> bool {
        self.pattern.is_none() && self.conditions() == Conditions::default()
    }

    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let pattern = self.pattern.as_deref().map(Pattern::new).transpose()?;
        let session = context.find(&self.session).await?;
        let wait = ptyhost_client::Wait {
            pattern,
            from: self.from,
            conditions: self.conditions(),
            timeout: self.timeout,
        };
        let waited = session.wait(wait).await?;
        let exit = waited.exit.as_deref();
        if let Some(gap) = waited.gap {
            print::gap(gap);
        }
        match waited.reason {
            _ if context.json => print::json(&waited)?,
            WaitReason::Exit if self.is_plain() => explain_end(&session, exit),
            WaitReason::Exit => print::note(format_args!(
                "session {} ended first: {}",
                session.id(),
                describe_end(exit)
            )),
            WaitReason::Timeout => {
                print::note(format_args!("timed out; session {} goes on", session.id()))
            }
            reason => print::line(waited.matched.unwrap_or_else(|| reason.to_string()))?,
        }
        Ok(match waited.reason {
            WaitReason::Exit if self.is_plain() => exit_code::for_job(exit),
            WaitReason::Exit => 1,
            WaitReason::Timeout => exit_code::TIMED_OUT,
            _ => 0,
        })
    }
}
