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
pub mod peer;
mod program;
mod rules;
mod saved;
mod server;
mod session;
mod shared;
mod turn;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use inherit::Role;
use launch::{Born, Outcome};
pub use ptyhost_system::HOST_VERB as VERB;
use ptyhost_system::store::Folder;
use ptyhost_system::{Doing, os};

/// This build's version, as a status shows it.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs `ptyhost host FOLDER`. Call it first in `main`: it forks, and closes every descriptor.
/// `ready` is called once that is done, to set up tracing.
///
/// A new host reads a `Start` request from its stdout, which is a socket, and answers there.
pub fn main(folder: PathBuf, ready: fn()) -> ExitCode {
    let Some(folder) = Folder::at(folder) else { return ExitCode::from(2) };
    let result = match inherit::inheritance() {
        None => {
            let outcome = launch::begin(&folder, true);
            ready();
            launch::conclude(folder, outcome)
        }
        Some(inherited) => {
            ready();
            inherited.and_then(|(kit, role)| match role {
                Role::Server(handover) => server::run(folder, kit, handover),
                Role::Keeper { program, notes } => {
                    launch::prepare_process();
                    let notes = os::adopt_inherited(notes).map(kit::file).doing("reach the server");
                    let born =
                        notes.map(|notes| Outcome::Born(Box::new(Born { kit, program, notes })));
                    launch::conclude(folder, born)
                }
            })
        }
    };
    ExitCode::from(exit_code(result))
}

/// Like [`main`], in a fork of a `ptyhost` command that is about to exit. It starts the program
/// first and execs second, so the program does not wait for the binary to load, and the keeper
/// still has nothing of the command's memory or arguments.
pub fn main_in_fork(folder: &Path) -> ! {
    let Some(folder) = Folder::at(folder.to_owned()) else { os::exit_at_once(2) };
    let outcome = match launch::begin(&folder, false) {
        Ok(Outcome::Born(born)) => {
            let Born { kit, program, notes } = *born;
            let own = Path::new("/proc/self/exe");
            let exec =
                |notes| Err(inherit::exec(own, &folder, kit, Role::Keeper { program, notes }));
            os::bequeath(notes.into()).and_then(exec).doing("become the session's keeper")
        }
        other => other,
    };
    os::exit_at_once(launch::conclude(folder, outcome).is_err().into())
}

fn exit_code(result: Result<(), ptyhost_protocol::Refusal>) -> u8 {
    result.inspect_err(|error| tracing::error!(%error, "the host failed")).map_or(1, |()| 0)
}
