//! Finding sessions, and probing many hosts at once.

use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit};
use ptyhost_protocol::{
    ErrorCode, Event, ListOptions, Liveness, Request, SessionId, Status, Summary, has_labels,
};
use tokio::task::JoinSet;

use crate::link::liveness::{Deadlines, PROBE_DEADLINE};
use crate::link::{Link, Repeat};
use crate::local::Local;
use crate::machine::{Address, Machine};
use crate::wire::unexpected;
use crate::{Error, Result};

/// The most hosts that are probed at once, descriptors allowing.
const MAX_PROBES: u64 = 512;

/// A name or an id as a caller gave it, without the white space around it. No name begins or ends
/// with any, and a shell's `$(...)` leaves the CR of a CRLF.
pub fn trim_name(name_or_id: &str) -> &str {
    name_or_id.trim()
}

pub async fn find(machine: &Machine, name_or_id: &str) -> Result<SessionId> {
    let name_or_id = trim_name(name_or_id);
    match machine {
        Machine::Local(local) => local.find(name_or_id).await,
        Machine::Remote(remote) => match remote.call(Request::Find(name_or_id.to_owned())).await? {
            Event::Found(id) => Ok(id),
            other => Err(unexpected(other)),
        },
    }
}

pub async fn summary(address: &Address, preview: u16) -> Result<Summary> {
    let options = ListOptions::default().only(address.id.clone()).preview(preview);
    let found = summaries(&address.machine, options).await?.pop();
    found.ok_or_else(|| Error::NoSuchId { session: address.id.clone() })
}

pub async fn status(address: &Address) -> Result<Status> {
    Ok(summary(address, 0).await?.status)
}

pub async fn statuses(machine: &Machine, options: ListOptions) -> Result<Vec<Status>> {
    let summaries = summaries(machine, options).await?;
    Ok(summaries.into_iter().map(|summary| summary.status).collect())
}

pub async fn summaries(machine: &Machine, options: ListOptions) -> Result<Vec<Summary>> {
    match machine {
        Machine::Local(local) => probe_all(local, options).await,
        Machine::Remote(remote) => remote.list(options).await,
    }
}

async fn probe_all(local: &Arc<Local>, options: ListOptions) -> Result<Vec<Summary>> {
    let ids = match options.only {
        Some(id) => vec![id],
        None => local.ids().await?,
    };
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(256, |(soft, _)| soft);
    let at_once = (descriptors / 3).clamp(1, MAX_PROBES) as usize;
    let mut ids = ids.into_iter();
    let mut probes = JoinSet::new();
    let mut all = Vec::new();
    loop {
        for id in ids.by_ref().take(at_once - probes.len()) {
            probes.spawn(probe(local.clone(), id, options.preview));
        }
        let Some(probed) = probes.join_next().await else { break };
        if let Ok(Some(summary)) = probed
            && has_labels(&summary.status.labels, &options.labels)
        {
            all.push(summary);
        }
    }
    all.sort_by(|a, b| {
        (a.status.created_at, &a.status.id).cmp(&(b.status.created_at, &b.status.id))
    });
    Ok(all)
}

/// One session's trouble is shown in its status, and never fails the listing.
async fn probe(local: Arc<Local>, id: SessionId, preview: u16) -> Option<Summary> {
    let address = Machine::Local(local.clone()).address(id.clone());
    let answer =
        Link::new(address, Deadlines::PROBE).ask(Request::Summary(preview), Repeat::Safe).await;
    let error = match answer {
        Ok(Event::Summary(summary)) => return Some(*summary),
        Ok(other) => unexpected(other),
        Err(error) => error,
    };
    let status = match error.code() {
        ErrorCode::Unresponsive => {
            let mut status = local.recorded_status(&id, Liveness::Unresponsive, None)?;
            status.waited_ms = Some(PROBE_DEADLINE.into());
            status
        }
        _ => local.recorded_status(&id, Liveness::Unknown, Some(error.to_string()))?,
    };
    Some(Summary::new(status, Vec::new()))
}
