//! Waiting for a session's end, or for a condition, with no sleep and no race.

use std::time::Duration;

use ptyhost_protocol::*;
use ptyhost_screen::Plain;
use regex::Regex;
use serde::Serialize;

use crate::link::{Heard, Link};
use crate::liveness::Patience;
use crate::wire::unexpected;
use crate::{Error, ReadEvent, Result, Session};

/// How much of a very long line is searched again with its next part, which is the longest match
/// that is sure to be found in such a line.
const OVERLAP: usize = 64 << 10;
/// How long the shortest timeouts leave the host to say what holds already, and a search to get
/// through the output that was there when it began.
const FIRST_LOOK: Duration = Duration::from_millis(20);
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

/// How a wait ended.
#[derive(Clone, Debug, Serialize)]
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
struct Searched {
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

impl Search<'_> {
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

impl Session {
    /// Waits. It carries on across a repair, a stuck server and a dropped link. A timeout and the
    /// program's end are results, not errors, unless the host never said where its output stands.
    pub async fn wait(&self, wait: Wait) -> Result<Waited> {
        let mut searched = Searched::default();
        let waiting = async {
            match &wait.pattern {
                Some(Pattern(regex)) => self.search(regex, &wait, &mut searched).await,
                None => self.await_conditions(wait.conditions).await,
            }
        };
        let least = if wait.pattern.is_some() { FIRST_SEARCH } else { FIRST_LOOK };
        let timeout = wait.timeout.map_or(Duration::MAX, |timeout| timeout.max(least));
        let waited = match tokio::time::timeout(timeout, waiting).await {
            Ok(waited) => waited?,
            Err(_) => Waited::new(WaitReason::Timeout, self.place_after(&wait, &searched).await?),
        };
        Ok(Waited { gap: searched.gap, ..waited })
    }

    /// Where to go on from after a timeout.
    async fn place_after(&self, wait: &Wait, searched: &Searched) -> Result<Offset> {
        let unknown = || {
            let id = self.id();
            ErrorCode::TimedOut
                .because(format!("timed out before the host of session {id} answered"))
        };
        match wait.pattern {
            // The end of the output would skip what has not been searched.
            Some(_) => searched.next.or(wait.from).ok_or_else(unknown),
            None => self.status().await.map(|status| status.output_bytes).map_err(|_| unknown()),
        }
    }

    async fn await_conditions(&self, conditions: Conditions) -> Result<Waited> {
        let (mut link, mut exit) = (Link::new(self, Patience::USUAL), None);
        loop {
            match link.next().await? {
                Heard::Connected => link.send(Request::Await(conditions))?,
                Heard::Event(Event::Exit(end)) => exit = Some(end),
                Heard::Event(Event::Awaited(Awaited { reason, offset })) => {
                    link.finish();
                    return Ok(Waited { exit, ..Waited::new(reason, offset) });
                }
                Heard::Event(other) => return Err(unexpected(other)),
                Heard::Disconnected | Heard::Liveness(_) => {}
            }
        }
    }

    async fn search(&self, regex: &Regex, wait: &Wait, searched: &mut Searched) -> Result<Waited> {
        let from = wait.from.map_or(ReadFrom::LatestInput, ReadFrom::Offset);
        let options = ReadOptions { from, until: ReadUntil::Exit, lossless: true };
        let mut reader = self.read_claiming(options, Claimed::Search);
        let begin =
            |place| Search { regex, plain: Plain::default(), line: String::new(), start: 0, place };
        let mut search = begin(Offset(0));
        let mut other = std::pin::pin!(self.await_conditions(wait.conditions));
        let (mut asking, mut held) = (wait.conditions != Conditions::default(), None);
        let timeout = wait.timeout.map_or(Duration::MAX, |timeout| timeout.max(FIRST_LOOK));
        let (mut timeout, mut backlog) = (std::pin::pin!(tokio::time::sleep(timeout)), None);
        loop {
            // A match in the output before another condition held came first.
            if let Some(waited) = held
                .take_if(|held: &mut Waited| searched.next.is_some() && search.place >= held.next)
            {
                return Ok(waited);
            }
            let event = tokio::select! {
                event = reader.next() => event?,
                waited = &mut other, if asking => {
                    (asking, held) = (false, Some(waited?));
                    continue;
                }
                () = &mut timeout, if backlog.is_some_and(|end| search.place >= end) => {
                    return Ok(Waited::new(WaitReason::Timeout, search.cursor()));
                }
            };
            match event {
                ReadEvent::Began(extent) => {
                    // An ended session's last event is on its way.
                    backlog = (extent.state == State::Running).then_some(extent.end);
                    search = begin(extent.from);
                }
                ReadEvent::Gap(gap) => {
                    searched.gap = Some(Gap { from: searched.gap.unwrap_or(gap).from, ..gap });
                    search = begin(gap.to);
                }
                ReadEvent::Output(output) => {
                    if let matched @ Some(_) = search.take(&output.data) {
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
            searched.next = Some(search.cursor());
        }
    }
}
