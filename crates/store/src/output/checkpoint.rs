//! A checkpoint: a repaint, the offset that it stands for, and the history behind it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ptyhost_protocol::{Offset, Size};
use ptyhost_screen::Checkpoint;

use crate::Folder;

const MAGIC: &[u8; 8] = b"ptyckpt\x01";
/// The magic, then five little-endian `u64`s: offset, columns, rows and the two lengths.
const HEADER: usize = 48;

/// A checkpoint in a file. Its parts are read only when they are needed.
#[derive(Debug)]
pub struct StoredCheckpoint {
    /// The screen shows the output before this offset.
    pub offset: Offset,
    /// The screen's size.
    pub size: Size,
    file: File,
    state_at: u64,
    state_length: u64,
    history_length: u64,
}

impl StoredCheckpoint {
    /// What goes before a checkpoint's state and history.
    pub fn header(offset: Offset, size: Size, checkpoint: &Checkpoint) -> Vec<u8> {
        let lengths = [&checkpoint.state, &checkpoint.history].map(|part| part.len() as u64);
        let words = [offset.0, size.cols.into(), size.rows.into(), lengths[0], lengths[1]];
        MAGIC.iter().copied().chain(words.into_iter().flat_map(u64::to_le_bytes)).collect()
    }

    /// The checkpoint that begins at `start` in `file`, unless it is damaged.
    pub fn open(file: File, start: u64) -> Option<StoredCheckpoint> {
        let mut header = [0; HEADER];
        file.read_exact_at(&mut header, start).ok()?;
        let words = header.strip_prefix(MAGIC)?.as_chunks().0;
        let [offset, cols, rows, state_length, history_length] =
            std::array::from_fn(|index| u64::from_le_bytes(words[index]));
        let size = Size { cols: cols.try_into().ok()?, rows: rows.try_into().ok()? }.usable()?;
        let state_at = start + HEADER as u64;
        let end = state_at.checked_add(state_length)?.checked_add(history_length)?;
        let whole = end <= file.metadata().ok()?.len();
        let offset = Offset::stored(offset)?;
        whole.then_some(StoredCheckpoint {
            offset,
            size,
            file,
            state_at,
            state_length,
            history_length,
        })
    }

    fn read(&self, at: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, at).map(|()| bytes).unwrap_or_default()
    }

    /// The repaint.
    pub fn state(&self) -> Vec<u8> {
        self.read(self.state_at, self.state_length)
    }

    /// The history.
    pub fn history(&self) -> Vec<u8> {
        self.read(self.state_at + self.state_length, self.history_length)
    }
}

impl Folder {
    /// The checkpoint's file.
    pub fn checkpoint_path(&self) -> PathBuf {
        self.path().join("checkpoint")
    }

    /// The checkpoint, unless there is none or it is damaged.
    pub fn checkpoint(&self) -> Option<StoredCheckpoint> {
        StoredCheckpoint::open(File::open(self.checkpoint_path()).ok()?, 0)
    }

    /// Replaces the checkpoint with these parts, in one step.
    pub fn write_checkpoint(&self, parts: &[&[u8]]) -> io::Result<File> {
        self.replace(&self.checkpoint_path(), parts, false)
    }
}
