//! macOS: kqueue and libproc. It has no subreaper, no pidfd and no splice, so callers take the
//! paths that they have for those. This file is type-checked, not run.

use std::ffi::{CStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::signal::Signal;
use ptyhost_protocol::{Identity, Pid};

use crate::process::{self, Actions, Listener, OpenFile, Run, Stat, TerminalCall};

/// The highest signal number.
pub(super) const LAST_SIGNAL: i32 = 31;

/// The longest path in a socket's address.
pub const MAX_SOCKET_PATH: usize = 103;

/// The longest line that a terminal in cooked mode keeps whole, without its end.
pub const MAX_COOKED_LINE: u32 = 1023;

/// Where a process finds its own descriptors.
pub const DESCRIPTOR_FOLDER: &str = "/dev/fd";

/// What tells this machine from others. Its host name changes with the network.
pub fn machine_id() -> Option<String> {
    let (mut id, wait) = ([0u8; 16], libc::timespec { tv_sec: 5, tv_nsec: 0 });
    // SAFETY: the call writes the 16 bytes of a UUID.
    let found = unsafe { libc::gethostuuid(id.as_mut_ptr(), &wait) } == 0;
    found.then(|| id[..6].iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Whether every lock on a file here is held through this kernel, so that a free one is proof.
pub fn has_only_local_locks(path: &Path) -> bool {
    nix::sys::statfs::statfs(path).is_ok_and(|disk| disk.filesystem_type_name() == "apfs")
}

const NO_WAIT: Option<libc::timespec> = Some(libc::timespec { tv_sec: 0, tv_nsec: 0 });

/// # Safety
/// Nothing in the process may rely on a handler for `signal`.
pub(super) unsafe fn set_default_action(signal: i32) {
    // SAFETY: the default action needs no handler.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Always `false`: orphans go to launchd.
pub fn adopt_orphans() -> bool {
    false
}

/// The process and user at the other end of a Unix socket.
pub fn peer(socket: impl AsFd) -> io::Result<(Pid, u32)> {
    let pid = nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::LocalPeerPid)?;
    Ok((Pid(pid as u32), nix::unistd::getpeereid(&socket)?.0.as_raw()))
}

/// Does nothing: a process cannot rename itself.
pub fn set_process_name(_: &CStr) {}

/// A descriptor that becomes readable when the process ends; `None` if it already has.
pub fn watch_exit(identity: &Identity) -> io::Result<Option<OwnedFd>> {
    let queue = Kqueue::new()?;
    let notes = FilterFlag::NOTE_EXIT | FilterFlag::NOTE_EXITSTATUS;
    let pid = identity.pid.0 as usize;
    let change = KEvent::new(pid, EventFilter::EVFILT_PROC, EvFlags::EV_ADD, notes, 0, 0);
    // Register first and compare second: the watch then cannot mean a later process.
    match queue.kevent(&[change], &mut [], NO_WAIT) {
        _ if !process::is_alive(identity) => Ok(None),
        Ok(_) => Ok(Some(queue.into())),
        Err(error) => Err(error.into()),
    }
}

/// Signals this process; `false` if it has ended. With no pidfd, the check and the signal are
/// two steps.
pub fn send_signal(identity: &Identity, signals: &[Signal]) -> io::Result<bool> {
    if !process::is_verified(identity) {
        return Ok(false);
    }
    signals.iter().try_for_each(|&signal| super::kill(identity.pid, signal))?;
    Ok(true)
}

/// Always `None`: a kqueue cannot be passed to another process.
pub fn watch_own_status() -> Option<OwnedFd> {
    None
}

/// The wait status of a watched process that has ended.
pub fn reaped_status(watch: impl AsFd) -> Option<i32> {
    // SAFETY: a zeroed `kevent` is valid, and the call writes one at most.
    unsafe {
        let mut event: libc::kevent = std::mem::zeroed();
        let queue = watch.as_fd().as_raw_fd();
        let count = libc::kevent(queue, std::ptr::null(), 0, &mut event, 1, &NO_WAIT?);
        (count == 1).then_some(event.data as i32)
    }
}

fn temporary_name() -> PathBuf {
    PathBuf::from(format!("/tmp/ptyhost-{:016x}", crate::random_bits()))
}

/// A file that has no name. It is backed by the disk, and goes with its last descriptor.
pub fn anonymous_file(_: &CStr) -> io::Result<File> {
    super::unnamed_file(&std::env::temp_dir())
}

/// Frees part of an anonymous file without changing its length.
pub fn punch_hole(file: &File, start: u64, length: u64) {
    const BLOCK: u64 = 4096;
    let (first, end) = (start.next_multiple_of(BLOCK), (start + length) / BLOCK * BLOCK);
    let hole = libc::fpunchhole_t {
        fp_flags: 0,
        reserved: 0,
        fp_offset: first as i64,
        fp_length: end.saturating_sub(first) as i64,
    };
    // SAFETY: the command takes a pointer to one `fpunchhole_t`.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PUNCHHOLE, &hole) };
}

/// Always refused, as by a Linux kernel that cannot splice.
pub fn splice(_: impl AsFd, _: impl AsFd, _: Option<u64>, _: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

/// How much a read of a program's output would give; zero if unknown. A PTY's master would count
/// the program's input instead.
pub fn pending_output(source: impl AsFd) -> usize {
    if rustix::termios::isatty(&source) { 0 } else { super::unread_bytes(source) }
}

/// Always `false`: the caller checks on a timer.
pub fn notify_on_delete(_: &File) -> bool {
    false
}

/// Always `false`, likewise.
pub fn notify_on_rename(_: &File) -> bool {
    false
}

/// Always refused: kqueue does not report writes to a folder's files, so the caller polls.
pub fn watch_folder(_: &Path) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Calls `action` with a short path that means `folder`.
pub fn with_short_path<T>(
    folder: &Path,
    action: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let link = temporary_name();
    std::os::unix::fs::symlink(folder, &link)?;
    let result = action(link.clone());
    let _ = fs::remove_file(link);
    result
}

/// Does nothing: the allocator returns memory by itself.
pub fn trim_heap() {}

/// The boot.
pub fn boot() -> &'static str {
    static BOOT: LazyLock<String> = LazyLock::new(|| {
        let mut id = [0u8; 64];
        let mut length = id.len();
        let (name, none) = (c"kern.bootsessionuuid".as_ptr(), std::ptr::null_mut());
        // SAFETY: the call writes `length` bytes at most.
        unsafe { libc::sysctlbyname(name, id.as_mut_ptr().cast(), &mut length, none, 0) };
        CStr::from_bytes_until_nul(&id).unwrap_or_default().to_string_lossy().into_owned()
    });
    &BOOT
}

/// # Safety
/// `T` must be the plain structure that `flavor` fills.
unsafe fn pid_info<T>(pid: Pid, flavor: i32) -> Option<T> {
    let mut info = std::mem::MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as i32;
    // SAFETY: the call writes `size` bytes at most, and zeroes are valid for the rest.
    unsafe {
        let written = libc::proc_pidinfo(pid.0 as i32, flavor, 0, info.as_mut_ptr().cast(), size);
        (written == size).then(|| info.assume_init())
    }
}

/// xnu's `kinfo_proc`, with names for the fields that are read. Unlike `PROC_PIDTBSDINFO`, it is
/// given for any user's process, `sudo` included, and it has the signal masks.
#[repr(C)]
struct KernelProcess {
    started: libc::timeval,
    _before_state: [u8; 20],
    state: u8,
    _before_masks: [u8; 195],
    ignored: u32,
    caught: u32,
    _before_name: [u8; 3],
    name: [u8; 17],
    _before_user: [u8; 160],
    user: u32,
    _before_parent: [u8; 136],
    parent: u32,
    group: u32,
    _rest: [u8; 80],
}

const _: () = assert!(size_of::<KernelProcess>() == 648);

fn kernel_process(pid: Pid) -> Option<KernelProcess> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.0 as i32];
    let mut info = std::mem::MaybeUninit::<KernelProcess>::zeroed();
    let (mut length, none) = (size_of::<KernelProcess>(), std::ptr::null_mut());
    // SAFETY: the call writes `length` bytes at most, and any bytes are valid for every field.
    unsafe {
        let code =
            libc::sysctl(name.as_mut_ptr(), 4, info.as_mut_ptr().cast(), &mut length, none, 0);
        // For a pid that nobody has, it succeeds and writes nothing.
        (code == 0 && length == size_of::<KernelProcess>()).then(|| info.assume_init())
    }
}

/// A process as it is now. Another user's always reads as busy, since its threads are not shown.
pub fn stat(pid: Pid) -> Option<Stat> {
    let info = kernel_process(pid)?;
    // SAFETY: the flavor and the type belong together.
    let task: Option<libc::proc_taskinfo> = unsafe { pid_info(pid, libc::PROC_PIDTASKINFO) };
    let session = nix::unistd::getsid(Some(nix::unistd::Pid::from_raw(pid.0 as i32)));
    Some(Stat {
        pid,
        name: CStr::from_bytes_until_nul(&info.name).ok()?.to_string_lossy().into_owned(),
        run: match u32::from(info.state) {
            libc::SZOMB => Run::Dead,
            libc::SSTOP => Run::Stopped,
            _ if task.is_some_and(|task| task.pti_numrunning == 0) => Run::Asleep,
            _ => Run::Busy,
        },
        parent: Pid(info.parent),
        group: Pid(info.group),
        session: Pid(session.map_or(0, |session| session.as_raw() as u32)),
        cpu: task.map_or(0, |task| task.pti_total_user + task.pti_total_system),
        threads: task.map_or(1, |task| task.pti_threadnum as u32),
        start: info.started.tv_sec as u64 * 1_000_000 + info.started.tv_usec as u64,
        actions: Some(Actions { ignored: info.ignored.into(), caught: info.caught.into() }),
        wait_status: None,
    })
}

/// Every process.
pub fn all_pids() -> Vec<Pid> {
    let mut pids = vec![0u32; 100_000];
    // SAFETY: the call writes the given number of bytes at most, and returns a count of pids.
    let count =
        unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.into_iter().take(count.max(0) as usize).map(Pid).collect()
}

/// Always `false`: without a subreaper, descent alone does not find a session's processes.
pub fn lists_children() -> bool {
    false
}

/// A process's children.
pub fn children(pid: Pid, _: u32) -> Vec<Pid> {
    let is_child = |&other: &Pid| kernel_process(other).is_some_and(|info| info.parent == pid.0);
    all_pids().into_iter().filter(is_child).collect()
}

/// The arguments and the environment: after a count and the executable's padded path.
fn strings(pid: Pid) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.0 as i32];
    let mut all = vec![0u8; 1 << 20];
    let (mut length, none) = (all.len(), std::ptr::null_mut());
    // SAFETY: the call writes `length` bytes at most.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 3, all.as_mut_ptr().cast(), &mut length, none, 0) }
        != 0
    {
        return None;
    }
    let (count, rest) = all[..length].split_first_chunk()?;
    let rest = &rest[rest.iter().position(|&byte| byte == 0)?..];
    let rest = &rest[rest.iter().position(|&byte| byte != 0)?..];
    let words = rest.split_inclusive(|&byte| byte == 0).take(u32::from_ne_bytes(*count) as usize);
    let (arguments, environment) = rest.split_at(words.map(<[u8]>::len).sum());
    Some((arguments.to_vec(), environment.to_vec()))
}

