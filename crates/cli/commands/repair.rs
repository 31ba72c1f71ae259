//! `repair`.

use clap::Args;
use ptyhost_client::{Result, Session, Status};

use crate::batch::{report_all, run_for_each};
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Repair {
    /// The session's name or id
    #[arg(required_unless_present = "all")]
    session: Option<String>,
    /// Every session that has a host
    #[arg(long, conflicts_with = "session")]
    all: bool,
}

async fn repair(session: Session) -> Result<Status> {
    session.repair().await?;
    session.status().await
}

fn outcome(status: &Status) -> String {
    let pid = status.server_pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
    format!("{}: server {}{pid}", status.handle(), status.server_version)
}

impl Repair {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        if let Some(session) = self.session {
            let status = repair(context.find(&session).await?).await?;
            print::json_or_line(context.json, &status, outcome(&status))?;
            return Ok(0);
        }
        let all = context.client.repairable().await?;
        let sessions = all.into_iter().map(|status| context.client.session(status.id)).collect();
        report_all(run_for_each(sessions, repair).await, context.json, outcome)
    }
}
