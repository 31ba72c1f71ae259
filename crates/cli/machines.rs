//! The machines that `--on` and `--via` name.

use nix::sys::resource::Resource;
use ptyhost_client::{Client, FleetEvent, ListOptions, Result};
use ptyhost_system::os::raise_limit;
use tokio::sync::mpsc;

/// How many events wait for the command to take them.
const QUEUE: usize = 256;

/// A machine whose sessions a command works on.
pub struct Machine {
    /// `None` for this machine.
    pub name: Option<String>,
    pub client: Client,
}

/// The events of several machines' fleets, each with its machine's index.
pub fn watch_all(
    machines: &[Machine],
    options: &ListOptions,
) -> mpsc::Receiver<(usize, Result<FleetEvent>)> {
    raise_limit(Resource::RLIMIT_NOFILE);
    let (sender, events) = mpsc::channel(QUEUE);
    for (index, machine) in machines.iter().enumerate() {
        let mut fleet = machine.client.watch(options.clone());
        let sender = sender.clone();
        tokio::spawn(async move {
            while let Some(event) = fleet.next().await.transpose() {
                let sent = sender.send((index, event)).await;
                if sent.is_err() {
                    return;
                }
            }
        });
    }
    events
}
