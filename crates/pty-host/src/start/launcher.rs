//! The talk with the launcher: its request, and the one answer that it gets.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use ptyhost_protocol::*;
use ptyhost_store::{Folder, NameLock};

use crate::shared::descriptors::file;
use crate::shared::first_exec;
use crate::shared::page::{Page, Word};

/// The client that has run this host, and waits on the socket that is the host's stdout.
#[derive(Default)]
pub struct Launcher(Responder);

fn socket() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(file)
}

impl Launcher {
    pub fn read_request(&mut self) -> Result<StartRequest, Error> {
        let mut socket = socket().doing("reach the launcher")?;
        let mut bytes = [0; 4096];
        loop {
            let read = socket.read(&mut bytes).doing("read the request")?;
            if read == 0 {
                return Err(ErrorCode::Protocol.because("the launcher sent no request"));
            }
            self.0.decoder.feed(&bytes[..read]);
            match self.0.next_request()? {
                Some(Request::Start(request)) => return Ok(*request),
                Some(_) => return Err(ErrorCode::Protocol.because("a new host takes only Start")),
                // A launcher of another release may be waiting for the refusal of its request.
                None => socket.write_all(&self.0.outbox.split()).doing("answer the launcher")?,
            }
        }
    }

    /// A launcher that has gone takes nothing with it: the session is there to be found.
    pub fn answer(mut self, result: Result<Started, Error>) {
        self.0.send(result.map_or_else(Event::Refused, Event::Started));
        let _ = socket().and_then(|mut socket| socket.write_all(&self.0.outbox));
    }

    /// Waits for the program's exec, and answers. It gives the watch that the program's process
    /// opened on itself, if it could.
    pub fn answer_after_exec(
        self,
        name: NameClaim,
        folder: &Folder,
        notes: &File,
        page: Page,
    ) -> Result<Option<OwnedFd>, Error> {
        let result = first_exec::wait(notes);
        let answer = match &result {
            Ok(_) => {
                first_exec::log(folder, name.0.as_ref().map(|(name, _)| name), page);
                Ok(Started { id: folder.id().clone(), created: true })
            }
            Err(error) => {
                page.set(Word::Finished, 1);
                name.undo_start(folder);
                Err(error.clone())
            }
        };
        drop(name);
        self.answer(answer);
        let_go();
        result
    }
}

/// Lets go of the launcher's stdin, socket and directory.
pub fn let_go() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = nix::unistd::dup2_stdin(&null);
        let _ = nix::unistd::dup2_stdout(&null);
    }
    let _ = std::env::set_current_dir("/");
}

/// A new session's name, if it has one. It stays locked until the program runs, so that nobody is
/// handed a session that then fails to start.
pub struct NameClaim(Option<(Name, NameLock)>);

impl NameClaim {
    pub fn lock(folder: &Folder, name: Option<Name>) -> Result<NameClaim, Error> {
        let Some(name) = name else { return Ok(NameClaim(None)) };
        let lock = folder.dir().lock_name(&name)?;
        Ok(NameClaim(Some((name, lock))))
    }

    /// Refuses if a running session has the name.
    pub fn check_free(&self) -> Result<(), Error> {
        let Some((name, lock)) = &self.0 else { return Ok(()) };
        let Some(holder) = lock.holder(name) else { return Ok(()) };
        Err(Error::NameTaken { name: name.clone(), holder: holder.id().clone() })
    }

    pub fn give_to(&self, folder: &Folder) -> Result<(), Error> {
        let Some((name, lock)) = &self.0 else { return Ok(()) };
        lock.give(name, folder.id())
    }

    /// Takes back a start that has failed.
    pub fn undo_start(&self, folder: &Folder) {
        let _ = fs::remove_dir_all(folder.path());
        if let Some((name, lock)) = &self.0 {
            lock.free(name, folder.id());
        }
    }
}
