//! The journal's files. Each is named for the offset of its first byte.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ptyhost_protocol::Offset;
use ptyhost_screen::Tape;

use super::{Folder, Kept, private_file};

const PREFIX: &str = "output.";

/// One file of the journal.
#[derive(Debug)]
pub struct Segment {
    /// The offset of its first byte.
    pub start: Offset,
    /// The offset after its last byte.
    pub end: Offset,
    /// The open file, which stays readable if it is deleted.
    pub file: File,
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
        let file = private_file().truncate(true).open(self.segment_path(start))?;
        Ok(Segment { start, end: start, file })
    }

    /// Opens the journal; with `writable`, for its server.
    pub fn segments(&self, writable: bool) -> io::Result<Segments> {
        let mut segments = Vec::new();
        for entry in fs::read_dir(self.path())? {
            let name = entry?.file_name();
            let start = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
            let Some(start) = start.and_then(Offset::stored) else { continue };
            let path = self.segment_path(start);
            let opened = File::options().read(true).write(writable).open(&path);
            // A read-only disk still has the output so far.
            let file = match opened.or_else(|_| File::open(&path)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            segments.push(Segment { start, end: start + file.metadata()?.len() as usize, file });
        }
        segments.sort_by_key(|segment| segment.start);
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
            segment.file.read_at(&mut buf[..length], offset.since(segment.start)).unwrap_or(0)
        })
    }
}
