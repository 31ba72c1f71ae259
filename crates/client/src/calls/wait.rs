//! Waiting for a session's end, or for a condition, with no sleep and no race.

use std::time::Duration;

use ptyhost_protocol::*;
use ptyhost_screen::Plain;
use regex::Regex;
use serde::Serialize;

use super::list::status;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent};
use crate::machine::Address;
use crate::streams::reader::{ReadEvent, Reader};
use crate::wire::unexpected;
use crate::{Error, Result};

/// How much of a very long line is searched again with its next part, which is the longest match
/// that is sure to be found in such a line.
const OVERLAP: usize = 64 << 10;
/// The shortest timeout in effect, so that the host can say whether a condition holds already.
const FIRST_LOOK: Duration = Duration::from_millis(20);
/// The least time that a search gets for the output that was there when it began.
const FIRST_SEARCH: Duration = Duration::from_secs(1);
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
}

/// What to wait for. The first to hold wins; with none, the program's end.
#[derive(Clone, Debug, Default)]
pub struct Wait {
    /// A line of the output as plain text matches. The unfinished line counts, and so does echo.
    pub pattern: Option<Pattern>,
    /// Where the pattern's search begins; at the latest input, else the start, if `None`.
    pub from: Option<Offset>,
    /// What the host checks.
    pub conditions: Conditions,
    /// Give up after this long. That never stops the job.
    pub timeout: Option<Duration>,
}

impl Wait {
    /// A wait for a line that matches this regular expression, which is compiled as by [`Pattern::new`].
    pub fn matching(regex: &str) -> Result<Wait> {
        Ok(Wait::default().pattern(Pattern::new(regex)?))
    }

    /// Ends when a line matches.
    pub fn pattern(mut self, pattern: Pattern) -> Self {
        self.pattern = Some(pattern);
        self
    }

    /// Begins the pattern's search at this offset.
    pub fn from(mut self, offset: Offset) -> Self {
        self.from = Some(offset);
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

    /// The timeout, but no less than `least`.
    fn time_limit(&self, least: Duration) -> Duration {
        self.timeout.map_or(Duration::MAX, |timeout| timeout.max(least))
    }
}

/// How a wait ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Waited {
    /// What held.
    pub reason: WaitReason,
    /// The text that matched the pattern.
    #[serde(rename = "match")]
    pub matched: Option<String>,
    /// Where to read or wait from next: after the matching line, else at the end of the output.
    pub next: Offset,
    /// How the program ended, if it did and that is known.
    pub exit: Option<Box<Exit>>,
    /// Output that the pattern could not be searched for in, since it was no longer kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

impl Waited {
    fn new(reason: WaitReason, next: Offset) -> Waited {
        Waited { reason, matched: None, next, exit: None, gap: None }
    }
}

/// How far a search has come, which outlasts its timeout.
#[derive(Default)]
struct Progress {
    next: Option<Offset>,
    gap: Option<Gap>,
}

/// Searches output a line at a time, in bounded memory.
struct Search<'a> {
    regex: &'a Regex,
    plain: Plain,
    /// The current line, or the end of a very long one.
    line: String,
    /// Where in `line` a match may begin: 0, unless its start was dropped.
    start: usize,
    /// The end of what has been searched.
    place: Offset,
}

impl<'a> Search<'a> {
    fn new(regex: &'a Regex, place: Offset) -> Search<'a> {
        Search { regex, plain: Plain::default(), line: String::new(), start: 0, place }
    }

    fn find(&self, lines: &str) -> Option<String> {
        let starts = std::iter::once(self.start).chain(std::iter::repeat(0));
        let mut lines = lines.lines().zip(starts);
        let found = lines.find_map(|(line, start)| self.regex.find_at(line, start))?.as_str();
        Some(found[..found.floor_char_boundary(MAX_MATCH)].to_owned())
    }

    fn take(&mut self, bytes: &[u8]) -> Option<String> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let before = self.line.len();
            self.plain.feed(part, &mut self.line);
            self.place += part.len();
            if self.line.len() == before {
                continue;
            }
            if let Some(found) = self.find(&self.line) {
                return Some(found);
            }
            let finished = self.line.ends_with('\n');
            let keep = if finished { 0 } else { OVERLAP };
            self.line.drain(..self.line.floor_char_boundary(self.line.len().saturating_sub(keep)));
            // The first character that is kept stays as context, so that `^` does not match there.
            self.start = self.line.ceil_char_boundary(1);
        }
        self.find(&format!("{}{}", self.line, self.plain.unfinished()))
    }

    fn cursor(&self) -> Offset {
        self.place.back(self.plain.pending() as u64)
    }
}

