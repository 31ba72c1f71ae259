//! Output as plain text: what each line says once the program has finished with it.

use std::borrow::Cow;
use std::ops::Range;

use ptyhost_protocol::Size;

use crate::parse::csi::Csi;
use crate::parse::token::{BS, FF, Sequence, Sink, Tokenizer, VT};
use crate::parse::unicode::{Chars, is_continuation, width};

/// A line that grows past this is given out in pieces, and can no longer be overwritten.
const MAX_LINE_BYTES: usize = 1 << 20;
/// The furthest that one sequence moves the cursor.
const MAX_MOVE: usize = Size::MAX.cols as usize;

/// Turns raw output into plain text.
///
/// Sequences are removed. Those that move or erase within a line take effect, as do CR and BS, so a
/// progress bar leaves only its last state. Invalid UTF-8 becomes U+FFFD.
#[derive(Debug, Default)]
pub struct Plain {
    tokenizer: Tokenizer,
    line: Line,
}

impl Plain {
    /// Takes the next bytes of output and appends the lines that they finish.
    pub fn feed(&mut self, bytes: &[u8], text: &mut String) {
        for piece in bytes.chunks(MAX_LINE_BYTES / 16) {
            self.tokenizer.feed(piece, &mut self.line);
            if self.line.bytes.len() - self.line.start + self.line.after.len() > MAX_LINE_BYTES {
                self.line.finish(b"");
            }
            // Checking many lines at once is much faster than checking each.
            push_lossy(&self.line.bytes[..self.line.start], text);
            self.line.bytes.drain(..self.line.start);
            self.line.start = 0;
        }
    }

    /// The current line so far.
    pub fn unfinished(&self) -> Cow<'_, str> {
        match self.line.whole() {
            Cow::Borrowed(line) => String::from_utf8_lossy(line),
            Cow::Owned(line) => String::from_utf8_lossy(&line).into_owned().into(),
        }
    }

    /// Appends what has not yet been given of the current line. Later calls do not repeat it; if it
    /// is overwritten, the new text comes on a line of its own.
    pub fn flush(&mut self, text: &mut String) {
        let line = self.line.whole().into_owned();
        if !line.is_empty() {
            push_lossy(&unflushed_part(&self.line.flushed, &line), text);
            self.line.flushed = line;
        }
    }

    /// How many of the last bytes fed belong to an unfinished character or sequence.
    pub fn pending(&self) -> usize {
        usize::try_from(self.tokenizer.unfinished()).unwrap_or(usize::MAX)
    }
}

fn push_lossy(bytes: &[u8], text: &mut String) {
    match str::from_utf8(bytes) {
        Ok(valid) => text.push_str(valid),
        Err(_) => text.push_str(&String::from_utf8_lossy(bytes)),
    }
}

/// What remains to be given out of `line`, of which `flushed` has been: the rest of it, or all of
/// it on a new line if the flushed text has been overwritten.
fn unflushed_part(flushed: &[u8], line: &[u8]) -> Vec<u8> {
    match line.strip_prefix(flushed) {
        Some(rest) => rest.to_vec(),
        None if line.is_empty() => Vec::new(),
        None => [b"\n", line].concat(),
    }
}

/// The line being written, split at the cursor so that overwriting costs no more than appending.
#[derive(Debug, Default)]
struct Line {
    /// Finished lines, and from `start` on, this line up to the cursor.
    bytes: Vec<u8>,
    start: usize,
    /// The rest of this line, last byte first.
    after: Vec<u8>,
    /// A carriage return that has not been acted on, because a line feed usually follows.
    pending_return: bool,
    /// This line as it was last flushed.
    flushed: Vec<u8>,
}

