//! Searching a session's output as it comes.

use ptyhost_protocol::*;

use super::{FIRST_LOOK, Pattern, Wait, Waited, await_on, keeping_link};
use crate::Result;
use crate::link::Link;
use crate::link::liveness::Deadlines;
use crate::machine::Address;
use crate::streams::reader::{ReadEvent, ReadState};
use crate::streams::text::Converter;

/// How much of a very long line is searched again with its next part, which is the longest match
/// that is sure to be found in such a line.
const OVERLAP: usize = 64 << 10;

/// How far a search has come, which outlasts its timeout.
#[derive(Default)]
pub struct Progress {
    pub next: Option<Offset>,
    pub gap: Option<Gap>,
}

/// Searches output a line at a time, in bounded memory.
struct Search<'a> {
    patterns: &'a [Pattern],
    converter: Converter,
    /// The current line, or the end of a very long one.
    line: String,
    /// Where in `line` a match may begin: 0, unless its start was dropped.
    start: usize,
}

impl<'a> Search<'a> {
    fn new(patterns: &'a [Pattern], layout: &Layout, place: Offset) -> Search<'a> {
        Search {
            patterns,
            converter: Converter::eager(layout, place),
            line: String::new(),
            start: 0,
        }
    }

    /// The first line's match of the first pattern that it has one of, with that pattern's index.
    fn find(&self, lines: &str) -> Option<(usize, String)> {
        let starts = std::iter::once(self.start).chain(std::iter::repeat(0));
        lines.lines().zip(starts).find_map(|(line, start)| {
            let mut patterns = self.patterns.iter().enumerate();
            patterns.find_map(|(index, pattern)| Some((index, pattern.find(line, start)?)))
        })
    }

    fn take(&mut self, layout: &Layout, bytes: &[u8]) -> Option<(usize, String)> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let before = self.line.len();
            self.converter.feed(layout, part, &mut self.line);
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
        // A shell may draw a right prompt or a suggestion after the cursor.
        let plain = &self.converter.plain;
        let lines = [plain.unfinished(), plain.before_cursor()];
        lines.iter().find_map(|line| self.find(&format!("{}{line}", self.line)))
    }
}

/// It gives a link that is free for the next request.
pub async fn search(
    mut link: Link,
    wait: &Wait,
    from: ReadFrom,
    progress: &mut Progress,
) -> Result<(Waited, Link)> {
    let address = link.address().clone();
    let mut read =
        ReadState::begin_for_text(ReadOptions::default().from(from).follow().lossless(), &mut link);
    let waited = search_with(&mut read, &mut link, &address, wait, progress).await?;
    // Unless the output has ended, this link is still being sent that.
    if waited.reason == WaitReason::Exit {
        return Ok((waited, link));
    }
    link.finish();
    Ok((waited, keeping_link(&address)))
}

async fn search_with(
    read: &mut ReadState,
    link: &mut Link,
    address: &Address,
    wait: &Wait,
    progress: &mut Progress,
) -> Result<Waited> {
    let mut search = Search::new(&wait.patterns, &read.layout, Offset(0));
    let mut has_conditions = wait.conditions != Conditions::default();
    let mut second = Link::new(address.clone(), Deadlines::USUAL);
    let mut conditions = std::pin::pin!(await_on(&mut second, wait.conditions));
    let mut condition_met: Option<Waited> = None;
    let mut timeout = std::pin::pin!(tokio::time::sleep(wait.time_limit(FIRST_LOOK)));
    // The end of the output when the search began. The timeout waits for the search to get there.
    let mut backlog_end = None;
    loop {
        let place = search.converter.place();
        // A condition ends the wait only once the output before it has been searched, because a
        // match in that output came first.
        if let Some(waited) =
            condition_met.take_if(|met| progress.next.is_some() && place >= met.next)
        {
            return Ok(waited);
        }
        let event = tokio::select! {
            event = read.next(link) => event?,
            met = &mut conditions, if has_conditions => {
                // The read tells of the program's end too, after all of its output.
                condition_met = Some(met?).filter(|met| met.reason != WaitReason::Exit);
                has_conditions = false;
                continue;
            }
            () = &mut timeout, if backlog_end.is_some_and(|end| place >= end) => {
                return Ok(Waited::new(address, WaitReason::Timeout, search.converter.cursor()));
            }
        };
        match event {
            ReadEvent::Began(extent) => {
                // An ended session's exit is on its way, and is a better answer than a timeout.
                backlog_end = (extent.state == State::Running).then_some(extent.end);
                search = Search::new(&wait.patterns, &read.layout, extent.from);
            }
            ReadEvent::Gap(gap) => {
                progress.gap = Some(Gap { from: progress.gap.unwrap_or(gap).from, ..gap });
                search = Search::new(&wait.patterns, &read.layout, gap.to);
            }
            ReadEvent::Output(output) => {
                if let Some((index, matched)) = search.take(&read.layout, &output.data) {
                    return Ok(Waited {
                        matched: Some(matched),
                        index: Some(index),
                        pattern: Some(wait.patterns[index].as_str().to_owned()),
                        ..Waited::new(address, WaitReason::Match, search.converter.cursor())
                    });
                }
            }
            ReadEvent::End(exit) => {
                return Ok(Waited { exit, ..Waited::new(address, WaitReason::Exit, place) });
            }
            ReadEvent::Liveness(_) => continue,
        }
        progress.next = Some(search.converter.cursor());
    }
}
