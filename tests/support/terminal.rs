//! A user's terminal: a PTY with a real client in it.

use std::fs::File;
use std::io::Write;
use std::process::Child;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use ptyhost_protocol::{Offset, Size};

use super::child::{Collected, await_code};
use super::*;

pub struct Terminal {
    pub child: Child,
    pub master: File,
    /// Held so that the terminal's settings can be read after the client has gone.
    pub slave: File,
    output: Collected,
}

impl World {
    /// Runs `ptyhost ARGS` on a terminal of this size.
    pub fn terminal(&self, cols: u16, rows: u16, args: &[&str]) -> Terminal {
        self.terminal_with(cols, rows, args, |_| {})
    }

    /// The same, after `adjust` has had the command.
    pub fn terminal_with(
        &self,
        cols: u16,
        rows: u16,
        args: &[&str],
        adjust: impl FnOnce(&mut Command),
    ) -> Terminal {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let slave = File::from(
            nix::fcntl::open(
                ptsname_r(&master).unwrap().as_str(),
                flags,
                nix::sys::stat::Mode::empty(),
            )
            .unwrap(),
        );
        let master = File::from(std::os::fd::OwnedFd::from(master));
        os::set_terminal_size(&master, Size { cols, rows }, (0, 0)).unwrap();
        let mut command = self.leaderless("setsid");
        command.arg("--ctty").arg(&self.binary).args(args).env("TERM", "xterm-256color");
        let end = || slave.try_clone().unwrap();
        adjust(command.stdin(end()).stdout(end()).stderr(end()));
        Terminal {
            child: command.spawn().unwrap(),
            output: Collected::from(master.try_clone().unwrap()),
            master,
            slave,
        }
    }

    /// Attaches an 80x24 terminal, and waits for its repaint to begin.
    pub fn attach(&self, session: &str) -> Terminal {
        self.terminal(80, 24, &["attach", session]).painted()
    }
}

impl Terminal {
    /// Waits until the client has taken the terminal and written to it.
    pub fn painted(self) -> Terminal {
        eventually("it paints", || self.raw().contains(&0x1b));
        self
    }

    pub fn identity(&self) -> Identity {
        identity(&self.child.id().into())
    }

    pub fn type_in(&mut self, keys: impl AsRef<[u8]>) {
        self.master.write_all(keys.as_ref()).unwrap();
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        os::set_terminal_size(&self.master, Size { cols, rows }, (0, 0)).unwrap();
    }

    /// Every byte that the client has written.
    pub fn raw(&self) -> Vec<u8> {
        self.output.since(0)
    }

    /// What those bytes show at the terminal's current size.
    pub fn screen(&self) -> String {
        let size = os::terminal_size(&self.master).and_then(Size::usable).unwrap_or(Size::DEFAULT);
        let (mut model, tape) = (ptyhost_screen::Terminal::new(size, Offset(0), false), self.raw());
        model.scan(&tape, &mut Vec::new());
        model.catch_up(&tape, model.scanned());
        model.text(0, false, &Vec::new)
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || self.screen().contains(text));
    }

    /// Waits for the client to exit, and gives its code.
    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        await_code(&mut self.child)
    }

    #[track_caller]
    pub fn detach(&mut self) {
        self.type_in("\x1c");
        assert_eq!(self.exit_code(), 0);
    }
}
