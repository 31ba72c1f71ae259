//! How a wait ended, and what happened meanwhile.

use ptyhost_protocol::*;
use serde::Serialize;

use crate::Result;
use crate::calls::requests::fetch_screen;
use crate::link::{Link, Repeat};
use crate::machine::Address;
use crate::streams::excerpt::{fetch_text, mark_cut};
use crate::wire::unexpected;

/// How a wait ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Waited {
    /// The session in which it did.
    pub session: SessionId,
    /// What held.
    pub reason: WaitReason,
    /// The text that matched a pattern.
    #[serde(rename = "match")]
    pub matched: Option<String>,
    /// Which of the patterns for the output that was, counted from zero.
    pub index: Option<usize>,
    /// That pattern.
    pub pattern: Option<String>,
    /// The new output as plain text, with a line where its middle is left out. After a command it
    /// lacks the echo and the prompt, and for a full-screen program it is the screen.
    pub text: Option<String>,
    /// Whether `text` is the screen.
    pub full_screen: bool,
    /// The latest command or script that has ended since the text's start.
    pub command: Option<CommandRecord>,
    /// Where to read or wait from next: after the matching line, else at the end of the output.
    pub next: Offset,
    /// How the program ended, if it did and that is known.
    pub exit: Option<Box<Exit>>,
    /// After a timeout, the time since the last output.
    pub quiet_ms: Option<Millis>,
    /// After a timeout, the last line of the screen that is not blank.
    pub last_line: Option<String>,
    /// Output that the pattern could not be searched for in, since it was no longer kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

/// What came of some input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Response {
    /// The end of the output before the input.
    pub offset: Offset,
    /// How the wait after it ended.
    #[serde(flatten)]
    pub waited: Waited,
}

impl Waited {
    pub(super) fn new(address: &Address, reason: WaitReason, next: Offset) -> Waited {
        Waited {
            session: address.id.clone(),
            reason,
            matched: None,
            index: None,
            pattern: None,
            text: None,
            full_screen: false,
            command: None,
            next,
            exit: None,
            quiet_ms: None,
            last_line: None,
            gap: None,
        }
    }

    /// Adds what has happened since `from`, with `limit` bytes of text at most.
    pub(super) async fn add_recap(
        &mut self,
        from: ReadFrom,
        limit: u64,
        link: &mut Link,
    ) -> Result<()> {
        let recap = match link.ask(Request::Recap(from), Repeat::Safe).await? {
            Event::Recap(recap) => recap,
            other => return Err(unexpected(other)),
        };
        self.command = recap.command;
        if self.reason == WaitReason::Timeout {
            self.quiet_ms = Some(recap.quiet_ms);
            self.last_line = recap.last_line;
        }
        if limit == 0 {
            return Ok(());
        }
        if recap.is_full_screen {
            let mut screen = fetch_screen(link, ScreenOptions::default()).await?.text;
            screen.truncate(screen.floor_char_boundary(limit as usize));
            self.text = Some(screen);
            self.full_screen = true;
            return Ok(());
        }
        let (from, to) = match &self.command {
            Some(CommandRecord { to: Some(to), .. }) if self.reason == WaitReason::Command => {
                (recap.first_command_from.unwrap_or(recap.from), *to)
            }
            _ => (recap.from, self.next),
        };
        let excerpt = fetch_text(link, from, to, limit).await?;
        self.text = Some(mark_cut(&excerpt.bytes, excerpt.cut_at, excerpt.omitted_bytes));
        Ok(())
    }
}
