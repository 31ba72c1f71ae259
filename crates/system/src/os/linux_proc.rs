//! Linux: what `/proc` says of processes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use ptyhost_protocol::Pid;

use crate::process::{Actions, FileId, OpenFile, Run, Stat, TerminalCall, TerminalWait};

/// The boot and the pid namespace: containers share the one and not the other.
pub fn boot() -> &'static str {
    static BOOT: LazyLock<String> = LazyLock::new(|| {
        let Ok(boot) = fs::read_to_string("/proc/sys/kernel/random/boot_id") else {
            // gVisor has no boot id, and numbers a namespace anew at each look. Its `/proc` is as
            // old as the sandbox.
            let made = fs::metadata("/proc").map(|proc| (proc.mtime(), proc.mtime_nsec()));
            let (seconds, nanoseconds) = made.unwrap_or_default();
            return format!("{seconds}.{nanoseconds}/0");
        };
        let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino());
        format!("{}/{namespace}", boot.trim())
    });
    &BOOT
}

/// Whether `/proc` is Linux's own. gVisor's has zeroes for signal masks and exit codes.
fn is_whole() -> bool {
    static WHOLE: LazyLock<bool> = LazyLock::new(|| {
        fs::read("/proc/self/status").is_ok_and(|all| all.windows(7).any(|at| at == b"SigCgt:"))
    });
    *WHOLE
}

/// One read, with no `stat` before it and no second read after it: a status is made of many.
fn read_short<'a>(path: &str, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let length = File::open(path)?.read(buffer)?;
    Ok(&buffer[..length])
}

/// A process as it is now.
pub fn stat(pid: Pid) -> Option<Stat> {
    parse_stat(pid, read_short(&format!("/proc/{pid}/stat"), &mut [0; 1280]).ok()?)
}

fn parse_stat(pid: Pid, line: &[u8]) -> Option<Stat> {
    // The name may hold spaces and parentheses.
    let open = line.iter().position(|&byte| byte == b'(')?;
    let close = line.iter().rposition(|&byte| byte == b')')?;
    let fields: Vec<&str> = str::from_utf8(&line[close + 1..]).ok()?.split_whitespace().collect();
    // Numbered as in proc(5).
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let threads = field(20)? as u32;
    Some(Stat {
        pid,
        name: String::from_utf8_lossy(line.get(open + 1..close)?).into_owned(),
        run: match *fields.first()? {
            // A zombie leader with threads left is a live process.
            "Z" | "X" if threads <= 1 => Run::Dead,
            "S" | "I" | "Z" => Run::Asleep,
            "T" | "t" => Run::Stopped,
            _ => Run::Busy,
        },
        parent: Pid(field(4)? as u32),
        group: Pid(field(5).unwrap_or(0) as u32),
        session: Pid(field(6).unwrap_or(0) as u32),
        cpu: (14..=17).filter_map(field).sum(),
        threads,
        start: field(22)?,
        actions: Some(Actions { ignored: field(33)?, caught: field(34)? }).filter(|_| is_whole()),
        wait_status: field(52).filter(|_| is_whole()).map(|status| status as i32),
    })
}

fn numbered_entries(folder: &str) -> Vec<Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid)).collect()
}

/// Every process.
pub fn all_pids() -> Vec<Pid> {
    numbered_entries("/proc")
}

/// Whether [`children`] works: it is an option of the kernel's build.
pub fn lists_children() -> bool {
    static LISTS: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    *LISTS
}

/// A process's threads, each of which can be looked at as a process is.
pub fn threads(stat: &Stat) -> Vec<Pid> {
    tasks(stat.pid, stat.threads)
}

fn tasks(pid: Pid, threads: u32) -> Vec<Pid> {
    if threads > 1 { numbered_entries(&format!("/proc/{pid}/task")) } else { vec![pid] }
}

