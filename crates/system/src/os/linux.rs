//! Linux: pidfds, splice, and memory files.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, SpliceFFlags, fallocate};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::Signal;
use ptyhost_protocol::{Identity, Pid};
use rustix::process::{PidfdFlags, Resource, Rlimit, pidfd_open, pidfd_send_signal};

use crate::process;

/// The highest signal number.
pub(super) const LAST_SIGNAL: i32 = 64;

/// The longest path in a socket's address.
pub const MAX_SOCKET_PATH: usize = 107;

/// The longest line that a terminal in cooked mode keeps whole, without its end.
pub const MAX_COOKED_LINE: u32 = 4095;

/// Where a process finds its own descriptors. A bare `/dev` may have no `fd` link.
pub const DESCRIPTOR_FOLDER: &str = "/proc/self/fd";

/// What tells this machine from others, if it has been given that.
pub fn machine_id() -> Option<String> {
    Some(std::fs::read_to_string("/etc/machine-id").ok()?.trim().get(..12)?.to_owned())
}

/// Whether every lock on a file here is held through this kernel, so that a free one is proof.
pub fn has_only_local_locks(path: &Path) -> bool {
    use nix::sys::statfs::*;
    let zfs = FsType(0x2fc1_2fc1);
    let local = [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, zfs];
    statfs(path).is_ok_and(|disk| {
        let kind = disk.filesystem_type();
        local.contains(&kind) || [TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC].contains(&kind)
    })
}

/// Goes round the C library, which refuses to touch the two signals that it keeps for itself;
/// its own `posix_spawn` leaves those ignored.
///
/// # Safety
/// Nothing in the process may rely on a handler for `signal`.
pub(super) unsafe fn set_default_action(signal: i32) {
    let default = [0u64; 4];
    // SAFETY: a zeroed kernel `sigaction` is the default action; its signal set has 8 bytes.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), 0usize, 8usize) };
}

/// Makes this process the parent of its descendants' orphans; `false` if the system cannot.
pub fn adopt_orphans() -> bool {
    nix::sys::prctl::set_child_subreaper(true).is_ok()
}

/// The process and user at the other end of a Unix socket.
pub fn peer(socket: impl AsFd) -> io::Result<(Pid, u32)> {
    let peer = nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::PeerCredentials)?;
    Ok((Pid(peer.pid() as u32), peer.uid()))
}

/// Sets the name that process listings show.
pub fn set_process_name(name: &CStr) {
    let _ = nix::sys::prctl::set_name(name);
}

fn open_pidfd(pid: Pid) -> io::Result<OwnedFd> {
    let pid = i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw);
    Ok(pidfd_open(pid.ok_or(io::ErrorKind::InvalidInput)?, PidfdFlags::empty())?)
}

/// A descriptor that becomes readable when the process ends; `None` if it already has.
pub fn watch_exit(identity: &Identity) -> io::Result<Option<OwnedFd>> {
    // Open first and compare second: the descriptor then cannot mean a later process.
    let watch = open_pidfd(identity.pid);
    process::is_alive(identity).then_some(watch).transpose()
}

/// Signals exactly this process; `false` if it has ended. Where pidfds are missing or a filter
/// refuses them, the check and the signal are two steps.
pub fn send_signal(identity: &Identity, signals: &[Signal]) -> io::Result<bool> {
    let pidfd = open_pidfd(identity.pid).ok();
    if !process::is_verified(identity) {
        return Ok(false);
    }
    for &signal in signals {
        let named = rustix::process::Signal::from_named_raw(signal as i32);
        match pidfd.as_ref().zip(named).map(|(pidfd, named)| pidfd_send_signal(pidfd, named)) {
            Some(Ok(()) | Err(rustix::io::Errno::SRCH)) => {}
            _ => super::kill(identity.pid, signal)?,
        }
    }
    Ok(true)
}

/// A watch on this process that can be passed to another, and that gives it [`reaped_status`].
/// `None` unless the system keeps a status for others than the parent.
pub fn watch_own_status() -> Option<OwnedFd> {
    let system = nix::sys::utsname::uname().ok()?;
    let mut numbers = system.release().to_str()?.split(|c: char| !c.is_ascii_digit());
    let version: (u32, u32) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
    open_pidfd(process::own_pid()).ok().filter(|_| version >= (6, 15))
}

