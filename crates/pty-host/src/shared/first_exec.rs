//! How the program's process tells the server of its exec. See [`Note::Execing`].

use std::fs::File;
use std::io::{self, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd, RawFd};

use nix::poll::{PollFd, PollFlags, poll};
use ptyhost_protocol::{Doing, Error, ErrorCode, Happening, Name};
use ptyhost_store::Folder;
use ptyhost_system::os;

use super::descriptors::file;
use super::notes::Note;
use super::page::{Page, Word};

/// How long the program's process may take to come into being.
const FORK_WAIT_MS: u16 = 20_000;
/// The program may be given descriptors with fixed numbers up to this one.
const LAST_SHELL_DESCRIPTOR: RawFd = 9;

/// Says that the exec comes next, and gives the pipe for its failure. The pipe is made here, so
/// that no process that the program could freeze has a copy of it.
pub fn announce(notes: &File, watch: Option<OwnedFd>) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    let writer = os::move_above(writer.into(), LAST_SHELL_DESCRIPTOR)?.into();
    let fds: Vec<_> = [reader.as_fd()].into_iter().chain(watch.as_ref().map(AsFd::as_fd)).collect();
    Note::Execing.send(notes, &fds);
    Ok(writer)
}

pub fn report_failure(pipe: PipeWriter, error: &Error) {
    let _ = serde_json::to_writer(pipe, error);
}

/// Waits for the exec, and gives the watch that the program's process opened on itself, if any.
pub fn wait(notes: &File) -> Result<Option<OwnedFd>, Error> {
    let vanished = || ErrorCode::Failed.because("the program's process ended before its exec");
    let mut fds = loop {
        let _ = poll(&mut [PollFd::new(notes.as_fd(), PollFlags::POLLIN)], FORK_WAIT_MS);
        if let (Note::Execing, fds) = Note::receive(notes).ok_or_else(vanished)? {
            break fds.into_iter();
        }
    };
    let mut failure = Vec::new();
    file(fds.next().ok_or_else(vanished)?).read_to_end(&mut failure).doing("await the exec")?;
    match serde_json::from_slice(&failure) {
        Ok(error) => Err(error),
        Err(_) => Ok(fds.next()),
    }
}

/// Logs the start, once.
pub fn log(folder: &Folder, name: Option<&Name>, page: Page) {
    let pid = page.program().map(|program| program.pid);
    let _ = folder.log(folder.entry(name, Happening::Started { pid }));
    page.set(Word::Starting, 0);
}

/// Finishes a start whose first server was killed in the middle of it.
pub fn resume(folder: &Folder, name: Option<&Name>, notes: &File, page: Page) {
    if !page.is(Word::Starting) {
        return;
    }
    if page.program().is_none() {
        // A failed exec is recorded as the program's end, since the launcher has had its answer.
        let _ = wait(notes);
    }
    log(folder, name, page);
}
