//! What is the same on every supported system.

use std::fs::{File, TryLockError};
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::mman::{MapFlags, ProtFlags, mmap};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::unistd::ForkResult;
use ptyhost_protocol::{Pid, Size};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Forks, and gives the parent the child's pid.
///
/// # Safety
///
/// The process has one thread. The child would otherwise inherit locks that nobody will release.
pub unsafe fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the caller's promise.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(Pid(child.as_raw() as u32)),
        ForkResult::Child => None,
    })
}

/// Ends a fork without running anything that belongs to its parent, such as a buffer's flush.
pub fn exit_at_once(code: i32) -> ! {
    // SAFETY: it takes no pointers.
    unsafe { libc::_exit(code) }
}

/// Reaps one child that has ended, and gives its wait status as it is: nix's own call loses a
/// child that a real-time signal ended.
pub fn reap() -> Option<(Pid, i32)> {
    let (pid, status) = rustix::process::wait(rustix::process::WaitOptions::NOHANG).ok()??;
    Some((Pid(pid.as_raw_pid() as u32), status.as_raw()))
}

/// Waits for a child to end, and gives its wait status without reaping it.
pub fn await_child(pid: Pid) -> Option<i32> {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    let pid = rustix::process::Pid::from_raw(pid.0 as i32)?;
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let end = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options)).ok()??;
    end.exit_status().map(|code| code << 8).or(end.terminating_signal())
}

/// Whether some process has this pid, be it a zombie or one that may not be inspected.
pub fn pid_exists(pid: Pid) -> bool {
    let pid = i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

/// Signals a process by its pid, which the caller has just verified.
pub(super) fn kill(pid: Pid, signal: Signal) -> io::Result<()> {
    let pid =
        i32::try_from(pid.0).ok().filter(|&pid| pid > 1).ok_or(io::ErrorKind::InvalidInput)?;
    match nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), signal) {
        Ok(()) | Err(nix::errno::Errno::ESRCH) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Whether this descriptor is open, and would be in a program that this process runs.
pub fn is_inheritable(fd: RawFd) -> bool {
    // SAFETY: reading the flags of a closed descriptor only fails.
    let flags = unsafe { libc::fcntl(fd, libc::F_GETFD) };
    flags >= 0 && flags & libc::FD_CLOEXEC == 0
}

/// Takes every descriptor that the launcher left open, but the standard three.
///
/// # Safety
///
/// Nothing in this process owns a descriptor that would survive an exec.
pub unsafe fn take_inherited() -> io::Result<Vec<OwnedFd>> {
    let names = std::fs::read_dir(super::DESCRIPTOR_FOLDER)?.flatten().map(|file| file.file_name());
    let listed = names.filter_map(|name| name.to_str()?.parse().ok());
    // The listing's own descriptor is among them, and is not inheritable.
    let inherited = listed.filter(|&fd| fd > 2 && is_inheritable(fd));
    // SAFETY: the caller's promise, and the listing names each descriptor once.
    inherited.map(|fd| unsafe { adopt_inherited(fd) }).collect()
}

/// A file in `folder` that has no name, and goes with its last descriptor.
pub(super) fn unnamed_file(folder: &Path) -> io::Result<File> {
    let path = folder.join(format!("ptyhost-{:016x}", crate::random_bits()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    std::fs::remove_file(path)?;
    Ok(file)
}

/// This user's entry in the password database.
pub fn own_user() -> Option<nix::unistd::User> {
    // A static binary would load the machine's own NSS modules, which are built for another C
    // library and can crash it.
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(name: *const libc::c_char, line: *const libc::c_char) -> i32;
        }
        static FILES_ONLY: std::sync::Once = std::sync::Once::new();
        // SAFETY: both strings end in NUL, and no other look-up has begun.
        FILES_ONLY.call_once(|| unsafe {
            __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
        });
    }
    nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten()
}

/// Takes a descriptor that the previous program image left open for this one.
///
/// # Safety
///
/// Nothing in this process owns `fd`.
pub unsafe fn adopt_inherited(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: setting a flag on a closed descriptor only fails.
    if unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller promises that it has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Lets a descriptor survive the next exec, and gives its number.
pub fn keep_across_exec(fd: OwnedFd) -> io::Result<RawFd> {
    fcntl(&fd, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(fd.into_raw_fd())
}

/// Makes reads and writes fail instead of waiting.
pub fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    let flags = OFlag::from_bits_retain(fcntl(&fd, FcntlArg::F_GETFL)?);
    fcntl(&fd, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
    Ok(())
}

fn poll_now(fd: impl AsFd) -> PollFlags {
    let mut fds = [PollFd::new(fd.as_fd(), PollFlags::POLLIN)];
    let polled = poll(&mut fds, PollTimeout::ZERO).ok();
    polled.and_then(|_| fds[0].revents()).unwrap_or(PollFlags::empty())
}

/// Whether a read would find data now.
pub fn is_readable(fd: impl AsFd) -> bool {
    poll_now(fd).contains(PollFlags::POLLIN)
}

/// Whether its other end has gone, so that it is ready for ever.
pub fn has_hung_up(fd: impl AsFd) -> bool {
    poll_now(fd).contains(PollFlags::POLLHUP)
}

/// The bytes that wait to be read from a pipe or a terminal.
pub fn unread_bytes(fd: impl AsFd) -> usize {
    rustix::io::ioctl_fionread(fd).unwrap_or(0) as usize
}

/// Appends what one read gives, which is the buffer's spare room at most. Zeroing that room
/// first would cost more than reading a keystroke.
pub fn read_into(fd: impl AsFd, buffer: &mut bytes::BytesMut) -> io::Result<usize> {
    let read = rustix::io::read(fd, buffer.spare_capacity_mut())?.0.len();
    // SAFETY: the kernel has just written that many bytes there.
    unsafe { buffer.set_len(buffer.len() + read) };
    Ok(read)
}

/// A terminal's size as it reports it, which may be zero.
pub fn terminal_size(fd: impl AsFd) -> Option<Size> {
    let size = rustix::termios::tcgetwinsize(fd).ok()?;
    Some(Size { cols: size.ws_col, rows: size.ws_row })
}

/// Sets a terminal's size, given that of a cell in pixels.
pub fn set_terminal_size(fd: impl AsFd, size: Size, cell: (u16, u16)) -> io::Result<()> {
    let size = rustix::termios::Winsize {
        ws_col: size.cols,
        ws_row: size.rows,
        ws_xpixel: size.cols.saturating_mul(cell.0),
        ws_ypixel: size.rows.saturating_mul(cell.1),
    };
    Ok(rustix::termios::tcsetwinsize(fd, size)?)
}

/// Copies the descriptor of a PTY master, which its library lends only as a number.
///
/// # Safety
///
/// `fd` stays open during the call.
pub unsafe fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()
}

/// Hands a descriptor to the current runtime.
pub fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open under one number until it is dropped.
    unsafe { AsyncFd::register_with_interest(fd, interest) }.map_err(io::Error::from)
}

fn byte_lock(byte: i64) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: byte,
        l_len: 1,
        l_pid: 0,
    }
}

