//! The tools that change something.

use std::collections::BTreeMap;

use ptyhost_client::{Error, Kind, Result, ScriptState, Spec, Stdin, StopRequest, Typed};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Reply, status_reply};
use super::tool::{Tool, ToolContext};
use super::values::{DurationArg, OutputLimit, check_argument};
use crate::args::parse;

/// Run a script in a persistent shell (bash, else sh), and get its exact output, with stderr, and
/// its exit code. Directory, variables and functions carry over to the next script. It has no
/// terminal and its stdin is empty: use start for interactive programs. After a timeout the state
/// is `running` and the script goes on; call again with its `id` to collect it, or with `cancel`.
/// A shell runs one script at a time; name another to work in parallel.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// Any name for the shell, which is made on first use.
    session: String,
    /// The script. Leave it out to collect by `id`, or to cancel.
    script: Option<String>,
    /// A script with this id runs only once; a later call gives its result.
    id: Option<String>,
    /// How long to wait, such as "500ms" or "2m". Default: 30s.
    timeout: Option<DurationArg>,
    /// Longer output is cut in the middle. Default: 16384 bytes.
    max_output: Option<OutputLimit>,
    /// Abandon the running script, and keep the shell.
    #[serde(default)]
    cancel: bool,
}

impl Tool for Exec {
    const NAME: &str = "exec";

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let mut id = self.id.map(|id| check_argument("id", id.parse())).transpose()?;
        if self.cancel {
            if self.script.is_some() || id.is_some() {
                return Err(Error::usage("cancel takes no script and no id"));
            }
            match context.find(&self.session).await?.cancel_script().await? {
                Some(script) => id = Some(script.id),
                None => return Ok(Reply::new(&json!({})).note(Some("no script is running"))),
            }
        } else if self.script.is_none() && id.is_none() {
            return Err(Error::usage("give a script, an id or cancel"));
        }
        let timeout = DurationArg::or_default(self.timeout);
        let shell = context.defaults.clone();
        let exec = ptyhost_client::Exec { script: self.script, id, timeout, shell };
        let execution = context.client.exec(&self.session, exec).await?;
        let result = execution.collect(OutputLimit::or_default(self.max_output)).await?;
        let mut reply = Reply::new(&result).note(result.omission());
        if result.omitted_bytes > 0 {
            let (head, tail) = result.output.split_at(result.cut_at);
            let head = String::from_utf8_lossy(head);
            let tail = String::from_utf8_lossy(tail);
            let omitted = result.omitted_bytes;
            reply = reply.with("output", format!("{head}\n[{omitted} bytes left out]\n{tail}"));
        }
        Ok(reply.note(match result.state {
            ScriptState::Running => Some(format!(
                "timed out, and the script goes on: exec with id {:?} collects it, and with cancel abandons it",
                result.id.as_str()
            )),
            ScriptState::ShellExited => {
                Some("the shell has ended; the next script gets a new one".to_owned())
            }
            _ => None,
        }))
    }
}

/// Start a program in a terminal of its own, and return at once: a dev server, a REPL, a
/// debugger, anything that prompts. It runs until it exits or is killed. Follow with wait.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// A name for it, which no running session has.
    session: String,
    /// A command line for sh. Default: the user's shell.
    command: Option<String>,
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
        spec.command = match self.command {
            Some(line) => vec!["sh".into(), "-c".into(), line.into()],
            None => Vec::new(),
        };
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

/// Type into a session that start made: the text, then the keys, then Enter. It gives the `offset`
/// of the output before the input. Follow with wait, then logs from that offset, or screen.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Send {
    /// The session's name or id.
    session: String,
    /// Typed as it is.
    #[serde(default)]
    text: String,
    /// Send the text as a paste, so that its lines are not submitted one by one.
    #[serde(default)]
    paste: bool,
    /// Keys such as "C-c", "Up", "Tab", "Escape", "M-x" or "F5".
    #[serde(default)]
    keys: Vec<String>,
    /// Press Enter last.
    #[serde(default)]
    enter: bool,
    /// End the program's input.
    #[serde(default)]
    eof: bool,
    /// Give up if the program has not taken it all by then. Default: 30s.
    timeout: Option<DurationArg>,
}

impl Tool for Send {
    const NAME: &str = "send";

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let Send { session, text, paste, keys, enter, eof, timeout } = self;
        if text.is_empty() && keys.is_empty() && !enter && !eof {
            return Err(Error::usage("give text, keys, enter or eof"));
        }
        let keys =
            keys.iter().map(|key| check_argument("keys", key.parse())).collect::<Result<_>>()?;
        let timeout = DurationArg::or_default(timeout);
        let typed = Typed { text: text.into(), paste, keys, enter, eof, timeout };
        let offset = context.find(&session).await?.send(typed).await?;
        Ok(Reply::new(&json!({ "offset": offset })))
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
        Ok(status_reply(&status))
    }
}
