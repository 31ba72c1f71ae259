//! The journal: a session's exact output, by offset.
//!
//! It is written to segment files. When that is not wanted or fails, it goes to the spill file
//! in memory, at the place of its offset. Either way a file's length is the only record of how
//! far it got, so a server that dies at any point leaves nothing to reconcile. The shared page
//! has a lower bound, so that offsets never go back when files are deleted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use nix::sys::resource::{Resource, getrlimit};
use ptyhost_protocol::{CHUNK, Offset};
use ptyhost_screen::Tape;
use ptyhost_store::{Folder, Kept, Segments, is_out_of_room, open_segments};
use ptyhost_system::os;

use super::overflow::Overflow;
use crate::shared::page::{Page, Word};

/// The journal is cut into this many segments, so it passes its limit by one at most.
const SEGMENTS: u64 = 16;
const MIN_SEGMENT: u64 = 4 << 10;
/// After a failed write, how much output goes to memory before the disk is tried again.
const RETRY_AFTER: usize = 256 << 10;

pub struct Journal {
    folder: Folder,
    page: Page,
    limit: u64,
    segment_size: u64,
    segments: Segments,
    spill: File,
    spill_end: Offset,
    overflow: Overflow,
    end: Offset,
    /// The disk is not tried before the output gets here.
    retry_at: Offset,
    /// Why the latest write to disk failed.
    failure: Option<String>,
    /// The latest bytes, which are nearly all that viewers and the model ever ask for.
    recent: Vec<u8>,
}

