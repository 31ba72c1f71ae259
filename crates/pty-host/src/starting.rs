//! The talk with the launcher: its request, and the one answer that it gets.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use bytes::BytesMut;
use nix::poll::{PollFd, PollFlags, poll};
use ptyhost_protocol::*;
use ptyhost_system::Doing;
use ptyhost_system::store::{Folder, NameLock};

use crate::kit::{Kit, file};
use crate::notes::Note;
use crate::shared::{Page, Word};

/// How long the program's process may take to come into being.
const FORK_WAIT_MS: u16 = 20_000;

/// What the launcher asks for.
pub struct Order {
    pub spec: Spec,
    /// The creator attaches next.
    pub is_viewed: bool,
}

fn launcher() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(file)
}

pub fn read_order() -> Result<Order, Refusal> {
    let mut launcher = launcher().doing("reach the launcher")?;
    let (mut decoder, mut bytes) = (Decoder::default(), [0; 4096]);
    loop {
        match decoder.decode().doing("read the request")? {
            Some(Request::Start(spec)) => return Ok(Order { spec: *spec, is_viewed: false }),
            Some(Request::StartViewed(spec)) => return Ok(Order { spec: *spec, is_viewed: true }),
            Some(_) => return Err(ErrorCode::Protocol.because("a new host takes only Start")),
            None => match launcher.read(&mut bytes).doing("read the request")? {
                0 => return Err(ErrorCode::Protocol.because("the launcher sent no request")),
                read => decoder.feed(&bytes[..read]),
            },
        }
    }
}

/// A launcher that has gone takes nothing with it: the session is there to be found.
pub fn answer(result: Result<Started, Refusal>) {
    let mut frame = BytesMut::from(&HELLO[..]);
    if result.map_or_else(Event::Refused, Event::Started).encode(&mut frame).is_ok() {
        let _ = launcher().and_then(|mut launcher| launcher.write_all(&frame));
    }
}

/// Lets go of the launcher's stdin, socket and directory.
pub fn leave_launcher() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = (nix::unistd::dup2_stdin(&null), nix::unistd::dup2_stdout(&null));
    }
    let _ = std::env::set_current_dir("/");
}

/// Finishes a start whose first server was killed in the middle of it.
pub fn resume(folder: &Folder, name: Option<&Name>, kit: &Kit, page: Page) {
    if !page.is(Word::Starting) {
        return;
    }
    if page.program().is_none() {
        // A failed exec is recorded as the program's end, since the launcher has had its answer.
        let _ = await_exec(&kit.notes);
    }
    announce(folder, name, page);
}

/// Logs the start, once.
fn announce(folder: &Folder, name: Option<&Name>, page: Page) {
    let pid = page.program().map(|program| program.pid);
    let _ = folder.log(folder.entry(name, Happening::Started { pid }));
    page.set(Word::Starting, 0);
}

/// A launcher that waits for its answer.
pub struct Creator {
    /// Locked until the program runs, so that nobody is handed a session that then fails to start.
    pub name: Option<(Name, NameLock)>,
}

impl Creator {
    /// Takes back a start that has failed.
    pub fn undo(&self, folder: &Folder) {
        let _ = fs::remove_dir_all(folder.path());
        self.name.iter().for_each(|(name, lock)| lock.free(name, folder.id()));
    }

    /// Waits for the program's exec, and answers. It gives the watch that the program's process
    /// opened on itself, if it could.
    pub fn see_through(
        self,
        folder: &Folder,
        kit: &Kit,
        page: Page,
    ) -> Result<Option<OwnedFd>, Refusal> {
        let result = await_exec(&kit.notes);
        match &result {
            Ok(_) => announce(folder, self.name.as_ref().map(|(name, _)| name), page),
            Err(_) => {
                page.set(Word::Finished, 1);
                self.undo(folder);
            }
        }
        drop(self);
        let started = Started { id: folder.id().clone(), created: true };
        answer(result.as_ref().map(|_| started).map_err(Refusal::clone));
        leave_launcher();
        result
    }
}

/// See [`Note::Execing`].
fn await_exec(notes: &File) -> Result<Option<OwnedFd>, Refusal> {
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
        Ok(refusal) => Err(refusal),
        Err(_) => Ok(fds.next()),
    }
}
