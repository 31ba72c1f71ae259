//! What to wait for.

use std::time::Duration;

use ptyhost_protocol::{Conditions, ReadFrom};
use regex::Regex;

use crate::{Error, Result};

/// How many bytes of text a wait gives, unless it is told otherwise.
pub const DEFAULT_TEXT: u64 = 16 << 10;
/// The most bytes of a match that are reported.
const MAX_MATCH: usize = 4096;

/// A regular expression for one line of plain text.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    /// Compiles it, in the syntax of the `regex` crate.
    pub fn new(text: &str) -> Result<Pattern> {
        Regex::new(text).map(Pattern).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::usage(format!("the regex {text:?} is bad: {cause}"))
        })
    }

    /// The expression as it was given.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The first match that begins at `start` or later.
    pub(super) fn find(&self, line: &str, start: usize) -> Option<String> {
        let found = self.0.find_at(line, start)?.as_str();
        Some(found[..found.floor_char_boundary(MAX_MATCH)].to_owned())
    }

    /// A row has lost its trailing blanks, and a prompt's pattern often ends in one.
    pub(super) fn find_in_row(&self, row: &str) -> Option<String> {
        self.find(row, 0).or_else(|| self.find(&format!("{row} "), 0))
    }
}

/// What to wait for. The first to hold wins; with none, the program's end.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    /// A line of the output as plain text matches one of these. The unfinished line counts, and so
    /// does echo.
    pub patterns: Vec<Pattern>,
    /// A line of the screen matches.
    pub screen: Option<Pattern>,
    /// Where the search and the text begin; at the latest input, else the start, if `None`.
    pub from: Option<ReadFrom>,
    /// What the host checks.
    pub conditions: Conditions,
    /// Give up after this long. That never stops the job.
    pub timeout: Option<Duration>,
    /// The most bytes of text to give; [`DEFAULT_TEXT`] if `None`. With zero, none is fetched.
    pub max_text: Option<u64>,
}

impl Wait {
    /// A wait for a line that matches this regular expression, which is compiled as by [`Pattern::new`].
    pub fn matching(regex: &str) -> Result<Wait> {
        Ok(Wait::default().pattern(Pattern::new(regex)?))
    }

    /// Ends when a line matches this, or an earlier pattern.
    pub fn pattern(mut self, pattern: Pattern) -> Self {
        self.patterns.push(pattern);
        self
    }

    /// Ends when a line of the screen matches.
    pub fn screen(mut self, pattern: Pattern) -> Self {
        self.screen = Some(pattern);
        self
    }

    /// Begins the search and the text here: at an offset, or with `ReadFrom::Last(0)` now.
    pub fn from(mut self, from: impl Into<ReadFrom>) -> Self {
        self.from = Some(from.into());
        self
    }

    /// Ends when one of these holds.
    pub fn conditions(mut self, conditions: Conditions) -> Self {
        self.conditions = conditions;
        self
    }

    /// Gives up after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Cuts longer text in its middle.
    pub fn max_text(mut self, bytes: u64) -> Self {
        self.max_text = Some(bytes);
        self
    }

    /// Whether it is for anything but the program's end.
    pub fn has_conditions(&self) -> bool {
        !self.patterns.is_empty()
            || self.screen.is_some()
            || self.conditions != Conditions::default()
    }

    /// The timeout, but no less than `least`.
    pub(super) fn time_limit(&self, least: Duration) -> Duration {
        self.timeout.map_or(Duration::MAX, |timeout| timeout.max(least))
    }
}
