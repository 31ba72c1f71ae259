//! `signal`.

use clap::Args;
use ptyhost_client::Result;

use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Signal {
    /// The session's name or id
    session: String,
    /// A name such as INT or SIGUSR1, or a number
    #[arg(allow_hyphen_values = true)]
    signal: String,
}

impl Signal {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let pids = context.find(&self.session).await?.signal(&self.signal).await?;
        if context.json {
            print::json(&serde_json::json!({ "pids": pids }))?;
        } else {
            for pid in pids {
                print::line(pid)?;
            }
        }
        Ok(0)
    }
}
