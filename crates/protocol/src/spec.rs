//! What a session's creator chooses.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Error, Identity, Millis, Name, SessionId, Size};

/// How much output a journal keeps unless its creator says otherwise.
pub const DEFAULT_LOG_LIMIT: u64 = 64 << 20;
/// The least that a journal can be asked to keep.
pub const MIN_LOG_LIMIT: u64 = 1 << 10;
/// The most bytes of a command with its arguments, so that a status always fits in a frame.
pub const MAX_COMMAND: usize = 256 << 10;
/// The most labels of a session.
pub const MAX_LABELS: usize = 64;
/// The most bytes of a label with its key, a reason or a report's text.
pub const MAX_TEXT: usize = 1024;

/// A session's labels.
pub type Labels = BTreeMap<String, String>;

/// Everything about a new session. The rest (environment, umask, limits) comes from the process
/// that starts it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// Its name, if it is to have one.
    pub name: Option<Name>,
    /// If a running session has the name, give that one instead of failing.
    pub if_absent: bool,
    /// The program and its arguments; the user's shell if empty.
    #[serde(with = "crate::wire::os_text")]
    pub command: Vec<OsString>,
    /// `command` is one line for the shell that scripts get: bash, else `sh`.
    pub is_command_line: bool,
    /// What the program is connected to.
    pub kind: Kind,
    /// The screen's size; [`Size::DEFAULT`] if `None`.
    pub size: Option<Size>,
    /// The program's directory; the creator's if `None`.
    #[serde(with = "crate::wire::os_text")]
    pub cwd: Option<OsString>,
    /// Variables to set or, with `None`, to remove, in order.
    #[serde(with = "crate::wire::os_text")]
    pub env: Vec<(OsString, Option<OsString>)>,
    /// The program gets none of its creator's variables.
    pub clean_env: bool,
    /// Labels to find it by.
    pub labels: Labels,
    /// How many bytes of output to keep; [`DEFAULT_LOG_LIMIT`] if `None`.
    pub log_limit: Option<u64>,
    /// Keep output in memory only.
    pub no_record: bool,
    /// Start an interactive bash, zsh or fish as it is, with nothing that marks its commands.
    pub no_integration: bool,
    /// Keep all output for a lossless reader that is about to connect.
    pub await_reader: bool,
    /// The process whose end stops the session.
    pub owner: Option<Known>,
    /// When it is stopped without anyone asking.
    pub rules: Rules,
    /// Which rules were chosen, though they may have their default values.
    #[serde(skip_serializing_if = "Chosen::is_empty")]
    pub chosen: Chosen,
}

/// The rules whose default is also a choice. `exec` holds a running shell to those that were chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chosen {
    /// [`Rules::owner_grace_ms`].
    pub owner_grace: bool,
    /// [`Rules::lifetime`].
    pub lifetime: bool,
}

impl Chosen {
    fn is_empty(&self) -> bool {
        *self == Chosen::default()
    }
}

/// What a session's program is connected to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A PTY.
    #[default]
    Terminal,
    /// One pipe for stdout and stderr, and this for stdin.
    Background(Stdin),
    /// A background shell that runs the scripts of `exec`.
    ScriptShell,
    /// The same, with a PTY for the scripts.
    ScriptTerminal,
    /// One from a later build, which may have fields.
    #[serde(untagged, deserialize_with = "skip")]
    Unknown,
}

impl Kind {
    /// Whether there is a PTY.
    pub fn has_terminal(self) -> bool {
        matches!(self, Kind::Terminal | Kind::ScriptTerminal)
    }

    /// Whether it is a persistent shell.
    pub fn runs_scripts(self) -> bool {
        matches!(self, Kind::ScriptShell | Kind::ScriptTerminal)
    }
}

fn skip<'de, D: Deserializer<'de>>(input: D) -> Result<(), D::Error> {
    IgnoredAny::deserialize(input).map(drop)
}

