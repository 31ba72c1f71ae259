//! A value in a memory file, which a process that dies at any moment leaves whole.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use ptyhost_system::os;

use super::page::{Page, Word};

/// Bytes in a memory file that are replaced in one step: the new ones are written beside the
/// old, and then one word says where they are.
pub struct Blob<'a> {
    pub file: &'a File,
    pub page: Page,
    pub word: Word,
}

impl Blob<'_> {
    /// The start and the length of the current bytes.
    pub fn place(&self) -> Option<(u64, u64)> {
        let word = self.page.get(self.word);
        (word != 0).then_some((word >> 32, word & 0xffff_ffff))
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let (start, length) = self.place().ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, start).map(|()| bytes)
    }

    /// Replaces the bytes with these parts, and gives their start.
    pub fn write(&self, parts: &[&[u8]]) -> io::Result<u64> {
        let length: u64 = parts.iter().map(|part| part.len() as u64).sum();
        let (old_start, old_length) = self.place().unwrap_or_default();
        let start = if length <= old_start { 0 } else { old_start + old_length };
        let mut at = start;
        for part in parts {
            self.file.write_all_at(part, at)?;
            at += part.len() as u64;
        }
        self.page.set(self.word, start << 32 | length);
        if old_length > 64 << 10 {
            os::punch_hole(self.file, old_start, old_length);
        }
        Ok(start)
    }

    pub fn clear(&self) {
        if self.place().is_some() {
            self.page.set(self.word, 0);
            let _ = self.file.set_len(0);
        }
    }
}
