//! The `ptyhost` command: a thin layer on `ptyhost-client`, and the way into a host.

mod args;
mod attach;
mod commands;
mod mcp;
mod output;
mod signals;
mod top;
mod verbs;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use ptyhost_client::{Error, ErrorCode};

use crate::output::print;
use crate::verbs::Cli;

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    trace();
    // Before anything else, so that a host's memory holds nothing of the command line's.
    if let [_, verb, folder] = &words[..]
        && verb == ptyhost_host::VERB
    {
        return ptyhost_host::main(folder.into());
    }
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => return ExitCode::from(refuse(&error, &words)),
        Err(error) => error.exit(),
    };
    let (json, passes_on) = (cli.json, cli.verb.passes_on_the_jobs_code());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_io_events_per_tick(256)
        .build();
    let result = match &runtime {
        Ok(runtime) => runtime.block_on(commands::run(cli)),
        Err(error) => Err(Error::failed("start the runtime", error)),
    };
    // A thread may be blocked on stdin, and would hold up the runtime's end.
    if let Ok(runtime) = runtime {
        runtime.shutdown_background();
    }
    ExitCode::from(result.unwrap_or_else(|error| {
        print::failure(&error, json);
        exit_code(error.code, passes_on)
    }))
}

/// Explains a command line that does not parse, and gives the exit code.
fn refuse(error: &clap::Error, words: &[OsString]) -> u8 {
    let is_hook = commands::declare::is_stray_hook(words);
    let code = if is_hook { ErrorCode::NoSuchSession } else { ErrorCode::Usage };
    if words.iter().take_while(|word| *word != "--").any(|word| word == "--json") {
        let message = error.to_string();
        let message =
            message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        print::failure(&code.because(message), true);
    } else {
        let _ = error.print();
    }
    exit_code(code, false)
}

/// The code of a command whose own failure must not be taken for its job's.
const OWN_FAILURE: u8 = 125;

fn exit_code(error: ErrorCode, passes_on: bool) -> u8 {
    use ErrorCode::*;
    match error {
        Usage => 2,
        Busy => 4,
        TimedOut => 124,
        CannotExecute => 126,
        CommandNotFound => 127,
        _ if passes_on => OWN_FAILURE,
        NoSuchSession => 3,
        NameTaken | NotIdle | StillRunning | Refused => 4,
        Unresponsive => 5,
        Failed | Ended | Unsupported | Protocol | Link | DeliveryUnknown => 1,
    }
}

/// Appends a trace to the file that `$PTYHOST_TRACE` names. It never holds input or output.
fn trace() {
    use std::os::unix::fs::OpenOptionsExt;
    let open =
        |path| std::fs::File::options().create(true).append(true).mode(0o600).open(path).ok();
    if let Some(file) = std::env::var_os("PTYHOST_TRACE").and_then(open) {
        use tracing_subscriber::prelude::*;
        let own = tracing_subscriber::filter::Targets::new()
            .with_target("ptyhost", tracing::Level::DEBUG);
        tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(file))
            .with(own)
            .init();
    }
}
