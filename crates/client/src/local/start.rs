//! Launching a session's host.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ptyhost_protocol::{
    Doing, ErrorCode, Event, Kind, Request, SessionId, StartRequest, Started, Stdin,
};
use ptyhost_store::members::HOST_VERB;
use ptyhost_store::{Folder, Presence, StateDir};
use ptyhost_system::random_bits;

use super::systemd::Scope;
use crate::wire::{Handshake, Wire, unexpected};
use crate::{Error, Result};

/// How long a new host gets to answer. It may wait ten seconds for a name.
const START_WAIT: Duration = Duration::from_secs(30);

pub async fn start(dir: &StateDir, binary: &Path, request: StartRequest) -> Result<Started> {
    let folder = dir.folder(&SessionId::from_bits(random_bits()));
    if let Some(scope) = Scope::wanted() {
        let mut scoped = request.clone();
        let mut command = scope.command(folder.id(), &mut scoped.spec);
        command.arg(binary);
        match launch(command, &folder, scoped).await {
            // With no folder, no host can have started the program, so it is safe to try again
            // without a scope.
            Ok(None) | Err(_) if !folder.path().exists() => {}
            answer => return interpret(answer?, &folder, binary),
        }
    }
    let answer = launch(Command::new(binary), &folder, request).await?;
    interpret(answer, &folder, binary)
}

/// What a new host's answer, or the lack of one, means.
fn interpret(answer: Option<Event>, folder: &Folder, binary: &Path) -> Result<Started> {
    match answer {
        Some(Event::Started(started)) => Ok(started),
        Some(other) => Err(unexpected(other)),
        // The first server was killed before it could answer, and its keeper carries on.
        None if folder.presence()? == Presence::Held => {
            Ok(Started { id: folder.id().clone(), created: true })
        }
        None => {
            let message = format!("{} ended without starting the session", binary.display());
            Err(ErrorCode::Failed.because(message))
        }
    }
}

/// The spec goes through a socket, since anyone can read a process's arguments.
async fn launch(
    mut command: Command,
    folder: &Folder,
    request: StartRequest,
) -> Result<Option<Event>> {
    let inherits_stdin = request.spec.kind == Kind::Background(Stdin::Inherit);
    let (ours, theirs) = UnixStream::pair().doing("make a socket")?;
    let stdin = if inherits_stdin { Stdio::inherit() } else { Stdio::null() };
    command.arg(HOST_VERB).arg(folder.path());
    command.stdin(stdin).stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
    let mut wire =
        ours.set_nonblocking(true).and_then(|()| Wire::new(ours)).doing("watch a socket")?;
    wire.send(&Request::Start(Box::new(request)))?;
    let child = command.spawn().doing(format_args!("run {}", command.get_program().display()))?;
    let launcher = Launcher(child);
    let binary = command.get_program().display().to_string();
    // The command holds a copy of the host's end of the socket, which would hide the host's exit.
    drop(command);
    let exchange = async {
        poll_fn(|cx| wire.poll_flush(cx)).await;
        match poll_fn(|cx| wire.poll_handshake(cx)).await? {
            Handshake::Greeted => poll_fn(|cx| wire.poll_event(cx)).await,
            Handshake::Outdated => Err(Error::OutdatedPeer { peer: binary }),
            Handshake::Closed => Ok(None),
        }
    };
    let answer = tokio::time::timeout(START_WAIT, exchange).await;
    drop(launcher);
    answer.map_err(|_| {
        ErrorCode::Unresponsive.because(format!("the new host did not answer in {START_WAIT:?}"))
    })?
}

/// The process that forks the keeper and exits at once. It is reaped even if the start is cancelled.
struct Launcher(std::process::Child);

impl Drop for Launcher {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }
}
