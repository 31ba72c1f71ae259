//! Looks through output as it arrives, ahead of the model, for what the host must act on at once.
//!
//! - `scanner`: the pass itself, and what it finds.
//! - `query`: the sequences that ask a terminal for a reply.
//! - `shell_mark`: the marks of ptyhost's shell integration.
//! - `status`: a program's reports of its status.
//! - `flood`: the parts of the output that the model can skip.
//! - `filter`: uses the scanner to take the queries out of output.

pub(crate) mod filter;
pub(crate) mod flood;
pub(crate) mod query;
pub(crate) mod scanner;
pub(crate) mod shell_mark;
pub(crate) mod status;
