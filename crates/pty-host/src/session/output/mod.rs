//! The program's output, on its way from its terminal or pipe into the journal.

mod intake;
mod journal;
mod overflow;

use std::fs::File;
use std::os::fd::AsFd;
use std::task::{Context, Poll};

use intake::Intake;
pub use journal::Journal;
use ptyhost_protocol::{CHUNK, Doing, Error, Happening, Offset, Recording};
use ptyhost_system::{Port, os};

use super::state::State;

/// More than a PTY holds, so a drain gets all that was written before it, and still ends when a
/// process goes on writing.
const PTY_DRAIN: usize = 256 << 10;
/// A reader's place counts from before the frames on their way, so under a smaller log limit than
/// this even one that has everything would seem a whole journal behind.
const MIN_READER_LAG: u64 = 4 * CHUNK as u64;

/// How much of the output a turn takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Take {
    /// One batch, if one is ready and output is not being held back.
    Batch,
    /// All that has been written so far, unless output is being held back.
    All,
    /// All that has been written so far, whoever is behind: a program or a script has ended.
    Last,
}

pub struct Output {
    source: Port,
    intake: Intake,
    journal: Journal,
    /// The place of the lossless reader that is furthest behind, as of the latest take.
    lossless: Option<Offset>,
}

impl Output {
    /// Opens the journal, and adds what the previous server left on the way to it.
    pub fn open(
        source: File,
        relay: Option<(File, File)>,
        spill: File,
        state: &mut State,
    ) -> Result<Output, Error> {
        let limit = state.record().log_limit;
        let to_disk = !state.live().no_record;
        let journal = Journal::open(state.folder(), state.page(), spill, limit, to_disk);
        let mut journal = journal.doing("open the journal")?;
        let intake = Intake::recover(relay, state.page(), &mut journal);
        state.resume_output(journal.end());
        let source = Port::new(source).doing("watch the program's output")?;
        Ok(Output { source, intake, journal, lossless: None })
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Whether output is left unread, for the sake of the creator's view or of a lossless reader
    /// that is at this place.
    pub fn would_hold_back(&self, lossless: Option<Offset>, state: &State) -> bool {
        let most = self.journal.limit().max(MIN_READER_LAG);
        let is_behind = |place| self.journal.end().since(place) >= most;
        state.live().awaits_viewer || lossless.is_some_and(is_behind)
    }

    pub fn is_holding_back(&self, state: &State) -> bool {
        self.would_hold_back(self.lossless, state)
    }

    /// Journals output. After each batch, which is then the journal's `recent`, it calls `scan`.
    /// That gives the offset from which the screen still needs the journal.
    pub fn take(
        &mut self,
        take: Take,
        lossless: Option<Offset>,
        state: &mut State,
        cx: &mut Context<'_>,
        mut scan: impl FnMut(&Journal, &mut State) -> Offset,
    ) {
        self.lossless = lossless;
        if self.is_holding_back(state) && take != Take::Last {
            return;
        }
        let ready = self.source.poll_consume(cx, |source| {
            let batch = self.intake.take(source, &mut self.journal);
            (batch.bytes, batch.drained)
        });
        if let Poll::Ready(Ok(1..)) = ready {
            self.after_batch(state, &mut scan);
        }
        let mut left = match take {
            Take::Batch => 0,
            _ if state.record().kind.has_terminal() => PTY_DRAIN,
            _ => os::unread_bytes(&self.source),
        };
        while left > 0 {
            let batch = self.intake.take(self.source.as_fd(), &mut self.journal);
            if batch.bytes > 0 {
                self.after_batch(state, &mut scan);
            } else if batch.drained {
                break;
            }
            left = left.saturating_sub(batch.bytes.max(1));
        }
    }

    fn after_batch(
        &mut self,
        state: &mut State,
        scan: impl FnOnce(&Journal, &mut State) -> Offset,
    ) {
        state.note_output(self.journal.end());
        let needed = scan(&self.journal, state);
        self.note_recording(state);
        self.trim(needed);
    }

    /// Notes in the record and the log when output stops or starts going to disk.
    fn note_recording(&self, state: &mut State) {
        let (recording, happening) = match (state.record().recording, self.journal.failure()) {
            (Recording::Disk, Some(error)) => {
                (Recording::Degraded, Happening::RecordingDegraded { error: error.to_owned() })
            }
            (Recording::Degraded, None) => (Recording::Disk, Happening::RecordingResumed),
            _ => return,
        };
        state.edit().record.recording = recording;
        state.log(happening);
    }

    /// Drops what is past the log limit, but nothing from `needed` on or that a lossless reader
    /// lacks.
    pub fn trim(&mut self, needed: Offset) {
        self.journal.trim(self.lossless.map_or(needed, |place| place.min(needed)));
    }

    pub fn free_buffer(&mut self) {
        self.journal.free_buffer();
    }

    /// Writes again the files that someone has deleted.
    pub fn restore_files(&mut self) -> Result<(), Error> {
        self.journal.restore().doing("write the journal")
    }
}
