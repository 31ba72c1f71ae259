//! Probing many hosts at once.

use nix::sys::resource::{Resource, getrlimit};
use ptyhost_protocol::{ErrorCode, Event, ListOptions, Liveness, Request, Summary, has_labels};
use tokio::task::JoinSet;

use super::Local;
use crate::link::Link;
use crate::liveness::{PROBE_DEADLINE, Patience};
use crate::wire::unexpected;
use crate::{Client, Result, Session};

/// The most hosts that are probed at once, descriptors allowing.
const MAX_PROBES: u64 = 512;

impl Local {
    pub async fn list(&self, client: &Client, options: ListOptions) -> Result<Vec<Summary>> {
        let ids = match options.only {
            Some(id) => vec![id],
            None => self.ids().await?,
        };
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(256, |(soft, _)| soft);
        let at_once = (descriptors / 3).clamp(1, MAX_PROBES) as usize;
        let (mut ids, mut probes, mut all) = (ids.into_iter(), JoinSet::new(), Vec::new());
        loop {
            for id in ids.by_ref().take(at_once - probes.len()) {
                probes.spawn(self.clone().probe(client.session(id), options.preview));
            }
            let Some(probed) = probes.join_next().await else { break };
            all.extend(
                probed
                    .ok()
                    .flatten()
                    .filter(|summary| has_labels(&summary.status.labels, &options.labels)),
            );
        }
        all.sort_by(|a, b| {
            (a.status.created_at, &a.status.id).cmp(&(b.status.created_at, &b.status.id))
        });
        Ok(all)
    }

    /// One session's trouble is shown in its status, and never fails the listing.
    async fn probe(self, session: Session, preview: u16) -> Option<Summary> {
        let error = match Link::new(&session, Patience::PROBE)
            .ask(Request::Summary(preview), true, Ok)
            .await
        {
            Ok(Event::Summary(summary)) => return Some(*summary),
            Ok(other) => unexpected(other),
            Err(error) => error,
        };
        let status = match error.code() {
            ErrorCode::Unresponsive => {
                let mut status =
                    self.recorded_status(session.id(), Liveness::Unresponsive, None)?;
                status.waited_ms = Some(PROBE_DEADLINE.into());
                status
            }
            _ => self.recorded_status(session.id(), Liveness::Unknown, Some(error.to_string()))?,
        };
        Some(Summary::new(status, Vec::new()))
    }
}
