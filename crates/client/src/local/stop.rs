//! The few things that a client does to processes and files itself: ask a keeper for a repair,
//! and stop or delete a session that has no host, or none that can serve.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_system::process::{self, Stat};
use ptyhost_system::store::{Folder, Presence};
use ptyhost_system::{
    Doing, KEEPER_NAME, Moment, Progress, Sweep, Tree, host_folder, os, wall_clock,
};

use super::Local;
use crate::link::Link;
use crate::liveness::Patience;
use crate::wire::unexpected;
use crate::{Error, Result, Session, blocking};

/// How long a repair gets to bring up a new server, a fall-back included.
const REPAIR_WAIT: Duration = Duration::from_secs(15);
/// How long a host whose session is over gets to exit before `rm` is refused.
const EXIT_WAIT: Duration = Duration::from_secs(2);
const CHECK: Duration = Duration::from_millis(1);

/// Asks a verified keeper to replace its server; with `binary`, by one from there.
pub async fn request_repair(folder: &Folder, binary: Option<PathBuf>) -> Result<()> {
    let folder = folder.clone();
    blocking(move || signal_keeper(&folder, binary.as_deref())).await
}

/// The processes of a session's host, its keeper first.
fn host_of(folder: &Folder) -> Vec<Stat> {
    let all = os::all_pids().into_iter().filter_map(process::living);
    let mut host: Vec<Stat> =
        all.filter(|stat| host_folder(stat).as_ref() == Some(folder)).collect();
    host.sort_by_key(|stat| !is_keeper(stat));
    host
}

fn is_keeper(stat: &Stat) -> bool {
    stat.name.as_bytes() == KEEPER_NAME.to_bytes()
}

fn signal_keeper(folder: &Folder, binary: Option<&Path>) -> Result<()> {
    let keeper = match folder.read_record() {
        Ok(record) => record.keeper,
        // A damaged record is one of the things that a repair mends.
        Err(_) => host_of(folder).into_iter().find(is_keeper).map(|stat| stat.identity()),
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
        request_repair(&folder, Some(binary)).await?;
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
            Err(Error { code: ErrorCode::Unresponsive, .. }) => {
                // Without a keeper the server may yet wake, so it gets its time all the same.
                let _ = request_repair(&folder, None).await;
                Link::new(session, Patience::USUAL).ask(stop, true, Ok).await
            }
            answer => answer,
        };
        let has_host = match answer {
            Ok(Event::Status(status)) if status.liveness != Liveness::Gone => return Ok(*status),
            Ok(Event::Status(_)) => false,
            Ok(other) => return Err(unexpected(other)),
            Err(Error { code: ErrorCode::Unresponsive, .. }) if !request.if_idle => true,
            Err(error) => return Err(error),
        };
        blocking(move || stop_without_server(&folder, request, has_host)).await?;
        session.status().await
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
        if folder.presence()? == Presence::Held && is_over() {
            return Err(ErrorCode::StillRunning.because(format!(
                "session {id} has ended, and a client has yet to take its output: \
                 let that finish, or `kill` the session if the client has gone"
            )));
        }
        let reason = format!("asked by {}", process::sender(process::own_pid()));
        blocking(move || folder.remove(&reason)).await
    }
}

/// Stops whatever can still be shown to be the session's. A host that is there and has no server
/// to offer is ended last, since nothing would ever make it leave.
fn stop_without_server(folder: &Folder, request: StopRequest, has_host: bool) -> Result<()> {
    let Some((record, _)) = folder.salvage_record() else { return Ok(()) };
    let id = folder.id();
    if request.service && !record.service {
        return Err(Error::not_a_service(id));
    }
    // A host that ended in order stayed until the last of its processes had gone.
    if record.service != request.service || (record.end.is_some() && record.leftovers.is_empty()) {
        return Ok(());
    }
    let keeper = record.keeper.as_ref().filter(|keeper| process::is_verified(keeper));
    let adopted = keeper.map(|keeper| Tree::under(keeper.pid, &record).members);
    let mut tree = Tree::search(&record, &adopted.unwrap_or_default());
    if tree.is_gone() && !has_host {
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
            Progress::Again(at) => std::thread::sleep(at.since(Moment::now())),
            Progress::Done(survivors) => break survivors,
        }
        tree = Tree::search(&record, &tree.members);
    };
    if has_host {
        end_host(folder);
    }
    record_stop(folder, record, stop, &tree, has_host);
    Ok(())
}

fn end_host(folder: &Folder) {
    let began = Instant::now();
    while folder.presence() == Ok(Presence::Held) && began.elapsed() < EXIT_WAIT {
        for stat in host_of(folder) {
            let _ = os::send_signal(&stat.identity(), &[Signal::SIGKILL]);
        }
        std::thread::sleep(CHECK);
    }
}

/// The processes are gone whether or not the disk takes the record of it.
fn record_stop(folder: &Folder, record: Record, stop: Exit, left: &Tree, had_host: bool) {
    let lock = folder.maintain();
    let mut record = folder.read_record().unwrap_or(record);
    record.leftovers = left.members.iter().map(Stat::known).collect();
    let happening = if had_host && record.end.is_none() {
        folder.count_output(&mut record);
        record.end =
            Some(End { at: wall_clock(), offset: record.output_bytes, exit: stop.clone() });
        Happening::Exited { exit: stop }
    } else {
        record.leftovers_stop = Some(stop.clone());
        Happening::Stopped { stop }
    };
    if lock.is_ok() {
        let _ = folder.write_record(&record, false);
    }
    let _ = folder.log(folder.entry(record.name.as_ref(), happening));
}
