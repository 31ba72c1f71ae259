//! Ordinary lines that have not been drawn. They follow the last line on the screen.

use memchr::{memchr_iter, memrchr_iter};

use super::MAX_LINE_BYTES;

/// No screen shows more than this, so lines that end further back cannot change.
const MAX_KEPT_BYTES: usize = 2 << 20;

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// Text, tabs and line feeds.
    bytes: Vec<u8>,
    /// How many lines are finished, and where the unfinished one begins.
    lines: usize,
    line_start: usize,
    /// How many of the bytes have been given.
    given: usize,
    /// Whether a carriage return has followed the text of the unfinished line.
    pub returned: bool,
}

impl Queue {
    #[inline(always)]
    pub fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
    }

    #[inline(always)]
    pub fn end_line(&mut self) {
        self.bytes.push(b'\n');
        self.lines += 1;
        self.line_start = self.bytes.len();
        self.returned = false;
    }

    #[inline(always)]
    pub fn is_line_empty(&self) -> bool {
        self.line_start == self.bytes.len()
    }

    pub fn unfinished(&self) -> &[u8] {
        &self.bytes[self.line_start..]
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn finished_len(&self) -> usize {
        self.line_start
    }

    /// The bytes that have been given, and the rest.
    pub fn parts(&self) -> (&[u8], &[u8]) {
        self.bytes.split_at(self.given)
    }

    /// How many bytes are due to leave, having scrolled off a screen of `rows` rows. They leave
    /// many lines at a time, so that small feeds do not each move the whole queue.
    pub fn due(&self, rows: usize) -> usize {
        if self.unfinished().len() > MAX_LINE_BYTES {
            return self.bytes.len();
        }
        if self.lines <= 2 * rows && self.line_start <= 2 * MAX_KEPT_BYTES {
            return 0;
        }
        let mut starts = memrchr_iter(b'\n', &self.bytes).map(|at| at + 1).enumerate();
        let first_kept =
            starts.find(|(kept, start)| *kept == rows || self.line_start - start > MAX_KEPT_BYTES);
        first_kept.map_or(0, |(_, start)| start)
    }

    /// Appends what has not been given of the first `len` bytes.
    pub fn give(&mut self, len: usize, text: &mut String) {
        let Some(bytes) = self.bytes.get(self.given..len) else { return };
        // This check is much faster than the one that `from_utf8_lossy` makes.
        match str::from_utf8(bytes) {
            Ok(valid) => text.push_str(valid),
            Err(_) => text.push_str(&String::from_utf8_lossy(bytes)),
        }
        self.given = len;
    }

    /// Drops the first `len` bytes.
    pub fn remove(&mut self, len: usize) {
        self.bytes.drain(..len);
        self.lines = memchr_iter(b'\n', &self.bytes).count();
        self.line_start = self.line_start.saturating_sub(len);
        self.given = self.given.saturating_sub(len);
        self.returned &= !self.is_line_empty();
    }
}