/// A background shell's standard input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stdin {
    /// Empty, so that a job never waits unseen for input.
    Null,
    /// A pipe that clients write to.
    Pipe,
    /// The creator's own.
    Inherit,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// A process that can be recognised again, and named to people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Known {
    /// Which process.
    pub identity: Identity,
    /// Its executable's name.
    pub command: String,
}

/// The rules that may stop a session. None is on by default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// Stop it this long after its start.
    pub kill_after_ms: Option<Millis>,
    /// Stop it once it has been idle for this long.
    pub park_after_ms: Option<Millis>,
    /// How long it may wait to be adopted after its owner ends.
    pub owner_grace_ms: Millis,
    /// Globs of commands that are not work, such as language servers.
    pub helpers: Vec<String>,
    /// Who owns what the program leaves running.
    pub lifetime: Lifetime,
}

/// Who owns what a program leaves running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Lifetime {
    /// The session: stopping it stops them.
    #[default]
    Session,
    /// The environment, if the program succeeds: they become a service.
    Environment,
    /// One from a later build.
    #[serde(other)]
    Unknown,
}

/// A persistent shell's directory and exported variables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Environment {
    /// The directory.
    #[serde(with = "crate::wire::os_text")]
    pub cwd: OsString,
    /// The variables, but for those that describe the shell's own session.
    #[serde(with = "crate::wire::os_text")]
    pub variables: Vec<(OsString, OsString)>,
}

/// A request for a new session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StartRequest {
    /// The session.
    pub spec: Spec,
    /// The creator attaches next, so the program's output is left unread until a viewer has made a
    /// [`Claim`](crate::Claim).
    pub viewed: bool,
}

/// The session that a start gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Started {
    /// Its id.
    pub id: SessionId,
    /// `false` if it was already running under the name.
    pub created: bool,
}

impl Spec {
    /// A terminal that runs `command`, with every default.
    pub fn terminal(command: impl IntoIterator<Item = impl Into<OsString>>) -> Spec {
        Spec { command: command.into_iter().map(Into::into).collect(), ..Spec::default() }
    }

    /// A background shell that runs `command` with no input.
    pub fn background(command: impl IntoIterator<Item = impl Into<OsString>>) -> Spec {
        Spec { kind: Kind::Background(Stdin::Null), ..Spec::terminal(command) }
    }

    /// Has bash, else `sh`, run this line in place of the command.
    pub fn command_line(mut self, line: impl Into<OsString>) -> Self {
        self.command = vec![line.into()];
        self.is_command_line = true;
        self
    }

    /// Gives it a shell's directory and variables, and none of its creator's. A directory or a
    /// variable that the spec has itself wins.
    pub fn like(mut self, shell: Environment) -> Self {
        self.cwd.get_or_insert(shell.cwd);
        self.env.splice(..0, shell.variables.into_iter().map(|(key, value)| (key, Some(value))));
        self.clean_env = true;
        self
    }

    /// Gives it a name.
    pub fn name(mut self, name: Name) -> Self {
        self.name = Some(name);
        self
    }

    /// Gives a running session that has the name, instead of failing.
    pub fn if_absent(mut self) -> Self {
        self.if_absent = true;
        self
    }

    /// Sets what the program is connected to.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    /// Sets the screen's size.
    pub fn size(mut self, size: Size) -> Self {
        self.size = Some(size);
        self
    }

    /// Sets the program's directory.
    pub fn cwd(mut self, dir: impl Into<OsString>) -> Self {
        self.cwd = Some(dir.into());
        self
    }

    /// Sets a variable.
    pub fn env(mut self, key: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((key.into(), Some(value.into())));
        self
    }

    /// Removes a variable.
    pub fn env_remove(mut self, key: impl Into<OsString>) -> Self {
        self.env.push((key.into(), None));
        self
    }

    /// Adds a label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Keeps this many bytes of output.
    pub fn log_limit(mut self, bytes: u64) -> Self {
        self.log_limit = Some(bytes);
        self
    }

