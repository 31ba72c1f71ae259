//! The state directory, and all that a host and a client both do with a session. A session that
//! has no host is served by its client, from the same code as a server uses.
//!
//! | Folder | Job |
//! |---|---|
//! | `dir/` | The directory, a session's folder, its lock, record and name, and retention |
//! | `events/` | The event log |
//! | `output/` | The journal's files, the checkpoint and the records of commands, and the reads and screens made from them |
//! | `processes/` | Which processes are a session's, and the stop that ends them |
//!
//! `docs/protocol.md` describes the formats.

mod dir;
mod events;
mod files;
mod output;
mod processes;

pub use dir::{
    DIR_VARIABLE, Folder, NameLock, Presence, StateDir, is_named_by_host, is_out_of_room, machine,
};
pub use events::EventLog;
pub use files::{LOCK_WAIT, patiently, still_locked};
pub use output::{
    COMMANDS_KEPT, Kept, ReadCursor, Screen, Segment, Segments, StoredCheckpoint, kept_commands,
    open_segments, read_commands, read_output,
};
pub use processes::{Stop, StopOrder, Stopping, members};