/// A process's arguments, each followed by a NUL.
pub fn arguments(pid: Pid) -> Vec<u8> {
    strings(pid).unwrap_or_default().0
}

/// A process's first environment, each variable followed by a NUL.
pub fn environment(pid: Pid) -> Vec<u8> {
    strings(pid).unwrap_or_default().1
}

/// A number that changes when the process execs another command line, or zero if that cannot be
/// seen.
pub fn image(pid: Pid) -> u64 {
    crate::stable_hash(&arguments(pid))
}

/// Always `None`: other processes' descriptors are not looked at.
pub fn open_files(_: Pid) -> Option<Vec<OpenFile>> {
    None
}

/// Always `false`: writes are not counted.
pub fn has_never_written(_: Pid) -> bool {
    false
}

/// Whether a process runs as this user.
pub fn has_own_ids(pid: Pid) -> bool {
    kernel_process(pid).is_some_and(|info| info.user == process::own_uid())
}

/// Always `false`: a process's call is not shown, and a read of nothing never fails.
pub fn shows_terminal_reads() -> bool {
    false
}

/// Always refused: there is no way to see the call that a process is in.
pub fn terminal_call(_: Pid, _: u64) -> io::Result<TerminalCall> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Always refused, so no listener is known to be another's.
pub fn listeners() -> io::Result<Vec<Listener>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Always empty: there is no list to compare them with.
pub fn sockets(_: Pid, _: usize) -> Vec<u32> {
    Vec::new()
}

/// Only the process itself: its threads are not shown.
pub fn threads(stat: &Stat) -> Vec<Pid> {
    vec![stat.pid]
}

/// A process's directory.
pub fn current_dir(pid: Pid) -> Option<PathBuf> {
    // SAFETY: the flavor and the type belong together.
    let info: libc::proc_vnodepathinfo = unsafe { pid_info(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    let path = info.pvi_cdir.vip_path.into_iter().flatten().take_while(|&byte| byte != 0);
    Some(OsString::from_vec(path.map(|byte| byte as u8).collect()).into())
}

/// Always `None`: no path leads to another process's descriptor.
pub fn path_of_descriptor(_: Pid, _: &File) -> Option<PathBuf> {
    None
}

/// Does nothing: another process's limits cannot be set.
pub fn tag(_: Pid, _: u64) {}

/// Always `None`: no process has a tag.
pub fn tag_of(_: Pid) -> Option<u64> {
    None
}
