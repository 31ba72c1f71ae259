//! The durable state: what the next server starts from, and the record and events that clients find
//! on disk.
//!
//! It changes only through [`State::edit`]. Each turn ends its decisions with [`State::commit`],
//! before anything is sent, and that works out for itself what has to be written where.

mod declarations;
mod saved;
mod scripts;
mod speakers;

use std::fs::File;
use std::io;
use std::time::Duration;

pub use declarations::{Declarations, Evidence, clip};
use ptyhost_protocol::*;
use ptyhost_store::Folder;
use ptyhost_system::{Moment, os, process, wall_clock};
pub use saved::{Live, Saved, SavedHold, SavedShell, Suspension};
use scripts::EarlierScripts;
pub use scripts::remember;
pub use speakers::{ProcessImage, Speakers};

use crate::shared::page::{Page, Word};
use crate::turn::Turn;

/// How long the record on disk may lag behind a change that can wait.
const RECORD_DELAY: Duration = Duration::from_millis(200);
/// How long after a failed write of the record or the saved state it is tried again.
const WRITE_RETRY: Duration = Duration::from_secs(2);

pub struct State {
    folder: Folder,
    page: Page,
    file: File,
    earlier_scripts: Option<EarlierScripts>,
    saved: Saved,
    /// It has been edited since it was last saved.
    is_unsaved: bool,
    /// It has been edited since the record was last compared with `written`.
    is_uncompared: bool,
    /// The record as it was when it was last written, or that was tried.
    written: Record,
    write_at: Option<Moment>,
    output_end: Offset,
    changes: u64,
}

/// Whether others must find this change on disk as soon as a client has heard of it: they decide by
/// these fields without asking the server.
fn is_urgent(old: &Record, new: &Record) -> bool {
    old.name != new.name
        || old.labels != new.labels
        || old.owner != new.owner
        || old.keeper != new.keeper
        || old.recording != new.recording
        || old.end != new.end
        || old.leftovers_stop != new.leftovers_stop
}

fn load_whole(file: &File, scripts: &mut Option<EarlierScripts>, page: Page) -> io::Result<Saved> {
    let mut saved = Saved::load(file, page)?;
    if let Some(earlier) = scripts {
        earlier.add_to(&mut saved, page)?;
    }
    Ok(saved)
}

