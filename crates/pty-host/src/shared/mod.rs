//! What keeper and server share. A keeper is never upgraded, so every later server has to
//! understand all of this as the first release wrote it, and to leave it so that a server of the
//! keeper's own build can take over again.

pub mod blob;
pub mod descriptors;
pub mod first_exec;
#[allow(unsafe_code, reason = "it takes over descriptors")]
pub mod handover;
pub mod notes;
pub mod page;
#[allow(unsafe_code, reason = "it execs")]
pub mod program_command;
