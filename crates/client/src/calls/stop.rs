//! Stopping and deleting sessions.

use ptyhost_protocol::{
    ErrorCode, Event, KillRequest, ListOptions, Liveness, Request, State, Status, StopRequest,
};

use super::list::{status, statuses};
use crate::blocking::blocking;
use crate::link::liveness::Deadlines;
use crate::link::{Link, Repeat};
use crate::local::stop::{Host, stop_without_server};
use crate::local::{self, Local, repair};
use crate::machine::{Address, Machine};
use crate::wire::unexpected;
use crate::{Error, Result};

/// Stops a session, and fails if a process that the request covers has survived.
pub async fn kill(address: &Address, request: StopRequest) -> Result<Status> {
    let spares_service = !request.service;
    let status = stop(address, request).await?;
    let is_spared = status.service && spares_service;
    let has_survivors = !status.leftovers.is_empty() && !is_spared;
    if status.state == State::Running || has_survivors {
        return Err(Error::Survived { status: Box::new(status) });
    }
    Ok(status)
}

/// Carries out a stop, and gives the status after it, whatever has survived.
pub async fn stop(address: &Address, request: StopRequest) -> Result<Status> {
    let remote = match &address.machine {
        Machine::Local(local) => return stop_here(local, address, request).await,
        Machine::Remote(remote) => remote,
    };
    let request = KillRequest { session: address.id.clone(), stop: request };
    match remote.call(Request::Kill(request)).await? {
        Event::Status(status) => Ok(*status),
        other => Err(unexpected(other)),
    }
}

async fn stop_here(local: &Local, address: &Address, request: StopRequest) -> Result<Status> {
    let folder = local.dir.folder(&address.id);
    let mut answer = ask_server(address, &request, Deadlines::QUICK_START).await;
    if let Err(Error::Unresponsive { .. }) = answer {
        // If the keeper has died the repair fails, but the server may yet wake: it is asked again
        // either way.
        let _ = repair::request(&folder).await;
        answer = ask_server(address, &request, Deadlines::USUAL).await;
    }
    let host = match answer {
        Ok(Event::Status(status)) if status.liveness != Liveness::Gone => return Ok(*status),
        Ok(Event::Status(_)) => Host::Gone,
        Ok(other) => return Err(unexpected(other)),
        Err(Error::Unresponsive { .. } | Error::OutdatedServer { .. }) if !request.if_idle => {
            Host::Unusable
        }
        Err(error) => return Err(error),
    };
    blocking(move || stop_without_server(&folder, request, host)).await?;
    status(address).await
}

async fn ask_server(
    address: &Address,
    request: &StopRequest,
    deadlines: Deadlines,
) -> Result<Event> {
    let mut link = Link::new(address.clone(), deadlines);
    link.ask(Request::Stop(request.clone()), Repeat::Safe).await
}

pub async fn remove(address: &Address) -> Result<()> {
    match &address.machine {
        Machine::Local(here) => local::stop::remove(here.dir.folder(&address.id)).await,
        Machine::Remote(remote) => remote.call(Request::Remove(address.id.clone())).await.map(drop),
    }
}

pub async fn prune(machine: &Machine) -> Result<Vec<Status>> {
    let mut removed = Vec::new();
    for status in statuses(machine, ListOptions::default()).await? {
        if status.state == State::Running || !status.leftovers.is_empty() {
            continue;
        }
        match remove(&machine.address(status.id.clone())).await {
            Ok(()) => removed.push(status),
            Err(error) => match error.code() {
                // Another client is still owed the session's output, or has removed the session.
                ErrorCode::StillRunning | ErrorCode::NoSuchSession => {}
                _ => return Err(error),
            },
        }
    }
    Ok(removed)
}
