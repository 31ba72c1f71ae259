//! Start, find, view and drive ptyhost sessions from async Rust.
//!
//! A [`Client`] stands for one machine's sessions, and a [`Session`] for one of them. Nothing
//! here owns a session: dropping any value, or the whole process, leaves it running.
//!
//! ```no_run
//! use ptyhost_client::{Client, Spec, Typed, Wait};
//!
//! # async fn example() -> ptyhost_client::Result<()> {
//! let client = Client::local()?;
//! let session = client.start(Spec::terminal(["python3"])).await?;
//! let response = session.send_and_wait(Typed::line("6 * 7"), Wait::default()).await?;
//! println!("{}", response.waited.text.unwrap_or_default());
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
//!   reconnect and resume by themselves.
//! - **Streams all end alike.** Each is a [`Stream`](futures_core::Stream) of `Result`s, and has a
//!   `next` of its own that is safe to cancel. After the last item, and after an error, it gives
//!   `None` for ever.
//! - **A view splits.** After [`View::split`], input moves whether or not the events are polled.
//! - **Input is never sent twice.** If its fate is unknown, the caller is told.
//! - **Ended sessions answer too,** from their stored files.
//! - **No call blocks the executor.** Locks, replays and searches run on its blocking threads.
//!
//! It needs a tokio runtime with I/O and time enabled, and the `ptyhost` binary to start a
//! session: `$PTYHOST_BIN`, else on `PATH`, or see [`Client::with_binary`].

#![warn(missing_debug_implementations)]

// Each module uses only those in the groups below its own.
mod serve_bridge;

mod client;

mod exec;

mod session;

mod calls;

mod streams;

mod link;

mod machine;

mod local;
mod remote;

mod blocking;
mod wire;

pub use bytes::Bytes;
pub use ptyhost_protocol::{
    Activity, Attention, AttentionKind, Cause, Chosen, CommandRecord, Conditions, Coverage, Cursor,
    Declared, Entry, Environment, Error, ErrorCode, Exit, Extent, Foreground, Gap, Happening,
    HistoryOptions, HoldId, Identity, InputModes, Kind, Known, Labels, Lifetime, ListOptions,
    Liveness, LogCursor, Lost, MAX_SCRIPT, Millis, Name, Offset, Output, Peril, Pid, Process,
    ReadFrom, ReadOptions, ReadUntil, Recording, Repaint, Rgb, Rule, Rules, ScreenOptions, Script,
    ScriptId, ScriptState, Sender, SessionId, Size, Source, Spec, Started, State, Status, Stdin,
    StopRequest, Summary, Theme, Timestamp, ViewOptions, Viewer, WaitReason, Work, WorkKind,
};
pub use ptyhost_screen::Key;

pub use self::calls::owner::{owner_by_name, owner_by_pid};
pub use self::calls::requests::Screen;
pub use self::calls::send::{MAX_SEND, Typed, can_resend};
pub use self::calls::start::StartedStatus;
pub use self::calls::wait::{DEFAULT_TEXT, Pattern, Response, Wait, Waited};
pub use self::client::Client;
pub use self::exec::Exec;
pub use self::exec::execution::Execution;
pub use self::exec::output::ExecOutput;
pub use self::local::BINARY_VARIABLE;
pub use self::remote::Route;
pub use self::serve_bridge::serve_bridge;
pub use self::session::Session;
pub use self::streams::events::Events;
pub use self::streams::fleet::{Fleet, FleetEvent};
pub use self::streams::logs::{LogOptions, LogPage, LogPiece, Logs};
pub use self::streams::reader::{ReadEvent, Reader};
pub use self::streams::view::View;
pub use self::streams::view::halves::{ViewEvents, ViewInput};
pub use self::streams::view::state::ViewEvent;

/// The parts of the client that need no I/O, for a fuzzer to drive.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::link::LinkEvent;
    pub use crate::link::liveness::{DEADLINE, Deadlines, Monitor};
    pub use crate::streams::view::state::ViewState;
}

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;
