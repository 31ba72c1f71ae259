//! Start, find, view and drive ptyhost sessions from async Rust.
//!
//! A [`Client`] stands for one machine's sessions, and a [`Session`] for one of them. Nothing
//! here owns a session: dropping any value, or the whole process, leaves it running.
//!
//! ```no_run
//! use ptyhost_client::{Client, Pattern, Spec, Typed, Wait};
//!
//! # async fn example() -> ptyhost_client::Result<()> {
//! let client = Client::local()?;
//! let session = client.start(Spec::terminal(["python3"])).await?;
//! session.send(Typed::line("6 * 7")).await?;
//! session.wait(Wait { pattern: Some(Pattern::new("^42$")?), ..Wait::default() }).await?;
//! println!("{}", session.screen(Default::default()).await?.text);
//! # Ok(())
//! # }
//! ```
//!
//! `examples/frontend.rs` is a whole program: it attaches, leaves, and attaches again.
//!
//! # What to rely on
//!
//! - **Silence is never a fault.** [`Liveness`] describes the host and comes from its heartbeats.
//!   Whether there has been output is a separate fact.
//! - **Streams outlast the host's server.** A [`View`], a [`Reader`], a [`Fleet`] and a wait
//!   reconnect and resume by themselves. Their `next` methods are safe to cancel.
//! - **Input is never sent twice.** If its fate is unknown, the caller is told.
//! - **Ended sessions answer too,** from their stored files.
//! - **No call blocks the executor.** Locks, replays and searches run on its blocking threads.
//!
//! It needs a tokio runtime with I/O and time enabled, and the `ptyhost` binary to start a
//! session: `$PTYHOST_BIN`, else on `PATH`, or see [`Client::with_binary`].

mod client;
#[path = "link/connection.rs"]
mod connection;
#[path = "streams/events.rs"]
mod events;
#[path = "exec/execution.rs"]
mod exec;
#[path = "streams/fleet.rs"]
mod fleet;
mod link;
#[path = "link/liveness.rs"]
pub mod liveness;
mod local;
#[path = "streams/logs.rs"]
mod logs;
#[path = "calls/owner.rs"]
mod owner;
#[path = "streams/reader.rs"]
mod reader;
mod remote;
#[path = "calls/send.rs"]
mod send;
mod session;
#[path = "streams/view/mod.rs"]
mod view;
#[path = "streams/view/state.rs"]
pub mod view_state;
#[path = "calls/wait.rs"]
mod wait;
mod wire;

pub use client::Client;
pub use events::Events;
pub use exec::{Exec, ExecOutput, Execution};
pub use fleet::{Fleet, FleetEvent};
pub use logs::{LogOptions, LogPage, LogPiece, Logs};
pub use owner::{enclosing_session, owner_by_name, owner_by_pid};
pub use ptyhost_protocol as protocol;
pub use ptyhost_protocol::{
    Activity, Conditions, Error, ErrorCode, Exit, Kind, Liveness, Name, Offset, Peril, SessionId,
    Size, Spec, State, Status, StopRequest, Summary, ViewOptions,
};
pub use ptyhost_screen::Key;
pub use reader::{ReadEvent, Reader};
pub use remote::{Route, serve_bridge};
pub use send::{MAX_SEND, Typed};
pub use session::{Screen, Session};
pub use view::View;
pub use view_state::ViewEvent;
pub use wait::{Pattern, Wait, Waited};

/// For a frontend that runs in a real terminal.
pub mod terminal {
    pub use ptyhost_screen::{KeyScanner, QueryFilter, Undo};
    pub use ptyhost_system::Port;
    pub use ptyhost_system::os::{is_ignored, raise_limit, terminal_size};
    pub use ptyhost_system::process::passed_descriptor;
}

/// The variable that names the binary for new hosts and repairs.
pub const BINARY_VARIABLE: &str = "PTYHOST_BIN";

/// Does work that may take long, or wait for a lock, off the caller's executor.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::failed("finish", error))?
}

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;
