//! What ptyhost's host and client both need from the system: process identity, the reach of a
//! stop, and the state directory. All of the project's `unsafe` is in [`os`].

mod clock;
#[allow(unsafe_code)]
pub mod os;
mod port;
pub mod process;
pub mod store;
mod sweep;
mod tree;

pub use clock::{Moment, wall_clock};
pub use port::Port;
pub use sweep::{Progress, Sweep};
pub use tree::{
    HOST_VERB, KEEPER_NAME, MARK_VARIABLE, PARENT_NAME, SERVER_NAME, Tree, host_folder, session_of,
};

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};

use ptyhost_protocol::Refusal;

/// Bits for an id. The standard library seeds its hasher from the system's random source.
pub fn random_bits() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// A hash that every build agrees on, which the standard library's is not.
fn stable_hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum: u64, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}

/// Says what was being done when an error came.
pub trait Doing<T> {
    /// Turns an error into "cannot `action`: error".
    fn doing(self, action: impl Display) -> Result<T, Refusal>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T, Refusal> {
        self.map_err(|error| Refusal::failed(action, error))
    }
}