impl Journal {
    pub fn open(
        folder: &Folder,
        page: Page,
        spill: File,
        limit: u64,
        disk: bool,
    ) -> io::Result<Journal> {
        let segments =
            if disk { folder.segments(true).unwrap_or_default() } else { Segments::default() };
        let spill_end = Offset(spill.metadata()?.len());
        let end = segments.end().max(spill_end).max(page.offset(Word::Reached));
        let retry_at = if disk { end } else { Offset(u64::MAX) };
        let largest_file = getrlimit(Resource::RLIMIT_FSIZE)?.0;
        Ok(Journal {
            folder: folder.clone(),
            page,
            limit,
            segment_size: (limit / SEGMENTS).min(largest_file).max(MIN_SEGMENT),
            segments,
            spill,
            spill_end,
            overflow: Overflow::default(),
            end,
            retry_at,
            failure: None,
            recent: Vec::new(),
        })
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Why output is not going to disk, if it should be.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    fn recent_start(&self) -> Offset {
        self.end.back(self.recent.len() as u64)
    }

    /// Has `write` put up to `most` bytes at a place in a file, and gives how many it did. An
    /// error is the source's, or that of every file that could take them.
    pub fn append(
        &mut self,
        most: usize,
        write: impl Fn(&File, u64, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        self.recent.clear();
        if self.end >= self.retry_at {
            let mut written = self.append_to_disk(most, &write);
            // Only at the first failure, since the search for room reads every record.
            let has_just_filled =
                self.failure.is_none() && written.as_ref().is_err_and(is_out_of_room);
            let made_room = has_just_filled && self.folder.dir().make_room_for_output();
            if made_room {
                written = self.append_to_disk(most, &write);
            }
            match written {
                Err(error) if !is_read_failure(&error) => {
                    self.failure = Some(error.to_string());
                    self.retry_at = self.end + RETRY_AFTER;
                    // Each try on a full disk would otherwise leave a file and a descriptor.
                    if let Some(empty) = self.segments.0.pop_if(|last| last.start == last.end) {
                        let _ = fs::remove_file(empty.path);
                    }
                }
                Err(error) => return Err(error),
                Ok(written) => {
                    self.failure = None;
                    return Ok(written);
                }
            }
        }
        if !self.overflow.is_empty() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // What no file took would read as zeroes between the old bytes and the new.
        let has_hole = self.page.offset(Word::Unstored) > self.spill_end;
        if has_hole || self.page.offset(Word::SpillStart) >= self.spill_end {
            self.page.set(Word::SpillStart, self.end.0);
        }
        let written = write(&self.spill, self.end.0, most)?;
        self.end += written;
        self.spill_end = self.end;
        Ok(written)
    }

    fn append_to_disk(
        &mut self,
        most: usize,
        write: impl Fn(&File, u64, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let size = self.segment_size;
        let segments = &mut self.segments.0;
        if !segments.last().is_some_and(|last| {
            last.file.is_some() && last.end == self.end && last.end.since(last.start) < size
        }) {
            if let Some(oldest_open) = segments.len().checked_sub(open_segments()) {
                segments[oldest_open].file = None;
            }
            segments.push(self.folder.create_segment(self.end)?);
        }
        let last = segments.last_mut().expect("one was just made");
        let at = last.end.since(last.start);
        let written = write(
            last.file.as_ref().ok_or(io::ErrorKind::NotFound)?,
            at,
            most.min((size - at) as usize),
        )?;
        self.end += written;
        last.end = self.end;
        self.page.set(Word::Reached, self.end.0);
        Ok(written)
    }

    /// Reads back the bytes since `from`, which were just appended.
    pub fn read_back_recent(&mut self, from: Offset) {
        let mut recent = std::mem::take(&mut self.recent);
        recent.resize(self.end.since(from) as usize, 0);
        let mut filled = 0;
        while filled < recent.len() {
            match self.read_at(from + filled, &mut recent[filled..]) {
                0 => break,
                read => filled += read,
            }
        }
        self.recent = recent;
    }

    /// Appends bytes that no file would take.
    pub fn keep_unstored(&mut self, bytes: &[u8]) {
        self.overflow.push(self.end, bytes);
        self.end += bytes.len();
        self.page.set(Word::Unstored, self.end.0);
        self.page.set(Word::Reached, self.end.0);
    }

    /// Takes these for the latest bytes, which were just appended.
    pub fn set_recent(&mut self, bytes: &[u8]) {
        self.recent.clear();
        self.recent.extend_from_slice(bytes);
    }

    /// The latest batch, as `read_back_recent` or `set_recent` left it.
    pub fn recent(&self) -> &[u8] {
        &self.recent
    }

    pub fn free_buffer(&mut self) {
        self.recent = Vec::new();
    }

    /// Drops what is past the limit, but nothing from `needed` on.
    pub fn trim(&mut self, needed: Offset) {
        let keep = needed.min(self.end.back(self.limit));
        while self.segments.0.len() > 1 && self.segments.0[0].end <= keep {
            let _ = fs::remove_file(self.segments.0.remove(0).path);
        }
        self.overflow.drop_before(keep);
        let start = self.page.offset(Word::SpillStart);
        if start < self.spill_end && keep.since(start) > self.limit / SEGMENTS {
            self.page.set(Word::SpillStart, keep.0);
            os::punch_hole(&self.spill, 0, keep.0);
        }
    }

    /// Writes again the segments that someone has deleted, as far as they are open.
    pub fn restore(&mut self) -> io::Result<()> {
        self.segments.0.retain(|segment| segment.file.is_some() || segment.path.exists());
        for segment in self.segments.0.iter_mut().filter(|segment| !segment.path.exists()) {
            let copy = self.folder.create_segment(segment.start)?.file;
            if let (Some(old), Some(mut copy)) = (&mut segment.file, copy) {
                io::Seek::rewind(old)?;
                io::copy(old, &mut copy)?;
                *old = copy;
            }
        }
        Ok(())
    }

    /// Whether any segment has been deleted.
    pub fn is_damaged(&self) -> bool {
        self.segments.0.iter().any(|segment| !segment.path.exists())
    }

    /// Gives the disk what went to memory while it failed, as far as it takes that now.
    pub fn write_back(&self) -> io::Result<()> {
        let mut next = Offset(0);
        let mut buffer = vec![0; CHUNK];
        while let Some(start) = self.kept_from(next) {
            let on_disk = self.segments.0.iter().find(|segment| start < segment.end);
            if let Some(segment) = on_disk.filter(|segment| segment.start <= start) {
                next = segment.end;
                continue;
            }
            let until = on_disk.map_or(self.end, |segment| segment.start);
            let until = until.min(start + self.segment_size as usize);
            let mut file =
                self.folder.create_segment(start)?.file.ok_or(io::ErrorKind::NotFound)?;
            next = start;
            while let read @ 1.. =
                self.read_at(next, &mut buffer[..CHUNK.min(until.since(next) as usize)])
            {
                io::Write::write_all(&mut file, &buffer[..read])?;
                next += read;
            }
            next = next.max(start + 1);
        }
        Ok(())
    }
}

/// Nothing to read, or no splice here: trying another file would not help.
fn is_read_failure(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Unsupported)
}

impl Kept for Journal {
    fn kept_from(&self, offset: Offset) -> Option<Offset> {
        let spilled = offset.max(self.page.offset(Word::SpillStart));
        let recent = offset.max(self.recent_start());
        let in_memory = [(spilled, self.spill_end), (recent, self.end)];
        let in_memory = in_memory.into_iter().filter(|(at, end)| at < end).map(|(at, _)| at);
        let unstored = self.overflow.from(offset).map(|(at, _)| at);
        in_memory.chain(unstored).chain(self.segments.kept_from(offset)).min()
    }
}

impl Tape for Journal {
    fn read_at(&self, offset: Offset, buf: &mut [u8]) -> usize {
        let unstored = self.overflow.from(offset).filter(|&(at, _)| at == offset);
        let held = if offset >= self.recent_start() {
            Some(self.recent.get(offset.since(self.recent_start()) as usize..).unwrap_or(&[]))
        } else {
            unstored.map(|(_, bytes)| bytes)
        };
        if let Some(held) = held {
            let length = buf.len().min(held.len());
            buf[..length].copy_from_slice(&held[..length]);
            return length;
        }
        let on_disk = self.segments.kept_from(offset);
        if on_disk == Some(offset) {
            return self.segments.read_at(offset, buf);
        }
        if offset < self.page.offset(Word::SpillStart) {
            return 0;
        }
        // The spill file has a hole wherever a segment has the bytes.
        let end = on_disk.unwrap_or(self.spill_end).min(self.spill_end);
        let length = buf.len().min(end.since(offset) as usize);
        self.spill.read_at(&mut buf[..length], offset.0).unwrap_or(0)
    }
}
