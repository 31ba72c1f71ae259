//! `send`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use clap::Args;
use ptyhost_client::{Key, MAX_SEND, Result, Typed};

use crate::args::parse;
use crate::context::Context;
use crate::exit_code::ExitCode;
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
    /// Give up if the program has not taken it all by then, and say how much it took
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    timeout: Option<Duration>,
}

impl Send {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let Send { session, text, paste, key: keys, enter, eof, timeout } = self;
        let session = context.find(&session).await?;
        let text = match text {
            Some(text) => text.into_vec(),
            None if paste || (keys.is_empty() && !enter && !eof) => read_stdin(MAX_SEND)?,
            None => Vec::new(),
        };
        let offset =
            session.send(Typed { text: text.into(), paste, keys, enter, eof, timeout }).await?;
        print::json_or_line(context.json, &serde_json::json!({ "offset": offset }), offset)?;
        Ok(0)
    }
}
