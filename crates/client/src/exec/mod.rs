//! Running scripts in a persistent shell.

pub mod execution;
pub mod output;

use std::time::Duration;

use ptyhost_protocol::*;
use ptyhost_system::random_bits;
use tokio::time::Instant;

use self::execution::Execution;
use crate::Result;
use crate::calls::list::{find, trim_name};
use crate::calls::start::start;
use crate::machine::Machine;

/// The timeout of a script that has none. Adding `Duration::MAX` to a time would overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(1 << 30);

/// A script to run, or to collect.
#[derive(Clone, Debug, Default)]
pub struct Exec {
    /// The script. With `None`, the one with `id` is only collected.
    pub script: Option<String>,
    /// If the shell knows this id, that script is collected and nothing is run.
    pub id: Option<ScriptId>,
    /// Stop waiting after this long. The script goes on, and its id collects it later.
    pub timeout: Option<Duration>,
    /// How to make the shell, if none is running. Its name and kind are set here.
    pub shell: Spec,
}

impl Exec {
    /// Runs this script.
    pub fn script(script: impl Into<String>) -> Exec {
        Exec { script: Some(script.into()), ..Exec::default() }
    }

    /// Runs the script only once under this id. With no script, it collects the one that has the id.
    pub fn id(mut self, id: ScriptId) -> Self {
        self.id = Some(id);
        self
    }

    /// Stops waiting after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Makes the shell like this, if none is running.
    pub fn shell(mut self, shell: Spec) -> Self {
        self.shell = shell;
        self
    }
}

/// A script whose every line ends in CRLF was saved on Windows. Any other is left alone.
fn with_unix_line_ends(script: String) -> String {
    let is_from_windows = script.matches('\n').count() == script.matches("\r\n").count();
    if is_from_windows { script.replace("\r\n", "\n") } else { script }
}

pub async fn submit(machine: &Machine, shell: &str, exec: Exec) -> Result<Execution> {
    let shell = trim_name(shell);
    let deadline = Instant::now() + exec.timeout.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
    let script = exec.script.map(with_unix_line_ends);
    if let Some(script) = &script {
        check_script(script)?;
    }
    let request = ExecRequest {
        keyed: exec.id.is_some(),
        id: exec.id.unwrap_or_else(|| ScriptId::from_bits(random_bits())),
        script,
    };

    let found = find(machine, shell).await;
    let is_named_by_id = found.as_ref().is_ok_and(|id| id.as_str() == shell);
    let accepted = match found {
        Ok(id) => {
            Execution::begin(machine, Started { id, created: false }, &request, deadline).await
        }
        Err(error) => Err(error),
    };
    let has_no_shell = accepted
        .as_ref()
        .is_err_and(|error| matches!(error.code(), ErrorCode::NoSuchSession | ErrorCode::Ended));
    // A new shell would have another id, and no script to collect.
    if !has_no_shell || is_named_by_id || request.script.is_none() {
        return accepted;
    }

    let spec = exec.shell.name(shell.parse()?).if_absent().kind(Kind::ScriptShell);
    let started = start(machine, StartRequest { spec, viewed: false }).await?;
    Execution::begin(machine, started, &request, deadline).await
}
