//! The user's own terminal: raw while it is ours, and as it was found afterwards.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{self, OutputFlags, SetArg, Termios};
use ptyhost_client::{Error, Result, Size};
use ptyhost_screen::Undo;
use ptyhost_system::Port;
use ptyhost_system::os::terminal_size;

/// How long leaving waits for a terminal that accepts no output.
const LEAVE_WAIT: Duration = Duration::from_secs(2);

/// Dropping it puts the terminal back, so that every way out does.
pub struct Tty {
    port: Port,
    pub path: Option<PathBuf>,
    original: Termios,
    /// The flags of stdin, if the terminal could not be opened anew and stdin had to be changed.
    shared_flags: Option<OFlag>,
    /// Tracks the modes that the bytes written so far have set. Queued bytes do not count.
    undo: Undo,
    unwritten: BytesMut,
    /// How many bytes at the front of `unwritten` put modes back. They are never dropped, and are
    /// not fed to `undo`.
    undo_len: usize,
}

impl Tty {
    pub fn open() -> Result<Tty> {
        Tty::try_open().map_err(|error| Error::failed("use the terminal", error))
    }

    fn try_open() -> io::Result<Tty> {
        let original = termios::tcgetattr(io::stdin())?;
        let path = nix::unistd::ttyname(io::stdin()).ok();
        // The terminal is opened anew, since `O_NONBLOCK` on stdin would be left for the user's
        // shell if this process were killed. After `su` this user may not open the terminal, and
        // stdin has to serve.
        let flags = (OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits();
        let own = path.as_ref().and_then(|path| {
            File::options().read(true).write(true).custom_flags(flags).open(path).ok()
        });
        let (fd, shared_flags) = match own {
            Some(file) => (file.into(), None),
            None => {
                let flags = OFlag::from_bits_retain(fcntl(io::stdin(), FcntlArg::F_GETFL)?);
                fcntl(io::stdin(), FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
                (io::stdin().as_fd().try_clone_to_owned()?, Some(flags))
            }
        };
        let port = Port::new(fd)?;
        let tty = Tty {
            port,
            path,
            original,
            shared_flags,
            undo: Undo::default(),
            unwritten: BytesMut::new(),
            undo_len: 0,
        };
        tty.make_raw(false)?;
        Ok(tty)
    }

    /// With `newlines`, a line feed still returns the carriage, as output from a pipe expects.
    pub fn make_raw(&self, newlines: bool) -> io::Result<()> {
        let mut raw = self.original.clone();
        termios::cfmakeraw(&mut raw);
        raw.output_flags.set(OutputFlags::OPOST | OutputFlags::ONLCR, newlines);
        Ok(termios::tcsetattr(&self.port, SetArg::TCSANOW, &raw)?)
    }

    pub fn size(&self) -> Option<Size> {
        terminal_size(&self.port).filter(|size| size.usable().is_some())
    }

    /// Appends what has been typed; `false` if the terminal has gone.
    pub fn poll_read(&self, cx: &mut Context<'_>, typed: &mut BytesMut) -> Poll<bool> {
        self.port.poll_read(cx, typed, 4096).map(|read| read.is_ok_and(|read| read > 0))
    }

    pub fn queue(&mut self, bytes: &[u8]) {
        self.unwritten.extend_from_slice(bytes);
    }

    pub fn is_behind(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Drops what has not been written, and queues what puts every mode back.
    pub fn undo(&mut self) {
        self.unwritten.truncate(self.undo_len);
        self.unwritten.extend_from_slice(&self.undo.take());
        self.undo_len = self.unwritten.len();
    }

    fn wrote(&mut self, written: usize) {
        self.undo.feed(&self.unwritten[written.min(self.undo_len)..written]);
        self.undo_len = self.undo_len.saturating_sub(written);
        self.unwritten.advance(written);
    }

    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.is_behind() {
            let written = ready!(self.port.poll_write(cx, &self.unwritten))?;
            self.wrote(written);
        }
        Poll::Ready(Ok(()))
    }

    /// Puts the modes and the settings back. It does not use the runtime, so that it can run
    /// while a panic unwinds.
    pub fn leave(&mut self) {
        self.undo();
        let began = Instant::now();
        while self.is_behind() && began.elapsed() < LEAVE_WAIT {
            match nix::unistd::write(&self.port, &self.unwritten) {
                Ok(written) => self.wrote(written),
                Err(nix::errno::Errno::EAGAIN) => {
                    _ = poll(&mut [PollFd::new(self.port.as_fd(), PollFlags::POLLOUT)], 100u8);
                }
                Err(_) => break,
            }
        }
        let _ = termios::tcsetattr(&self.port, SetArg::TCSANOW, &self.original);
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        self.leave();
        if let Some(flags) = self.shared_flags {
            let _ = fcntl(io::stdin(), FcntlArg::F_SETFL(flags));
        }
    }
}
