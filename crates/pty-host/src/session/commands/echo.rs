//! A command's text where bash cannot vouch for it, because the line did not enter its history.

use std::collections::VecDeque;
use std::ops::Range;

use ptyhost_protocol::{MAX_TEXT, Offset, Record};
use ptyhost_screen::Plain;
use ptyhost_store::read_output;

use crate::session::output::Journal;
use crate::session::state::clip;

/// How many lines may be typed ahead and still be known.
const MAX_LINES: usize = 16;
/// How much of the output before a command is searched for its echo.
const MAX_ECHO: u64 = 32 << 10;
const PASTE_BRACKETS: [&str; 2] = ["\x1b[200~", "\x1b[201~"];

/// The latest lines that were typed. They are never saved, and one is used only if it was echoed.
#[derive(Default)]
pub struct TypedLines {
    finished: VecDeque<Vec<u8>>,
    current: Vec<u8>,
}

impl TypedLines {
    pub fn add(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if matches!(byte, b'\r' | b'\n') {
                self.finished.truncate(MAX_LINES - 1);
                self.finished.push_front(std::mem::take(&mut self.current));
            } else if self.current.len() < MAX_TEXT {
                self.current.push(byte);
            }
        }
    }

    /// The longest of these lines, and of the shell's `guess`, that the output in `place` ends with.
    pub fn echoed(
        &self,
        guess: &str,
        place: Range<Offset>,
        journal: &Journal,
        record: &Record,
    ) -> Option<String> {
        let mut plain = Plain::new(record.size(), true);
        let mut echo = String::new();
        let mut at = place.start.max(place.end.back(MAX_ECHO));
        while at < place.end {
            let output = read_output(journal, at, place.end);
            at = Some(output.end()).filter(|&end| end > at)?;
            plain.feed(&output.data, &mut echo);
        }
        plain.flush(&mut echo);
        let unbracketed = |line: &Vec<u8>| {
            let line = String::from_utf8_lossy(line).into_owned();
            PASTE_BRACKETS.iter().fold(line, |line, bracket| line.replace(bracket, ""))
        };
        let is_echoed = |line: &String| {
            let before =
                echo.trim_end().strip_suffix(line.trim()).filter(|_| !line.trim().is_empty());
            before.is_some_and(|before| !before.ends_with(char::is_alphanumeric))
        };
        let lines = self.finished.iter().map(unbracketed).chain([guess.to_owned()]);
        lines.filter(is_echoed).max_by_key(|line| line.trim().len()).map(|line| clip(&line))
    }
}
