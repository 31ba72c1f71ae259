//! Keeping slow work off the caller's executor.

use ptyhost_protocol::Doing;

use crate::Result;

/// Does work that may take long, or wait for a lock, on one of the runtime's blocking threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.doing("finish")?
}
