//! `status`.

use clap::Args;
use ptyhost_client::Result;

use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::{listing, print};

#[derive(Args)]
pub struct Status {
    /// The session's name or id [default: the one that this runs in]
    session: Option<String>,
}

impl Status {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let status = context.find_or_own(self.session.as_deref()).await?.status().await?;
        if context.json {
            print::json(&status)?;
        } else {
            let lines = listing::table(&listing::status_rows(&status), usize::MAX);
            let text = lines.join("\n") + "\n";
            print::bytes(text.as_bytes())?;
        }
        Ok(0)
    }
}
