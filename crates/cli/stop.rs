//! Stopping a session, as `kill`, `services stop`, `doctor` and the MCP tool all do.

use ptyhost_client::protocol::describe_all;
use ptyhost_client::{ErrorCode, Result, Session, State, Status, StopRequest};

use crate::output::listing;

/// Stops a session, and fails if a process that the request covers has survived.
pub async fn stop_session(session: Session, request: StopRequest) -> Result<Status> {
    let spares_service = !request.service;
    let status = session.kill(request).await?;
    let is_spared = status.service && spares_service;
    let has_survivors = !status.leftovers.is_empty() && !is_spared;
    if status.state == State::Running || has_survivors {
        let survivors = if status.leftovers.is_empty() {
            listing::detail(&status)
        } else {
            describe_all(&status.leftovers)
        };
        return Err(ErrorCode::Failed.because(format!(
            "some of session {} survived the stop: {survivors}",
            status.handle()
        )));
    }
    Ok(status)
}
