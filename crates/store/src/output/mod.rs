//! A session's output as it is stored, and what is made from it for clients.

mod checkpoint;
mod commands;
mod read;
mod screen;
mod segments;

pub use checkpoint::StoredCheckpoint;
pub use commands::{COMMANDS_KEPT, kept_commands, read_commands};
pub use read::{Kept, ReadCursor, read_output};
pub use screen::Screen;
pub use segments::{Segment, Segments, open_segments};
