//! Starting an interactive bash, zsh or fish so that it marks its prompts and commands.
//!
//! A shell whose start is not wholly understood here is left alone.

mod bash;
mod fish;
mod script;
mod zsh;

use std::ffi::OsString;
use std::os::fd::{OwnedFd, RawFd};
use std::path::Path;

use ptyhost_store::Folder;

/// How to start a shell in place of the command that was asked for.
pub struct Launch {
    pub line: Vec<OsString>,
    /// Changes to the environment, after all others.
    pub variables: Vec<(OsString, Option<OsString>)>,
    /// Descriptors for the shell, each with the number to give it.
    pub descriptors: Vec<(OwnedFd, RawFd)>,
}

/// Looks a variable up as the shell would get it.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// `None` if `line` is no interactive shell that can be integrated. `variable` looks one up as the
/// shell would get it, and `key` is the secret that its marks carry.
pub fn prepare(line: &[OsString], variable: Lookup, key: &str, folder: &Folder) -> Option<Launch> {
    match Path::new(line.first()?).file_name()?.to_str()? {
        "bash" => bash::prepare(line, variable, key),
        "zsh" => zsh::prepare(line, variable, key, folder),
        "fish" => fish::prepare(line, key, folder),
        _ => None,
    }
}

/// Whether a word is a cluster of short options, all of them among `letters`.
fn is_cluster(word: &str, letters: &str) -> bool {
    let cluster = word.strip_prefix('-').unwrap_or_default();
    !cluster.is_empty() && cluster.chars().all(|letter| letters.contains(letter))
}
