//! The event log: JSON lines, once in the session's folder and once in a log that all share.
//!
//! The shared log gives every entry a cursor, so that a watcher can resume. It takes no lock,
//! since a frozen writer would then stop all others: the kernel orders appends, and an entry
//! that lands past its file's limit is void and is written again in the next file.

mod erasure;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use ptyhost_protocol::{Entry, Happening, LogCursor, Name};
use ptyhost_system::wall_clock;

use crate::files::private_file;
use crate::{Folder, StateDir};

/// Where a file of the shared log ends.
const FILE_BYTES: u64 = 4 << 20;
/// How many of those files are kept.
const FILES: u64 = 8;
/// The size at which a session's own log begins again. One older file is kept.
const SESSION_BYTES: u64 = 1 << 20;

/// The log that all sessions of a state directory share.
#[derive(Clone, Debug)]
pub struct EventLog {
    folder: PathBuf,
}

/// A line feed on both sides, so that a write torn by a full disk spoils only itself.
fn line(entry: &Entry) -> io::Result<Vec<u8>> {
    Ok([b"\n", &serde_json::to_vec(entry)?[..], b"\n"].concat())
}

/// The entries on the whole lines of `bytes`, each with the place where its line begins.
fn parse_entries(bytes: &[u8]) -> impl Iterator<Item = (u64, Entry)> {
    let mut next = 0;
    bytes.split_inclusive(|&byte| byte == b'\n').filter_map(move |line| {
        let start = next;
        next += line.len() as u64;
        Some((start, serde_json::from_slice(line.strip_suffix(b"\n")?).ok()?))
    })
}

impl StateDir {
    /// Its shared event log.
    pub fn event_log(&self) -> EventLog {
        EventLog { folder: self.events() }
    }
}

impl EventLog {
    /// The folder to watch for new entries.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    fn file(&self, number: u64) -> PathBuf {
        self.folder.join(number.to_string())
    }

    fn numbers(&self) -> Vec<u64> {
        let names = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let numbers = names.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        let mut numbers: Vec<u64> = numbers.map(u64::from).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Adds an entry, and gives its cursor: the place of its line's first byte in the whole log.
    pub fn append(&self, entry: &Entry) -> io::Result<LogCursor> {
        let line = line(entry)?;
        let mut number = self.numbers().pop().unwrap_or(0);
        loop {
            let mut file = private_file().append(true).open(self.file(number))?;
            if file.write(&line)? < line.len() {
                return Err(io::ErrorKind::StorageFull.into());
            }
            let start = file.stream_position()? - line.len() as u64 + 1;
            if start < FILE_BYTES {
                return Ok(LogCursor(number * FILE_BYTES + start));
            }
            number += 1;
            if let Some(oldest) = number.checked_sub(FILES) {
                let _ = fs::remove_file(self.file(oldest));
            }
        }
    }

    /// A cursor that every later entry is after.
    pub fn end(&self) -> LogCursor {
        let Some(number) = self.numbers().pop() else { return LogCursor(0) };
        let length = fs::metadata(self.file(number)).map_or(0, |file| file.len());
        LogCursor(number * FILE_BYTES + length.min(FILE_BYTES - 1))
    }

    /// The next entries after `after`: those of one file at most. A [`Happening::Gap`] stands
    /// for entries that are no longer kept, or for a log that was deleted and began again.
    pub fn read(&self, after: LogCursor) -> io::Result<Vec<Entry>> {
        let gap = |cursor| {
            let mut gap = Entry::new(wall_clock(), Happening::Gap);
            gap.cursor = cursor;
            Ok(vec![gap])
        };
        let numbers = self.numbers();
        let first = LogCursor(numbers.first().map_or(0, |number| number * FILE_BYTES));
        if after < first || after > self.end() {
            return gap(first);
        }
        for number in numbers.into_iter().filter(|&number| number >= after.0 / FILE_BYTES) {
            let base = number * FILE_BYTES;
            let from = after.0.saturating_sub(base);
            let mut file = match File::open(self.file(number)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return gap(LogCursor(base + FILE_BYTES));
                }
                file => file?,
            };
            file.seek(SeekFrom::Start(from))?;
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            let mut entries = Vec::new();
            for (start, mut entry) in parse_entries(&bytes) {
                // The line at `from` is the entry that `after` names, or the end of an earlier one.
                if start > 0 && from + start < FILE_BYTES {
                    entry.cursor = LogCursor(base + from + start);
                    entries.push(entry);
                }
            }
            if !entries.is_empty() {
                return Ok(entries);
            }
        }
        Ok(Vec::new())
    }
}

impl Folder {
    fn log_paths(&self) -> [PathBuf; 2] {
        [self.path().join("events.old"), self.path().join("events")]
    }

    /// An entry about this session, now.
    pub fn entry(&self, name: Option<&Name>, what: Happening) -> Entry {
        let mut entry = Entry::new(wall_clock(), what);
        entry.session = Some(self.id().clone());
        entry.name = name.cloned();
        entry
    }

    /// Adds an entry to both logs.
    pub fn log(&self, mut entry: Entry) -> io::Result<()> {
        let shared = self.dir().event_log().append(&entry);
        entry.cursor = shared.as_ref().copied().unwrap_or_default();
        let [old, current] = self.log_paths();
        let mut file = private_file().append(true).open(&current)?;
        file.write_all(&line(&entry)?)?;
        if file.stream_position()? > SESSION_BYTES {
            fs::rename(current, old)?;
        }
        Ok(())
    }

    /// The session's entries, oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        let bytes = self.log_paths().map(|path| fs::read(path).unwrap_or_default()).concat();
        parse_entries(&bytes).map(|(_, entry)| entry).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(log: &EventLog, mut after: LogCursor) -> Vec<Entry> {
        let mut all = Vec::new();
        while let entries = log.read(after).unwrap()
            && let Some(last) = entries.last()
        {
            after = last.cursor;
            all.extend(entries);
        }
        all
    }

    #[test]
    fn racing_writers_lose_and_double_nothing_across_files() {
        let root = tempfile::tempdir().unwrap();
        let dir = StateDir::at(root.path()).unwrap();
        dir.prepare().unwrap();
        let (log, folder) = (dir.event_log(), dir.folder(&"0123456789ab".parse().unwrap()));
        let write = |count: usize| -> Vec<LogCursor> {
            let entry = folder.entry(None, Happening::Loss { message: "x".repeat(20_000) });
            (0..count).map(|_| log.append(&entry).unwrap()).collect()
        };
        let mut written = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| write(150))).map(|one| one.join().unwrap()).concat()
        });
        written.sort();
        let cursors = |entries: Vec<Entry>| entries.iter().map(|e| e.cursor).collect::<Vec<_>>();
        assert_eq!(cursors(read_all(&log, LogCursor(0))), written);
        assert_eq!(cursors(read_all(&log, written[299])), written[300..]);
        assert_eq!(read_all(&log, log.end()), []);

        write(1500);
        assert_eq!(log.read(written[0]).unwrap()[0].what, Happening::Gap);
    }
}
