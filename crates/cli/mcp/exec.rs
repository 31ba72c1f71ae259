//! The tool that runs scripts.

use std::collections::BTreeMap;

use ptyhost_client::{Error, ExecOutput, Kind, Offset, Result, ScriptState, Spec};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Reply, without_blanks};
use super::tool::{Tool, ToolContext};
use super::values::{DurationArg, OutputLimit, check_argument};
use crate::output::ending::{NEW_SHELL, SESSION_ENDED, describe_loss};

/// Run a script in a persistent bash, and get its output, with stderr, and its exit code. Directory,
/// variables and functions carry over to the next script, also after `exit` or a failure under
/// `set -e`. Its stdin is empty, unless the shell was made with `tty`: then a script that asks for
/// input returns with state `waiting`, and send answers it. After a timeout the state is `running`;
/// call again with its `id` for the rest of its output, or with `cancel`. A shell runs one script at a
/// time; name another to work in parallel.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// Any name for the shell, which is made on first use.
    session: String,
    /// The script. Leave it out to collect by `id`, or to cancel.
    script: Option<String>,
    /// A script with this id runs only once; a later call gives its result.
    id: Option<String>,
    /// The directory to enter first. The shell stays there.
    cwd: Option<String>,
    /// Variables to export first. The shell keeps them.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Variables to remove first.
    #[serde(default)]
    unset: Vec<String>,
    /// Make the shell with a terminal, for commands that ask questions. Pagers do not block there.
    tty: Option<bool>,
    /// How long to wait, such as "500ms" or "2m". Default: 30s.
    timeout: Option<DurationArg>,
    /// Longer output is cut in the middle. Default: 16384 bytes.
    max_output: Option<OutputLimit>,
    /// Give the exact bytes, with colours and every state of a progress bar.
    #[serde(default)]
    raw: bool,
    /// The offset to give output from; 0 for all of it. Default: after what has been given.
    from: Option<u64>,
    /// Abandon the running script, or only the one with `id`, and keep the shell.
    #[serde(default)]
    cancel: bool,
}

impl Tool for Exec {
    const NAME: &str = "exec";

    async fn call(self, context: &ToolContext) -> Result<Reply> {
        let mut id = self.id.as_ref().map(|id| check_argument("id", id.parse())).transpose()?;
        match (self.cancel, &self.script, id.clone()) {
            (true, Some(_), _) => return Err(Error::usage("cancel takes no script")),
            (true, None, Some(id)) => {
                drop(context.find(&self.session).await?.cancel_script_by_id(id).await?)
            }
            (true, None, None) => match context.find(&self.session).await?.cancel_script().await? {
                Some(script) => id = Some(script.id),
                None => return Ok(Reply::new(&json!({})).note(Some("no script is running"))),
            },
            (false, None, None) => return Err(Error::usage("give a script, an id or cancel")),
            (false, ..) => {}
        }
        let mut from = self.from.map(Offset);
        if let (None, None, Some(id)) = (from, &self.script, &id) {
            from = context.given.place(context.find(&self.session).await?.id(), id);
        }
        let exec = ptyhost_client::Exec {
            shell: self.shell(),
            script: self.script,
            id,
            timeout: DurationArg::or_default(self.timeout),
            plain: !self.raw,
            from,
            defaults: context.defaults.clone(),
        };
        context.follow_directory();
        let execution = context.client.exec(&self.session, exec).await?;
        let is_replacement = execution.replaces_ended_shell();
        let result = execution.collect(OutputLimit::or_default(self.max_output)).await?;
        context.given.note(&result);
        Ok(reply(&result).note(is_replacement.then_some(NEW_SHELL)))
    }
}

impl Exec {
    fn shell(&self) -> Spec {
        let mut shell = Spec { cwd: self.cwd.clone().map(Into::into), ..Spec::default() };
        shell.env.extend(self.unset.iter().map(|key| (key.into(), None)));
        shell.env.extend(self.env.iter().map(|(key, value)| (key.into(), Some(value.into()))));
        match self.tty {
            Some(true) => shell.kind(Kind::ScriptTerminal),
            Some(false) => shell.kind(Kind::ScriptShell),
            None => shell,
        }
    }
}

/// A field is there only if it tells the caller something that it needs.
fn reply(result: &ExecOutput) -> Reply {
    let is_unfinished = result.state != ScriptState::Done;
    let is_cut = result.omitted_bytes > 0;
    let fields = json!({
        "state": result.state,
        "code": result.code,
        "output": result.text(),
        "id": is_unfinished.then_some(&result.id),
        "cwd": result.cwd.as_ref().filter(|_| result.changed_cwd),
        "new_shell": result.new_shell,
        "omitted_bytes": is_cut.then_some(result.omitted_bytes),
        "omitted": result.omitted,
        "from": is_cut.then_some(result.from),
    });
    let id = result.id.as_str();
    let advice = match result.state {
        ScriptState::Running => {
            Some(format!("it goes on: exec with id {id:?} gives the rest, and cancel abandons it"))
        }
        ScriptState::Waiting => {
            Some("it asks for input: answer by send, with enter and wait".to_owned())
        }
        ScriptState::ShellExited => Some(SESSION_ENDED.to_owned()),
        _ => None,
    };
    Reply::new(&without_blanks(fields))
        .note(result.omission())
        .note(advice)
        .note(result.lost.map(describe_loss))
}
