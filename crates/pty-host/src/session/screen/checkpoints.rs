//! Where a session's checkpoint is kept: on disk or, if that is not wanted or fails, in memory.

use std::fs::File;

use ptyhost_store::StoredCheckpoint;

use crate::session::state::State;
use crate::shared::blob::Blob;
use crate::shared::page::Word;

/// It holds the memory file.
pub struct Checkpoints(pub File);

impl Checkpoints {
    fn blob(&self, state: &State) -> Blob<'_> {
        Blob { file: &self.0, page: state.page(), word: Word::CheckpointBlob }
    }

    fn in_memory(&self, start: u64) -> Option<StoredCheckpoint> {
        StoredCheckpoint::open(self.0.try_clone().ok()?, start)
    }

    pub fn read(&self, state: &State) -> Option<StoredCheckpoint> {
        match self.blob(state).place() {
            Some((start, _)) => self.in_memory(start),
            None => state.folder().checkpoint(),
        }
    }

    /// Replaces the checkpoint with these parts; `None` if no file takes them.
    pub fn write(&self, parts: &[&[u8]], state: &State) -> Option<StoredCheckpoint> {
        if !state.live().no_record
            && let Ok(file) = state.folder().write_checkpoint(parts)
        {
            self.blob(state).clear();
            return StoredCheckpoint::open(file, 0);
        }
        self.in_memory(self.blob(state).write(parts).ok()?)
    }
}
