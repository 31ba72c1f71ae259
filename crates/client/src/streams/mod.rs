//! The calls that give one item after another. `ending.rs` has what they all share.

pub mod ending;
pub mod events;
pub mod excerpt;
pub mod fleet;
pub mod logs;
pub mod reader;
pub mod text;
pub mod view;
