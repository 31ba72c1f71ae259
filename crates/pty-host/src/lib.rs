//! The two processes that own a session.
//!
//! The **keeper** starts the program, holds every descriptor that must not close, reaps, and
//! replaces the server when it dies or is stuck. The **server** does everything else, and is
//! disposable. A byte travels one way: PTY, journal, clients; the screen follows.
//!
//! | Folder | Job |
//! |---|---|
//! | `start/` | From a request to a keeper, a server and a program |
//! | `keeper/` | The keeper |
//! | `shared/` | What keeper and server share, though they be of different releases |
//! | `session/` | The server's components, which know nothing of connections |
//! | `server/` | The server's loop, and its clients |

mod fork;
#[allow(unsafe_code, reason = "it forks")]
mod keeper;
mod server;
mod session;
mod shared;
#[allow(unsafe_code, reason = "it forks, and takes over descriptors")]
mod start;
mod turn;

use std::path::PathBuf;
use std::process::ExitCode;

use ptyhost_store::Folder;
pub use ptyhost_store::members::HOST_VERB as VERB;
use server::Origin;
use shared::handover::{self, Role};

/// The parts of the server that need no I/O, for a fuzzer to drive.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::server::feeds::pace::{Pace, Situation, Step};
    pub use crate::server::peer::{Peer, Typing};
}

/// Runs `ptyhost host FOLDER`. A new host reads a `Start` request from its stdout, which is a
/// socket, and answers there.
///
/// # Safety
///
/// The process has one thread, since a host forks. Nothing in it owns a descriptor that it
/// inherited, since a host takes those over. The host itself starts no thread.
#[allow(unsafe_code)]
pub unsafe fn main(folder: PathBuf) -> ExitCode {
    let Some(folder) = Folder::at(folder) else { return ExitCode::from(2) };
    // SAFETY: the caller's promise, for both calls.
    let result = match unsafe { handover::receive() } {
        None => unsafe { start::run(folder) },
        Some(inherited) => inherited.and_then(|(descriptors, Role::Server(handover))| {
            server::run(folder, descriptors, Origin::Replacement(handover))
        }),
    };
    ExitCode::from(fork::exit_code(result))
}
