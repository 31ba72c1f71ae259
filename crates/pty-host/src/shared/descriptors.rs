//! The descriptors that keeper and server both hold, so that neither's death closes one.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

/// A session's descriptors: files in a running process, numbers on the way through an exec.
/// A keeper hands this to later builds, so no field is ever renamed or required anew.
#[derive(Debug, Serialize, Deserialize)]
pub struct Descriptors<F = File> {
    /// The lock that says that a host exists.
    pub lock: F,
    pub listener: F,
    /// Where output comes from: the PTY master, or a pipe.
    pub output: F,
    /// The program's side of `output`. Holding it means that `output` never hangs up, whatever
    /// the program closes, and lets the server see what the program has not read.
    pub far_side: F,
    /// The pipe to a background shell's stdin.
    pub input: Option<F>,
    /// The two ends of the pipe that a terminal's output crosses on its way to the journal.
    pub relay: Option<(F, F)>,
    /// A persistent shell's next script, and the pipe that it reports on.
    pub scripts: Option<(F, F)>,
    /// What the next shell needs: its ends of `input` and of the reports' pipe, and the snapshots.
    pub succession: Option<[F; 3]>,
    /// The part of its saved state that seldom changes.
    pub earlier_scripts: Option<F>,
    /// The records of a terminal's commands.
    pub commands: Option<F>,
    /// The words of [`super::page::Page`].
    pub page: F,
    /// The session's saved state.
    pub saved: F,
    /// The checkpoint, when it is not on disk.
    pub checkpoint: F,
    /// The journal, when it is not on disk.
    pub spill: F,
    /// The server's end of the socket to the keeper.
    pub notes: F,
}

impl<F> Descriptors<F> {
    /// The same descriptors, each in another form.
    pub fn map<G>(self, convert: impl Fn(F) -> io::Result<G>) -> io::Result<Descriptors<G>> {
        let pair = |(first, second)| io::Result::Ok((convert(first)?, convert(second)?));
        let triple = |[first, second, third]: [F; 3]| {
            io::Result::Ok([convert(first)?, convert(second)?, convert(third)?])
        };
        Ok(Descriptors {
            lock: convert(self.lock)?,
            listener: convert(self.listener)?,
            output: convert(self.output)?,
            far_side: convert(self.far_side)?,
            input: self.input.map(&convert).transpose()?,
            relay: self.relay.map(pair).transpose()?,
            scripts: self.scripts.map(pair).transpose()?,
            succession: self.succession.map(triple).transpose()?,
            earlier_scripts: self.earlier_scripts.map(&convert).transpose()?,
            commands: self.commands.map(&convert).transpose()?,
            page: convert(self.page)?,
            saved: convert(self.saved)?,
            checkpoint: convert(self.checkpoint)?,
            spill: convert(self.spill)?,
            notes: convert(self.notes)?,
        })
    }
}

/// Any descriptor as a [`File`], which is how [`Descriptors`] holds them.
pub fn file(fd: impl Into<std::os::fd::OwnedFd>) -> File {
    File::from(fd.into())
}
