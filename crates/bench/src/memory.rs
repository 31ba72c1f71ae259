//! What a host's processes have in memory, read from `/proc` in the same way for every host.
//!
//! Plain PSS would mix two costs: what each further session takes, and the code that any number
//! of sessions share. It would also miss a memory file that is open and not mapped.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::libc;

const MEBIBYTE: f64 = (1 << 20) as f64;
/// The unit of `st_blocks`, in bytes.
const BLOCK: u64 = 512;
/// `pagemap` has an entry of this many bytes for each page of the address space.
const PAGEMAP_ENTRY: usize = 8;
/// The bits of such an entry that say "resident" and "the file's own page, not a private copy".
const RESIDENT_FILE_PAGE: u64 = 1 << 63 | 1 << 61;

/// The memory of a set of processes, in MiB.
pub struct Memory {
    /// Their share of anonymous and shared-memory pages, and the memory files that they hold.
    pub private: f64,
    /// The pages of binaries, libraries and other files that they have resident, each counted once.
    pub code: f64,
}

impl Memory {
    /// Measures the processes that have these folders in `/proc`.
    pub fn of(processes: &[PathBuf]) -> Result<Memory> {
        let mut held = HashMap::new();
        for process in processes {
            held.extend(memory_files(process)?);
        }
        let mut private: u64 = held.values().sum();
        let mut code = HashSet::new();
        for process in processes {
            let rollup = fs::read_to_string(process.join("smaps_rollup"))?;
            private += bytes(&rollup, "Pss_Anon:")? + bytes(&rollup, "SwapPss:")?;
            let pagemap = File::open(process.join("pagemap"))?;
            for mapping in mappings(process)? {
                // Anonymous memory and the files that are held have been counted whole.
                if mapping.file.inode == 0 || held.contains_key(&mapping.file) {
                    continue;
                }
                if mapping.is_shared_memory {
                    private += mapping.pss;
                } else {
                    code.extend(mapping.resident_pages(&pagemap)?);
                }
            }
        }
        let code: u64 = code.iter().map(|page| page.size).sum();
        Ok(Memory { private: private as f64 / MEBIBYTE, code: code as f64 / MEBIBYTE })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FileId {
    major: u64,
    minor: u64,
    inode: u64,
}

impl FileId {
    fn of(file: &fs::Metadata) -> FileId {
        let device = file.dev() as libc::dev_t;
        FileId {
            major: libc::major(device) as u64,
            minor: libc::minor(device) as u64,
            inode: file.ino(),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct FilePage {
    file: FileId,
    offset: u64,
    size: u64,
}

/// The files in memory that a process has open, with the bytes that each takes.
fn memory_files(process: &Path) -> Result<Vec<(FileId, u64)>> {
    let mut files = Vec::new();
    for descriptor in fs::read_dir(process.join("fd"))? {
        let path = descriptor?.path();
        // The descriptor may have been closed since it was listed.
        let Ok(target) = fs::read_link(&path) else { continue };
        let target = target.to_string_lossy();
        if target.starts_with("/memfd:") || target.starts_with("/dev/shm/") {
            let file = fs::metadata(&path)?;
            files.push((FileId::of(&file), file.blocks() * BLOCK));
        }
    }
    Ok(files)
}

/// One entry of `smaps`. Its sizes are in bytes.
struct Mapping {
    addresses: Range<u64>,
    /// Its inode is 0 if the mapping is private and anonymous.
    file: FileId,
    offset: u64,
    is_shared_memory: bool,
    page_size: u64,
    pss: u64,
}

fn mappings(process: &Path) -> Result<Vec<Mapping>> {
    let smaps = fs::read_to_string(process.join("smaps"))?;
    let mut mappings = Vec::new();
    let mut entry = String::new();
    for line in smaps.split_inclusive('\n') {
        entry.push_str(line);
        if line.starts_with("VmFlags:") {
            mappings.push(Mapping::parse(&entry).with_context(|| format!("in smaps: {entry}"))?);
            entry.clear();
        }
    }
    Ok(mappings)
}

impl Mapping {
    /// An entry begins as in `7f2a1000-7f2a3000 r-xp 00028000 fe:00 1234 /usr/lib/libc.so.6`.
    fn parse(entry: &str) -> Result<Mapping> {
        let heading = entry.lines().next().unwrap_or_default();
        let words: Vec<&str> = heading.split_whitespace().collect();
        let [addresses, access, offset, device, inode] =
            *words.first_chunk().context("a short heading")?;
        let (start, end) = addresses.split_once('-').context("no range of addresses")?;
        let (major, minor) = device.split_once(':').context("no device")?;
        let hex = |digits| u64::from_str_radix(digits, 16);
        Ok(Mapping {
            addresses: hex(start)?..hex(end)?,
            file: FileId { major: hex(major)?, minor: hex(minor)?, inode: inode.parse()? },
            offset: hex(offset)?,
            // The kernel shows memfd, System V and shared anonymous memory as deleted files.
            is_shared_memory: access.ends_with('s') && heading.ends_with("(deleted)"),
            page_size: bytes(entry, "KernelPageSize:")?,
            pss: bytes(entry, "Pss:")?,
        })
    }

    /// `smaps` says only how many pages are resident. Counting a page once, however many processes
    /// have it, takes knowing which they are.
    fn resident_pages(&self, pagemap: &File) -> Result<Vec<FilePage>> {
        let size = self.page_size;
        let count = (self.addresses.end - self.addresses.start) / size;
        let mut entries = vec![0; count as usize * PAGEMAP_ENTRY];
        pagemap.read_exact_at(&mut entries, self.addresses.start / size * PAGEMAP_ENTRY as u64)?;
        let mut pages = Vec::new();
        for (index, entry) in (0..).zip(entries.as_chunks::<PAGEMAP_ENTRY>().0) {
            if u64::from_ne_bytes(*entry) & RESIDENT_FILE_PAGE == RESIDENT_FILE_PAGE {
                pages.push(FilePage { file: self.file, offset: self.offset + index * size, size });
            }
        }
        Ok(pages)
    }
}

/// The figure of a line such as `Pss:   12 kB`, in bytes.
fn bytes(text: &str, label: &str) -> Result<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(label));
    let figure = line.with_context(|| format!("the kernel gives no {label:?}"))?;
    Ok(figure.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}
