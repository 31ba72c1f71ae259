//! `commands`.

use clap::Args;
use ptyhost_client::{CommandRecord, Result};

use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::{listing, print};

#[derive(Args)]
pub struct Commands {
    /// The session's name or id [default: the one that this runs in]
    session: Option<String>,
}

impl Commands {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let commands = context.find_or_own(self.session.as_deref()).await?.commands().await?;
        if context.json {
            return print::json(&commands).map(|()| 0);
        }
        let mut rows = vec![["N", "CODE", "TOOK", "AGO", "COMMAND"].map(str::to_owned).to_vec()];
        rows.extend(commands.iter().map(cells));
        print::bytes((listing::table(&rows, usize::MAX).join("\n") + "\n").as_bytes())?;
        Ok(0)
    }
}

fn cells(command: &CommandRecord) -> Vec<String> {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let code = match command.to {
        Some(_) => or_dash(command.code.map(|code| code.to_string())),
        None => "running".to_owned(),
    };
    let took = command.ended_at.zip(command.started_at).map(|(end, start)| end.since(start));
    vec![
        command.number.to_string(),
        code,
        or_dash(took.map(listing::short_duration)),
        or_dash(command.started_at.map(listing::age).map(listing::short_duration)),
        listing::command_text(command),
    ]
}
