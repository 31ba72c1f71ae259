//! What ptyhost's processes say to each other, and what they store.
//!
//! This crate does no I/O and never reads the clock, so a test or a fuzzer can drive all of it
//! with bytes:
//!
//! ```
//! use ptyhost_protocol::{Decoder, HELLO, Message, Request};
//!
//! let mut wire = bytes::BytesMut::from(&HELLO[..]);
//! Request::Status(()).encode(&mut wire)?;
//!
//! let mut decoder = Decoder::default();
//! decoder.feed(&wire);
//! assert_eq!(decoder.decode::<Request>()?, Some(Request::Status(())));
//! # Ok::<(), ptyhost_protocol::FrameError>(())
//! ```
//!
//! Bodies are positional, so a released message and the types in it are never edited: a change
//! is a new kind. `docs/protocol.md` describes the bytes.

mod body;
mod frame;
mod history;
mod ids;
mod message;
mod record;
mod refusal;
mod reply;
mod request;
mod spec;
mod status;
mod terminal;
mod words;

pub use body::{Body, Input, Output, Repaint, Text, chunks};
pub use frame::*;
pub use history::*;
pub use ids::*;
pub use message::{Event, FIRST_MACHINE_KIND, Request};
pub use record::*;
pub use refusal::*;
pub use reply::*;
pub use request::*;
pub use spec::*;
pub use status::*;
pub use terminal::*;
pub use words::{describe_all, describe_work};

use std::time::Duration;

/// How often a server tells each client that its loop is turning.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// The same for a fleet watcher, which may hold a thousand connections.
pub const WATCH_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// The most input that a client should have unacknowledged. A server queues more than this for
/// each client, so that a program that is not reading never hides the client's other requests.
pub const INPUT_WINDOW: usize = 256 << 10;

/// The variable that holds a session's id in its processes.
pub const SESSION_VARIABLE: &str = "PTYHOST_SESSION";

/// The variable that names a login's ssh agent.
pub const AGENT_VARIABLE: &str = "SSH_AUTH_SOCK";