pub async fn wait(address: &Address, wait: Wait) -> Result<Waited> {
    let mut progress = Progress::default();
    let waiting = async {
        match &wait.pattern {
            Some(Pattern(regex)) => search(address, regex, &wait, &mut progress).await,
            None => await_conditions(address, wait.conditions).await,
        }
    };
    let least = if wait.pattern.is_some() { FIRST_SEARCH } else { FIRST_LOOK };
    let waited = match tokio::time::timeout(wait.time_limit(least), waiting).await {
        Ok(waited) => waited?,
        Err(_) => {
            let next = place_after_timeout(address, &wait, &progress).await?;
            Waited::new(WaitReason::Timeout, next)
        }
    };
    Ok(Waited { gap: progress.gap, ..waited })
}

async fn place_after_timeout(
    address: &Address,
    wait: &Wait,
    progress: &Progress,
) -> Result<Offset> {
    let place = match wait.pattern {
        // The end of the output would skip what has not been searched.
        Some(_) => progress.next.or(wait.from),
        None => status(address).await.ok().map(|status| status.output_bytes),
    };
    place.ok_or_else(|| {
        let message = format!("timed out before the host of session {} answered", address.id);
        ErrorCode::TimedOut.because(message)
    })
}

async fn await_conditions(address: &Address, conditions: Conditions) -> Result<Waited> {
    let mut link = Link::new(address.clone(), Deadlines::USUAL);
    let mut exit = None;
    loop {
        match link.next().await? {
            LinkEvent::Connected => link.send(Request::Await(conditions))?,
            LinkEvent::Event(Event::Exit(end)) => exit = Some(end),
            LinkEvent::Event(Event::Awaited(Awaited { reason, offset })) => {
                link.finish();
                return Ok(Waited { exit, ..Waited::new(reason, offset) });
            }
            LinkEvent::Event(other) => return Err(unexpected(other)),
            LinkEvent::Disconnected | LinkEvent::Liveness(_) => {}
        }
    }
}

async fn search(
    address: &Address,
    regex: &Regex,
    wait: &Wait,
    progress: &mut Progress,
) -> Result<Waited> {
    let from = wait.from.map_or(ReadFrom::LatestInput, ReadFrom::Offset);
    let options = ReadOptions::default().from(from).follow().lossless();
    let mut reader = Reader::new(address.clone(), options, Claimed::Search);
    let mut search = Search::new(regex, Offset(0));
    let has_conditions = wait.conditions != Conditions::default();
    let mut conditions = std::pin::pin!(await_conditions(address, wait.conditions));
    let mut condition_met: Option<Waited> = None;
    let mut timeout = std::pin::pin!(tokio::time::sleep(wait.time_limit(FIRST_LOOK)));
    // The end of the output when the search began. The timeout waits for the search to get there.
    let mut backlog_end = None;
    loop {
        // A condition ends the wait only once the output before it has been searched, because a
        // match in that output came first.
        if let Some(waited) = &condition_met
            && progress.next.is_some()
            && search.place >= waited.next
        {
            return Ok(waited.clone());
        }
        let event = tokio::select! {
            event = reader.next() => event?,
            waited = &mut conditions, if has_conditions && condition_met.is_none() => {
                condition_met = Some(waited?);
                continue;
            }
            () = &mut timeout, if backlog_end.is_some_and(|end| search.place >= end) => {
                return Ok(Waited::new(WaitReason::Timeout, search.cursor()));
            }
        };
        match event.unwrap_or(ReadEvent::End(None)) {
            ReadEvent::Began(extent) => {
                // An ended session's exit is on its way, and is a better answer than a timeout.
                backlog_end = (extent.state == State::Running).then_some(extent.end);
                search = Search::new(regex, extent.from);
            }
            ReadEvent::Gap(gap) => {
                progress.gap = Some(Gap { from: progress.gap.unwrap_or(gap).from, ..gap });
                search = Search::new(regex, gap.to);
            }
            ReadEvent::Output(output) => {
                let matched = search.take(&output.data);
                if matched.is_some() {
                    return Ok(Waited {
                        matched,
                        ..Waited::new(WaitReason::Match, search.cursor())
                    });
                }
            }
            ReadEvent::End(exit) => {
                return Ok(Waited { exit, ..Waited::new(WaitReason::Exit, search.place) });
            }
            ReadEvent::Liveness(_) => continue,
        }
        progress.next = Some(search.cursor());
    }
}