impl State {
    /// Takes over from the keeper or the previous server, and names this process as the server.
    pub fn load(
        folder: Folder,
        file: File,
        scripts: Option<File>,
        page: Page,
    ) -> Result<State, Error> {
        let mut earlier_scripts = scripts.map(EarlierScripts::new);
        let mut saved =
            load_whole(&file, &mut earlier_scripts, page).doing("read the saved state")?;
        saved.live.declarations.migrate();
        saved.record.server = os::stat(process::own_pid()).map(|stat| stat.identity());
        saved.record.server_version = VERSION.to_owned();
        Ok(State {
            folder,
            page,
            file,
            earlier_scripts,
            written: saved.record.clone(),
            saved,
            is_unsaved: true,
            is_uncompared: false,
            write_at: Some(Moment(0)),
            output_end: Offset(0),
            changes: 1,
        })
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    pub fn page(&self) -> Page {
        self.page
    }

    pub fn record(&self) -> &Record {
        &self.saved.record
    }

    pub fn live(&self) -> &Live {
        &self.saved.live
    }

    /// The one way to change the state. It costs a save and a look by each watcher, so on a hot
    /// path, or while answering a watcher, call it only for a real change.
    pub fn edit(&mut self) -> &mut Saved {
        self.is_unsaved = true;
        self.is_uncompared = true;
        self.note_change();
        &mut self.saved
    }

    /// Makes and saves a change that a client has asked for, or makes none: what cannot be saved is
    /// taken back and refused, since the next server would not know of it.
    pub fn transact<T>(
        &mut self,
        change: impl FnOnce(&mut State) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.try_save()?;
        let result = change(self).and_then(|done| self.try_save().map(|()| done));
        if result.is_err()
            && self.is_unsaved
            && let Ok(before) = load_whole(&self.file, &mut self.earlier_scripts, self.page)
        {
            if let Some(name) = &before.record.name
                && before.record.name != self.record().name
            {
                let _ = self.folder.rename(self.record().name.as_ref(), name);
            }
            self.saved = before;
        }
        result
    }

    /// Saves ahead of the turn's commit, before an act whose effect the next server would see.
    pub fn save(&mut self) {
        if let Err(error) = self.try_save() {
            tracing::error!(%error, "a decision is not saved");
        }
    }

    fn try_save(&mut self) -> Result<(), Error> {
        if self.is_unsaved {
            let stored = match &mut self.earlier_scripts {
                Some(earlier) => earlier.store_rest(&mut self.saved, &self.file, self.page),
                None => self.saved.store(&self.file, self.page),
            };
            stored.doing("save the session's state")?;
            self.is_unsaved = false;
        }
        Ok(())
    }

    /// Saves, and writes the record if that is due. What fails is tried again.
    pub fn commit(&mut self, turn: &mut Turn) {
        self.save();
        if self.is_unsaved {
            turn.after(WRITE_RETRY);
        }
        self.schedule_write(turn.now);
        if self.write_at.is_some_and(|at| turn.is_due(at)) {
            let written = self.write_record(false);
            self.write_at = written.is_err().then(|| turn.after(WRITE_RETRY));
        }
    }

    fn schedule_write(&mut self, now: Moment) {
        if !self.is_uncompared {
            return;
        }
        self.is_uncompared = false;
        if is_urgent(&self.written, self.record()) {
            self.write_at = Some(now);
        } else if self.write_at.is_none() && self.written != *self.record() {
            self.write_at = Some(now + RECORD_DELAY);
        }
    }

    /// Writes what the record on disk still lacks, as the server exits.
    pub fn flush(&mut self) {
        self.schedule_write(Moment(0));
        if self.write_at.is_some() {
            let _ = self.write_record(false);
        }
    }

    /// Writes the record now; with `durable`, so that it survives a power cut.
    pub fn write_record(&mut self, durable: bool) -> io::Result<()> {
        // The durable write is only an attempt. If it fails, an ordinary one is still owed.
        if !durable {
            self.written.clone_from(&self.saved.record);
        }
        let mut record = self.current_record();
        if self.live().no_record {
            record.title = None;
            if let Some(attention) = &mut record.attention {
                attention.text = None;
            }
            if let Some(command) = &mut record.last_command {
                command.text = None;
            }
        }
        let written = self.folder.write_record(&record, durable);
        written.inspect_err(|error| tracing::warn!(%error, "cannot write the record"))
    }

    /// Whether the disk has refused the session's result, in a folder that is still there.
    pub fn owes_result(&self) -> bool {
        self.write_at.is_some()
            && self.folder.read_record().is_ok_and(|record| record.end.is_none())
    }

    /// Adds to the event log. A log that cannot be written stops nothing.
    pub fn log(&self, what: Happening) {
        tracing::info!(session = %self.folder.id(), ?what);
        let _ = self.folder.log(self.folder.entry(self.record().name.as_ref(), what));
    }

    /// The record with the figures that change too often to be saved with it.
    pub fn current_record(&self) -> Record {
        Record {
            output_bytes: self.output_end,
            output_at: Timestamp::from_millis(self.page.get(Word::OutputAt)),
            latest_input: self.latest_input(),
            ..self.saved.record.clone()
        }
    }

    pub fn output_end(&self) -> Offset {
        self.output_end
    }

    /// The journal that this server took over ends here.
    pub fn resume_output(&mut self, end: Offset) {
        self.output_end = end;
    }

    /// There has just been output, up to here.
    pub fn note_output(&mut self, end: Offset) {
        self.output_end = end;
        self.page.set(Word::OutputAt, wall_clock().millis());
        self.note_change();
    }

    /// Where the output stood at the latest input.
    pub fn latest_input(&self) -> Offset {
        self.page.offset(Word::LatestInput)
    }

    /// A sender's input begins now.
    pub fn note_input(&mut self) {
        self.page.set(Word::LatestInput, self.output_end.0);
    }

    /// Counts everything that may change a status.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// A status may have changed, though nothing that is saved has.
    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    pub fn has_ended(&self) -> bool {
        self.record().end.is_some()
    }

    /// Whether the output can still be read once the host has gone.
    pub fn is_on_disk(&self) -> bool {
        self.record().recording == Recording::Disk
    }

    /// Whether a stop is on its way through the session's processes.
    pub fn has_stop_under_way(&self) -> bool {
        self.live().stop.is_some()
    }

    /// Whether a stop is under way, or has ended the program and that end is yet to be recorded.
    pub fn is_being_stopped(&self) -> bool {
        let program = self.record().program.as_ref().map(|program| program.pid);
        let ended_program = |stopped: &Exit| {
            !stopped.survivors.iter().any(|survivor| Some(survivor.pid) == program)
        };
        self.has_stop_under_way()
            || (!self.has_ended() && self.live().stopped.as_ref().is_some_and(ended_program))
    }

    /// Refuses unless the program runs and no stop has begun. Work that is declared after that
    /// would be accepted and then lost.
    pub fn require_running(&self) -> Result<(), Error> {
        let session = self.folder.id().clone();
        if self.has_ended() {
            Err(Error::Ended { session })
        } else if self.is_being_stopped() {
            Err(Error::BeingStopped { session })
        } else {
            Ok(())
        }
    }
}
