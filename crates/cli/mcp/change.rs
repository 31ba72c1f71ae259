//! The tools that start and stop a session.

use std::collections::BTreeMap;

use ptyhost_client::{Kind, Result, Spec, Stdin, StopRequest};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Reply, brief_exit};
use super::tool::{Tool, ToolContext};
use super::values::{DurationArg, check_argument};
use crate::args::parse;

/// Start a program in a terminal of its own, and return at once: a dev server, a REPL, a
/// debugger, anything that prompts. It runs until it exits or is killed. Follow with wait,
/// or with send.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// A name for it, which no running session has.
    session: String,
    /// A command line for bash. Default: the user's shell.
    command: Option<String>,
    /// Give it the directory and the exported variables of this shell of exec, such as its venv.
    like: Option<String>,
    /// Its directory. Default: this server's.
    cwd: Option<String>,
    /// Variables to add.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Labels to find it by.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// With false it gets pipes, not a terminal. Default: true.
    tty: Option<bool>,
    /// The terminal's size. Default: "120x40".
    size: Option<String>,
    /// Stop it this long after its start, such as "10m". Default: never.
    kill_after: Option<DurationArg>,
    /// If a running session has the name, give that one instead of failing.
    #[serde(default)]
    if_absent: bool,
}

impl Tool for Start {
    const NAME: &str = "start";

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let mut spec = Spec { if_absent: self.if_absent, ..context.defaults.clone() };
        spec.name = Some(check_argument("session", self.session.trim().parse())?);
        if let Some(line) = self.command {
            spec = spec.command_line(line);
        }
        if let Some(shell) = self.like {
            // The shell has had this server's defaults, and may have changed them since.
            spec.cwd = None;
            spec.env.clear();
            spec = spec.like(context.find(&shell).await?.environment().await?);
        }
        spec.kind = match self.tty {
            Some(true) => Kind::Terminal,
            Some(false) => Kind::Background(Stdin::Pipe),
            None => spec.kind,
        };
        if let Some(size) = self.size {
            spec.size = Some(check_argument("size", parse::size(&size))?);
        }
        if let Some(cwd) = self.cwd {
            spec.cwd = Some(cwd.into());
        }
        context.follow_directory();
        spec.env.extend(self.env.into_iter().map(|(key, value)| (key.into(), Some(value.into()))));
        spec.labels.extend(self.labels);
        if let Some(time) = self.kill_after {
            spec.rules.kill_after_ms = Some(time.0.into());
        }
        let started = context.client.start_or_find(spec).await?;
        let peril = context.client.session(started.id.clone()).peril().await.ok().flatten();
        Ok(Reply::new(&started).note(peril.map(|peril| peril.to_string())))
    }
}

/// Stop a session and every process that it started. `exit.discarded` lists the work that was cut
/// short. Its output stays readable. To interrupt only a command, send C-c or use exec's cancel.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    /// The session's name or id.
    session: String,
    /// Refuse unless it is idle.
    #[serde(default)]
    if_idle: bool,
    /// How long processes get to end before they are killed. Default: "3s".
    grace: Option<DurationArg>,
    /// Why, for the record.
    reason: Option<String>,
}

impl Tool for Kill {
    const NAME: &str = "kill";

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let mut request =
            StopRequest { if_idle: self.if_idle, reason: self.reason, ..StopRequest::default() };
        if let Some(grace) = self.grace {
            request.grace = grace.0.into();
        }
        let session = context.find(&self.session).await?;
        let status = session.kill(request).await?;
        let stop = status.leftovers_stop.as_ref().or(status.exit.as_ref());
        Ok(Reply::new(&json!({ "state": status.state, "exit": stop.map(brief_exit) })))
    }
}