impl Line {
    fn whole(&self) -> Cow<'_, [u8]> {
        let before = &self.bytes[self.start..];
        if self.after.is_empty() {
            return before.into();
        }
        before.iter().chain(self.after.iter().rev()).copied().collect()
    }

    #[inline]
    fn finish(&mut self, ending: &[u8]) {
        if !self.after.is_empty() {
            self.bytes.extend(self.after.drain(..).rev());
        }
        if !self.flushed.is_empty() {
            let line = self.bytes.split_off(self.start);
            let flushed = std::mem::take(&mut self.flushed);
            self.bytes.extend(unflushed_part(&flushed, &line));
        }
        self.bytes.extend_from_slice(ending);
        self.start = self.bytes.len();
        self.pending_return = false;
    }

    #[inline]
    fn apply_return(&mut self) {
        if self.pending_return {
            self.pending_return = false;
            self.after.extend(self.bytes.drain(self.start..).rev());
        }
    }

    /// Takes the character after the cursor, with its marks, and returns its width. If `keep`, the
    /// cursor moves past the character; otherwise the character is deleted.
    fn take_char(&mut self, keep: bool) -> Option<usize> {
        let mut taken_width = None;
        while !self.after.is_empty() {
            let mut bytes = [0; 4];
            let rest = self.after.iter().rev().skip(1).take(3);
            let len = 1 + rest.take_while(|byte| is_continuation(**byte)).count();
            for (slot, byte) in bytes.iter_mut().zip(self.after.iter().rev().take(len)) {
                *slot = *byte;
            }
            let width = text_width(&bytes[..len]);
            if width > 0 && taken_width.is_some() {
                break;
            }
            taken_width = taken_width.or(Some(width.max(1)));
            self.after.truncate(self.after.len() - len);
            if keep {
                self.bytes.extend_from_slice(&bytes[..len]);
            }
        }
        taken_width
    }

    /// Removes `count` cells after the cursor and returns how many there were.
    fn remove(&mut self, count: usize) -> usize {
        let mut removed = 0;
        while removed < count {
            let Some(width) = self.take_char(false) else { break };
            removed += width;
        }
        if removed > count {
            // Half of a wide character is left.
            self.after.push(b' ');
        }
        removed.min(count)
    }

    fn forward(&mut self, count: usize) {
        let mut moved = 0;
        while moved < count {
            let Some(width) = self.take_char(true) else { break };
            moved += width;
        }
        self.bytes.extend(std::iter::repeat_n(b' ', count.saturating_sub(moved)));
    }

    fn back(&mut self, count: usize) {
        let mut moved = 0;
        // Marks have no width, so `count` alone would not bound the work on a long run of them.
        for _ in 0..count * 16 {
            let line = &self.bytes[self.start..];
            if moved >= count || line.is_empty() {
                break;
            }
            let len = line.iter().rev().take(4).position(|b| !is_continuation(*b)).unwrap_or(0) + 1;
            moved += text_width(&line[line.len() - len..]);
            self.after.extend(self.bytes.drain(self.bytes.len() - len..).rev());
        }
    }

    /// EL 1. Spaces keep the text after the cursor in its columns, if there is any.
    fn erase_to_cursor(&mut self) {
        let removed = self.remove(1);
        if self.after.is_empty() {
            self.bytes.truncate(self.start);
            return;
        }
        let indent = text_width(&self.bytes[self.start..]).min(MAX_MOVE);
        self.bytes.truncate(self.start);
        self.bytes.resize(self.start + indent, b' ');
        self.after.resize(self.after.len() + removed, b' ');
    }

    fn edit(&mut self, csi: &Csi) {
        let count = csi.count(0).min(MAX_MOVE);
        if csi.last == b'G' {
            self.pending_return = true;
            if count == 1 {
                return;
            }
        }
        self.apply_return();
        match (csi.last, csi.param(0)) {
            (b'C', _) => self.forward(count),
            (b'D', _) => self.back(count),
            (b'G', _) => self.forward(count - 1),
            (b'P', _) => {
                self.remove(count);
            }
            (b'@', _) if !self.after.is_empty() => {
                self.after.resize(self.after.len() + count, b' ')
            }
            (b'K' | b'J', 0) => self.after.clear(),
            (b'K', 1) => self.erase_to_cursor(),
            (b'K', 2) => {
                self.after.clear();
                self.bytes.truncate(self.start);
            }
            _ => {}
        }
    }
}

/// The width of some text. What is not UTF-8 is shown as one character.
fn text_width(text: &[u8]) -> usize {
    Chars(text).map(width).reduce(|sum, width| sum + width).unwrap_or(text.len().min(1))
}

impl Sink for Line {
    #[inline(always)]
    fn text(&mut self, text: &[u8]) {
        self.apply_return();
        if !self.after.is_empty() {
            self.remove(text_width(text));
        }
        self.bytes.extend_from_slice(text);
    }

    #[inline(always)]
    fn control(&mut self, byte: u8, _: u64) {
        match byte {
            b'\r' => self.pending_return = true,
            b'\n' | VT | FF => self.finish(b"\n"),
            b'\t' => self.text(b"\t"),
            BS if !self.pending_return => self.back(1),
            _ => {}
        }
    }

    #[inline(always)]
    fn csi(&mut self, csi: &Csi, _: Range<u64>) {
        if let (0, 0, b'@'..=b'P') = csi.name() {
            self.edit(csi);
        }
    }

    fn sequence(&mut self, sequence: Sequence<'_>, _: Range<u64>) {
        if let Sequence::Esc(0, b'E') = sequence {
            self.finish(b"\n");
        }
    }
}
