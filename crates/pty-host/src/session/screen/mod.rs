//! The screen of a running session. It follows the journal, answers the program's queries, and
//! keeps a checkpoint from which the next server gets it back.

mod checkpoints;
mod marks;
mod replies;

use std::fs::File;

use bytes::BytesMut;
use checkpoints::Checkpoints;
pub use marks::{MarkKind, Marks};
use ptyhost_protocol::{Happening, Offset, Size, SizeAt};
use ptyhost_screen::{Finding, Found};
use ptyhost_store::{Screen, StoredCheckpoint};
use replies::Replies;

use super::output::Journal;
use super::state::{State, clip};
use crate::shared::page::Word;

/// The most output between checkpoints, which bounds a new server's replay.
const MAX_REPLAY: u64 = 8 << 20;
/// The least in a flood, whatever the log limit: a checkpoint writes the whole history.
const MIN_FLOOD_REPLAY: u64 = 1 << 20;
/// A quiet session with less output than this since its checkpoint does not write another.
const MIN_REST_REPLAY: u64 = 32 << 10;
/// The most resizes between checkpoints, and the most from before them that are remembered.
const MAX_SIZES: usize = 64;
/// After this many crashes in the replay, the output since the checkpoint is taken for their cause.
const POISON_CRASHES: u64 = 2;

pub struct LiveScreen {
    screen: Screen,
    marks: Marks,
    replies: Replies,
    checkpoints: Checkpoints,
    /// Where a checkpoint was last due, whether or not any file took it.
    checkpoint_tried: Offset,
    findings: Vec<Found>,
    /// The output has set a title that the record lacks.
    is_title_stale: bool,
}

impl LiveScreen {
    /// Gets the screen back, unless that is what servers keep crashing on. `on_report` is given
    /// what the program has said of itself that no server has taken in.
    pub fn rebuild(
        memory_file: File,
        journal: &Journal,
        state: &mut State,
        on_report: impl FnMut(Found, &mut State),
    ) -> LiveScreen {
        let mut live = LiveScreen {
            screen: Screen::blank(state.record(), journal.end()),
            marks: Marks::default(),
            replies: Replies::default(),
            checkpoints: Checkpoints(memory_file),
            checkpoint_tried: Offset(0),
            findings: Vec::new(),
            is_title_stale: true,
        };
        let page = state.page();
        let has_crashed = page.is(Word::Crashes);
        if !page.is(Word::Replaying) {
            // The last server got through its replay, so its end says nothing yet about the output.
            page.set(Word::Crashes, 0);
        }
        page.set(Word::Replaying, 1);
        if page.get(Word::Crashes) >= POISON_CRASHES {
            let reason = "servers kept crashing on the output since the checkpoint".to_owned();
            state.log(Happening::ScreenReset { offset: journal.end(), reason });
            live.write_checkpoint(journal, state);
        } else {
            live.replay(journal, state, on_report);
        }
        if has_crashed {
            // Output that would crash the model or a repaint later is to do so now.
            live.catch_up(journal, state);
            live.screen.make_checkpoint();
        }
        page.set(Word::Crashes, 0);
        page.set(Word::Replaying, 0);
        live
    }

    fn replay(
        &mut self,
        journal: &Journal,
        state: &mut State,
        mut on_report: impl FnMut(Found, &mut State),
    ) {
        let end = journal.end();
        let checkpoint = self.checkpoints.read(state).filter(|stored| stored.offset <= end);
        let mut reports = Vec::new();
        self.screen =
            Screen::replay(state.record(), checkpoint, journal, end, |terminal, found| {
                if let Finding::Query(query) = &found.what {
                    self.replies.answer(query, found.start..found.end, terminal, journal, state);
                } else if found.end > state.live().declarations.noted {
                    reports.push(found);
                }
            });
        for found in reports {
            on_report(found, state);
        }
    }

