//! The harness: a private state directory, commands with deadlines, and a clean-up that leaves
//! no process behind.

mod child;
mod machine;
mod seccomp;
mod terminal;
mod xterm;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use child::{Ran, Running};
pub use machine::Machine;
pub use nix::sys::signal::Signal::{self, *};
use ptyhost_client::Client;
pub use ptyhost_protocol::{Identity, Pid};
use ptyhost_system::{os, process};
pub use seccomp::refusing;
pub use serde_json::{Value, json};
pub use terminal::Terminal;
pub use xterm::{lines_of, node_file, xterm};

pub const BINARY: &str = env!("CARGO_BIN_EXE_ptyhost");
/// How long any condition may take on a loaded machine.
pub const DEADLINE: Duration = Duration::from_secs(60);
/// A script that does nothing for longer than any test.
pub const FOREVER: &str = "exec sleep 9999";
/// The user that `as_root` tests become.
pub const NOBODY: u32 = 65534;

/// Waits until `check` gives something.
#[track_caller]
pub fn until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(began.elapsed() < DEADLINE, "timed out waiting until {what}");
        std::thread::sleep(
            (began.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        );
    }
}

/// Waits until `check` holds.
#[track_caller]
pub fn eventually(what: &str, mut check: impl FnMut() -> bool) {
    until(what, || check().then_some(()));
}

/// An array of the fields of a JSON object whose keys are these words.
pub fn pick(object: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| object[key].clone()).collect()
}

/// The living process with the pid in a JSON field.
#[track_caller]
pub fn identity(pid: &Value) -> Identity {
    process::require(Pid(pid.as_u64().expect("a pid") as u32)).unwrap().identity
}

pub fn is_alive(process: &Identity) -> bool {
    process::is_alive(process)
}

/// Signals exactly this process, and waits for a stop or a kill to take effect.
#[track_caller]
pub fn signal(process: &Identity, signal: Signal) {
    assert!(os::send_signal(process, &[signal]).unwrap(), "pid {} has gone", process.pid);
    let is_stopped =
        || process::living(process.pid).is_none_or(|stat| stat.run == process::Run::Stopped);
    match signal {
        SIGKILL => eventually("it is dead", || !is_alive(process)),
        SIGSTOP => eventually("it is stopped", is_stopped),
        _ => {}
    }
}

/// Runs a future of the client library.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(DEADLINE, future).await.expect("timed out") })
}

/// One test's directory and all that runs from it.
///
/// Commands run in that directory, which is also `$T` and `$HOME`, with `ptyhost` on `PATH`.
pub struct World {
    root: tempfile::TempDir,
    /// `$PTYHOST_DIR`.
    pub state: PathBuf,
    pub binary: PathBuf,
    user: Option<u32>,
}

impl World {
    pub fn new() -> World {
        seccomp::refuse_as_asked();
        let root = tempfile::Builder::new().prefix("ptyhost-").tempdir().unwrap();
        World { state: root.path().join("state"), binary: BINARY.into(), user: None, root }
    }

    /// A world whose commands run as an ordinary user. It needs root.
    pub fn of_nobody() -> World {
        let mut world = World::new();
        world.binary = world.copy_binary("bin");
        fs::set_permissions(world.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        std::os::unix::fs::chown(world.path(""), Some(NOBODY), Some(NOBODY))
            .expect("this test needs root");
        world.user = Some(NOBODY);
        world
    }

    /// Installs the binary in a folder of this world. Another process copies it: a descriptor of
    /// this one could reach another test's child and make the copy busy.
    pub fn copy_binary(&self, folder: &str) -> PathBuf {
        let copy = self.path(folder).join("ptyhost");
        assert!(
            Command::new("install").arg("-D").arg(BINARY).arg(&copy).status().unwrap().success()
        );
        copy
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Any program, in this world and in a process group of its own.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.leaderless(program);
        command.process_group(0);
        command
    }

    fn leaderless(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = self
            .binary
            .parent()
            .map(Path::to_owned)
            .into_iter()
            .chain(std::env::split_paths(&inherited));
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::join_paths(path).unwrap()).env("LANG", "C.UTF-8");
        command
            .env("T", self.root.path())
            .env("HOME", self.root.path())
            .env("PTYHOST_DIR", &self.state);
        command.current_dir(self.root.path()).stdin(Stdio::null());
        self.user.iter().for_each(|&user| _ = command.uid(user).gid(user));
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    /// Starts `ptyhost ARGS` with a pipe for its stdin.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(args).stdin(Stdio::piped()))
    }

