//! What a session is doing: what it has declared, what can be observed, and the judgement of both.

pub mod attention;
mod bash_prompt;
mod details;
mod helpers;
pub mod holds;
mod judgement;
mod look;
mod ports;
pub mod reports;
mod repose;

pub use details::add_details;
pub use helpers::Helpers;
pub use judgement::Judgement;
pub use look::{Look, TerminalModes};
pub use ports::PortCheck;
pub use repose::{Repose, Settlement};
