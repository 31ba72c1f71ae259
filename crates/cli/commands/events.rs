//! `events`.

use clap::Args;
use ptyhost_client::{HistoryOptions, LogCursor, Result};

use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;
use crate::output::stdout::until_reader_gone;

#[derive(Args)]
pub struct Events {
    /// The session's name or id [default: the one that this runs in]
    session: Option<String>,
    /// Every session's events
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Go on with new events
    #[arg(short, long)]
    follow: bool,
    /// Only those after the event with this cursor
    #[arg(long, value_name = "CURSOR")]
    from: Option<u64>,
}

impl Events {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        if self.follow {
            until_reader_gone(self.print(context)).await
        } else {
            self.print(context).await
        }
    }

    async fn print(&self, context: &Context) -> Result<ExitCode> {
        let session = if self.all {
            None
        } else {
            Some(context.find_or_own(self.session.as_deref()).await?.id().clone())
        };
        let options =
            HistoryOptions { session, after: self.from.map(LogCursor), follow: self.follow };
        let mut events = context.client.events(options);
        while let Some(entry) = events.next().await? {
            let id = entry.session.as_ref().map_or("-", |id| id.as_str());
            let name = entry.name.as_ref().map_or(id, |name| name.as_str());
            let line = format_args!("{:>7}  {}  {name}  {}", entry.cursor, entry.at, entry.what);
            print::json_or_line(context.json, &entry, line)?;
        }
        Ok(0)
    }
}
