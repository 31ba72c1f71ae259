//! Tests that drive the real binary: real processes, PTYs and sockets. A module is a topic.
//!
//! Tests in a module named `as_root` need root, to be another user or to mount a small disk.
//! `scripts/test` runs those through `sudo`.

mod support;

mod activity;
mod attach;
mod bad_input;
mod chaos;
mod exec;
mod fleet;
mod formats;
mod frontend;
mod hygiene;
mod liveness;
mod logs;
mod mcp;
mod names;
mod owners;
mod reattach;
mod recipes;
mod recovery;
mod remote;
mod run;
mod send;
mod services;
mod stopping;
mod storage;
mod top;
mod upgrade;
mod viewers;
mod wait;
