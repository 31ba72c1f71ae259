//! The tools that only observe.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroU16;

use ptyhost_client::{
    Conditions, ListOptions, LogOptions, Offset, Pattern, Result, ScreenOptions, State, WaitReason,
};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Reply, status_reply};
use super::tool::{Tool, ToolContext};
use super::values::{DurationArg, OutputLimit};
use crate::output::{listing, print};

/// How many sessions one list holds, and how many columns of each one's command and detail.
const LIST_PAGE: usize = 50;
const LIST_COLUMNS: usize = 160;

/// Wait until the first of some conditions holds; with none, until the program ends. Nothing is
/// missed between a send and this. `reason` is match, input, idle, quiet, port, exit or timeout.
/// A timeout never stops the job.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// The session's name or id.
    session: String,
    /// A regex that a line of the plain output matches. The unfinished line counts, and so does the echo of what was sent: anchor it with ^ and $.
    #[serde(rename = "for")]
    pattern: Option<String>,
    /// The offset where `for` begins. Default: at the latest input, else the start.
    from: Option<u64>,
    /// The program has read all of its input and waits for more, as at a prompt.
    #[serde(default)]
    input: bool,
    /// A shell is back at its prompt with no job running, or the program says that it is idle.
    #[serde(default)]
    idle: bool,
    /// There has been no output or input for this long, such as "2s".
    quiet: Option<DurationArg>,
    /// This port accepts connections on loopback.
    port: Option<NonZeroU16>,
    /// Such as "500ms" or "2m". Default: 30s.
    timeout: Option<DurationArg>,
}

impl Tool for Wait {
    const NAME: &str = "wait";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let quiet = self.quiet.map(|time| time.0.into());
        let port = self.port.map(Into::into);
        let wait = ptyhost_client::Wait {
            pattern: self.pattern.as_deref().map(Pattern::new).transpose()?,
            from: self.from.map(Offset),
            conditions: Conditions { idle: self.idle, input: self.input, quiet, port },
            timeout: DurationArg::or_default(self.timeout),
        };
        let waited = context.find(&self.session).await?.wait(wait).await?;
        let timed_out = waited.reason == WaitReason::Timeout;
        Ok(Reply::bounded(&waited, "logs has the whole line, and status the whole exit")
            .note(timed_out.then_some("the job goes on; screen and status show what it is doing")))
    }
}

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
    /// Stop after this much. Default: 16384.
    max_bytes: Option<OutputLimit>,
}

impl Tool for Logs {
    const NAME: &str = "logs";
    const READ_ONLY: bool = true;

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let session = context.find(&self.session).await?;
        let from = self.from.map(Offset);
        let most = OutputLimit::or_default(self.max_bytes);
        let mut bytes = most;
        // Text can be longer than its bytes: a cursor movement becomes spaces.
        let page = loop {
            let options = LogOptions {
                from,
                tail: self.tail,
                max_bytes: Some(bytes),
                ..LogOptions::default()
            };
            let page = session.logs(options).await?.page().await?;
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
        Ok(status_reply(&context.find(&self.session).await?.status().await?))
    }
}
