//! The journal's files. Each is named for the offset of its first byte.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::sys::resource::{Resource, getrlimit};
use ptyhost_protocol::{Offset, Record};
use ptyhost_screen::Tape;

use super::Kept;
use crate::Folder;
use crate::files::private_file;

const PREFIX: &str = "output.";

/// One file of the journal.
#[derive(Debug)]
pub struct Segment {
    /// The offset of its first byte.
    pub start: Offset,
    /// The offset after its last byte.
    pub end: Offset,
    /// The open file, which stays readable if it is deleted. Where descriptors are scarce, an older
    /// segment has none, and is opened for each read.
    pub file: Option<File>,
    /// Where the file is.
    pub path: PathBuf,
}

/// How many of a journal's files a process keeps open.
pub fn open_segments() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft / 16).clamp(1, 64) as usize
}

/// A journal's files, oldest first. There may be gaps between them.
#[derive(Debug, Default)]
pub struct Segments(pub Vec<Segment>);

impl Folder {
    /// The file of the segment that begins at `start`.
    pub fn segment_path(&self, start: Offset) -> PathBuf {
        self.path().join(format!("{PREFIX}{:020}", start.0))
    }

    /// Begins a segment.
    pub fn create_segment(&self, start: Offset) -> io::Result<Segment> {
        let path = self.segment_path(start);
        let file = Some(private_file().truncate(true).open(&path)?);
        Ok(Segment { start, end: start, file, path })
    }

    /// Where its segments begin, in order.
    pub(crate) fn segment_starts(&self) -> io::Result<Vec<Offset>> {
        let mut starts = Vec::new();
        for entry in fs::read_dir(self.path())? {
            let name = entry?.file_name();
            let start = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
            if let Some(start) = start.and_then(Offset::stored) {
                starts.push(start);
            }
        }
        starts.sort_unstable();
        Ok(starts)
    }

    /// Brings a record up to the end of the journal, since it is not written for output alone.
    pub fn count_output(&self, record: &mut Record) {
        let written = self.segments(false).map(|segments| segments.end()).unwrap_or_default();
        record.output_bytes = record.output_bytes.max(written);
    }

    /// Opens the journal; with `writable`, for its server.
    pub fn segments(&self, writable: bool) -> io::Result<Segments> {
        let starts = self.segment_starts()?;
        let mut segments = Vec::new();
        let first_open = starts.len().saturating_sub(open_segments());
        for (index, start) in starts.into_iter().enumerate() {
            let path = self.segment_path(start);
            let opened = File::options().read(true).write(writable).open(&path);
            // A read-only disk still has the output so far.
            let file = match opened.or_else(|_| File::open(&path)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            let end = start + file.metadata()?.len() as usize;
            segments.push(Segment {
                start,
                end,
                file: (index >= first_open).then_some(file),
                path,
            });
        }
        Ok(Segments(segments))
    }
}

impl Segments {
    /// The offset after the last byte.
    pub fn end(&self) -> Offset {
        self.0.last().map_or(Offset(0), |segment| segment.end)
    }
}

impl Kept for Segments {
    fn kept_from(&self, offset: Offset) -> Option<Offset> {
        let has_more = |segment: &&Segment| offset.max(segment.start) < segment.end;
        self.0.iter().find(has_more).map(|segment| offset.max(segment.start))
    }
}

impl Tape for Segments {
    fn read_at(&self, offset: Offset, buf: &mut [u8]) -> usize {
        let holds = |segment: &&Segment| (segment.start..segment.end).contains(&offset);
        self.0.iter().rfind(holds).map_or(0, |segment| {
            let length = buf.len().min(segment.end.since(offset) as usize);
            let mut read =
                |file: &File| file.read_at(&mut buf[..length], offset.since(segment.start));
            match &segment.file {
                Some(file) => read(file),
                None => File::open(&segment.path).and_then(|file| read(&file)),
            }
            .unwrap_or(0)
        })
    }
}
