//! A child process whose output is collected while it runs.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};

use super::*;

/// Bytes that a thread reads to their end.
pub struct Collected {
    bytes: Arc<Mutex<Vec<u8>>>,
    ended: mpsc::Receiver<()>,
}

impl Collected {
    pub fn from(mut source: impl Read + Send + 'static) -> Collected {
        let (bytes, (end, ended)) = (Arc::new(Mutex::new(Vec::new())), mpsc::channel());
        let shared = bytes.clone();
        std::thread::spawn(move || {
            let (_end, mut buffer) = (end, vec![0; 1 << 16]);
            while let Ok(read @ 1..) = source.read(&mut buffer) {
                shared.lock().unwrap().extend_from_slice(&buffer[..read]);
            }
        });
        Collected { bytes, ended }
    }

    /// What has come from `start` on.
    pub fn since(&self, start: usize) -> Vec<u8> {
        self.bytes.lock().unwrap()[start..].to_vec()
    }

    #[track_caller]
    fn all(self) -> Vec<u8> {
        assert_eq!(
            self.ended.recv_timeout(DEADLINE),
            Err(mpsc::RecvTimeoutError::Disconnected),
            "the pipe stayed open"
        );
        std::mem::take(&mut self.bytes.lock().unwrap())
    }
}

pub struct Running {
    pub child: Child,
    stdout: Collected,
    stderr: Collected,
    /// How much of stdout has been taken as lines.
    taken: usize,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    /// As a shell would give it.
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Running {
    #[track_caller]
    pub fn start(command: &mut Command) -> Running {
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Running {
            child,
            stdout: Collected::from(stdout),
            stderr: Collected::from(stderr),
            taken: 0,
        }
    }

    pub fn identity(&self) -> Identity {
        identity(&self.child.id().into())
    }

    /// Writes a line to its stdin.
    pub fn tell(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Its stdout so far.
    pub fn stdout(&self) -> Vec<u8> {
        self.stdout.since(0)
    }

    /// Takes JSON lines from its stdout up to the first that `check` accepts, which is the last.
    #[track_caller]
    pub fn lines_until(&mut self, what: &str, mut check: impl FnMut(&Value) -> bool) -> Vec<Value> {
        let mut lines = Vec::new();
        eventually(what, || {
            let new = self.stdout.since(self.taken);
            new.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")).any(
                |line| {
                    self.taken += line.len();
                    lines.push(serde_json::from_slice(line).unwrap());
                    check(lines.last().unwrap())
                },
            )
        });
        lines
    }

    /// Skips to its next JSON line with this `type`.
    #[track_caller]
    pub fn message(&mut self, kind: &str) -> Value {
        self.lines_until(kind, |line| line["type"] == kind).pop().unwrap()
    }

    /// Closes its stdin, and waits for it and its pipes to end.
    #[track_caller]
    pub fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let (stdout, stderr) = (self.stdout.all(), self.stderr.all());
        Ran {
            code: await_code(&mut self.child),
            stdout,
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        }
    }
}

#[track_caller]
pub fn await_code(child: &mut Child) -> i32 {
    let status = until("it exits", || child.try_wait().unwrap());
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
}

impl Ran {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// The trimmed stdout of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.text(), self.stderr);
        self.text().trim().to_owned()
    }

    /// Checks that it failed with this code and named this cause.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) {
        assert!(
            self.code == code && self.stderr.contains(cause),
            "wanted {code} and {cause:?}, got {}: {}",
            self.code,
            self.stderr
        );
    }
}
