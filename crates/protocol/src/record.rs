//! A session's stored record.

use serde::{Deserialize, Serialize};

use crate::*;

/// The version of the stored files that this build writes.
pub const FORMAT_VERSION: u32 = 1;

/// The most processes, or pieces of evidence, that one list in a status names.
pub const MAX_LISTED: usize = 64;

/// What outlives a session's host. It is stored as JSON; a field added later needs a default,
/// and an older build ignores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The format that it was written in.
    pub version: u32,
    /// The session's id.
    pub id: SessionId,
    /// The machine that it ran on. Another one never judges its lock or its pids.
    pub machine: String,
    /// That machine has no id, so `machine` is its host name, which may change.
    #[serde(default)]
    pub named_by_host: bool,
    /// A random word in the environment of its processes, by which they are found without a keeper.
    #[serde(default)]
    pub mark: Option<String>,
    /// Its name.
    pub name: Option<Name>,
    /// Its labels.
    pub labels: Labels,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The directory that it started in.
    pub cwd: String,
    /// What the program is connected to.
    pub kind: Kind,
    /// The path of its terminal.
    pub terminal: Option<String>,
    /// When it started.
    pub created_at: Timestamp,
    /// How much output is kept.
    pub log_limit: u64,
    /// Where output is kept.
    pub recording: Recording,
    /// What may stop it.
    pub rules: Rules,
    /// Whose end stops it.
    pub owner: Option<Known>,
    /// The program.
    pub program: Option<Identity>,
    /// When the first shell started, in the unit of an identity, once another has taken its place.
    pub first_start: Option<u64>,
    /// The keeper, unless it is known to have died.
    pub keeper: Option<Identity>,
    /// The server.
    pub server: Option<Identity>,
    /// The server's version.
    pub server_version: String,
    /// Each size since the checkpoint, oldest first. The last is the current one.
    pub sizes: Vec<SizeAt>,
    /// The last sizes before those, for plain text.
    #[serde(default)]
    pub earlier_sizes: Vec<SizeAt>,
    /// The title when the record was written.
    pub title: Option<String>,
    /// Something that nobody has seen yet.
    pub attention: Option<Attention>,
    /// The end of the output when the record was written.
    pub output_bytes: Offset,
    /// When the last output came, or the session started.
    pub output_at: Timestamp,
    /// Where the output stood at the latest input.
    pub latest_input: Offset,
    /// How many repaints have been served.
    pub repaints: u64,
    /// A persistent shell's latest scripts, oldest first.
    pub scripts: Vec<Script>,
    /// The latest command that has ended at a terminal's shell.
    pub last_command: Option<CommandRecord>,
    /// How the program ended.
    pub end: Option<End>,
    /// What the program left running, when last seen.
    pub leftovers: Vec<Known>,
    /// Whether the leftovers belong to the environment.
    pub service: bool,
    /// The stop that ended the leftovers.
    pub leftovers_stop: Option<Exit>,
}

/// A size, and the output from which it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeAt {
    /// The first byte of output at this size.
    pub offset: Offset,
    /// The size.
    pub size: Size,
}

/// When and how a program ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// When.
    pub at: Timestamp,
    /// The end of its output.
    pub offset: Offset,
    /// How.
    pub exit: Exit,
}

impl From<&Known> for Process {
    fn from(known: &Known) -> Process {
        Process { pid: known.identity.pid, command: known.command.clone() }
    }
}

impl Record {
    /// The record of a session of which nothing is known but this.
    pub fn blank(id: SessionId, machine: String, created_at: Timestamp) -> Record {
        Record {
            version: FORMAT_VERSION,
            id,
            machine,
            named_by_host: false,
            mark: None,
            name: None,
            labels: Labels::new(),
            command: Vec::new(),
            cwd: String::new(),
            kind: Kind::Terminal,
            terminal: None,
            created_at,
            log_limit: DEFAULT_LOG_LIMIT,
            recording: Recording::Disk,
            rules: Rules::default(),
            owner: None,
            program: None,
            first_start: None,
            keeper: None,
            server: None,
            server_version: String::new(),
            sizes: Vec::new(),
            earlier_sizes: Vec::new(),
            title: None,
            attention: None,
            output_bytes: Offset(0),
            output_at: created_at,
            latest_input: Offset(0),
            repaints: 0,
            scripts: Vec::new(),
            last_command: None,
            end: None,
            leftovers: Vec::new(),
            service: false,
            leftovers_stop: None,
        }
    }

