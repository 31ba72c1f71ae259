//! One process: who it is, and whether it is still there.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use ptyhost_protocol::{Error, Identity, Known, Pid, Process, Sender};

use crate::os;

const SHELLS: &[&str] = &["ash", "bash", "dash", "fish", "ksh", "mksh", "nu", "sh", "tcsh", "zsh"];
/// The start of a process that may not be inspected.
const HIDDEN_START: u64 = u64::MAX;

/// A process at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// Its id.
    pub pid: Pid,
    /// Its executable's name, which the kernel cuts short.
    pub name: String,
    /// What it is doing.
    pub run: Run,
    /// Its parent.
    pub parent: Pid,
    /// Its process group.
    pub group: Pid,
    /// Its session, in the sense of `setsid`.
    pub session: Pid,
    /// The CPU time of it and of the children that it has reaped, in the system's unit.
    pub cpu: u64,
    /// How many threads it has.
    pub threads: u32,
    /// When it started, in the system's unit.
    pub start: u64,
    /// What it does with signals, if the system shows that.
    pub actions: Option<Actions>,
    /// For a zombie, its wait status. Another user's reads as zero.
    pub wait_status: Option<i32>,
}

/// The signals whose action a process has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Actions {
    /// Bit N - 1 is set if it ignores signal N.
    pub ignored: u64,
    /// The same for a signal that it has a handler for.
    pub caught: u64,
}

impl Actions {
    /// Whether it ignores this signal.
    pub fn ignores(self, signal: Signal) -> bool {
        self.ignored >> (signal as i32 - 1) & 1 == 1
    }

    /// Whether it has a handler for this signal.
    pub fn catches(self, signal: Signal) -> bool {
        self.caught >> (signal as i32 - 1) & 1 == 1
    }
}

/// One of a process's descriptors.
#[derive(Clone, Copy, Debug)]
pub struct OpenFile {
    /// Its number.
    pub fd: RawFd,
    /// Which file it is.
    pub id: FileId,
    /// Whether that is a pipe.
    pub is_pipe: bool,
}

/// What tells a file from any other that is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FileId(pub(crate) u64, pub(crate) u64);

impl FileId {
    /// The file that one of this process's descriptors leads to.
    pub fn of(fd: impl AsFd) -> Option<FileId> {
        let file = File::from(fd.as_fd().try_clone_to_owned().ok()?).metadata().ok()?;
        Some(FileId(file.dev(), file.ino()))
    }
}

/// A TCP socket that listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    /// Its port.
    pub port: u16,
    /// What tells it from any other socket.
    pub socket: u32,
}

/// What a process is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    /// Running, ready to run, or waiting for the disk.
    Busy,
    /// Waiting for something that may never come.
    Asleep,
    /// Stopped by a signal or a debugger.
    Stopped,
    /// A zombie.
    Dead,
    /// It may not be inspected, as a setuid program under `hidepid`.
    Hidden,
}

/// Whether a process is in a call that waits for its terminal alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum TerminalWait {
    /// It is not.
    #[default]
    No,
    /// In a read of more than one byte: dash reads its commands so, and `read`'s input not.
    ReadMany,
    /// In a read of one byte, a `select` or a `poll`.
    Other,
}

/// What the call that a process is in has to do with its terminal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TerminalCall {
    /// Whether it waits for the terminal alone.
    pub wait: TerminalWait,
    /// Whether input would wake it, as it does an event loop that waits for other things too.
    pub listens: bool,
    /// Its stack pointer, which tells two callers of the same function apart; zero if unknown.
    pub stack: u64,
    /// For an event loop, how long it sleeps if nothing happens.
    pub timeout: Option<Duration>,
}

impl Stat {
    /// All that can be learnt of a process that exists and may not be inspected. The caller knows
    /// whose child it is.
    pub fn hidden(pid: Pid, parent: Pid) -> Option<Stat> {
        let raw = Some(nix::unistd::Pid::from_raw(i32::try_from(pid.0).ok().filter(|&n| n > 0)?));
        Some(Stat {
            pid,
            name: "unknown".to_owned(),
            run: Run::Hidden,
            parent,
            group: Pid(nix::unistd::getpgid(raw).ok()?.as_raw() as u32),
            session: Pid(nix::unistd::getsid(raw).ok()?.as_raw() as u32),
            cpu: 0,
            threads: 1,
            start: HIDDEN_START,
            actions: None,
            wait_status: None,
        })
    }

    /// What tells it from any other process of this boot.
    pub fn key(&self) -> (Pid, u64) {
        (self.pid, self.start)
    }

    /// What tells it from any later process with its pid.
    pub fn identity(&self) -> Identity {
        Identity { boot: os::boot().to_owned(), pid: self.pid, start: self.start }
    }

    /// Whether it is the process that `identity` means.
    pub fn is(&self, identity: &Identity) -> bool {
        let started_then = self.start == identity.start || self.run == Run::Hidden;
        self.pid == identity.pid && started_then && identity.boot == os::boot()
    }

