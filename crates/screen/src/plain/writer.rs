//! Writes what is new of each line.

use std::hash::{DefaultHasher, Hasher};

/// Set in the fingerprint of a line that was given without its newline.
const UNFINISHED: u32 = 1;

/// Stands for a line's text, less its trailing blanks. Never zero, which is a line not yet given.
pub(super) fn fingerprint(line: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    hasher.write(line.trim_end().as_bytes());
    (hasher.finish() as u32 & !UNFINISHED).max(UNFINISHED + 1)
}

#[derive(Debug, Default)]
pub(super) struct Writer {
    /// What the caller has yet to take.
    pub text: String,
    /// The last line written and its fingerprint, while that line has no newline.
    open: Option<(String, u32)>,
}

impl Writer {
    /// Writes what is new of `line`, whose fingerprint was `given`, and returns the one to keep.
    pub fn give(&mut self, line: &str, given: u32, finished: bool) -> u32 {
        let print = fingerprint(line);
        let open = self.open.as_ref().filter(|(_, open)| *open == given);
        let is_open = open.is_some();
        if let Some(rest) = open.and_then(|(start, _)| line.strip_prefix(start)) {
            self.text.push_str(rest);
        } else if print == given & !UNFINISHED || (line.is_empty() && (given != 0 || !finished)) {
            if is_open && !finished {
                return given;
            }
            if is_open {
                self.end_line();
            }
            return given & !UNFINISHED;
        } else {
            self.end_line();
            self.text.push_str(line);
        }
        if finished {
            self.text.push('\n');
            self.open = None;
            return print;
        }
        self.open = Some((line.to_owned(), print | UNFINISHED));
        print | UNFINISHED
    }

    /// Writes the start of a line that is too long to keep. The next line given is its rest.
    pub fn give_start(&mut self, start: &str, given: u32) {
        self.give(start, given, false);
        self.open = None;
    }

    /// Writes the newline of the last line, if it has none.
    pub fn end_line(&mut self) {
        if self.open.take().is_some() {
            self.text.push('\n');
        }
    }
}
