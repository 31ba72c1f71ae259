//! The hot path: read, journal, scan. Viewers are then fed from the journal.

use std::task::Poll;
use std::time::Duration;

use ptyhost_protocol::{CHUNK, Happening, Kind, Offset};
use ptyhost_screen::{Finding, Found};
use ptyhost_system::{Moment, os, wall_clock};

use super::{MarkKind, Session};
use crate::shared::Word;
use crate::turn::Turn;

/// The most answers that wait for a program that asks and does not read.
const MAX_REPLIES: usize = 64 << 10;
/// More than a PTY holds, so a drain gets all that was written before it, and still ends when a
/// process goes on writing.
const PTY_DRAIN: usize = 256 << 10;
/// A reader's place counts from before the frames on their way, so under a smaller log limit than
/// this even one that has everything would seem a whole journal behind.
const MIN_READER_LAG: u64 = 4 * CHUNK as u64;
/// How long output is left unread for a creator that said it would attach.
const VIEWER_WAIT: Duration = Duration::from_secs(10);

impl Session {
    /// Whether output is left unread for the sake of a lossless reader, or of the creator's view.
    pub fn is_pushing_back(&self) -> bool {
        let most = self.journal.limit().max(MIN_READER_LAG);
        let behind = |place| self.journal.end().since(place) >= most;
        self.saved.live.awaits_viewer || self.clients.lossless.is_some_and(behind)
    }

    /// Begins to read the output, once the creator has attached or has been waited for in vain.
    pub fn mind_first_viewer(&mut self, has_come: bool, turn: &mut Turn) {
        let live = &self.saved.live;
        if live.awaits_viewer
            && (has_come || self.is_stopping() || turn.is_due(live.started + VIEWER_WAIT))
        {
            self.saved.live.awaits_viewer = false;
            self.decided();
        }
    }

    pub(super) fn poll_output(&mut self, turn: &mut Turn) {
        if self.is_pushing_back() {
            return;
        }
        let (intake, kit, journal) = (&mut self.intake, &self.kit, &mut self.journal);
        let batch = self.output.poll_consume(turn.cx, |_| {
            let batch = intake.take(kit, journal);
            (batch.bytes, batch.drained)
        });
        if let Poll::Ready(Ok(1..)) = batch {
            self.scan_batch(turn.now);
        }
    }

    /// Takes in all that the program has written so far.
    pub(super) fn drain(&mut self) {
        let tty = self.saved.record.kind == Kind::Terminal;
        let mut left = if tty { PTY_DRAIN } else { os::unread_bytes(&self.kit.output) };
        while left > 0 {
            let batch = self.intake.take(&self.kit, &mut self.journal);
            if batch.bytes == 0 && batch.drained {
                return;
            }
            left = left.saturating_sub(batch.bytes.max(1));
            if batch.bytes > 0 {
                self.scan_batch(Moment::now());
            }
        }
    }

    /// The same, unless that would pass a lossless reader.
    pub fn drain_if_allowed(&mut self) {
        if !self.is_pushing_back() {
            self.drain();
        }
    }

    fn scan_batch(&mut self, now: Moment) {
        let new = self.journal.end().since(self.terminal.scanned()) as usize;
        let (recent, mut found) = (self.journal.recent(), std::mem::take(&mut self.found));
        self.terminal.scan(&recent[recent.len().saturating_sub(new)..], &mut found);
        found.drain(..).for_each(|found| self.on_found(found));
        self.found = found;
        self.terminal.keep_up(&self.journal);
        self.page.set(Word::OutputAt, wall_clock().millis());
        self.active_at = now;
        self.changes += 1;
        self.note_recording();
        self.checkpoint_in_flood();
    }

    /// Acts on a finding once, however often the output is replayed.
    pub(super) fn on_found(&mut self, Found { start, end, what }: Found) {
        match what {
            Finding::Query(query) => {
                self.marks.push(start, MarkKind::Hidden(end));
                if self.claim_query(end) {
                    let reply =
                        self.terminal.answer(&self.journal, &query, start, &self.saved.live.theme);
                    self.queue_reply(&reply);
                }
            }
            Finding::Title => self.title_changed = true,
            sign => self.note_sign(end, sign),
        }
    }

    /// Whether the query that ends here is to be answered. It is claimed first: a program can
    /// wait out a missing answer, but a second one is typed at its prompt.
    pub(super) fn claim_query(&self, end: Offset) -> bool {
        let open =
            self.saved.record.kind == Kind::Terminal && end > self.page.offset(Word::Answered);
        if open {
            self.page.set(Word::Answered, end.0);
        }
        open
    }

    pub(super) fn queue_reply(&mut self, reply: &[u8]) {
        if self.replies.len() + reply.len() <= MAX_REPLIES {
            self.replies.extend_from_slice(reply);
        } else if !std::mem::replace(&mut self.dropped_replies, true) {
            let message =
                "the program does not read the answers to its queries, so some were dropped";
            self.log(Happening::Loss { message: message.to_owned() });
        }
    }
}
