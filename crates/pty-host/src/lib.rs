//! The two processes that own a session.
//!
//! The **keeper** starts the program, holds every descriptor that must not close, reaps, and
//! replaces the server when it dies or is stuck. The **server** does everything else, and is
//! disposable. A byte travels one way: PTY, journal, clients; the screen follows.

mod activity;
mod inherit;
mod intake;
mod journal;
mod keeper;
mod kit;
mod launch;
mod notes;
pub mod pace;
mod parent;
pub mod peer;
mod program;
mod rules;
mod saved;
mod server;
mod session;
mod settling;
mod shared;
mod starting;
mod turn;
mod voice;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;

use inherit::Role;
use ptyhost_protocol::Refusal;
pub use ptyhost_system::HOST_VERB as VERB;
use ptyhost_system::store::Folder;
use server::Origin;

/// This build's version, as a status shows it.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs `ptyhost host FOLDER`. Call it before any thread is started: it forks, and closes every
/// descriptor that the process inherited.
///
/// A new host reads a `Start` request from its stdout, which is a socket, and answers there.
pub fn main(folder: PathBuf) -> ExitCode {
    let Some(folder) = Folder::at(folder) else { return ExitCode::from(2) };
    let result = match inherit::inheritance() {
        None => launch::run(folder),
        Some(inherited) => inherited.and_then(|(kit, Role::Server(handover))| {
            server::run(folder, kit, Origin::Replacement(handover))
        }),
    };
    ExitCode::from(exit_code(result))
}

/// Gives a fork of the keeper another job. A panic must not unwind into the keeper's own code.
fn in_fork(job: impl FnOnce() -> Result<(), Refusal>) -> ! {
    let result = std::panic::catch_unwind(AssertUnwindSafe(job));
    std::process::exit(exit_code(result.unwrap_or_else(|_| std::process::abort())).into())
}

fn exit_code(result: Result<(), Refusal>) -> u8 {
    result.inspect_err(|error| tracing::error!(%error, "the host failed")).map_or(1, |()| 0)
}
