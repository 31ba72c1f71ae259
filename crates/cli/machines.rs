//! The machines that `--on` and `--via` name.

use nix::sys::resource::Resource;
use ptyhost_client::protocol::ListOptions;
use ptyhost_client::terminal::raise_limit;
use ptyhost_client::{Client, FleetEvent, Result};
use tokio::sync::mpsc;

/// The events of several machines' fleets, each with its machine's index.
pub fn watch_all(
    machines: &[(Option<String>, Client)],
    options: &ListOptions,
) -> mpsc::Receiver<(usize, Result<FleetEvent>)> {
    raise_limit(Resource::RLIMIT_NOFILE);
    let (sender, events) = mpsc::channel(256);
    for (index, (_, client)) in machines.iter().enumerate() {
        let (mut fleet, sender) = (client.watch(options.clone()), sender.clone());
        tokio::spawn(async move {
            loop {
                let event = fleet.next().await;
                let failed = event.is_err();
                if sender.send((index, event)).await.is_err() || failed {
                    return;
                }
            }
        });
    }
    events
}
