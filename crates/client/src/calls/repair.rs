//! Replacing a session's server, and waiting for the new one to answer.

use std::time::{Duration, Instant};

use ptyhost_protocol::{ErrorCode, Liveness, Request};
use ptyhost_store::Presence;
use ptyhost_system::process;

use super::list::status;
use crate::Result;
use crate::local::Local;
use crate::local::repair::{fall_back_since, request_from};
use crate::machine::{Address, Machine};

/// How long a repair gets to bring up a new server, a fall-back included.
const REPAIR_WAIT: Duration = Duration::from_secs(15);
const CHECK: Duration = Duration::from_millis(1);

pub async fn repair(address: &Address) -> Result<()> {
    match &address.machine {
        Machine::Local(local) => repair_here(local, address).await,
        Machine::Remote(remote) => remote.call(Request::Repair(address.id.clone())).await.map(drop),
    }
}

async fn repair_here(local: &Local, address: &Address) -> Result<()> {
    let id = &address.id;
    let folder = local.dir.folder(id);
    if folder.presence()? != Presence::Held {
        return Err(ErrorCode::Ended.because(format!("session {id} has no host to repair")));
    }
    let before = local.dir.event_log().end();
    let old_server = folder.read_record().ok().and_then(|record| record.server);
    request_from(&folder, &local.binary).await?;
    let began = Instant::now();
    while began.elapsed() < REPAIR_WAIT {
        // The old server may be frozen, and so is not asked anything. The keeper takes the link
        // once it has killed that server.
        let is_pending = (folder.upgrade_path().is_symlink()
            || old_server.as_ref().is_some_and(process::is_verified))
            && folder.presence()? == Presence::Held;
        let is_served = !is_pending && status(address).await?.liveness != Liveness::Unresponsive;
        if let Some(error) = fall_back_since(&folder, before) {
            return Err(error);
        }
        if is_served {
            return Ok(());
        }
        tokio::time::sleep(CHECK).await;
    }
    let message = format!("no new server of session {id} answered in {REPAIR_WAIT:?}");
    Err(ErrorCode::Unresponsive.because(message))
}
