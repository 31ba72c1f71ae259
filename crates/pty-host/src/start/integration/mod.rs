//! Starting an interactive bash, zsh or fish so that it marks its prompts and commands.

use std::ffi::OsString;
use std::os::fd::{OwnedFd, RawFd};

use ptyhost_store::Folder;

/// How to start a shell in place of the command that was asked for.
pub struct Launch {
    pub line: Vec<OsString>,
    /// Changes to the environment, after all others.
    pub variables: Vec<(OsString, Option<OsString>)>,
    /// Descriptors for the shell, each with the number to give it.
    pub descriptors: Vec<(OwnedFd, RawFd)>,
}

/// `None` if `line` is no interactive shell that can be integrated. `variable` looks one up as the
/// shell would get it, and `key` is the secret that its marks carry.
pub fn prepare(
    _line: &[OsString],
    _variable: &dyn Fn(&str) -> Option<OsString>,
    _key: &str,
    _folder: &Folder,
) -> Option<Launch> {
    None
}
