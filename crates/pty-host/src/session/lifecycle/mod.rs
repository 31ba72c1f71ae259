//! How a session ends: the rules that may stop it, the stop, the program's end, and what that
//! leaves running. `ending.rs`, `settling.rs`, `parking.rs` and the store's `Stopping` only decide,
//! and are given the time; the other files look at processes and record.

mod ending;
mod leftovers;
mod parking;
mod program_end;
mod rules;
mod settling;
mod stopper;

pub use leftovers::Leftovers;
pub use program_end::ProgramEnd;
pub use rules::RuleWatch;
pub use settling::{Settling, Writers};
pub use stopper::Stopper;
