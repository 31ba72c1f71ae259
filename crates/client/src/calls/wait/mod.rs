//! Waiting for a session's end, or for a condition, with no sleep and no race.

mod options;
mod outcome;
mod search;

use std::time::Duration;

use futures_util::future::select_all;
pub use options::{DEFAULT_TEXT, Pattern, Wait};
pub use outcome::{Response, Waited};
use ptyhost_protocol::*;
use search::{Progress, search};
use tokio::time::Instant;

use super::list::status;
use super::requests::fetch_screen;
use super::send::{LongLines, Typed, send_on};
use crate::Result;
use crate::link::liveness::Deadlines;
use crate::link::{Link, LinkEvent};
use crate::machine::Address;
use crate::streams::excerpt::output_end;
use crate::wire::unexpected;

/// The shortest timeout in effect, so that the host can say whether a condition holds already.
const FIRST_LOOK: Duration = Duration::from_millis(20);
/// The least time that a search gets for the output that was there when it began.
const FIRST_SEARCH: Duration = Duration::from_secs(1);
/// How long the host gets to say what happened, once the caller's time is up.
const LAST_WORD: Duration = Duration::from_secs(1);
/// A screen that keeps changing is fetched after a pause of this many times what that takes.
const REST_PER_SCREEN: u32 = 4;

/// A wait that has ended, before it is told what happened meanwhile.
struct Ended {
    waited: Waited,
    from: ReadFrom,
    /// A link that is free for that.
    link: Link,
}

/// A link that keeps the host, and with it any output that is only in memory.
fn keeping_link(address: &Address) -> Link {
    let mut link = Link::new(address.clone(), Deadlines::USUAL);
    link.claim(Claimed::Search);
    link
}

/// Waits in each of these sessions, until the first wait ends.
pub async fn wait(addresses: &[&Address], wait: &Wait) -> Result<Waited> {
    if addresses.is_empty() {
        return Err(Error::usage("name a session to wait for"));
    }
    let waits = addresses.iter().map(|address| Box::pin(wait_in(keeping_link(address), wait)));
    let (first, ..) = select_all(waits).await;
    Ok(first?.describe(wait).await)
}

/// Types, and waits from where the input began. The wait's timeout is for both.
pub async fn send_and_wait(
    address: &Address,
    mut typed: Typed,
    mut then: Wait,
) -> Result<Response> {
    let began = Instant::now();
    typed.timeout = typed.timeout.or(then.timeout);
    let mut link = keeping_link(address);
    let offset = send_on(&mut link, typed, LongLines::Refuse).await?;
    then.timeout = then.timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
    then.from.get_or_insert(offset.into());
    if !then.has_conditions() {
        then.conditions.response = Some(offset);
    }
    Ok(Response { offset, waited: wait_in(link, &then).await?.describe(&then).await })
}

impl Ended {
    async fn describe(self, wait: &Wait) -> Waited {
        let Ended { mut waited, from, mut link } = self;
        let has_timed_out = waited.reason == WaitReason::Timeout;
        if wait.max_text != Some(0) || has_timed_out {
            let patience = if has_timed_out { LAST_WORD } else { Duration::MAX };
            let recap = waited.add_recap(from, wait.max_text.unwrap_or(DEFAULT_TEXT), &mut link);
            // The condition has held, though the session be removed or its host frozen since.
            let _ = tokio::time::timeout(patience, recap).await;
        }
        link.finish();
        waited
    }
}

async fn wait_in(mut link: Link, wait: &Wait) -> Result<Ended> {
    let address = &link.address().clone();
    let mut progress = Progress::default();
    let mut from = wait.from.unwrap_or(ReadFrom::LatestInput);
    let waiting = async {
        if let ReadFrom::Last(bytes) = from {
            from = output_end(&mut link).await?.back(bytes).into();
        }
        let others = async {
            if !wait.patterns.is_empty() {
                return search(link, wait, from, &mut progress).await;
            }
            await_on(&mut link, wait.conditions).await.map(|waited| (waited, link))
        };
        let Some(pattern) = &wait.screen else { return others.await };
        let mut on_screen = std::pin::pin!(await_screen(address, pattern));
        let other = tokio::select! {
            biased;
            ended = &mut on_screen => return ended,
            other = others => other?,
        };
        // The last screen may match, and then came first.
        if other.0.reason == WaitReason::Exit { on_screen.await } else { Ok(other) }
    };
    let least = if wait.patterns.is_empty() { FIRST_LOOK } else { FIRST_SEARCH };
    let (waited, link) = match tokio::time::timeout(wait.time_limit(least), waiting).await {
        Ok(ended) => ended?,
        Err(_) => {
            let next = place_after_timeout(address, wait, &progress).await?;
            (Waited::new(address, WaitReason::Timeout, next), keeping_link(address))
        }
    };
    Ok(Ended { waited: Waited { gap: progress.gap, ..waited }, from, link })
}

async fn place_after_timeout(
    address: &Address,
    wait: &Wait,
    progress: &Progress,
) -> Result<Offset> {
    let place = match wait.from {
        _ if wait.patterns.is_empty() => {
            status(address).await.ok().map(|status| status.output_bytes)
        }
        // The end of the output would skip what has not been searched.
        Some(ReadFrom::Offset(from)) => progress.next.or(Some(from)),
        _ => progress.next,
    };
    place.ok_or_else(|| {
        let message = format!("timed out before the host of session {} answered", address.id);
        ErrorCode::TimedOut.because(message)
    })
}

async fn await_on(link: &mut Link, conditions: Conditions) -> Result<Waited> {
    let mut exit = None;
    link.send(Request::Await(conditions))?;
    loop {
        match link.next().await? {
            LinkEvent::Connected => link.send(Request::Await(conditions))?,
            LinkEvent::Event(Event::Exit(end)) => exit = Some(end),
            LinkEvent::Event(Event::Awaited(Awaited { reason, offset })) => {
                return Ok(Waited { exit, ..Waited::new(link.address(), reason, offset) });
            }
            LinkEvent::Event(other) => return Err(unexpected(other)),
            LinkEvent::Disconnected | LinkEvent::Liveness(_) => {}
        }
    }
}

/// Looks at the screen now and after each output, until a line matches or the program has ended.
async fn await_screen(address: &Address, pattern: &Pattern) -> Result<(Waited, Link)> {
    let mut link = keeping_link(address);
    let mut ended = None;
    // The screen stops short of an unfinished sequence, and the output does not.
    let mut seen = Offset(0);
    loop {
        let began = Instant::now();
        let screen = match fetch_screen(&mut link, ScreenOptions::default()).await {
            Err(error) if matches!(error.code(), ErrorCode::Unresponsive | ErrorCode::Link) => {
                link = keeping_link(address);
                continue;
            }
            screen => screen?,
        };
        if let Some(matched) = screen.text.lines().find_map(|line| pattern.find_in_row(line)) {
            let waited = Waited::new(address, WaitReason::Screen, screen.offset);
            return Ok((Waited { matched: Some(matched), ..waited }, link));
        }
        if let Some(ended) = ended {
            return Ok((ended, link));
        }
        tokio::time::sleep(began.elapsed() * REST_PER_SCREEN).await;
        let more =
            Conditions { output_past: Some(screen.offset.max(seen)), ..Conditions::default() };
        let waited = await_on(&mut link, more).await?;
        seen = waited.next;
        ended = (waited.reason == WaitReason::Exit).then_some(waited);
    }
}
