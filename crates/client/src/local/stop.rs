//! The few things that a client does to processes and files itself: ask a keeper for a repair,
//! and stop or delete a session that has no host.

use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_system::process::{self, Stat};
use ptyhost_system::store::{Folder, Presence};
use ptyhost_system::{Doing, KEEPER_NAME, Moment, Progress, Sweep, Tree, host_folder, os};

use super::Local;
use crate::link::Link;
use crate::liveness::Patience;
use crate::wire::unexpected;
use crate::{Error, Result, Session};

/// How long a repair gets to bring up a new server, a fall-back included.
const REPAIR_WAIT: Duration = Duration::from_secs(15);
/// How long a host whose session is over gets to exit before `rm` is refused.
const EXIT_WAIT: Duration = Duration::from_secs(2);
const CHECK: Duration = Duration::from_millis(1);

/// Asks a verified keeper to replace its server; with `binary`, by one from there.
pub fn request_repair(folder: &Folder, binary: Option<&Path>) -> Result<()> {
    let is_keeper = |stat: &Stat| {
        stat.name.as_bytes() == KEEPER_NAME.to_bytes() && host_folder(stat).as_ref() == Some(folder)
    };
    let keeper = match folder.read_record() {
        Ok(record) => record.keeper,
        // A damaged record is one of the things that a repair mends.
        Err(_) => os::all_pids()
            .into_iter()
            .filter_map(process::living)
            .find(is_keeper)
            .map(|stat| stat.identity()),
    };
    let died = || {
        ErrorCode::Failed.because(format!(
            "the keeper of session {} has died, so its server cannot be replaced",
            folder.id()
        ))
    };
    let keeper = keeper.filter(process::is_alive).ok_or_else(died)?;
    // A disk that takes no link costs the upgrade, and not the repair.
    let named = binary.iter().try_for_each(|binary| folder.point(folder.upgrade_path(), binary));
    if !os::send_signal(&keeper, &[Signal::SIGUSR1]).doing("signal the keeper")? {
        return Err(died());
    }
    named.doing("name the new binary, so the server is replaced with the build that it had")
}

impl Local {
    pub async fn repair(&self, session: &Session) -> Result<()> {
        let folder = self.dir.folder(session.id());
        if folder.presence()? != Presence::Held {
            return Err(
                ErrorCode::Ended.because(format!("session {} has no host to repair", session.id()))
            );
        }
        // The keeper sits in `/`, where a bare name is looked up in `PATH` and no other would work.
        let binary = match self.binary.components().count() {
            1 => self.binary.clone(),
            _ => std::path::absolute(&self.binary).doing("find the binary")?,
        };
        let (began, before) = (Instant::now(), self.dir.event_log().end());
        request_repair(&folder, Some(&binary))?;
        while began.elapsed() < REPAIR_WAIT {
            // The keeper takes the link once it has killed the old server, which may be frozen
            // and so is not asked anything.
            let pending =
                folder.upgrade_path().is_symlink() && folder.presence()? == Presence::Held;
            if pending || session.status().await?.liveness == Liveness::Unresponsive {
                tokio::time::sleep(CHECK).await;
                continue;
            }
            let failure =
                folder.entries().into_iter().filter(|entry| entry.cursor > before).find_map(
                    |entry| {
                        let Happening::ServerReplaced { reason, fell_back: true, .. } = entry.what
                        else {
                            return None;
                        };
                        Some(ErrorCode::Failed.because(reason))
                    },
                );
            return failure.map_or(Ok(()), Err);
        }
        let message =
            format!("no new server of session {} answered in {REPAIR_WAIT:?}", session.id());
        Err(ErrorCode::Unresponsive.because(message))
    }

    pub async fn kill(&self, session: &Session, request: StopRequest) -> Result<Status> {
        let (folder, mut link) =
            (self.dir.folder(session.id()), Link::new(session, Patience::BRISK));
        let stop = Request::Stop(request.clone());
        let answer = match link.ask(stop.clone(), true, Ok).await {
            Err(error @ Error { code: ErrorCode::Unresponsive, .. }) => {
                request_repair(&folder, None).map_err(|failure| {
                    error.code.because(format!("the server does not answer, and {failure}"))
                })?;
                Link::new(session, Patience::USUAL).ask(stop, true, Ok).await?
            }
            answer => answer?,
        };
        match answer {
            Event::Status(status) if status.liveness != Liveness::Gone => Ok(*status),
            Event::Status(_) => {
                stop_without_host(&folder, request).await?;
                session.status().await
            }
            other => Err(unexpected(other)),
        }
    }

    pub async fn remove(&self, id: &SessionId) -> Result<()> {
        let (folder, began) = (self.dir.folder(id), Instant::now());
        let is_over = || {
            folder.read_record().is_ok_and(|record| {
                record.end.is_some()
                    && !record.leftovers.iter().any(|known| process::is_alive(&known.identity))
            })
        };
        while folder.presence()? == Presence::Held && began.elapsed() < EXIT_WAIT && is_over() {
            tokio::time::sleep(CHECK).await;
        }
        folder.remove(&format!("asked by {}", process::sender(process::own_pid())))
    }
}

/// Stops whatever can still be shown to be the session's.
async fn stop_without_host(folder: &Folder, request: StopRequest) -> Result<()> {
    let Some((mut record, _)) = folder.salvage_record() else { return Ok(()) };
    let id = folder.id();
    if request.service && !record.service {
        return Err(Error::not_a_service(id));
    }
    // A host that ended in order stayed until the last of its processes had gone.
    if record.service != request.service || (record.end.is_some() && record.leftovers.is_empty()) {
        return Ok(());
    }
    let mut tree = Tree::search(&record, &[]);
    if tree.is_gone() {
        return Ok(());
    }
    let listed = tree.members.iter().take(MAX_LISTED);
    let discarded: Vec<Work> =
        listed.map(|stat| Work::of(WorkKind::BackgroundJob, stat.process())).collect();
    if request.if_idle {
        return Err(Error::not_idle(id, Activity::Unknown, &discarded));
    }
    let by = Some(process::sender(process::own_pid()));
    let mut stop = Exit {
        by,
        reason: request.reason,
        discarded,
        ..Exit::new(Cause::Killed, Coverage::Partial)
    };
    let _ =
        folder.log(folder.entry(record.name.as_ref(), Happening::Stopping { stop: stop.clone() }));
    let mut sweep = Sweep::new(Moment::now() + request.grace, &[]);
    stop.survivors = loop {
        match sweep.step(&tree, Moment::now()) {
            Progress::Again(at) => tokio::time::sleep(at.since(Moment::now())).await,
            Progress::Done(survivors) => break survivors,
        }
        tree = Tree::search(&record, &tree.members);
    };
    // The processes are gone whether or not the disk takes the record of it.
    if let Ok(_lock) = folder.maintain() {
        record = folder.read_record().unwrap_or(record);
        record.leftovers = tree.members.iter().map(Stat::known).collect();
        record.leftovers_stop = Some(stop.clone());
        let _ = folder.write_record(&record, false);
    }
    let _ = folder.log(folder.entry(record.name.as_ref(), Happening::Stopped { stop }));
    Ok(())
}
