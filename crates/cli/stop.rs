//! Stopping a session, as `kill`, `services stop`, `doctor` and the MCP tool all do.

use ptyhost_client::{Error, Result, Session, State, Status, StopRequest};

/// Stops a session, and fails if a process that the request covers has survived.
pub async fn stop_session(session: Session, request: StopRequest) -> Result<Status> {
    let spares_service = !request.service;
    let status = session.kill(request).await?;
    let is_spared = status.service && spares_service;
    let has_survivors = !status.leftovers.is_empty() && !is_spared;
    if status.state == State::Running || has_survivors {
        return Err(Error::Survived { status: Box::new(status) });
    }
    Ok(status)
}
