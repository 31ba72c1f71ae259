//! Launching a session's host.

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ptyhost_protocol::{ErrorCode, Event, Kind, Request, SessionId, Spec, Started, Stdin};
use ptyhost_system::store::Folder;
use ptyhost_system::{Doing, HOST_VERB, os, random_bits};

use super::Local;
use crate::Result;
use crate::wire::{Wire, unexpected};

/// How long a new host gets to answer. It may wait ten seconds for a name.
const START_WAIT: Duration = Duration::from_secs(30);

impl Local {
    pub async fn start(&self, spec: Spec) -> Result<Started> {
        let folder = self.dir.folder(&SessionId::from_bits(random_bits()));
        // `setsid` does not leave a cgroup, so a session would end with the service that started it.
        if has_user_manager() {
            let mut scope = Command::new("systemd-run");
            scope.args(["--user", "--scope", "--quiet", "--collect"]);
            scope.arg(format!("--unit=ptyhost-{}", folder.id())).arg(&self.binary);
            match launch(scope, None, &folder, &spec).await {
                // It is tried again only if no host can have started the program.
                Ok(None) | Err(_) if !folder.path().exists() => {}
                answer => return self.started(answer?),
            }
        }
        self.started(launch(Command::new(&self.binary), self.in_fork, &folder, &spec).await?)
    }

    fn started(&self, answer: Option<Event>) -> Result<Started> {
        match answer {
            Some(Event::Started(started)) => Ok(started),
            Some(other) => Err(unexpected(other)),
            None => Err(ErrorCode::Failed
                .because(format!("{} ended without starting the session", self.binary.display()))),
        }
    }
}

fn has_user_manager() -> bool {
    std::env::var_os("XDG_RUNTIME_DIR")
        .is_some_and(|dir| Path::new(&dir).join("systemd/private").exists())
}

/// The spec goes through a socket, since anyone can read a process's arguments.
async fn launch(
    mut command: Command,
    in_fork: Option<fn(&Path) -> !>,
    folder: &Folder,
    spec: &Spec,
) -> Result<Option<Event>> {
    let (ours, theirs) = UnixStream::pair().doing("make a socket")?;
    let stdin = if spec.kind == Kind::Background(Stdin::Inherit) {
        Stdio::inherit()
    } else {
        Stdio::null()
    };
    command.arg(HOST_VERB).arg(folder.path());
    command.stdin(stdin).stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
    let mut wire =
        ours.set_nonblocking(true).and_then(|()| Wire::new(ours)).doing("watch a socket")?;
    wire.send(&Request::Start(Box::new(spec.clone())))?;
    if let Some(host) = in_fork {
        let path = folder.path().to_owned();
        os::run_in_fork(&mut command, move || host(&path));
    }
    let child = command.spawn().doing(format_args!("run {}", command.get_program().display()))?;
    // A fork is the keeper itself, and this process exits long before it does.
    let launcher = in_fork.is_none().then(|| Launcher(child));
    // It holds the host's end of the socket, which would then never close.
    drop(command);
    let answer = tokio::time::timeout(START_WAIT, poll_fn(|cx| wire.poll_event(cx))).await;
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