/// The wait status of a watched process that someone else has reaped (Linux 6.15 and later).
pub fn reaped_status(watch: impl AsFd) -> Option<i32> {
    const PIDFD_INFO_EXIT: u64 = 1 << 3;
    const PIDFD_GET_INFO: u32 = 0xC040_FF0B;
    #[repr(C)]
    struct Info {
        mask: u64,
        unused: [u32; 13],
        exit_code: i32,
    }
    let mut info = Info { mask: PIDFD_INFO_EXIT, unused: [0; 13], exit_code: 0 };
    // SAFETY: `Info` has the 64 bytes that the request's number names.
    let done = unsafe { libc::ioctl(watch.as_fd().as_raw_fd(), PIDFD_GET_INFO as _, &mut info) };
    (done == 0 && info.mask & PIDFD_INFO_EXIT != 0).then_some(info.exit_code)
}

/// A file that lives in memory and has no name.
pub fn anonymous_file(purpose: &CStr) -> io::Result<File> {
    memfd_create(purpose, MFdFlags::MFD_CLOEXEC).map(File::from).or_else(|_| {
        // A filter may refuse that call. The first of these is in memory too.
        let in_memory = super::unnamed_file(Path::new("/dev/shm"));
        in_memory.or_else(|_| super::unnamed_file(&std::env::temp_dir()))
    })
}

/// The path by which another process of this user's opens what `pid` has under this file's number.
pub fn path_of_descriptor(pid: Pid, file: &File) -> Option<PathBuf> {
    Some(format!("/proc/{pid}/fd/{}", file.as_raw_fd()).into())
}

/// A tag is kept above this in the soft limit on file locks, which Linux has not enforced since 2.4.
const TAG_BASE: u64 = 1 << 40;

/// Gives a process a number that its later descendants inherit, whatever becomes of their parents
/// and their environment.
pub fn tag(pid: Pid, tag: u64) {
    let limit = Rlimit { current: Some(TAG_BASE + tag), maximum: None };
    if let Some(pid) = rustix::process::Pid::from_raw(pid.0 as i32) {
        let _ = rustix::process::prlimit(Some(pid), Resource::Locks, limit);
    }
}

/// The number that a process has from [`tag`].
pub fn tag_of(pid: Pid) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call sets no limit, and writes only `limit`.
    unsafe { libc::prlimit(pid.0 as i32, libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit) };
    limit.rlim_cur.checked_sub(TAG_BASE).filter(|&tag| tag < TAG_BASE)
}

/// Frees part of an anonymous file without changing its length.
pub fn punch_hole(file: &File, start: u64, length: u64) {
    let mode = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    let _ = fallocate(file, mode, start as i64, length as i64);
}

/// Moves bytes between a pipe and something else in one step, so that they are never only in
/// this process. `at` is the place in `to`, if that is a file. A kernel, a file system or a
/// filter that will not do it gives `Unsupported`.
pub fn splice(from: impl AsFd, to: impl AsFd, at: Option<u64>, most: usize) -> io::Result<usize> {
    let mut at = at.map(|at| at as i64);
    match nix::fcntl::splice(from, None, to, at.as_mut(), most, SpliceFFlags::SPLICE_F_NONBLOCK) {
        Err(Errno::EINVAL | Errno::ENOSYS | Errno::EPERM | Errno::EACCES) => {
            Err(io::ErrorKind::Unsupported.into())
        }
        moved => Ok(moved?),
    }
}

/// How much a read of a program's output, a pipe or a PTY's master, would give; zero if unknown.
pub fn pending_output(source: impl AsFd) -> usize {
    super::unread_bytes(source)
}

/// Has SIGIO sent once, when something in `folder` is next deleted or renamed; `false` if the
/// system cannot.
/// This is dnotify: inotify allows a user only 128 instances, and there may be 1,000 sessions.
pub fn notify_on_delete(folder: &File) -> bool {
    const DN_DELETE: libc::c_long = 0x8;
    notify(folder, DN_DELETE)
}

/// The same for a rename within `folder` alone, for one in which others may be busy.
pub fn notify_on_rename(folder: &File) -> bool {
    const DN_RENAME: libc::c_long = 0x10;
    notify(folder, DN_RENAME)
}

fn notify(folder: &File, changes: libc::c_long) -> bool {
    // SAFETY: the command takes a plain integer.
    unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_NOTIFY, changes) == 0 }
}

/// A descriptor that has something to read when a file in `folder` is made, written or deleted.
pub fn watch_folder(folder: &Path) -> io::Result<OwnedFd> {
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
    let changes = AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE;
    inotify.add_watch(folder, changes)?;
    Ok(inotify.into())
}

/// Calls `action` with a short path that means `folder`.
pub fn with_short_path<T>(
    folder: &Path,
    action: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    action(format!("/proc/self/fd/{}", folder.as_raw_fd()).into())
}

/// Gives freed heap back to the system.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers.
    unsafe {
        libc::malloc_trim(0);
    }
}
