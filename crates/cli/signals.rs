//! The signals that a command catches.

use nix::sys::signal::Signal;
use ptyhost_client::terminal::is_ignored;
use ptyhost_client::{Error, Result};
use tokio::signal::unix::{self, SignalKind};

/// Signals that this process catches. One that its launcher ignores, as `nohup` does, stays so.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn catch(signals: &[Signal]) -> Result<Signals> {
        let wanted = signals.iter().filter(|&&signal| !is_ignored(signal));
        let caught =
            wanted.map(|&signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?)));
        caught
            .collect::<std::io::Result<_>>()
            .map(Signals)
            .map_err(|error| Error::failed("catch signals", error))
    }

    pub fn poll_next(&mut self, cx: &mut std::task::Context<'_>) -> Option<Signal> {
        self.0
            .iter_mut()
            .find_map(|(signal, stream)| stream.poll_recv(cx).is_ready().then_some(*signal))
    }

    pub async fn next(&mut self) -> Signal {
        std::future::poll_fn(|cx| self.poll_next(cx).map_or(std::task::Poll::Pending, Into::into))
            .await
    }
}
