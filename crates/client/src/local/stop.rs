//! Stopping and deleting a session. A client does either itself only where there is no host, or
//! none that can serve.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_store::{Folder, Presence, StopOrder, Stopping, members};
use ptyhost_system::process::{self, Stat};
use ptyhost_system::{Moment, Tree, os, wall_clock};

use super::{Local, repair};
use crate::link::Link;
use crate::liveness::Patience;
use crate::wire::unexpected;
use crate::{Result, Session, blocking};

/// How long a host whose session is over gets to exit before `rm` is refused.
const EXIT_WAIT: Duration = Duration::from_secs(2);
const CHECK: Duration = Duration::from_millis(1);

impl Local {
    pub async fn kill(&self, session: &Session, request: StopRequest) -> Result<Status> {
        let folder = self.dir.folder(session.id());
        let stop = Request::Stop(request.clone());
        let mut answer = Link::new(session, Patience::BRISK).ask(stop.clone(), true, Ok).await;
        if let Err(Error::Unresponsive { .. }) = answer {
            // Without a keeper the server may yet wake, so it gets its time all the same.
            let _ = repair::request(&folder).await;
            answer = Link::new(session, Patience::USUAL).ask(stop, true, Ok).await;
        }
        let has_host = match answer {
            Ok(Event::Status(status)) if status.liveness != Liveness::Gone => return Ok(*status),
            Ok(Event::Status(_)) => false,
            Ok(other) => return Err(unexpected(other)),
            Err(Error::Unresponsive { .. } | Error::OutdatedServer { .. }) if !request.if_idle => {
                true
            }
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
    let order = StopOrder::asked_by(process::sender(process::own_pid()), request);
    if !order.applies_to(&record)? {
        return Ok(());
    }
    let keeper = record.keeper.as_ref().filter(|keeper| process::is_verified(keeper));
    let adopted = keeper.map(|keeper| members::under(keeper.pid, &record).members);
    let mut tree = members::search(&record, &adopted.unwrap_or_default());
    if tree.is_gone() && !has_host {
        return Ok(());
    }
    let listed = tree.members.iter().take(MAX_LISTED);
    let work = listed.map(|stat| Work::of(WorkKind::BackgroundJob, stat.process())).collect();
    let stop = order.decide(&record, (Activity::Unknown, work), tree.coverage, Moment::now())?;
    let begun = Happening::Stopping { stop: stop.record.clone() };
    let _ = folder.log(folder.entry(record.name.as_ref(), begun));
    let mut stopping = Stopping::new(stop);
    let stop = loop {
        let (signals, result) = stopping.step(&tree, Moment::now());
        signals.send();
        if let Some(stop) = result {
            break stop;
        }
        std::thread::sleep(stopping.next().since(Moment::now()));
        tree = members::search(&record, &tree.members);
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
        for stat in members::host(folder) {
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
        let _ = folder.amend_record(&record);
    }
    let _ = folder.log(folder.entry(record.name.as_ref(), happening));
}