/// Locks one byte of a file until every copy of this descriptor is closed; `false` if it is taken.
/// A system with no OFD locks, such as gVisor, locks the whole file.
pub fn try_lock(file: &File, byte: i64) -> io::Result<bool> {
    // SAFETY: the descriptor is open, and the command takes a pointer to one `flock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &byte_lock(byte)) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EACCES) => Ok(false),
        Some(libc::EINVAL) => was_taken(file.try_lock()),
        _ => Err(error),
    }
}

fn was_taken(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether someone holds that lock. Two probes never see each other.
pub fn is_locked(file: File, byte: i64) -> io::Result<bool> {
    let mut lock = byte_lock(byte);
    // SAFETY: as for `try_lock`; the kernel writes its answer into `lock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) } < 0 {
        let error = io::Error::last_os_error();
        return match error.raw_os_error() {
            Some(libc::EINVAL) => was_taken(file.try_lock_shared()).map(|taken| !taken),
            _ => Err(error),
        };
    }
    Ok(lock.l_type != libc::F_UNLCK as libc::c_short)
}

/// Undoes what a launcher may have done to signals: both survive an exec.
pub fn reset_signals() {
    for signal in 1..=super::LAST_SIGNAL {
        // SAFETY: the default action needs no handler. It fails for those that cannot change.
        unsafe { super::set_default_action(signal) };
    }
    let _ = SigSet::empty().thread_set_mask();
}

/// Whether this process ignores a signal, as under `nohup`.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ignores these signals.
pub fn ignore_signals(signals: &[Signal]) {
    for &signal in signals {
        // SAFETY: ignoring needs no handler.
        let _ = unsafe { nix::sys::signal::signal(signal, SigHandler::SigIgn) };
    }
}

static SIGNAL_PIPE: AtomicI32 = AtomicI32::new(-1);

