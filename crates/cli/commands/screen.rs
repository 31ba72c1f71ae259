//! `screen`.

use clap::Args;
use ptyhost_client::{Result, ScreenOptions};

use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Screen {
    /// The session's name or id
    session: String,
    /// Add this many lines of history before it
    #[arg(long, value_name = "N", default_value_t = 0)]
    history: u32,
    /// Keep colours and styles
    #[arg(long)]
    ansi: bool,
}

impl Screen {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let options = ScreenOptions { history: self.history, ansi: self.ansi };
        let screen = context.find(&self.session).await?.screen(options).await?;
        if context.json {
            print::json(&screen)?;
        } else {
            print::bytes(screen.text.as_bytes())?;
        }
        Ok(0)
    }
}
