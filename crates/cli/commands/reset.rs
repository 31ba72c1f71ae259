//! `reset`.

use std::io;

use nix::sys::termios::{self, InputFlags, LocalFlags, OutputFlags, SetArg};
use ptyhost_client::Result;
use ptyhost_screen::Undo;

use crate::exit_code::ExitCode;
use crate::output::print;

/// Puts the terminal back as leaving an attach does, but without knowing which modes were set.
pub fn run() -> Result<ExitCode> {
    if let Ok(mut sane) = termios::tcgetattr(io::stdin()) {
        sane.input_flags |= InputFlags::ICRNL | InputFlags::IXON | InputFlags::BRKINT;
        sane.output_flags |= OutputFlags::OPOST | OutputFlags::ONLCR;
        sane.local_flags |=
            LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG | LocalFlags::IEXTEN;
        let _ = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &sane);
    }
    print::bytes(&Undo::everything()).map(|()| 0)
}
