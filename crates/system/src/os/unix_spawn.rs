//! What happens between the fork and the exec of a session's program.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// A soft limit as it was before [`raise_limit`].
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Limit {
    resource: i32,
    soft: u64,
    hard: u64,
}

/// Raises a soft limit as far as is allowed.
pub fn raise_limit(resource: Resource) -> Option<Limit> {
    let (soft, hard) = getrlimit(resource).ok()?;
    let before = Limit { resource: resource as i32, soft, hard };
    (soft < hard && setrlimit(resource, hard, hard).is_ok()).then_some(before)
}

/// Gives a descriptor a higher number than `last`, so that [`Detachment::extra`] cannot take it.
pub fn move_above(fd: OwnedFd, last: RawFd) -> io::Result<OwnedFd> {
    Ok(rustix::io::fcntl_dupfd_cloexec(fd, last + 1)?)
}

/// How a session's program is cut loose from the host between fork and exec.
#[derive(Debug, Default)]
pub struct Detachment {
    /// The number, among its own descriptors, of the one that becomes its controlling terminal.
    pub terminal: Option<RawFd>,
    /// Descriptors that it gets, each with the number to give it.
    pub extra: Vec<(OwnedFd, RawFd)>,
    /// The creator's limits, where the host raised its own.
    pub limits: Vec<Limit>,
    /// The creator's umask.
    pub umask: libc::mode_t,
}

impl Detachment {
    /// Has `command` start in a session of its own, with default signal handling.
    ///
    /// # Safety
    ///
    /// A process in which the exec of `command` has failed uses no descriptor with a number of
    /// `extra`, since those have been overwritten.
    pub unsafe fn apply(self, command: &mut Command) -> io::Result<()> {
        // Copies out of the way, so that placing one cannot overwrite another.
        let above = self.extra.iter().map(|&(_, number)| number + 1).max().unwrap_or(0);
        let copy = |(fd, _): &(OwnedFd, RawFd)| rustix::io::fcntl_dupfd_cloexec(fd, above);
        let copies = self.extra.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        let prepare = move || {
            nix::unistd::setsid()?;
            for (fd, (_, number)) in copies.iter().zip(&self.extra) {
                // SAFETY: the caller has given up whatever had that number.
                unsafe { libc::dup2(fd.as_raw_fd(), *number) };
            }
            if let Some(number) = self.terminal {
                // SAFETY: the program's descriptors are in place, and stay open.
                rustix::process::ioctl_tiocsctty(unsafe { BorrowedFd::borrow_raw(number) })?;
            }
            for limit in &self.limits {
                let values = libc::rlimit { rlim_cur: limit.soft, rlim_max: limit.hard };
                // SAFETY: it only reads `values`.
                Errno::result(unsafe { libc::setrlimit(limit.resource as _, &values) })?;
            }
            nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_retain(self.umask));
            super::reset_signals();
            Ok(())
        };
        // SAFETY: the closure takes no lock and allocates nothing.
        unsafe { command.pre_exec(prepare) };
        Ok(())
    }
}
