//! Tests that drive the real binary: real processes, PTYs and sockets. A module is a topic.
//!
//! Tests in a module named `as_root` need root, to be another user or to mount a small disk.
//! `scripts/test` runs those through `sudo`.

mod support;

mod attach;
mod bad_input;
mod fleet;
mod frontend;
mod hygiene;
mod liveness;
mod mcp;
mod names;
mod reattach;
mod remote;
mod run;
mod top;
mod viewers;
