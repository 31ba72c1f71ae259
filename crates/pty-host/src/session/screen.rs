//! The screen model's place in a session: repaints, resizes and checkpoints.

use ptyhost_protocol::{Happening, Kind, Offset, ScreenInfo, ScreenOptions, Size, SizeAt};
use ptyhost_screen::{Finding, Terminal};
use ptyhost_system::os;
use ptyhost_system::store::{Replay, StoredCheckpoint, preview, stored_history};

use super::signs::clip;
use super::{MarkKind, Session};
use crate::shared::{Blob, Word};

/// The most output between checkpoints, which bounds a new server's replay.
const MAX_REPLAY: u64 = 8 << 20;
/// The least in a flood, whatever the log limit: a checkpoint writes the whole history.
const MIN_FLOOD_REPLAY: u64 = 1 << 20;
/// A quiet session with less output than this since its checkpoint does not write another.
const MIN_REST_REPLAY: u64 = 32 << 10;
/// The most resizes between checkpoints.
const MAX_SIZES: usize = 64;
/// After this many crashes in the replay, the output since the checkpoint is taken for their cause.
const POISON_CRASHES: u64 = 2;

impl Session {
    fn checkpoint_blob(&self) -> Blob<'_> {
        Blob { file: &self.kit.checkpoint, page: self.page, word: Word::CheckpointBlob }
    }

    fn checkpointed(&self) -> Offset {
        let stored = self.checkpoint.as_ref().map_or(Offset(0), |checkpoint| checkpoint.offset);
        stored.max(self.checkpoint_tried)
    }

    /// Gets the screen back, unless that is what servers keep crashing on.
    pub(super) fn rebuild_screen(&mut self) {
        let has_crashed = self.page.is(Word::Crashes);
        if !self.page.is(Word::Replaying) {
            // The last server got through this, so its end says nothing yet about the output.
            self.page.set(Word::Crashes, 0);
        }
        self.page.set(Word::Replaying, 1);
        if self.page.get(Word::Crashes) >= POISON_CRASHES {
            self.reset_screen();
        } else {
            self.replay();
        }
        if has_crashed {
            // Output that would crash the model or a repaint later is to do so now.
            self.catch_up();
            self.terminal.checkpoint(&stored_history(self.checkpoint.as_ref()));
        }
        self.page.set(Word::Crashes, 0);
        self.page.set(Word::Replaying, 0);
    }

    fn reset_screen(&mut self) {
        let (record, offset) = (self.record(), self.journal.end());
        self.terminal = Terminal::new(record.size(), offset, record.kind != Kind::Terminal);
        let reason = "servers kept crashing on the output since the checkpoint".to_owned();
        self.log(Happening::ScreenReset { offset, reason });
        self.write_checkpoint();
    }

    /// Replays the journal from the checkpoint.
    fn replay(&mut self) {
        let end = self.journal.end();
        let stored = match self.checkpoint_blob().place() {
            Some((start, _)) => self
                .kit
                .checkpoint
                .try_clone()
                .ok()
                .and_then(|file| StoredCheckpoint::open(file, start)),
            None => self.folder.checkpoint(),
        };
        self.checkpoint = stored.filter(|stored| stored.offset <= end);
        let (mut replies, mut signs) = (Vec::new(), Vec::new());
        let replay = Replay {
            record: self.record(),
            checkpoint: self.checkpoint.as_ref(),
            tape: &self.journal,
            end,
        };
        self.terminal = replay.run(|terminal, found| match &found.what {
            Finding::Query(query) if self.claim_query(found.end) => {
                replies.push(terminal.answer(
                    &self.journal,
                    query,
                    found.start,
                    &self.saved.live.theme,
                ));
            }
            Finding::Query(_) => {}
            _ if found.end > self.saved.live.signs.noted => signs.push(found),
            _ => {}
        });
        replies.iter().for_each(|reply| self.queue_reply(reply));
        signs.into_iter().for_each(|found| self.on_found(found));
        // The previous server may have died between saving a size and setting it.
        self.apply_size();
    }

    /// Brings the model up to the end of the output.
    pub fn catch_up(&mut self) {
        self.terminal.catch_up(&self.journal, self.journal.end());
        if let Some(reason) = self.terminal.take_failure() {
            self.log(Happening::ScreenReset { offset: self.terminal.modelled(), reason });
        }
        self.title_changed = false;
        let title = Some(clip(self.terminal.title())).filter(|title| !title.is_empty());
        if title != self.saved.record.title {
            self.saved.record.title = title;
            self.record_soon();
        }
    }

    /// What brings a terminal to the state at [`Terminal::settled`]; `crop` is a smaller one's size.
    pub fn repaint(&mut self, history: usize, crop: Option<Size>) -> Vec<u8> {
        self.catch_up();
        self.saved.record.repaints += 1;
        self.record_soon();
        match crop {
            Some(size) => self.terminal.cropped(size),
            None => self.terminal.repaint(history, &stored_history(self.checkpoint.as_ref())),
        }
    }

    pub fn screen(&mut self, options: ScreenOptions) -> (String, ScreenInfo) {
        self.catch_up();
        let terminal = &self.terminal;
        let stored = stored_history(self.checkpoint.as_ref());
        let info = ScreenInfo {
            size: terminal.size(),
            cursor: terminal.cursor(),
            offset: terminal.modelled(),
        };
        (terminal.text(options.history as usize, options.ansi, &stored), info)
    }

    pub fn preview(&mut self, lines: u16) -> Vec<String> {
        if lines == 0 {
            return Vec::new();
        }
        self.catch_up();
        preview(&self.terminal, lines)
    }

    /// Gives the session this size, as near as it can have it.
    pub fn resize(&mut self, size: Size) {
        let Some(size) = size.usable().filter(|&size| size != self.record().size()) else { return };
        // What the program has written so far was meant for the old size.
        self.drain_if_allowed();
        self.catch_up();
        let offset = self.terminal.modelled();
        self.terminal.resize(size);
        self.marks.push(offset, MarkKind::Resized(size));
        self.saved.record.sizes.push(SizeAt { offset, size });
        self.record_soon();
        self.save();
        self.apply_size();
        if self.record().sizes.len() > MAX_SIZES {
            self.write_checkpoint();
        }
    }

    fn apply_size(&self) {
        let size = self.record().size();
        if os::terminal_size(&self.kit.output).is_some_and(|current| current != size) {
            let cell = self.saved.live.theme.cell.unwrap_or_default();
            let _ = os::set_terminal_size(&self.kit.output, size, cell);
        }
    }

    pub(super) fn checkpoint_in_flood(&mut self) {
        let most = (self.journal.limit() / 2).clamp(MIN_FLOOD_REPLAY, MAX_REPLAY);
        if self.terminal.settled().since(self.checkpointed()) >= most {
            self.write_checkpoint();
        }
        self.trim_journal();
    }

    pub(super) fn checkpoint_at_rest(&mut self) {
        if self.title_changed {
            self.catch_up();
        }
        if self.terminal.settled().since(self.checkpointed())
            >= MIN_REST_REPLAY.min(self.journal.limit())
        {
            self.write_checkpoint();
        }
        self.trim_journal();
    }

    /// Rotation never passes the checkpoint or a lossless reader.
    fn trim_journal(&mut self) {
        let checkpointed = self.checkpointed();
        self.journal
            .trim(self.clients.lossless.map_or(checkpointed, |place| place.min(checkpointed)));
    }

    pub(super) fn write_checkpoint(&mut self) {
        self.catch_up();
        // The signs before the checkpoint will not be seen again.
        self.save();
        let (offset, size) = (self.terminal.modelled(), self.terminal.size());
        self.checkpoint_tried = offset;
        let checkpoint = self.terminal.checkpoint(&stored_history(self.checkpoint.as_ref()));
        let header = StoredCheckpoint::header(offset, size, &checkpoint);
        let parts = [&header[..], &checkpoint.state, &checkpoint.history];
        let blob = self.checkpoint_blob();
        let on_disk =
            (!self.saved.live.no_record).then(|| self.folder.write_checkpoint(&parts).ok());
        let written = match on_disk.flatten() {
            Some(file) => Ok((file, 0)).inspect(|_| blob.clear()),
            None => blob.write(&parts).and_then(|start| Ok((blob.file.try_clone()?, start))),
        };
        let Some(stored) =
            written.ok().and_then(|(file, start)| StoredCheckpoint::open(file, start))
        else {
            return;
        };
        self.checkpoint = Some(stored);
        self.terminal.history_stored();
        if self.record().sizes.len() > 1 {
            self.saved.record.sizes = vec![SizeAt { offset, size }];
            self.record_soon();
        }
    }
}
