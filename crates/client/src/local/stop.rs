//! Stopping and deleting a session. A client does either itself only where there is no host, or
//! none that can serve.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use ptyhost_protocol::*;
use ptyhost_store::{Folder, Presence, StopOrder, Stopping, members};
use ptyhost_system::process::{self, Stat};
use ptyhost_system::{Moment, Tree, os, wall_clock};

use crate::Result;
use crate::blocking::blocking;

/// How long a host whose session is over gets to exit before `rm` is refused.
const EXIT_WAIT: Duration = Duration::from_secs(2);
const CHECK: Duration = Duration::from_millis(1);

/// Why a session has no server to stop it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Gone,
    /// The host holds its lock, and has no server that this client can use.
    Unusable,
}

/// Whether the program has ended and left nothing running.
fn is_over(folder: &Folder) -> bool {
    let Ok(record) = folder.read_record() else { return false };
    let has_leftovers = record.leftovers.iter().any(|known| process::is_alive(&known.identity));
    record.end.is_some() && !has_leftovers
}

pub async fn remove(folder: Folder) -> Result<()> {
    let began = Instant::now();
    while folder.presence()? == Presence::Held && is_over(&folder) {
        if began.elapsed() >= EXIT_WAIT {
            return Err(ErrorCode::StillRunning.because(format!(
                "session {} has ended, and a client has yet to take its output: \
                 let that finish, or `kill` the session if the client has gone",
                folder.id()
            )));
        }
        tokio::time::sleep(CHECK).await;
    }
    let reason = format!("asked by {}", process::sender(process::own_pid()));
    blocking(move || folder.remove(&reason)).await
}

/// Stops whatever can still be shown to be the session's. A host that is there and has no server
/// to offer is ended last, since nothing would ever make it leave.
pub fn stop_without_server(folder: &Folder, request: StopRequest, host: Host) -> Result<()> {
    let Some((record, _)) = folder.salvage_record() else { return Ok(()) };
    let order = StopOrder::asked_by(process::sender(process::own_pid()), request);
    order.check()?;
    if !order.applies_to(&record)? {
        return Ok(());
    }
    let keeper = record.keeper.as_ref().filter(|keeper| process::is_verified(keeper));
    let adopted = keeper.map(|keeper| members::under(keeper.pid, &record).members);
    let mut tree = members::search(&record, &adopted.unwrap_or_default());
    if tree.is_gone() && host == Host::Gone {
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
    if host == Host::Unusable {
        end_host(folder);
    }
    record_stop(folder, record, stop, &tree, host);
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

/// A failure to write is ignored: the stop has happened, whether or not the disk can record it.
fn record_stop(folder: &Folder, before: Record, stop: Exit, left: &Tree, host: Host) {
    let lock = folder.maintain();
    let has_ended_program = host == Host::Unusable && before.end.is_none();
    let mut record = folder.read_record().unwrap_or(before);
    record.leftovers = left.members.iter().map(Stat::known).collect();
    let happening = if !has_ended_program {
        record.leftovers_stop = Some(stop.clone());
        Happening::Stopped { stop }
    } else if let Some(End { exit, .. }) = &mut record.end {
        // A server that this client cannot talk to saw how the program ended, but not why.
        let seen = std::mem::replace(exit, stop.clone());
        exit.code = seen.code;
        exit.signal = seen.signal;
        Happening::Stopped { stop }
    } else {
        folder.count_output(&mut record);
        record.end =
            Some(End { at: wall_clock(), offset: record.output_bytes, exit: stop.clone() });
        Happening::Exited { exit: stop }
    };
    if lock.is_ok() {
        let _ = folder.amend_record(&record);
    }
    let _ = folder.log(folder.entry(record.name.as_ref(), happening));
}