    /// Keeps output in memory only.
    pub fn no_record(mut self) -> Self {
        self.no_record = true;
        self
    }

    /// Starts an interactive shell as it is, with nothing that marks its commands.
    pub fn no_integration(mut self) -> Self {
        self.no_integration = true;
        self
    }

    /// Keeps all output for a lossless reader that is about to connect.
    pub fn await_reader(mut self) -> Self {
        self.await_reader = true;
        self
    }

    /// Stops it when this process ends.
    pub fn owner(mut self, owner: Known) -> Self {
        self.owner = Some(owner);
        self
    }

    /// Lets it wait this long to be adopted after its owner ends.
    pub fn owner_grace(mut self, time: Duration) -> Self {
        self.rules.owner_grace_ms = time.into();
        self.chosen.owner_grace = true;
        self
    }

    /// Stops it this long after its start.
    pub fn kill_after(mut self, time: Duration) -> Self {
        self.rules.kill_after_ms = Some(time.into());
        self
    }

    /// Stops it once it has been idle for this long.
    pub fn park_after(mut self, time: Duration) -> Self {
        self.rules.park_after_ms = Some(time.into());
        self
    }

    /// Adds a glob of commands that are not work.
    pub fn helper(mut self, glob: impl Into<String>) -> Self {
        self.rules.helpers.push(glob.into());
        self
    }

    /// Sets who owns what the program leaves running.
    pub fn lifetime(mut self, lifetime: Lifetime) -> Self {
        self.rules.lifetime = lifetime;
        self.chosen.lifetime = true;
        self
    }

    /// Refuses what no host could start.
    pub fn check(&self) -> Result<(), Error> {
        if matches!(self.kind, Kind::Unknown | Kind::Background(Stdin::Unknown)) {
            return Err(Error::unsupported("this kind of session"));
        }
        if self.rules.lifetime == Lifetime::Unknown {
            return Err(Error::unsupported("this lifetime"));
        }
        let command: usize = self.command.iter().map(|word| word.len() + 1).sum();
        let bad_variable =
            |key: &&OsString| key.is_empty() || key.as_encoded_bytes().contains(&b'=');
        let fault = if command > MAX_COMMAND {
            format!("the command has {command} bytes, over the limit of {MAX_COMMAND}")
        } else if self.if_absent && self.name.is_none() {
            "starting only if absent needs a name".to_owned()
        } else if self.log_limit.is_some_and(|limit| limit < MIN_LOG_LIMIT) {
            format!("the log limit must be at least {MIN_LOG_LIMIT} bytes")
        } else if self.rules.lifetime == Lifetime::Environment && self.kind.has_terminal() {
            "the environment lifetime is for background shells: a terminal hangs up its jobs \
             when its program exits"
                .to_owned()
        } else if let Some(key) = self.env.iter().map(|(key, _)| key).find(bad_variable) {
            format!("{key:?} is not a variable's name")
        } else {
            return check_labels(&self.labels);
        };
        Err(Error::usage(fault))
    }
}

/// Refuses too many labels, or one that is too long or has no usable key.
pub fn check_labels(labels: &Labels) -> Result<(), Error> {
    if labels.len() > MAX_LABELS {
        return Err(Error::usage(format!("a session can have {MAX_LABELS} labels at most")));
    }
    for (key, value) in labels {
        if key.is_empty() || key.contains('=') {
            return Err(Error::usage(format!("{key:?} is not a label's key")));
        }
        check_text("label", &format!("{key}{value}"))?;
    }
    Ok(())
}

/// Refuses a text past [`MAX_TEXT`].
pub fn check_text(what: &str, text: &str) -> Result<(), Error> {
    if text.len() <= MAX_TEXT {
        return Ok(());
    }
    let length = text.len();
    Err(Error::usage(format!("the {what} has {length} bytes, over the limit of {MAX_TEXT}")))
}

/// Whether `labels` has every one of `wanted`.
pub fn has_labels(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}
