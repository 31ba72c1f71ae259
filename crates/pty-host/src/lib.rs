//! The two processes that own a session.
//!
//! The **keeper** starts the program, holds every descriptor that must not close, reaps, and
//! replaces the server when it dies or is stuck. The **server** does everything else, and is
//! disposable. A byte travels one way: PTY, journal, clients; the screen follows.

mod activity;
mod intake;
mod journal;
mod keeper;
mod kit;
mod launch;
mod notes;
pub mod pace;
pub mod peer;
mod program;
mod rules;
mod saved;
mod server;
mod session;
mod shared;
mod turn;

use std::path::PathBuf;
use std::process::ExitCode;

pub use ptyhost_system::HOST_VERB as VERB;
use ptyhost_system::store::Folder;

/// This build's version, as a status shows it.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs `ptyhost host FOLDER`. Call it first in `main`: it forks, and closes every descriptor.
/// `ready` is called once that is done, to set up tracing.
///
/// A new host reads a `Start` request from its stdout, which is a socket, and answers there.
pub fn main(folder: PathBuf, ready: fn()) -> ExitCode {
    let Some(folder) = Folder::at(folder) else { return ExitCode::from(2) };
    let result = match keeper::inheritance() {
        Some(inherited) => inherited.and_then(|(kit, handover)| {
            ready();
            server::run(folder, kit, handover)
        }),
        None => launch::run(folder, ready),
    };
    ExitCode::from(exit_code(result))
}

fn exit_code(result: Result<(), ptyhost_protocol::Refusal>) -> u8 {
    result.inspect_err(|error| tracing::error!(%error, "the host failed")).map_or(1, |()| 0)
}
