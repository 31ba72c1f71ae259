//! A command line that does not parse.

use std::ffi::OsString;

use clap::{ArgMatches, CommandFactory};
use ptyhost_client::ErrorCode;
use ptyhost_protocol::SESSION_VARIABLE;

use crate::exit_code::{self, ExitCode};
use crate::output::print;
use crate::verbs::Cli;

/// Explains a command line that does not parse, and gives the exit code.
pub fn report(error: &clap::Error, words: &[OsString]) -> ExitCode {
    let is_hook = is_hook_outside_session(words);
    let code = if is_hook { ErrorCode::NoSuchSession } else { ErrorCode::Usage };
    let message = error.to_string();
    let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let failure = code.because(cause);
    if words.iter().take_while(|word| *word != "--").any(|word| word == "--json") {
        print::failure((&failure).into(), true);
    } else {
        let _ = error.print();
    }
    exit_code::for_error(&failure, false)
}

/// Whether a command line that does not parse comes from an agent's hook, run outside any session.
/// Such a hook must not exit with the usage code, which an agent takes for a veto of its user's
/// prompt.
fn is_hook_outside_session(words: &[OsString]) -> bool {
    let matches = Cli::command().ignore_errors(true).try_get_matches_from(words);
    let names_session = match matches.as_ref().ok().and_then(ArgMatches::subcommand) {
        Some(("hold", verb)) => verb.contains_id("session"),
        Some(("report", _)) => {
            words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--session"))
        }
        Some(("release", verb)) => verb.get_raw("words").is_some_and(|given| given.len() > 1),
        _ => return false,
    };
    !names_session && std::env::var_os(SESSION_VARIABLE).is_none_or(|id| id.is_empty())
}
