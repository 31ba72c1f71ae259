//! `rm` and `prune`: deleting ended sessions.

use clap::Args;
use ptyhost_client::Result;

use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Rm {
    /// Their names or ids
    #[arg(required = true)]
    sessions: Vec<String>,
}

impl Rm {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let mut removed = Vec::new();
        for session in &self.sessions {
            let session = context.find(session).await?;
            session.remove().await?;
            removed.push(session.id().clone());
        }
        if context.json {
            print::json(&serde_json::json!({ "removed": removed }))?;
        }
        Ok(0)
    }
}

pub async fn prune(context: &Context) -> Result<ExitCode> {
    let removed = context.client.prune().await?;
    if context.json {
        let ids: Vec<_> = removed.iter().map(|status| &status.id).collect();
        print::json(&serde_json::json!({ "removed": ids }))?;
    } else {
        for status in &removed {
            print::line(format_args!("removed {}", status.handle()))?;
        }
    }
    Ok(0)
}
