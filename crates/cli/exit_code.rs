//! The command's exit codes.

use nix::sys::signal::Signal;
use ptyhost_client::{Error, ErrorCode, Exit};

/// A command's exit code.
pub type ExitCode = u8;

/// A wait ran out of time, and the job goes on.
pub const TIMED_OUT: ExitCode = 124;
/// The command itself failed. Verbs that pass on their job's code use this to tell the two apart.
pub const OWN_FAILURE: ExitCode = 125;
/// Stdout's reader has gone. A shell gives the same code for SIGPIPE.
pub const BROKEN_PIPE: ExitCode = 141;

/// The code for an error. `passes_on_job_code` is true of a verb that exits with its job's code.
pub fn for_error(error: &Error, passes_on_job_code: bool) -> ExitCode {
    use ErrorCode::*;
    match error.code() {
        _ if matches!(error, Error::OptionDiffers { .. }) => 4,
        Usage => 2,
        Busy => 4,
        TimedOut => TIMED_OUT,
        CannotExecute => 126,
        CommandNotFound => 127,
        _ if passes_on_job_code => OWN_FAILURE,
        NoSuchSession => 3,
        NameTaken | NotIdle | StillRunning | Refused => 4,
        Unresponsive => 5,
        _ => 1,
    }
}

/// The job's own code. A job whose result is unknown never gives zero.
pub fn for_job(exit: Option<&Exit>) -> ExitCode {
    exit.and_then(Exit::shell_code).map_or(OWN_FAILURE, |code| code as ExitCode)
}

/// The code of a command that a signal has ended, as a shell gives it.
pub fn for_signal(signal: Signal) -> ExitCode {
    128 + signal as ExitCode
}

/// The code of a command that promised every byte of output. Lost output turns success into
/// failure, but a job's own failure says more, and is kept.
pub fn after_gaps(code: ExitCode, lost_output: bool) -> ExitCode {
    if lost_output && code == 0 { OWN_FAILURE } else { code }
}
