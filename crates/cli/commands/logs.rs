//! `logs`.

use clap::Args;

use ptyhost_client::{LogOptions, LogPiece, Offset, Result};

use crate::args::parse::{self, CommandNumber};
use crate::context::Context;
use crate::exit_code::ExitCode;
use crate::output::print;

#[derive(Args)]
pub struct Logs {
    /// The session's name or id
    session: String,
    /// Go on until the program ends
    #[arg(short, long)]
    follow: bool,
    /// Only the last lines
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<usize>,
    /// Begin at this offset, such as the `next` of an earlier call
    #[arg(long, value_name = "OFFSET", value_parser = parse::offset, allow_hyphen_values = true)]
    from: Option<Offset>,
    /// Stop after this much raw output
    #[arg(long, value_name = "SIZE", value_parser = parse::bytes)]
    max_bytes: Option<u64>,
    /// Only the output of the command with this number, or of the `last`
    #[arg(long, value_name = "N", value_parser = parse::command_number, conflicts_with = "follow")]
    command: Option<CommandNumber>,
    /// Print the exact bytes
    #[arg(long)]
    raw: bool,
}

impl Logs {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let Logs { session, follow, tail, from, max_bytes, command, raw } = self;
        let session = context.find(&session).await?;
        let mut options = LogOptions { from, to: None, tail, max_bytes, follow, raw };
        if let Some(CommandNumber(number)) = command {
            options = options.command(&session.command(number).await?);
        }
        let mut logs = session.logs(options).await?;
        if !context.json {
            while let Some(piece) = logs.next().await? {
                match piece {
                    LogPiece::Data(data) => print::bytes(&data)?,
                    LogPiece::Gap(gap) => print::gap(gap),
                    _ => {}
                }
            }
            return Ok(0);
        }
        if follow {
            while let Some(page) = logs.next_page().await? {
                print_page(&page)?;
            }
        }
        print_page(&logs.page().await?).map(|()| 0)
    }
}

fn print_page(page: &ptyhost_client::LogPage) -> Result<()> {
    use base64::prelude::*;
    #[derive(serde::Serialize)]
    struct PageJson<'a> {
        #[serde(flatten)]
        page: &'a ptyhost_client::LogPage,
        /// Text cannot hold every byte.
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<String>,
    }
    if let Some(gap) = page.gap {
        print::gap(gap);
    }
    print::json(&PageJson { page, data: page.raw.as_ref().map(|raw| BASE64_STANDARD.encode(raw)) })
}