    /// The record without its long lists, for a disk that has no room for more than the result.
    pub fn abridged(&self) -> Record {
        let mut record = self.clone();
        if let Some(end) = &mut record.end {
            end.exit.discarded.truncate(4);
        }
        if let Some(stop) = &mut record.leftovers_stop {
            stop.discarded.truncate(4);
        }
        record.leftovers.truncate(4);
        record.earlier_sizes.clear();
        record.last_command = None;
        record.scripts.drain(..record.scripts.len().saturating_sub(1));
        record
    }

    /// The current size.
    pub fn size(&self) -> Size {
        self.sizes.last().and_then(|last| last.size.usable()).unwrap_or(Size::DEFAULT)
    }

    /// What plain text needs to know of the output.
    pub fn layout(&self) -> Layout {
        let sizes = [&self.earlier_sizes[..], &self.sizes].concat();
        Layout { has_terminal: self.kind.has_terminal(), sizes }
    }

    /// When the session's first process started, in the unit of an identity.
    pub fn first_start(&self) -> Option<u64> {
        self.first_start.or(self.program.as_ref().map(|program| program.start))
    }

    /// The latest command or script that has ended.
    pub fn last_command(&self) -> Option<CommandRecord> {
        let script = self.scripts.iter().rfind(|script| script.to.is_some());
        script.map(CommandRecord::from).or_else(|| self.last_command.clone())
    }

    /// The program's state, given what is known of the host.
    pub fn state(&self, liveness: Liveness) -> State {
        match (&self.end, liveness) {
            (Some(_), _) => State::Exited,
            (None, Liveness::Gone) => State::Lost,
            (None, _) => State::Running,
        }
    }

    /// All that the record can say. A live server adds activity and viewers.
    pub fn status(&self, liveness: Liveness, now: Timestamp) -> Status {
        let pid = |identity: &Option<Identity>| identity.as_ref().map(|identity| identity.pid);
        let size = self.size();
        let state = self.state(liveness);
        // A program that has gone asks nothing.
        let still_holds =
            |asked: &Attention| asked.kind != AttentionKind::Blocked || state == State::Running;
        Status {
            id: self.id.clone(),
            name: self.name.clone(),
            labels: self.labels.clone(),
            command: self.command.clone(),
            cwd: self.cwd.clone(),
            current_dir: None,
            tty: self.kind.has_terminal(),
            cols: size.cols,
            rows: size.rows,
            title: self.title.clone(),
            created_at: self.created_at,
            ended_at: self.end.as_ref().map(|end| end.at),
            state,
            liveness,
            waited_ms: None,
            activity: Activity::Unknown,
            work: Vec::new(),
            attention: self.attention.clone().filter(still_holds),
            foreground: None,
            last_command: self.last_command(),
            ports: Vec::new(),
            owner: self.owner.as_ref().map(Process::from),
            output_bytes: self.output_bytes,
            quiet_ms: now.since(self.output_at),
            repaints: self.repaints,
            clients: Vec::new(),
            pid: pid(&self.program),
            keeper_pid: pid(&self.keeper),
            server_pid: pid(&self.server),
            server_version: self.server_version.clone(),
            exit: self.end.as_ref().map(|end| end.exit.clone()),
            leftovers: self.leftovers.iter().take(MAX_LISTED).map(Process::from).collect(),
            service: self.service,
            leftovers_stop: self.leftovers_stop.clone(),
            recording: self.recording,
            terminal: self.terminal.clone(),
            script_shell: self.kind.runs_scripts(),
            problem: None,
        }
    }

    /// Refuses unless the session runs scripts.
    pub fn require_script_shell(&self) -> Result<(), Error> {
        if self.kind.runs_scripts() {
            return Ok(());
        }
        Err(Error::NotAScriptShell { session: self.id.clone() })
    }

    /// The script with this id.
    pub fn script(&self, id: &ScriptId) -> Result<&Script, Error> {
        self.require_script_shell()?;
        let unknown = || Error::NoSuchScript { session: self.id.clone(), script: id.clone() };
        self.scripts.iter().rfind(|script| script.id == *id).ok_or_else(unknown)
    }

    /// The script that has not ended, if there is one.
    pub fn running_script(&self) -> Option<&Script> {
        self.scripts.last().filter(|script| script.state == ScriptState::Running)
    }

    /// Applies label changes, or refuses them all.
    pub fn relabel(&mut self, changes: &[(String, Option<String>)]) -> Result<(), Error> {
        let mut labels = self.labels.clone();
        for (key, value) in changes {
            match value {
                Some(value) => labels.insert(key.clone(), value.clone()),
                None => labels.remove(key),
            };
        }
        check_labels(&labels)?;
        self.labels = labels;
        Ok(())
    }
}
