//! Running scripts in a persistent shell.

pub mod execution;
mod line_ends;
pub mod output;
mod text_stream;

use std::ffi::OsString;
use std::time::Duration;

use ptyhost_protocol::*;
use ptyhost_system::random_bits;
use tokio::time::Instant;

use self::execution::{Execution, Made};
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
    /// Give the output as plain text, not as exact bytes.
    pub plain: bool,
    /// Give only the output from here on: the `to` of an earlier result.
    pub from: Option<Offset>,
    /// How to make the shell. If one is running, the directory and variables are applied before the
    /// script, and any other option that is set must be the shell's own.
    pub shell: Spec,
    /// Options for a new shell, where `shell` sets none. A running shell need not have them.
    pub defaults: Spec,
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

    /// Gives the output as plain text.
    pub fn plain(mut self) -> Self {
        self.plain = true;
        self
    }

    /// Gives only the output from this offset on.
    pub fn from(mut self, offset: Offset) -> Self {
        self.from = Some(offset);
        self
    }

    /// Makes the shell like this, or requires the running one to be so.
    pub fn shell(mut self, shell: Spec) -> Self {
        self.shell = shell;
        self
    }

    /// Has the script run in a shell that has a terminal, so that it can ask for input.
    pub fn tty(mut self) -> Self {
        self.shell.kind = Kind::ScriptTerminal;
        self
    }

    /// Has the shell enter this directory first.
    pub fn cwd(mut self, dir: impl Into<OsString>) -> Self {
        self.shell = self.shell.cwd(dir);
        self
    }

    /// Has the shell export this variable first.
    pub fn env(mut self, key: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.shell = self.shell.env(key, value);
        self
    }

    /// The options of a new shell.
    fn new_shell(&self) -> Spec {
        fn or<T: Clone + Default + PartialEq>(own: &T, default: &T) -> T {
            if *own == T::default() { default.clone() } else { own.clone() }
        }
        let Exec { shell, defaults, .. } = self;
        let mut rules = Rules {
            kill_after_ms: or(&shell.rules.kill_after_ms, &defaults.rules.kill_after_ms),
            park_after_ms: or(&shell.rules.park_after_ms, &defaults.rules.park_after_ms),
            owner_grace_ms: or(&shell.rules.owner_grace_ms, &defaults.rules.owner_grace_ms),
            helpers: or(&shell.rules.helpers, &defaults.rules.helpers),
            lifetime: or(&shell.rules.lifetime, &defaults.rules.lifetime),
        };
        if shell.chosen.owner_grace {
            rules.owner_grace_ms = shell.rules.owner_grace_ms;
        }
        if shell.chosen.lifetime {
            rules.lifetime = shell.rules.lifetime;
        }
        Spec {
            kind: if shell.kind.runs_scripts() { shell.kind } else { Kind::ScriptShell },
            size: or(&shell.size, &defaults.size),
            cwd: or(&shell.cwd, &defaults.cwd),
            env: [&defaults.env[..], &shell.env].concat(),
            labels: defaults.labels.clone().into_iter().chain(shell.labels.clone()).collect(),
            log_limit: or(&shell.log_limit, &defaults.log_limit),
            no_record: shell.no_record || defaults.no_record,
            owner: or(&shell.owner, &defaults.owner),
            rules,
            ..shell.clone()
        }
    }
}

/// Has a relative directory mean what it does to this process, and not to the shell.
pub fn resolve_directory(request: &mut ExecRequest) {
    if let Some(cwd) = request.shell.as_mut().and_then(|shell| shell.cwd.as_mut())
        && let Ok(absolute) = std::path::absolute(&cwd)
    {
        *cwd = absolute.into();
    }
}

pub async fn submit(machine: &Machine, shell: &str, exec: Exec) -> Result<Execution> {
    let shell = trim_name(shell);
    let deadline = Instant::now() + exec.timeout.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
    if let Some(script) = &exec.script {
        check_script(script)?;
    }
    let mut request = ExecRequest {
        keyed: exec.id.is_some(),
        id: exec.id.clone().unwrap_or_else(|| ScriptId::from_bits(random_bits())),
        script: exec.script.as_deref().map(line_ends::clean).transpose()?,
        shell: (exec.shell != Spec::default()).then(|| Box::new(exec.shell.clone())),
        cancel: false,
    };
    if !machine.is_remote() {
        resolve_directory(&mut request);
    }

    let found = find(machine, shell).await;
    let is_named_by_id = found.as_ref().is_ok_and(|id| id.as_str() == shell);
    let made = if found.is_ok() { Made::NowInPlaceOfAnother } else { Made::Now };
    let accepted = match found {
        Ok(id) => Execution::begin(machine, id, request.clone(), &exec, deadline).await,
        Err(error) => Err(error),
    };
    let has_no_shell = accepted
        .as_ref()
        .is_err_and(|error| matches!(error.code(), ErrorCode::NoSuchSession | ErrorCode::Ended));
    // A new shell would have another id, and no script to collect.
    if !has_no_shell || is_named_by_id || request.script.is_none() {
        return accepted;
    }

    let spec = exec.new_shell().name(shell.parse()?).if_absent();
    let started = start(machine, StartRequest { spec, viewed: false }).await?;
    request.shell.take_if(|_| started.created);
    let mut execution = Execution::begin(machine, started.id, request, &exec, deadline).await?;
    if started.created {
        execution.made = made;
    }
    Ok(execution)
}
