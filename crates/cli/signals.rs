//! The signals that a command catches.

use std::task::{Context, Poll};

use nix::sys::signal::Signal;
use ptyhost_client::{Error, Result};
use ptyhost_system::os::is_ignored;
use tokio::signal::unix::{self, SignalKind};

/// Signals that this process catches. A signal that its launcher set to be ignored, as `nohup`
/// does, stays ignored.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn catch(signals: &[Signal]) -> Result<Signals> {
        let mut caught = Vec::new();
        for &signal in signals {
            if is_ignored(signal) {
                continue;
            }
            let stream = unix::signal(SignalKind::from_raw(signal as i32))
                .map_err(|error| Error::failed("catch signals", error))?;
            caught.push((signal, stream));
        }
        Ok(Signals(caught))
    }

    /// A signal that has arrived. With `None`, the task is woken when one does.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Option<Signal> {
        for (signal, stream) in &mut self.0 {
            if stream.poll_recv(cx).is_ready() {
                return Some(*signal);
            }
        }
        None
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| match self.poll_next(cx) {
            Some(signal) => Poll::Ready(signal),
            None => Poll::Pending,
        })
        .await
    }
}
