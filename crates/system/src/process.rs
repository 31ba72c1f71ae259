//! One process: who it is, and whether it is still there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::sys::signal::Signal;
use ptyhost_protocol::{Identity, Known, Pid, Process, Refusal, Sender};

use crate::os;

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
    /// The signals that it ignores, as a mask.
    pub ignored: u64,
    /// The signals that it has handlers for, as a mask.
    pub caught: u64,
    /// For a zombie, its wait status. Another user's reads as zero.
    pub wait_status: Option<i32>,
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
}

/// Whether a process is in a call that waits for its terminal alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum TerminalWait {
    /// It is not.
    No,
    /// In a read of more than one byte: dash reads its commands so, and `read`'s input not.
    ReadMany,
    /// In a read of one byte, a `select` or a `poll`.
    Other,
}

impl Stat {
    /// What tells it from any later process with its pid.
    pub fn identity(&self) -> Identity {
        Identity { boot: os::boot().to_owned(), pid: self.pid, start: self.start }
    }

    /// Whether it is the process that `identity` means.
    pub fn is(&self, identity: &Identity) -> bool {
        self.pid == identity.pid && self.start == identity.start && identity.boot == os::boot()
    }

    /// It, for a record.
    pub fn known(&self) -> Known {
        Known { identity: self.identity(), command: self.name.clone() }
    }

    /// It, for people.
    pub fn process(&self) -> Process {
        Process { pid: self.pid, command: self.name.clone() }
    }

    /// Whether it ignores this signal.
    pub fn ignores(&self, signal: Signal) -> bool {
        self.ignored >> (signal as i32 - 1) & 1 == 1
    }

    /// Whether it has a handler for this signal.
    pub fn catches(&self, signal: Signal) -> bool {
        self.caught >> (signal as i32 - 1) & 1 == 1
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
pub fn require(pid: Pid) -> Result<Known, Refusal> {
    let stat = living(pid).ok_or_else(|| Refusal::usage(format!("no process has pid {pid}")))?;
    Ok(stat.known())
}

/// Whether exactly this process is still there.
pub fn is_alive(identity: &Identity) -> bool {
    living(identity.pid).is_some_and(|stat| stat.is(identity))
}

/// A process's parent, that one's parent, and so on.
pub fn ancestors(pid: Pid) -> impl Iterator<Item = Stat> {
    // A parent is never younger than its child; one that seems so is a reused pid.
    let parent = |child: &Stat| os::stat(child.parent).filter(|parent| parent.start <= child.start);
    std::iter::successors(os::stat(pid), parent).skip(1)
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
