//! Tests that drive the real binary: real processes, PTYs and sockets. A module is a topic.
//!
//! Tests in a module named `as_root` need root, to be another user or to mount a small disk.
//! `scripts/test` runs those through `sudo`.

mod succession;
mod support;

mod activity;
mod attach;
mod bad_input;
mod blocking;
mod chaos;
mod commands;
mod containers;
mod crowds;
mod exec;
mod fleet;
mod formats;
mod frontend;
mod growth;
mod hygiene;
mod integration;
mod interrupts;
mod library;
mod liveness;
mod logs;
mod mcp;
mod names;
mod owners;
mod pipelining;
mod reattach;
mod recipes;
mod recovery;
mod remote;
mod reports;
mod results;
mod run;
mod sandboxes;
mod send;
mod services;
mod ssh_settings;
mod steps;
mod stopping;
mod storage;
mod top;
mod upgrade;
mod viewers;
mod wait;
