//! The operating system's calls that ptyhost needs. This crate knows nothing of terminal
//! emulation or of the state directory. Every system call that needs `unsafe` is in [`os`].

mod clock;
#[allow(unsafe_code)]
pub mod os;
mod port;
pub mod process;
mod sweep;

pub use clock::{Moment, wall_clock};
pub use port::Port;
pub use sweep::{Progress, Signals, Sweep, Tree};

use std::hash::{BuildHasher, RandomState};

/// Bits for an id. The standard library seeds its hasher from the system's random source.
pub fn random_bits() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

/// A hash that every build agrees on, which the standard library's is not.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |sum: u64, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}