/// A process's children. While some of them exit, the kernel may omit others.
pub fn children(pid: Pid, threads: u32) -> Vec<Pid> {
    let mut children = Vec::new();
    for task in tasks(pid, threads) {
        // Through `take`, which spares the question of the file's size.
        let mut list = String::new();
        let file = File::open(format!("/proc/{pid}/task/{task}/children"));
        let _ = file.and_then(|file| file.take(u64::MAX).read_to_string(&mut list));
        children.extend(list.split_whitespace().filter_map(|pid| pid.parse().ok().map(Pid)));
    }
    children
}

/// A process's arguments, each followed by a NUL.
pub fn arguments(pid: Pid) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

/// A process's first environment, each variable followed by a NUL.
pub fn environment(pid: Pid) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
}

/// A process's directory.
pub fn current_dir(pid: Pid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// A number that changes when the process execs, or zero if that cannot be seen. It comes from the
/// addresses that the kernel gave the program, which are random.
pub fn image(pid: Pid) -> u64 {
    let mut vector = [0; 1024];
    read_short(&format!("/proc/{pid}/auxv"), &mut vector).map_or(0, crate::stable_hash)
}

/// A process's lowest descriptors; `None` if they cannot be seen.
pub fn open_files(pid: Pid) -> Option<Vec<OpenFile>> {
    let open = |entry: fs::DirEntry| {
        let (fd, file) =
            (entry.file_name().to_str()?.parse().ok()?, fs::metadata(entry.path()).ok()?);
        Some(OpenFile {
            fd,
            id: FileId(file.dev(), file.ino()),
            is_pipe: file.file_type().is_fifo(),
        })
    };
    Some(
        fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().take(64).filter_map(open).collect(),
    )
}

/// Whether a process is known never to have written anything itself, its children apart.
pub fn has_never_written(pid: Pid) -> bool {
    let counts = fs::read_to_string(format!("/proc/{pid}/task/{pid}/io"));
    is_whole() && counts.is_ok_and(|counts| counts.lines().any(|line| line == "wchar: 0"))
}

/// Whether all of a process's user and group ids are this one's, so that its `stat` is whole.
pub fn has_own_ids(pid: Pid) -> bool {
    let ids = |process: &str| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let lines =
            status.lines().filter(|line| line.starts_with("Uid:") || line.starts_with("Gid:"));
        Some(lines.collect::<String>())
    };
    ids(&pid.to_string()).is_some_and(|theirs| Some(theirs) == ids("self"))
}

/// Whether this system shows that a process is blocked on its terminal.
pub fn shows_terminal_reads() -> bool {
    is_whole()
}

