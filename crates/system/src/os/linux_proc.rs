//! Linux: what `/proc` says of processes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::LazyLock;

use ptyhost_protocol::Pid;

use crate::process::{Run, Stat, TerminalWait};

/// The boot and the pid namespace: containers share the one and not the other.
pub fn boot() -> &'static str {
    static BOOT: LazyLock<String> = LazyLock::new(|| {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |file| file.ino());
        format!("{}/{namespace}", boot.trim())
    });
    &BOOT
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
        ignored: field(33)?,
        caught: field(34)?,
        wait_status: field(52).map(|status| status as i32),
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

/// A process's children. While some of them exit, the kernel may omit others.
pub fn children(pid: Pid, threads: u32) -> Vec<Pid> {
    let tasks =
        if threads > 1 { numbered_entries(&format!("/proc/{pid}/task")) } else { vec![pid] };
    let mut children = Vec::new();
    for task in tasks {
        let list = fs::read_to_string(format!("/proc/{pid}/task/{task}/children"));
        let list = list.unwrap_or_default();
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

/// Whether a process's main thread is in a call that waits for the terminal `device` and for
/// nothing else. Under Yama only an ancestor may look; others get `PermissionDenied`.
pub fn terminal_wait(pid: Pid, device: u64) -> io::Result<TerminalWait> {
    let mut line = [0; 256];
    let line = read_short(&format!("/proc/{pid}/syscall"), &mut line)?;
    let mut words = str::from_utf8(line).unwrap_or_default().split_whitespace();
    let Some(call) = words.next().and_then(|number| number.parse::<libc::c_long>().ok()) else {
        return Ok(TerminalWait::No);
    };
    let mut argument =
        || words.next().and_then(|word| u64::from_str_radix(word.get(2..)?, 16).ok()).unwrap_or(0);
    let (first, second, third) = (argument(), argument(), argument());
    let memory = |address: u64, length: u64| {
        let mut bytes = vec![0; length as usize];
        File::open(format!("/proc/{pid}/mem"))?.read_exact_at(&mut bytes, address).map(|()| bytes)
    };
    let fds: Vec<u64> = match call {
        libc::SYS_read => vec![first],
        _ if SELECTS.contains(&call) && first <= 1024 && second != 0 => {
            let set = memory(second, first.div_ceil(8))?;
            (0..first).filter(|fd| set[*fd as usize / 8] >> (fd % 8) & 1 == 1).collect()
        }
        _ if POLLS.contains(&call) && second == 1 => {
            vec![u32::from_ne_bytes(memory(first, 4)?.as_chunks().0[0]).into()]
        }
        _ => Vec::new(),
    };
    let own_terminal = libc::makedev(5, 0);
    let is_terminal = |fd: &u64| {
        fs::metadata(format!("/proc/{pid}/fd/{fd}"))
            .is_ok_and(|file| file.rdev() == device || file.rdev() == own_terminal)
    };
    Ok(match call {
        _ if fds.is_empty() || !fds.iter().all(is_terminal) => TerminalWait::No,
        libc::SYS_read if third > 1 => TerminalWait::ReadMany,
        _ => TerminalWait::Other,
    })
}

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