    /// Takes in the journal's latest batch, and gives `on_report` what the program says of itself
    /// there.
    pub fn scan(
        &mut self,
        journal: &Journal,
        state: &mut State,
        mut on_report: impl FnMut(Found, &mut State),
    ) {
        let terminal = &mut self.screen.terminal;
        let new = journal.end().since(terminal.scanned()) as usize;
        let recent = journal.recent();
        terminal.scan(&recent[recent.len().saturating_sub(new)..], &mut self.findings);
        for found in self.findings.drain(..) {
            match &found.what {
                Finding::Query(query) => {
                    self.marks.push(found.start, MarkKind::Hidden(found.end));
                    self.replies.answer(query, found.start..found.end, terminal, journal, state);
                }
                Finding::Title => self.is_title_stale = true,
                Finding::Shell(_) => {
                    self.marks.push(found.start, MarkKind::Hidden(found.end));
                    on_report(found, state);
                }
                _ => on_report(found, state),
            }
        }
        terminal.keep_up(journal);
        let most = (journal.limit() / 2).clamp(MIN_FLOOD_REPLAY, MAX_REPLAY);
        self.checkpoint_after(most, journal, state);
    }

    /// The screen, brought up to the end of the output.
    pub fn catch_up(&mut self, journal: &Journal, state: &mut State) -> &Screen {
        let terminal = &mut self.screen.terminal;
        terminal.catch_up(journal, journal.end());
        if let Some(reason) = terminal.take_failure() {
            state.log(Happening::ScreenReset { offset: terminal.modelled(), reason });
        }
        self.is_title_stale = false;
        let title = Some(clip(terminal.title())).filter(|title| !title.is_empty());
        if title != state.record().title {
            state.edit().record.title = title;
        }
        &self.screen
    }

    /// Brings the record's title up to date.
    pub fn update_title(&mut self, journal: &Journal, state: &mut State) {
        if self.is_title_stale {
            self.catch_up(journal, state);
        }
    }

    /// The end of the output that viewers may be sent: none of it can still turn out to be a query.
    pub fn settled(&self) -> Offset {
        self.screen.terminal.settled()
    }

    pub fn marks(&self) -> &Marks {
        &self.marks
    }

    /// No viewer needs a mark before this one.
    pub fn forget_marks_before(&mut self, number: u64) {
        self.marks.forget_before(number);
    }

    /// Answers to queries that the program has yet to be given.
    pub fn unwritten_replies(&mut self) -> &mut BytesMut {
        &mut self.replies.unwritten
    }

    /// The output that follows is for this size.
    pub fn resize(&mut self, size: Size, journal: &Journal, state: &mut State) {
        let offset = self.catch_up(journal, state).terminal.modelled();
        self.screen.terminal.resize(size);
        self.marks.push(offset, MarkKind::Resized(size));
        state.edit().record.sizes.push(SizeAt { offset, size });
        if state.record().sizes.len() > MAX_SIZES {
            self.write_checkpoint(journal, state);
        }
    }

    /// The offset from which the next server needs the journal.
    pub fn checkpointed(&self) -> Offset {
        self.screen.checkpointed().max(self.checkpoint_tried)
    }

    /// Does what was put off while there was output, and frees memory.
    pub fn rest(&mut self, journal: &Journal, state: &mut State) {
        self.update_title(journal, state);
        self.checkpoint_after(MIN_REST_REPLAY.min(journal.limit()), journal, state);
        self.findings = Vec::new();
    }

    fn checkpoint_after(&mut self, bytes: u64, journal: &Journal, state: &mut State) {
        if self.settled().since(self.checkpointed()) >= bytes {
            self.write_checkpoint(journal, state);
        }
    }

    pub fn write_checkpoint(&mut self, journal: &Journal, state: &mut State) {
        let offset = self.catch_up(journal, state).terminal.modelled();
        let size = self.screen.terminal.size();
        // No server will see again what the program said before the checkpoint.
        state.save();
        self.checkpoint_tried = offset;
        let checkpoint = self.screen.make_checkpoint();
        let header = StoredCheckpoint::header(offset, size, &checkpoint);
        let parts = [&header[..], &checkpoint.state, &checkpoint.history];
        let Some(stored) = self.checkpoints.write(&parts, state) else { return };
        self.screen.set_checkpoint(stored);
        if state.record().sizes.len() > 1 {
            let record = &mut state.edit().record;
            let earlier = &mut record.earlier_sizes;
            earlier.append(&mut record.sizes);
            earlier.dedup_by_key(|change| change.size);
            earlier.drain(..earlier.len().saturating_sub(MAX_SIZES));
            record.sizes.push(SizeAt { offset, size });
        }
    }
}