/// What the call that a process's main thread is in has to do with its input: the terminal whose
/// device number is `device`, or the pipe whose inode that is. Under Yama only an ancestor may look; others get `PermissionDenied`.
pub fn terminal_call(pid: Pid, device: u64) -> io::Result<TerminalCall> {
    /// The most descriptors of one call that are looked at.
    const MOST: u64 = 1024;
    let mut line = [0; 256];
    let line = read_short(&format!("/proc/{pid}/syscall"), &mut line)?;
    let mut words = str::from_utf8(line).unwrap_or_default().split_whitespace();
    let Some(call) = words.next().and_then(|number| number.parse::<libc::c_long>().ok()) else {
        return Ok(TerminalCall::default());
    };
    let hexadecimal = |word: &str| u64::from_str_radix(word.get(2..)?, 16).ok();
    let numbers: Vec<u64> = words.filter_map(hexadecimal).collect();
    let [first, second, third, fourth, fifth, .., stack, _] = numbers[..] else {
        return Ok(TerminalCall::default());
    };
    let memory = |address: u64, length: u64| {
        let mut bytes = vec![0; length as usize];
        File::open(format!("/proc/{pid}/mem"))?.read_exact_at(&mut bytes, address).map(|()| bytes)
    };
    let fds: Vec<u64> = match call {
        libc::SYS_read => vec![first],
        _ if SELECTS.contains(&call) && first <= MOST && second != 0 => {
            let set = memory(second, first.div_ceil(8))?;
            (0..first).filter(|fd| set[*fd as usize / 8] >> (fd % 8) & 1 == 1).collect()
        }
        _ if POLLS.contains(&call) && second <= MOST => {
            let entries = memory(first, second * size_of::<libc::pollfd>() as u64)?;
            let fds = entries.as_chunks().0.iter().step_by(2);
            fds.map(|fd| u32::from_ne_bytes(*fd).into()).collect()
        }
        _ if EPOLLS.contains(&call) => {
            let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{first}"))?;
            let fd =
                |line: &str| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok();
            info.lines().filter_map(fd).take(MOST as usize).collect()
        }
        _ => Vec::new(),
    };
    let own_terminal = libc::makedev(5, 0);
    let is_terminal = |fd: &u64| {
        fs::metadata(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|file| {
            let is_pipe = file.file_type().is_fifo();
            file.rdev() == device
                || file.rdev() == own_terminal
                || (is_pipe && file.ino() == device)
        })
    };
    let listens = fds.iter().any(is_terminal);
    let wait = match call {
        _ if !listens || EPOLLS.contains(&call) || !fds.iter().all(is_terminal) => TerminalWait::No,
        libc::SYS_read if third > 1 => TerminalWait::ReadMany,
        _ => TerminalWait::Other,
    };
    let in_millis = |millis: u64| u64::try_from(millis as i32).ok().map(Duration::from_millis);
    // A `timeval` or a `timespec`, whose second half counts in this many nanoseconds.
    let at_address = |address: u64, unit: u64| {
        let bytes = memory(address, 16).ok()?;
        let &[seconds, parts] = bytes.as_chunks().0 else { return None };
        let parts = Duration::from_nanos(u64::from_ne_bytes(parts).checked_mul(unit)?);
        Duration::from_secs(u64::from_ne_bytes(seconds)).checked_add(parts)
    };
    let timeout = match call {
        _ if !listens || wait != TerminalWait::No => None,
        libc::SYS_epoll_pwait2 => at_address(fourth, 1),
        libc::SYS_ppoll => at_address(third, 1),
        libc::SYS_pselect6 => at_address(fifth, 1),
        _ if EPOLLS.contains(&call) => in_millis(fourth),
        _ if POLLS.contains(&call) => in_millis(third),
        _ => at_address(fifth, 1000),
    };
    Ok(TerminalCall { wait, listens, stack, timeout })
}

#[cfg(target_arch = "x86_64")]
const EPOLLS: &[libc::c_long] =
    &[libc::SYS_epoll_wait, libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2];
#[cfg(not(target_arch = "x86_64"))]
const EPOLLS: &[libc::c_long] = &[libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2];
#[cfg(target_arch = "x86_64")]
const SELECTS: &[libc::c_long] = &[libc::SYS_select, libc::SYS_pselect6];
#[cfg(target_arch = "x86_64")]
const POLLS: &[libc::c_long] = &[libc::SYS_poll, libc::SYS_ppoll];
#[cfg(not(target_arch = "x86_64"))]
const SELECTS: &[libc::c_long] = &[libc::SYS_pselect6];
#[cfg(not(target_arch = "x86_64"))]
const POLLS: &[libc::c_long] = &[libc::SYS_ppoll];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let numbers: Vec<String> = (4..=52).map(|number| number.to_string()).collect();
        let line = format!("7 (a) Z 1 (b) S {}\n", numbers.join(" "));
        let stat = parse_stat(Pid(7), line.as_bytes()).unwrap();
        assert_eq!((stat.name.as_str(), stat.run), ("a) Z 1 (b", Run::Asleep));
        assert_eq!((stat.parent, stat.start, stat.wait_status), (Pid(4), 22, Some(52)));
    }
}