    /// It, for a record.
    pub fn known(&self) -> Known {
        Known { identity: self.identity(), command: self.name.clone() }
    }

    /// It, for people.
    pub fn process(&self) -> Process {
        Process { pid: self.pid, command: self.name.clone() }
    }

    /// Whether it has the name of a shell.
    pub fn is_shell(&self) -> bool {
        SHELLS.contains(&self.name.as_str())
    }

    /// Whether it is a shell, or a script that one runs, which has the script's name.
    pub fn runs_shell(&self) -> bool {
        self.names().iter().any(|name| SHELLS.contains(&name.as_str()))
    }

    /// Whether it is a shell that reads commands from a person. Such a shell ignores TTOU; where
    /// that is not shown, it is one that was given no script.
    pub fn is_interactive_shell(&self) -> bool {
        let was_given_no_script = || {
            let words = arguments(self.pid).split_off(1);
            let has = |flag| words.iter().any(|word| word.as_slice() == flag);
            has(b"-i") || words.iter().all(|word| word.starts_with(b"-"))
        };
        self.is_shell()
            && self.actions.map_or_else(was_given_no_script, |set| set.ignores(Signal::SIGTTOU))
    }

    /// The names that people know it by: its executable's, and the last part of its first argument.
    pub fn names(&self) -> Vec<String> {
        let first = arguments(self.pid).into_iter().next().unwrap_or_default();
        let called = Path::new(OsStr::from_bytes(&first)).file_name().unwrap_or_default();
        vec![self.name.clone(), called.to_string_lossy().trim_start_matches('-').to_owned()]
    }
}

/// This process's id.
pub fn own_pid() -> Pid {
    Pid(std::process::id())
}

/// This process's user id.
pub fn own_uid() -> u32 {
    nix::unistd::geteuid().as_raw()
}

/// The process with this pid, unless it has ended. A zombie has.
pub fn living(pid: Pid) -> Option<Stat> {
    os::stat(pid).filter(|stat| stat.run != Run::Dead)
}

/// The process with a pid that a user gave.
pub fn require(pid: Pid) -> Result<Known, Error> {
    let stat = living(pid).ok_or_else(|| Error::usage(format!("no process has pid {pid}")))?;
    Ok(stat.known())
}

/// Whether exactly this process is still there. One that may not be inspected has not ended.
pub fn is_alive(identity: &Identity) -> bool {
    match os::stat(identity.pid) {
        Some(stat) => stat.run != Run::Dead && stat.is(identity),
        None => identity.boot == os::boot() && os::pid_exists(identity.pid),
    }
}

/// Whether a signal to this pid would reach the process that is meant. A hidden one counts only
/// if it was found hidden, through its parent.
pub fn is_verified(identity: &Identity) -> bool {
    match identity.start {
        HIDDEN_START => is_alive(identity),
        _ => living(identity.pid).is_some_and(|stat| stat.is(identity)),
    }
}

/// A living child of `parent`, whether or not it may be inspected.
pub fn child(pid: Pid, parent: Pid) -> Option<Stat> {
    os::stat(pid).or_else(|| Stat::hidden(pid, parent)).filter(|stat| stat.run != Run::Dead)
}

/// A process's parent, that one's parent, and so on.
pub fn ancestors(pid: Pid) -> impl Iterator<Item = Stat> {
    // A parent is never younger than its child; one that seems so is a reused pid.
    let parent = |child: &Stat| os::stat(child.parent).filter(|parent| parent.start <= child.start);
    std::iter::successors(os::stat(pid), parent).skip(1)
}

/// The descriptors that a command line names as files, as a shell's `<(...)` does.
pub fn named_descriptors(command: &[OsString]) -> Vec<RawFd> {
    let mut named = Vec::new();
    for word in command.iter().map(|word| word.to_string_lossy()) {
        let rests = ["/dev/fd/", "/proc/self/fd/"].iter().flat_map(|at| word.split(at).skip(1));
        let numbers = rests.filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
        named.extend(numbers.filter_map(|number| number.parse::<RawFd>().ok()));
    }
    named.retain(|&fd| fd > 2);
    named
}

/// The first of those that this process has been given, and could pass on.
pub fn passed_descriptor(command: &[OsString]) -> Option<RawFd> {
    named_descriptors(command).into_iter().find(|&fd| os::is_inheritable(fd))
}

/// A process's arguments.
pub fn arguments(pid: Pid) -> Vec<Vec<u8>> {
    let all = os::arguments(pid);
    let all = all.strip_suffix(&[0]).unwrap_or(&all);
    all.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
}

/// One of this user's processes, as the one who asked for something.
pub fn sender(pid: Pid) -> Sender {
    let command = os::stat(pid).map_or_else(|| "unknown".to_owned(), |stat| stat.name);
    Sender { pid, uid: own_uid(), command }
}
