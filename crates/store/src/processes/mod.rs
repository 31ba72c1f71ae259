//! A session's processes: finding them, and stopping them.

pub mod members;
mod stop;

pub use stop::{Stop, StopOrder, Stopping};
