//! `send`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use clap::Args;
use ptyhost_client::{Key, MAX_SEND, Result, Typed, WaitReason, Waited};

use crate::args::conditions::ConditionOptions;
use crate::args::parse;
use crate::context::Context;
use crate::exit_code::{self, ExitCode};
use crate::output::ending::{describe_end, describe_timeout};
use crate::output::print;
use crate::stdin::read_stdin;

#[derive(Args)]
pub struct Send {
    /// The session's name or id
    session: String,
    /// The text to type [default: stdin, if nothing else is given]
    text: Option<OsString>,
    /// Send the text as a paste
    #[arg(long)]
    paste: bool,
    /// A key after the text, such as C-c, Up or F5
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    key: Vec<Key>,
    /// Enter after those, as a write of its own
    #[arg(long)]
    enter: bool,
    /// End the program's input
    #[arg(long)]
    eof: bool,
    /// Then wait, and print the new output: for the conditions or, with none, until a command has
    /// finished or the program wants more input
    #[arg(long)]
    wait: bool,
    /// Give up after this long, and say how much the program took or what it is doing
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    conditions: ConditionOptions,
}

impl Send {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let Send { session, text, paste, key: keys, enter, eof, wait, timeout, conditions } = self;
        let wait = (wait || conditions.is_given()).then(|| conditions.wait(timeout)).transpose()?;
        let session = context.find(&session).await?;
        let text = match text {
            Some(text) => text.into_vec(),
            None if paste || (keys.is_empty() && !enter && !eof) => read_stdin(MAX_SEND)?,
            None => Vec::new(),
        };
        let typed = Typed { text: text.into(), paste, keys, enter, eof, timeout };
        let Some(wait) = wait else {
            let offset = session.send(typed).await?;
            print::json_or_line(context.json, &serde_json::json!({ "offset": offset }), offset)?;
            return Ok(0);
        };
        let response = session.send_and_wait(typed, wait).await?;
        let waited = &response.waited;
        if context.json {
            print::json(&response)?;
        } else {
            print_response(&context.names.of(session.id()), waited)?;
        }
        Ok(match waited.reason {
            WaitReason::Exit if conditions.has_conditions() => 1,
            WaitReason::Timeout => exit_code::TIMED_OUT,
            _ => 0,
        })
    }
}

/// The text goes to stdout, and whatever is not the usual outcome to stderr.
fn print_response(session: &str, waited: &Waited) -> Result<()> {
    let text = waited.text.as_deref().unwrap_or_default();
    let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    print::bytes([text, ending].concat().as_bytes())?;
    if let Some(gap) = waited.gap {
        print::gap(gap);
    }
    match (waited.reason, waited.command.as_ref().and_then(|command| command.code)) {
        (WaitReason::Timeout, _) => print::note(describe_timeout(session, waited)),
        (WaitReason::Exit, _) => {
            print::note(format_args!(
                "session {session}: {}",
                describe_end(waited.exit.as_deref())
            ));
        }
        (_, Some(code @ 1..)) => print::note(format_args!("the command ended with code {code}")),
        _ => {}
    }
    Ok(())
}
