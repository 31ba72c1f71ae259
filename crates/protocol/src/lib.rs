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
//! `wire/message.rs` says how each body is encoded. A bincode or raw body is final. A JSON body,
//! and all that is stored, may grow, so that two releases can work side by side:
//!
//! - A new field has a default, and an older build ignores it.
//! - Each enum has a variant that stands for those of a later build.
//! - No field or variant is renamed, and none changes its type or its meaning.
//!
//! `docs/protocol.md` describes the bytes.

mod command;
mod error;
mod history;
mod ids;
mod record;
mod reply;
mod request;
mod spec;
mod status;
mod terminal;
mod wire;
mod words;

pub use command::*;
pub use error::*;
pub use history::*;
pub use ids::*;
pub use record::*;
pub use reply::*;
pub use request::*;
pub use spec::*;
pub use status::*;
pub use terminal::*;
pub use wire::*;
pub use words::{describe_all, describe_work};

use std::time::Duration;

/// This build's version, as its greeting and a status give it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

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
