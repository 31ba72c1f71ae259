//! How each of a host's processes ends.

use std::panic::AssertUnwindSafe;

use ptyhost_protocol::Error;

/// Gives a fork of the keeper another job. A panic must not unwind into the keeper's own code.
pub fn run_and_exit(job: impl FnOnce() -> Result<(), Error>) -> ! {
    let result = std::panic::catch_unwind(AssertUnwindSafe(job));
    std::process::exit(exit_code(result.unwrap_or_else(|_| std::process::abort())).into())
}

pub fn exit_code(result: Result<(), Error>) -> u8 {
    let Err(error) = result else { return 0 };
    tracing::error!(%error, "the host failed");
    1
}
