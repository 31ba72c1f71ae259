//! Starting a shell in the place of one that has ended.
//!
//! The new shell is the server's child, and the keeper's if the server dies. It starts bare, and gets
//! its predecessor's state with the next script, so no state can keep it from starting.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;

use ptyhost_protocol::{Environment, Identity, SESSION_VARIABLE};
use ptyhost_store::DIR_VARIABLE;
use ptyhost_store::members::MARK_VARIABLE;
use ptyhost_system::os::{self, Detachment};
use ptyhost_system::process;

use super::options::is_identifier;
use super::snapshot::{Snapshot, SnapshotFile};
use crate::session::program::ProgramIo;
use crate::session::state::State;
use crate::shared::program_command::{Ends, ProgramCommand, shell_variables};

/// The shell's own ends of its channel, and its snapshots.
pub struct Succession {
    commands: File,
    reporter: File,
    pub snapshots: SnapshotFile,
}

impl Succession {
    pub fn new([commands, reporter, snapshots]: [File; 3]) -> Succession {
        Succession { commands, reporter, snapshots: SnapshotFile(snapshots) }
    }

    /// Starts the new shell in the snapshot's directory. `script` is the file of scripts.
    pub fn start(
        &self,
        snapshot: &Snapshot,
        script: &File,
        io: &ProgramIo,
        state: &State,
    ) -> io::Result<Identity> {
        let unread = os::unread_bytes(&self.commands) as u64;
        io::copy(&mut (&self.commands).take(unread), &mut io::sink())?;
        let record = state.record();
        let channel = [&self.commands, script, &self.reporter];
        let ends = Ends::of_shell(channel, record.terminal.as_deref(), io.far_side())?;
        let line = record.command.iter().map(OsString::from).collect();
        let mut command = ProgramCommand::new(line, variables(snapshot, state), ends);
        command.clear_environment();
        let limits = state.live().shell.limits.clone();
        command.inherit(Detachment { limits, umask: 0o077, ..Detachment::default() });

        // The shell waits until the page names it, so no later server can start a second one.
        let (mut go_ahead, mut permit) = io::pipe()?;
        // SAFETY: the server starts no thread.
        let Some(pid) = (unsafe { os::fork() })? else {
            drop(permit);
            if go_ahead.read_exact(&mut [0]).is_ok() {
                enter(&snapshot.cwd, state);
                // SAFETY: this is a new fork, and uses no descriptor after a failed exec.
                unsafe { command.exec() };
            }
            os::exit_at_once(127)
        };
        let shell = os::stat(pid).ok_or(io::ErrorKind::NotFound)?.identity();
        state.page().set_program(&shell);
        permit.write_all(&[0])?;
        Ok(shell)
    }
}

/// If the directory has gone, the shell is left in one that has gone too, as its predecessor was. In
/// any other, the next script would work on the wrong files.
fn enter(cwd: &OsStr, state: &State) {
    if std::env::set_current_dir(cwd).is_err() {
        let stand_in = state.folder().path().join(format!("deleted-{}", process::own_pid()));
        let _ = fs::create_dir(&stand_in).and_then(|()| std::env::set_current_dir(&stand_in));
        let _ = fs::remove_dir(stand_in);
    }
}

/// What the shell needs before its state is restored, and what no snapshot has.
fn variables(snapshot: &Snapshot, state: &State) -> Vec<(OsString, Option<OsString>)> {
    let record = state.record();
    let own = [
        ("PATH", state.live().shell.path.clone()),
        ("PWD", Some(snapshot.cwd.clone())),
        ("HISTFILE", Some(OsString::new())),
        (DIR_VARIABLE, Some(state.folder().dir().path().into())),
        (SESSION_VARIABLE, Some(record.id.as_str().into())),
        (MARK_VARIABLE, record.mark.clone().map(OsString::from)),
    ];
    // bash hands a variable whose name it cannot use on to its children.
    let is_passed_through = |key: &OsString| {
        key.to_str().is_none_or(|key| !is_identifier(key) && !key.starts_with("BASH_FUNC_"))
    };
    let others = std::env::vars_os().filter(|(key, _)| is_passed_through(key));
    let others = others.map(|(key, value)| (key, Some(value)));
    own.into_iter().map(|(key, value)| (key.into(), value)).chain(others).collect()
}

/// The snapshot's directory and exported variables, without what the host has set for this session.
pub fn environment(snapshot: &Snapshot, state: &State) -> Environment {
    let set_by_host = shell_variables(state.record().kind);
    let mut environment = Environment::default();
    environment.cwd.clone_from(&snapshot.cwd);
    for variable in snapshot.variables().filter(|variable| variable.is_exported) {
        let name = variable.name.as_str();
        let Some(value) = variable.value.map(OsString::from_vec) else { continue };
        let is_hosts = set_by_host.iter().any(|&(key, set)| key == name && set == value.to_str());
        let is_sessions = [SESSION_VARIABLE, MARK_VARIABLE, "PWD", "SHLVL", "_"].contains(&name)
            || value == state.folder().agent_path();
        if !is_hosts && !is_sessions && !name.starts_with("__ptyhost_") {
            environment.variables.push((name.into(), value));
        }
    }
    environment
}