    /// Runs `ptyhost ARGS` to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Ran {
        Running::start(&mut self.command(args)).finish()
    }

    /// Runs a bash script to its end.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Ran {
        Running::start(self.program("bash").args(["-c", script])).finish()
    }

    /// The trimmed stdout of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.run(args).ok()
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], args].concat())).unwrap()
    }

    /// Starts a bash script in an 80x24 terminal, and gives the session's id.
    #[track_caller]
    pub fn start(&self, name: &str, script: &str) -> String {
        self.start_with(name, &["--size", "80x24"], script)
    }

    #[track_caller]
    pub fn start_with(&self, name: &str, options: &[&str], script: &str) -> String {
        self.ok(&[&["new", name], options, &["--", "bash", "-c", script]].concat())
    }

    #[track_caller]
    pub fn status(&self, session: &str) -> Value {
        self.json(&["status", session])
    }

    /// Waits for a status that `check` accepts.
    #[track_caller]
    pub fn status_when(&self, session: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        until(what, || Some(self.status(session)).filter(&check))
    }

    /// The session's `pid`, `keeper_pid` or `server_pid`, once its server answers.
    #[track_caller]
    pub fn process(&self, session: &str, field: &str) -> Identity {
        identity(
            &self.status_when(session, "it answers", |status| status["liveness"] == "responsive")
                [field],
        )
    }

    /// Waits until the session's foreground job is this program, as after a script's `exec`.
    #[track_caller]
    pub fn await_program(&self, session: &str, program: &str) {
        self.status_when(session, program, |status| status["foreground"]["command"] == program);
    }

    /// Waits for a line of the session's output to match.
    #[track_caller]
    pub fn await_output(&self, session: &str, regex: &str) {
        self.ok(&["wait", session, "--from", "0", "--for", regex]);
    }

    /// Waits until the session's host has exited.
    #[track_caller]
    pub fn await_gone(&self, session: &str) -> Value {
        self.status_when(session, "its host has gone", |status| status["liveness"] == "gone")
    }

    /// The session's events of one kind.
    #[track_caller]
    pub fn events(&self, session: &str, kind: &str) -> Vec<Value> {
        let all = self.ok(&["events", session, "--json"]);
        all.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["kind"] == kind)
            .collect()
    }

    /// A session's folder.
    pub fn folder(&self, id: &str) -> PathBuf {
        self.state.join("sessions").join(id)
    }

    /// A file's text; empty if it is not there.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Waits for a file to hold a whole line, and gives its trimmed text.
    #[track_caller]
    pub fn await_file(&self, name: &str) -> String {
        until(name, || Some(self.read(name)).filter(|text| text.ends_with('\n'))).trim().to_owned()
    }

    /// Waits for a script to write a pid to a file, and gives that process.
    #[track_caller]
    pub fn pid_in(&self, name: &str) -> Identity {
        identity(&self.await_file(name).parse().unwrap())
    }

    /// Changes the record of a session whose host has gone.
    pub fn edit_record(&self, session: &str, edit: impl FnOnce(&mut Value)) {
        let path = self.folder(self.await_gone(session)["id"].as_str().unwrap()).join("record");
        let mut record = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        edit(&mut record);
        fs::write(path, record.to_string()).unwrap();
    }

    pub fn client(&self) -> Client {
        Client::at(&self.state).unwrap().with_binary(&self.binary)
    }

    /// Every living process that this world started, however indirectly.
    pub fn processes(&self) -> Vec<process::Stat> {
        let root = self.root.path().as_os_str().as_encoded_bytes();
        let is_here = |path: &[u8]| {
            path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
        };
        let belongs = |stat: &process::Stat| {
            let variables = os::environment(stat.pid);
            let marks = |variable: &[u8]| {
                [&b"T="[..], b"PTYHOST_DIR="]
                    .iter()
                    .filter_map(|key| variable.strip_prefix(*key))
                    .any(is_here)
            };
            let hosts = ptyhost_store::members::host_folder(stat)
                .is_some_and(|folder| folder.path().starts_with(self.root.path()));
            hosts || variables.split(|&byte| byte == 0).any(marks)
        };
        os::all_pids().into_iter().filter_map(process::living).filter(belongs).collect()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let began = Instant::now();
        // Twice in a row: a process has no environment to be seen while it execs.
        let mut clear = 0;
        while clear < 2 && began.elapsed() < DEADLINE {
            let left = self.processes();
            left.iter().for_each(|stat| drop(os::send_signal(&stat.identity(), &[SIGKILL])));
            clear = if left.is_empty() { clear + 1 } else { 0 };
        }
    }
}
