//! The program in the sessions: this binary again. It connects to the benchmark as soon as it
//! runs, and then does what each line from there says.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use nix::sys::signal::Signal;
use nix::sys::termios::{self, LocalFlags, SetArg};
use ptyhost_system::os::SignalPipe;

pub const VERB: &str = "program";

pub fn run(arguments: &[String]) -> Result<()> {
    let mut control = UnixStream::connect(&arguments[0])?;
    let mut stdout =
        std::fs::File::from(std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned()?);
    let mut loaded = Vec::new();
    for line in BufReader::new(control.try_clone()?).lines() {
        match line?.split_once(' ').unwrap_or_default() {
            ("say", text) => stdout.write_all(format!("\x1b[m\n{text}\n").as_bytes())?,
            ("load", path) => {
                loaded = std::fs::read(path)?;
                // A recording's queries are answered, and the answers must not add to the output.
                set_terminal(|settings| settings.local_flags.remove(LocalFlags::ECHO));
            }
            ("play", _) => loaded.chunks(1 << 16).try_for_each(|block| stdout.write_all(block))?,
            ("play-until-interrupted", marker) => {
                let signals = SignalPipe::catch(&[Signal::SIGINT])?;
                for block in loaded.chunks(4096).cycle() {
                    if signals.take().is_some() {
                        break;
                    }
                    stdout.write_all(block)?;
                }
                stdout.write_all(format!("\n{marker}\n").as_bytes())?;
            }
            ("echo", _) => {
                set_terminal(termios::cfmakeraw);
                control.write_all(b".")?;
                let mut keys = [0; 64];
                while let read @ 1.. = std::io::stdin().read(&mut keys)? {
                    stdout.write_all(&keys[..read])?;
                }
            }
            ("exit", _) => break,
            other => bail!("cannot {other:?}"),
        }
        control.write_all(b".")?;
    }
    Ok(())
}

fn set_terminal(change: impl FnOnce(&mut termios::Termios)) {
    if let Ok(mut settings) = termios::tcgetattr(std::io::stdin()) {
        change(&mut settings);
        let _ = termios::tcsetattr(std::io::stdin(), SetArg::TCSANOW, &settings);
    }
}

/// The benchmark's end. Dropping it ends the program.
pub struct Program(UnixStream);

impl Program {
    pub fn command_line(socket: &Path) -> Result<Vec<String>> {
        Ok(vec![
            std::env::current_exe()?.display().to_string(),
            VERB.to_owned(),
            socket.display().to_string(),
        ])
    }

    pub fn accept(listener: &UnixListener) -> Result<Program> {
        let mut fds = [nix::poll::PollFd::new(
            std::os::fd::AsFd::as_fd(listener),
            nix::poll::PollFlags::POLLIN,
        )];
        ensure!(nix::poll::poll(&mut fds, 30_000u16)? > 0, "the program never started");
        Ok(Program(listener.accept()?.0))
    }

    /// Gives an order, and does not wait.
    pub fn begin(&mut self, order: &str, detail: impl std::fmt::Display) -> Result<()> {
        Ok(self.0.write_all(format!("{order} {detail}\n").as_bytes())?)
    }

    /// Waits for the oldest order to be done.
    pub fn done(&mut self) -> Result<()> {
        Ok(self.0.read_exact(&mut [0])?)
    }

    pub fn order(&mut self, order: &str, detail: impl std::fmt::Display) -> Result<()> {
        self.begin(order, detail)?;
        self.done()
    }

    /// Has the program print a file, and waits until it has.
    pub fn play(&mut self, path: &Path) -> Result<()> {
        self.order("load", path.display())?;
        self.order("play", "")
    }
}