extern "C" fn forward_signal(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let errno = nix::errno::Errno::last_raw();
    // SAFETY: the kernel passes a valid `siginfo_t`, and `write` is safe in a handler.
    unsafe {
        let note = [signal, (*info).si_pid()];
        libc::write(SIGNAL_PIPE.load(Ordering::Relaxed), note.as_ptr().cast(), size_of_val(&note));
    }
    nix::errno::Errno::set_raw(errno);
}

/// Turns signals into something to poll. A process has one at a time.
#[derive(Debug)]
pub struct SignalPipe {
    reader: OwnedFd,
    _writer: OwnedFd,
}

impl SignalPipe {
    /// Catches these signals from now on.
    pub fn catch(signals: &[Signal]) -> io::Result<SignalPipe> {
        let (reader, writer) = io::pipe()?;
        set_nonblocking(&reader)?;
        set_nonblocking(&writer)?;
        SIGNAL_PIPE.store(writer.as_raw_fd(), Ordering::Relaxed);
        let flags = SaFlags::SA_RESTART | SaFlags::SA_NOCLDSTOP;
        let action = SigAction::new(SigHandler::SigAction(forward_signal), flags, SigSet::empty());
        for &signal in signals {
            // SAFETY: the handler only writes to a pipe.
            unsafe { sigaction(signal, &action) }?;
        }
        Ok(SignalPipe { reader: reader.into(), _writer: writer.into() })
    }

    /// The next signal that came, with its sender.
    pub fn take(&self) -> Option<(Signal, Pid)> {
        let mut note = [0; 8];
        nix::unistd::read(&self.reader, &mut note).ok().filter(|&read| read == note.len())?;
        let [signal, pid] = [0, 1].map(|field| i32::from_ne_bytes(note.as_chunks().0[field]));
        Some((Signal::try_from(signal).ok()?, Pid(pid as u32)))
    }
}

impl AsFd for SignalPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        // The handler stays installed, and must not write to a number that is used again.
        SIGNAL_PIPE.store(-1, Ordering::Relaxed);
    }
}

/// Sends bytes and descriptors over a socket, without waiting.
pub fn send_with_fds(socket: impl AsFd, bytes: &[u8], fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let numbers: Vec<RawFd> = fds.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&numbers)];
    let control = if fds.is_empty() { &[][..] } else { &rights };
    let socket = socket.as_fd().as_raw_fd();
    sendmsg::<()>(socket, &[IoSlice::new(bytes)], control, MsgFlags::MSG_DONTWAIT, None)?;
    Ok(())
}

/// Receives what [`send_with_fds`] sent, with two descriptors at most, without waiting.
pub fn receive_with_fds(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = nix::cmsg_space!([RawFd; 2]);
    let mut parts = [IoSliceMut::new(bytes)];
    let socket = socket.as_fd().as_raw_fd();
    let message = recvmsg::<()>(socket, &mut parts, Some(&mut space), MsgFlags::MSG_DONTWAIT)?;
    let mut fds = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(numbers) = control {
            // SAFETY: the kernel has just opened these for this call.
            fds.extend(numbers.into_iter().flat_map(|fd| unsafe { adopt_inherited(fd) }));
        }
    }
    Ok((message.bytes, fds))
}

/// Maps the first `count` words of a file, shared with every process that maps it, for the rest
/// of this process's life.
pub fn map_words(file: &File, count: usize) -> io::Result<&'static [AtomicU64]> {
    let bytes = count * size_of::<AtomicU64>();
    if file.metadata()?.len() < bytes as u64 {
        file.set_len(bytes as u64)?;
    }
    let length = bytes.try_into().map_err(io::Error::other)?;
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: a fresh mapping, within the file's length, aliases nothing in this process.
    let start: NonNull<_> = unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, file, 0) }?;
    // SAFETY: it is page-aligned, never unmapped, and only ever accessed through atomics.
    Ok(unsafe { std::slice::from_raw_parts(start.cast().as_ptr(), count) })
}

/// Reads straight into shared words, so that the bytes outlive this process from the moment
/// that the kernel gives them up.
pub fn read_into_words(fd: impl AsFd, words: &[AtomicU64], most: usize) -> io::Result<usize> {
    let start = words.as_ptr().cast_mut().cast();
    // SAFETY: atomics may be written through a shared reference, and any bytes are valid.
    let read = unsafe { libc::read(fd.as_fd().as_raw_fd(), start, most.min(size_of_val(words))) };
    usize::try_from(read).map_err(|_| io::Error::last_os_error())
}
