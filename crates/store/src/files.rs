//! How the store makes files and links, and waits for locks.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ptyhost_protocol::{Error, Source};

/// How long to wait for a lock that is only ever held briefly.
pub const LOCK_WAIT: Duration = Duration::from_secs(10);

/// Repeats an attempt that gives `None` while another process holds a lock. It blocks, so it is
/// not for an event loop.
pub fn patiently<T>(
    what: impl Display,
    mut attempt: impl FnMut() -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let start = Instant::now();
    while start.elapsed() < LOCK_WAIT {
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(still_locked(what))
}

/// The error for something that was tried for [`LOCK_WAIT`].
pub fn still_locked(what: impl Display) -> Error {
    Error::failed(
        what,
        Source::words(format!("another process has held its lock for {LOCK_WAIT:?}")),
    )
}

/// Options that make a file, if need be, which only its owner can read.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

/// Points a symbolic link somewhere else in one step.
pub fn replace_link(link: &Path, target: &Path) -> io::Result<()> {
    match std::os::unix::fs::symlink(target, link) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        done => return done,
    }
    let new = link.with_file_name(format!(".link-{}", std::process::id()));
    let _ = fs::remove_file(&new);
    std::os::unix::fs::symlink(target, &new)?;
    fs::rename(new, link)
}
