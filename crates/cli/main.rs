//! The `ptyhost` command: a thin layer on `ptyhost-client`, and the way into a host.

mod args;
mod attach;
mod batch;
mod commands;
mod context;
mod dispatch;
mod exit_code;
mod machines;
mod mcp;
mod output;
mod signals;
mod stdin;
mod top;
mod usage;
mod verbs;

use std::ffi::OsString;
use std::process;

use clap::Parser;
use ptyhost_client::Error;

use crate::context::TypedNames;
use crate::output::print;
use crate::verbs::Cli;

fn main() -> process::ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    start_trace();
    // A host branches off before the arguments are parsed, so that its memory holds nothing that
    // the parser allocates.
    if let [_, verb, folder] = &words[..]
        && verb == ptyhost_host::VERB
    {
        // SAFETY: no thread has been started, and no inherited descriptor has been given an owner.
        #[allow(unsafe_code)]
        return unsafe { ptyhost_host::main(folder.into()) };
    }
    let cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => {
            return process::ExitCode::from(usage::report(&error, &words));
        }
        Err(error) => error.exit(),
    };
    let json = cli.json;
    let passes_on_job_code = cli.verb.passes_on_job_code();
    let names = TypedNames::default();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_io_events_per_tick(256)
        .build();
    let result =
        runtime.map_err(|error| Error::failed("start the runtime", error)).and_then(|runtime| {
            let result = runtime.block_on(dispatch::run(cli, names.clone()));
            // A thread may be blocked on stdin, and would hold up the runtime's end.
            runtime.shutdown_background();
            result
        });
    let code = match result {
        Ok(code) => code,
        Err(error) => {
            print::failure(names.explain(&error), json);
            exit_code::for_error(&error, passes_on_job_code)
        }
    };
    process::ExitCode::from(code)
}

/// Appends a trace to the file that `$PTYHOST_TRACE` names. It never holds input or output.
fn start_trace() {
    use std::os::unix::fs::OpenOptionsExt;
    use tracing_subscriber::prelude::*;

    let Some(path) = std::env::var_os("PTYHOST_TRACE") else { return };
    let Ok(file) = std::fs::File::options().create(true).append(true).mode(0o600).open(path) else {
        return;
    };
    let own =
        tracing_subscriber::filter::Targets::new().with_target("ptyhost", tracing::Level::DEBUG);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(file))
        .with(own)
        .init();
}
