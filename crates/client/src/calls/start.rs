//! Starting a session, or starting it again.

use ptyhost_protocol::{
    Claimed, ErrorCode, Event, Kind, Liveness, ReadFrom, ReadOptions, Recording, Request, Size,
    Spec, StartRequest, Started, State, Status, Stdin,
};
use ptyhost_system::process;
use serde::Serialize;

use super::list::{find, status};
use crate::local;
use crate::machine::{Address, Machine};
use crate::streams::reader::Reader;
use crate::wire::unexpected;
use crate::{Error, Result};

/// What [`Client::start_with_status`](crate::Client::start_with_status) gives.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StartedStatus {
    /// The session's status just after its start.
    #[serde(flatten)]
    pub status: Status,
    /// `false` if it was already running under the name.
    pub created: bool,
}

pub async fn start(machine: &Machine, request: StartRequest) -> Result<Started> {
    request.spec.check()?;
    let remote = match machine {
        Machine::Local(here) => return local::start::start(&here.dir, &here.binary, request).await,
        Machine::Remote(remote) => remote,
    };
    if let Some(fd) = process::passed_descriptor(&request.spec.command) {
        return Err(Error::usage(format!(
            "the command names descriptor {fd}, as `<(...)` does, which cannot reach another \
             machine: pass that input on stdin"
        )));
    }
    match remote.call(Request::Start(Box::new(request))).await? {
        Event::Started(started) => Ok(started),
        other => Err(unexpected(other)),
    }
}

pub async fn start_with_status(machine: &Machine, spec: Spec) -> Result<StartedStatus> {
    // A host that is promised a reader stays until one has come, so a short job's session cannot be
    // removed before its status is read.
    let has_own_reader = spec.await_reader;
    let started = start(machine, StartRequest { spec: spec.await_reader(), viewed: false }).await?;
    let address = machine.address(started.id);
    let status = status(&address).await?;
    if started.created && status.liveness == Liveness::Responsive && !has_own_reader {
        // An empty read keeps the promise.
        let nothing = ReadOptions::default().from(ReadFrom::Last(0)).lossless();
        let mut reader = Reader::new(address, nothing, Claimed::Output);
        while reader.next().await?.is_some() {}
    }
    Ok(StartedStatus { status, created: started.created })
}

pub async fn find_or_start_viewed(machine: &Machine, spec: Spec) -> Result<Started> {
    if let Some(name) = &spec.name
        && let Ok(id) = find(machine, name.as_str()).await
        && id.as_str() == name.as_str()
    {
        return Ok(Started { id, created: false });
    }
    let spec = Spec { if_absent: spec.name.is_some(), ..spec };
    start(machine, StartRequest { spec, viewed: true }).await
}

pub async fn respec(address: &Address) -> Result<Spec> {
    let id = &address.id;
    let status = status(address).await?;
    if status.state == State::Running {
        return Err(ErrorCode::StillRunning.because(format!("session {id} is still running")));
    }
    // A record holds text, in which bytes that are not UTF-8 have been replaced.
    let is_inexact = |word: &String| word.contains(char::REPLACEMENT_CHARACTER);
    if status.command.is_empty() || status.command.iter().any(is_inexact) || is_inexact(&status.cwd)
    {
        let message = format!("the record of session {id} does not have its exact command");
        return Err(ErrorCode::Failed.because(message));
    }
    let kind = match (status.script_shell, status.tty) {
        (false, true) => Kind::Terminal,
        (false, false) => Kind::Background(Stdin::Null),
        (true, true) => Kind::ScriptTerminal,
        (true, false) => Kind::ScriptShell,
    };
    Ok(Spec {
        name: status.name,
        kind,
        size: Some(Size { cols: status.cols, rows: status.rows }),
        cwd: Some(status.cwd.into()),
        labels: status.labels,
        // What was kept off the disk once is kept off it again.
        no_record: status.recording == Recording::Memory,
        ..Spec::terminal(status.command)
    })
}
