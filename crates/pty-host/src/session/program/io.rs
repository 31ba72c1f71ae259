//! The program's terminal or pipes, apart from the output that comes through them.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::task::{Context, Poll};

use nix::errno::Errno;
use nix::sys::termios::{FlushArg, LocalFlags, SpecialCharacterIndices, tcflush, tcgetattr};
use ptyhost_protocol::{Pid, Size};
use ptyhost_system::process::FileId;
use ptyhost_system::{Port, os};

pub struct ProgramIo {
    /// Where typed input goes: the PTY master, or a pipe to a background shell's stdin.
    input: Option<Port>,
    /// The PTY's slave, or the end of the output's pipe that the program writes to.
    far_side: File,
    is_terminal: bool,
}

/// What the system says of a terminal's foreground group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Foreground {
    Group(Pid),
    None,
    /// It keeps that from the master, as gVisor does.
    Hidden,
}

impl ProgramIo {
    pub fn new(input: Option<File>, far_side: File, is_terminal: bool) -> io::Result<ProgramIo> {
        Ok(ProgramIo { input: input.map(Port::for_writing).transpose()?, far_side, is_terminal })
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn takes_input(&self) -> bool {
        self.input.is_some()
    }

    fn master(&self) -> Option<&Port> {
        self.input.as_ref().filter(|_| self.is_terminal)
    }

    /// The file that the program's output is written to.
    pub fn sink(&self) -> Option<FileId> {
        FileId::of(&self.far_side)
    }

    pub fn far_side(&self) -> &File {
        &self.far_side
    }

    /// The terminal's device number, or the inode of the pipe to a background shell's stdin.
    pub fn input_id(&self) -> u64 {
        match &self.input {
            Some(pipe) if !self.is_terminal => {
                nix::sys::stat::fstat(pipe).map_or(0, |pipe| pipe.st_ino)
            }
            _ => self.far_side.metadata().map_or(0, |terminal| terminal.rdev()),
        }
    }

    /// `None` if there is no terminal.
    pub fn foreground(&self) -> Option<Foreground> {
        Some(match nix::unistd::tcgetpgrp(self.master()?) {
            Ok(group) if group.as_raw() > 0 => Foreground::Group(Pid(group.as_raw() as u32)),
            Err(Errno::ENOTTY) => Foreground::Hidden,
            _ => Foreground::None,
        })
    }

    /// Whether the terminal turns this key into a signal, and drops the input before it.
    pub fn takes_for_signal(&self, key: u8) -> bool {
        use SpecialCharacterIndices::{VINTR, VQUIT, VSUSP};
        tcgetattr(&self.far_side).is_ok_and(|modes| {
            modes.local_flags & (LocalFlags::ISIG | LocalFlags::NOFLSH) == LocalFlags::ISIG
                && key != nix::sys::termios::_POSIX_VDISABLE
                && [VINTR, VQUIT, VSUSP].iter().any(|&at| modes.control_chars[at as usize] == key)
        })
    }

    /// Whether the terminal collects input a line at a time.
    pub fn is_cooked(&self) -> bool {
        tcgetattr(&self.far_side).is_ok_and(|modes| modes.local_flags.contains(LocalFlags::ICANON))
    }

    /// The key that ends the terminal's input.
    pub fn end_of_file_key(&self) -> io::Result<u8> {
        Ok(tcgetattr(&self.far_side)?.control_chars[SpecialCharacterIndices::VEOF as usize])
    }

    /// Whether the program has input that it could read and has not.
    pub fn has_unread_input(&self) -> bool {
        if self.is_terminal {
            // Input is passed on by a kernel thread. A poll waits for that; a count alone does not.
            os::is_readable(&self.far_side) || os::unread_bytes(&self.far_side) > 0
        } else {
            self.input.as_ref().is_some_and(|pipe| os::unread_bytes(pipe) > 0)
        }
    }

    /// A reader that is blocked holds the terminal's read lock, whoever it runs as, and a
    /// non-blocking read of nothing fails just then.
    pub fn has_blocked_reader(&self) -> bool {
        (&self.far_side).read(&mut []).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Gives the terminal this size, unless it has it. `cell` is in pixels.
    pub fn set_size(&self, size: Size, cell: Option<(u16, u16)>) {
        if let Some(master) = self.master()
            && os::terminal_size(master).is_some_and(|current| current != size)
        {
            let _ = os::set_terminal_size(master, size, cell.unwrap_or_default());
        }
    }

    /// Writes some of `bytes` for the program to read.
    pub fn poll_write(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        match &mut self.input {
            Some(input) => input.poll_write(cx, bytes),
            None => Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
        }
    }

    /// Drops what the terminal holds for the program to read.
    pub fn discard_input(&self) {
        let _ = tcflush(&self.far_side, FlushArg::TCIFLUSH);
    }

    /// Closes this process's end of the pipe to a background shell's stdin.
    pub fn close_pipe(&mut self) {
        self.input = None;
    }
}
