//! What a session is doing: what it has declared, what can be observed, and the judgement of both.

pub mod attention;
mod bash_prompt;
mod helpers;
pub mod holds;
mod judgement;
mod look;
mod ports;
pub mod reports;

pub use helpers::Helpers;
pub use judgement::Judgement;
pub use look::{Look, TerminalModes};
pub use ports::PortCheck;
