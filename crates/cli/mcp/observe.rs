//! The tools that only observe.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ptyhost_client::{ListOptions, LogOptions, Offset, Result, ScreenOptions, State};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Reply, brief_command};
use super::tool::{Tool, ToolContext};
use super::values::{CommandArg, OutputLimit};
use crate::output::{listing, print};

/// How many items one list holds, and how many columns of a session's command and detail.
const LIST_PAGE: usize = 50;
const LIST_COLUMNS: usize = 160;

/// Read a session's output as plain text, without colours or a progress bar's earlier states.
/// Pass a reply's `next` as `from` to get only what is new. It works after the session's end too.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Logs {
    /// The session's name or id.
    session: String,
    /// The offset to begin at. Default: the start.
    from: Option<u64>,
    /// Only this many lines from the end.
    tail: Option<usize>,
    /// Only the output of one command of a terminal's shell: its number, or "last".
    command: Option<CommandArg>,
    /// Stop after this much. Default: 16384.
    max_bytes: Option<OutputLimit>,
}

impl Tool for Logs {
    const NAME: &str = "logs";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let session = context.find(&self.session).await?;
        let mut options =
            LogOptions { from: self.from.map(Offset), tail: self.tail, ..LogOptions::default() };
        if let Some(CommandArg(number)) = self.command {
            options = options.command(&session.command(number.0).await?);
        }
        let most = OutputLimit::or_default(self.max_bytes);
        let mut bytes = most;
        // Text can be longer than its bytes: a cursor movement becomes spaces.
        let page = loop {
            let page = session.logs(options.max_bytes(bytes)).await?.page().await?;
            if page.text.len() as u64 <= most || bytes <= 1 {
                break page;
            }
            bytes /= 2;
        };
        let next = page.next;
        let left = page.end.since(next);
        let more =
            format!("{left} more bytes follow: logs from {next} reads on, and tail reads the end");
        Ok(Reply::new(&page)
            .note(page.gap.map(print::describe_gap))
            .note((left > 0).then_some(more)))
    }
}

/// List the latest commands of a terminal's shell, with their codes. logs gives one's output.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    /// The session's name or id.
    session: String,
}

impl Tool for Commands {
    const NAME: &str = "commands";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let all = context.find(&self.session).await?.commands().await?;
        let earlier = all.len().saturating_sub(LIST_PAGE);
        let commands: Vec<_> = all[earlier..].iter().map(brief_command).collect();
        let more = format!("{earlier} earlier ones were left out; `ptyhost commands` lists all");
        Ok(Reply::new(&json!({ "commands": commands })).note((earlier > 0).then_some(more)))
    }
}

/// See a session's screen as text, with the cursor's place. Use it for full-screen programs and
/// menus, whose logs are hard to read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Screen {
    /// The session's name or id.
    session: String,
    /// Add this many lines that have scrolled off.
    #[serde(default)]
    history: u32,
    /// Keep colours and styles as escape sequences, to see what is highlighted.
    #[serde(default)]
    ansi: bool,
    /// Longer text loses its first lines. Default: 16384.
    max_bytes: Option<OutputLimit>,
}

impl Tool for Screen {
    const NAME: &str = "screen";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let options = ScreenOptions { history: self.history, ansi: self.ansi };
        let mut screen = context.find(&self.session).await?.screen(options).await?;
        let whole = screen.text.len();
        let most = OutputLimit::or_default(self.max_bytes) as usize;
        let mut lines = 0;
        let mut cut = 0;
        for line in screen.text.split_inclusive('\n') {
            if whole - cut > most {
                lines += 1;
                cut += line.len();
            }
        }
        screen.text.drain(..cut);
        let note = format!(
            "the first {lines} lines were left out: raise max_bytes towards {whole}, or read logs"
        );
        Ok(Reply::new(&screen).note((cut > 0).then_some(note)))
    }
}

/// List sessions, whoever made them: the running ones first, then the newest.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Only the one with this name or id.
    session: Option<String>,
    /// Only those with all of these labels.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// Leave out this many from the start of the list.
    #[serde(default)]
    skip: usize,
}

impl Tool for List {
    const NAME: &str = "list";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let only = match &self.session {
            Some(session) => Some(context.find(session).await?.id().clone()),
            None => None,
        };
        let options = ListOptions { only, labels: self.labels, preview: 0 };
        let summaries = context.client.summaries(options).await?;
        let mut all: Vec<_> = summaries.iter().map(|summary| &summary.status).collect();
        all.sort_by_key(|status| (status.state != State::Running, Reverse(status.created_at)));
        let row = |status: &&ptyhost_client::Status| {
            json!({
                "id": status.id,
                "name": status.name,
                "state": status.state,
                "liveness": status.liveness,
                "activity": status.activity,
                "script_shell": status.script_shell,
                "command": listing::fit_width(&listing::command_line(status), LIST_COLUMNS),
                "detail": listing::fit_width(&listing::detail(status), LIST_COLUMNS),
            })
        };
        let sessions: Vec<_> = all.iter().skip(self.skip).take(LIST_PAGE).map(row).collect();
        let shown = self.skip + sessions.len();
        let more = (shown < all.len())
            .then(|| format!("{} more: list with skip {shown} shows them", all.len() - shown));
        Ok(Reply::new(&json!({ "sessions": sessions })).note(more))
    }
}

/// All that is known of a session: whether it is working, waiting for input or idle, with the
/// evidence; how long it has been quiet; and how it ended. Silence alone is never a fault.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// The session's name or id.
    session: String,
}

impl Tool for Status {
    const NAME: &str = "status";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let status = context.find(&self.session).await?.status().await?;
        Ok(Reply::bounded(&status, &format!("`ptyhost status {} --json` has all of it", status.id)))
    }
}
