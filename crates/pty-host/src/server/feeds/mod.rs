//! What a client can stay for. Each is only a place in the journal or a time, so a slow client costs
//! no memory and delays nobody.

mod looks;
pub mod pace;
mod reader;
mod script;
mod viewer;
mod waiter;
mod watcher;

pub use reader::Reader;
pub use script::ScriptWaiter;
pub use viewer::Viewer;
pub use waiter::Waiter;
pub use watcher::Watcher;
