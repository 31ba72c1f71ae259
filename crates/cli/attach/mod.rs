//! Showing a session: on this terminal, or to a frontend that speaks JSON lines. `attach`, `run`
//! and `top` use it.

pub mod frontend;
pub mod messages;
pub mod terminal;
pub mod tty;
