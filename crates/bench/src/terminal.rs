//! The user's side of a PTY. It reads and throws away, so it is never the limit unless asked to be.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use ptyhost_client::Size;
use ptyhost_system::os::{self, Detachment};

/// How long any marker may take.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal {
    pub child: Child,
    master: File,
    buffer: Vec<u8>,
    /// The end of what was read, in which a marker may have begun.
    carried: usize,
    /// How many bytes have been read.
    pub total: usize,
    /// In bytes a second, with the time at which the next read is due.
    pub limit: Option<(f64, Instant)>,
}

impl Terminal {
    pub fn open(mut command: Command) -> Result<Terminal> {
        let pty = nix::pty::openpty(None, None)?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        os::set_terminal_size(&pty.master, Size::DEFAULT, (0, 0))?;
        command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
        let detachment = Detachment { terminal: Some(0), umask: 0o077, ..Detachment::default() };
        // SAFETY: it has no extra descriptors to place.
        #[allow(unsafe_code)]
        unsafe { detachment.apply(&mut command) }?;
        let child = command.spawn()?;
        let master = pty.master.into();
        Ok(Terminal { child, master, buffer: vec![0; 1 << 16], carried: 0, total: 0, limit: None })
    }

    pub fn type_in(&mut self, keys: &[u8]) -> Result<()> {
        Ok(self.master.write_all(keys)?)
    }

    /// Reads once, and says whether `marker` came; `None` if nothing did within `wait_ms`.
    fn read(&mut self, marker: &[u8], wait_ms: u16) -> Result<Option<bool>> {
        if let Some((_, due)) = self.limit {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        if poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], wait_ms)? == 0 {
            return Ok(None);
        }
        let room = if self.limit.is_some() { self.carried + 1024 } else { self.buffer.len() };
        let read = self.master.read(&mut self.buffer[self.carried..room])?;
        let end = self.carried + read;
        let found = memchr::memmem::find(&self.buffer[..end], marker).is_some();
        self.carried = if found { 0 } else { end.min(marker.len() - 1) };
        self.buffer.copy_within(end - self.carried..end, 0);
        self.total += read;
        if let Some((rate, due)) = &mut self.limit {
            *due = Instant::now() + Duration::from_secs_f64(read as f64 / *rate);
        }
        Ok(Some(found))
    }

    pub fn await_marker(&mut self, marker: &str) -> Result<()> {
        let start = Instant::now();
        while self.read(marker.as_bytes(), 1000)? != Some(true) {
            ensure!(start.elapsed() < PATIENCE, "{marker:?} never showed");
        }
        Ok(())
    }

    /// Reads for this long.
    pub fn drain(&mut self, time: Duration) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < time {
            self.read(b"\0", time.as_millis().min(10) as u16)?;
        }
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
