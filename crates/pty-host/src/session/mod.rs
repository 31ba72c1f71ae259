//! A session as its server holds it, apart from its clients.

mod changes;
pub mod dialect;
mod ending;
mod home;
mod marks;
mod observe;
mod output;
mod ports;
mod probe;
mod screen;
mod scripts;
mod signs;
mod stop;
mod suspension;

use std::time::Duration;

use bytes::BytesMut;
pub use marks::{MarkKind, Marks};
pub use ports::Verdicts;
use ptyhost_protocol::{Happening, Offset, Record, Recording, Refusal, Sender, Size, Timestamp};
use ptyhost_screen::{Found, Terminal};
use ptyhost_system::store::{Folder, StoredCheckpoint};
use ptyhost_system::{Doing, Moment, Port, Sweep, os, process};

use crate::activity::Helpers;
use crate::intake::Intake;
use crate::journal::Journal;
use crate::kit::Kit;
use crate::notes::{Handover, Note};
use crate::rules::Parking;
use crate::saved::Saved;
use crate::server::Origin;
use crate::shared::{Page, Word};
use crate::turn::{ExitWatch, Turn};

/// How long after the last sign of life a session writes what it has put off and frees memory.
const REST_AFTER: Duration = Duration::from_millis(500);
/// How long the record on disk may lag behind a change that can wait.
const RECORD_DELAY: Duration = Duration::from_millis(200);
/// How long after a failed write of the record or the saved state it is tried again.
const WRITE_RETRY: Duration = Duration::from_secs(2);

pub struct Session {
    pub folder: Folder,
    pub kit: Kit,
    pub page: Page,
    pub saved: Saved,
    pub journal: Journal,
    pub terminal: Terminal,
    pub marks: Marks,
    /// Answers to queries that the program has yet to be given.
    pub replies: BytesMut,
    /// What the clients mean for the session, as of the last turn.
    pub clients: ClientFacts,
    /// Counts everything that may change a status.
    pub changes: u64,
    /// The latest output or input.
    pub active_at: Moment,
    /// The listener is a new one.
    pub rebound: bool,
    output: Port,
    notes: Port,
    intake: Intake,
    checkpoint: Option<StoredCheckpoint>,
    /// Where a checkpoint was last due, whether or not any file took it.
    checkpoint_tried: Offset,
    found: Vec<Found>,
    title_changed: bool,
    dropped_replies: bool,
    /// See [`crate::rules::Stillness::touches`].
    touches: u64,
    unsaved: bool,
    write_record_at: Option<Moment>,
    /// The value of `changes` when it was last seen to differ, and when to rest after that.
    rest: (u64, Option<Moment>),
    helpers: Helpers,
    probe: probe::Probe,
    program: ExitWatch,
    keeper: ExitWatch,
    owner: ExitWatch,
    parking: Option<Parking>,
    sweep: Option<(Sweep, Moment)>,
    ending: ending::Ending,
    /// The latest signal that a client had sent, and who.
    signalled: Option<(i32, Sender)>,
    shell: scripts::Shell,
    home: home::Home,
}

/// What a session needs to know of its clients.
#[derive(Debug, Default)]
pub struct ClientFacts {
    pub has_writer: bool,
    /// Some input is queued that the program has not been given.
    pub queued_input: bool,
    /// The place of the lossless reader that is furthest behind.
    pub lossless: Option<Offset>,
}

impl Session {
    /// Picks the session up where the keeper or the previous server left it.
    pub fn open(folder: Folder, kit: Kit, origin: Origin) -> Result<Session, Refusal> {
        let page = Page::map(&kit.page).doing("map shared memory")?;
        let mut saved = Saved::load(&kit, page).doing("read the saved state")?;
        let record = &mut saved.record;
        record.server = os::stat(process::own_pid()).map(|stat| stat.identity());
        record.server_version = crate::VERSION.to_owned();
        crate::starting::resume(&folder, record.name.as_ref(), &kit, page);
        record.program = record.program.take().or_else(|| page.program());
        let (program, handover) = match origin {
            Origin::First(watch @ Some(_)) => {
                (ExitWatch::through(record.program.clone(), watch), None)
            }
            Origin::First(None) => (ExitWatch::new(record.program.clone()), None),
            Origin::Replacement(handover) => (ExitWatch::new(record.program.clone()), handover),
        };
        let spill = kit.spill.try_clone().doing("open the journal")?;
        let journal = Journal::open(&folder, page, spill, record.log_limit, !saved.live.no_record);
        let mut journal = journal.doing("open the journal")?;
        let intake = Intake::recover(&kit, page, &mut journal);
        let port =
            |file: &std::fs::File| file.try_clone().and_then(Port::new).doing("watch a descriptor");
        let mut session = Session {
            terminal: Terminal::new(Size::MIN, journal.end(), false),
            marks: Marks::default(),
            replies: BytesMut::new(),
            clients: ClientFacts {
                lossless: page.is(Word::Readers).then(|| page.offset(Word::ReaderPlace)),
                ..ClientFacts::default()
            },
            changes: 1,
            active_at: Moment::now(),
            rebound: false,
            output: port(&kit.output)?,
            notes: port(&kit.notes)?,
            checkpoint: None,
            checkpoint_tried: Offset(0),
            found: Vec::new(),
            title_changed: true,
            dropped_replies: false,
            touches: 0,
            unsaved: true,
            write_record_at: Some(Moment(0)),
            rest: (0, None),
            helpers: Helpers::new(&record.rules.helpers)?,
            probe: probe::Probe::default(),
            program,
            keeper: ExitWatch::new(record.keeper.clone()),
            owner: ExitWatch::new(record.owner.as_ref().map(|owner| owner.identity.clone())),
            parking: record.rules.park_after_ms.map(Parking::new),
            sweep: None,
            ending: ending::Ending::default(),
            signalled: None,
            shell: scripts::Shell::new(
                kit.scripts.as_ref().map(|(_, reports)| port(reports)).transpose()?,
            ),
            home: home::Home::new()?,
            folder,
            kit,
            page,
            saved,
            journal,
            intake,
        };
        session.resume_end();
        if let Some(Handover { reason, by, timer_ms, fell_back }) = handover {
            let version = crate::VERSION.to_owned();
            session.log(Happening::ServerReplaced { reason, by, timer_ms, version, fell_back });
            session.resume_script();
        }
        session.rebuild_screen();
        Ok(session)
    }

    pub fn record(&self) -> &Record {
        &self.saved.record
    }

    /// Whether its output can still be read once the host has gone.
    pub fn is_on_disk(&self) -> bool {
        self.record().recording == Recording::Disk
    }

    pub fn has_ended(&self) -> bool {
        self.saved.record.end.is_some()
    }

    /// The first half of a turn: takes in what the program and the keeper have done.
    pub fn listen(&mut self, turn: &mut Turn) {
        self.poll_output(turn);
        let notes = self.notes.poll_consume(turn.cx, |notes| {
            (std::iter::from_fn(|| Note::receive(notes)).count(), true)
        });
        if notes.is_ready() {
            self.heard_from_keeper();
        }
        if self.keeper.has_ended(turn) && self.saved.record.keeper.take().is_some() {
            self.log(Happening::KeeperLost);
            self.record_now();
            self.ending.look_again();
        }
        self.check_end(turn);
    }

    fn heard_from_keeper(&mut self) {
        self.probe.keeper_silent = false;
        // It may have been the program's parent that spoke.
        self.keeper.check_now();
        self.ending.look_again();
        if let Some((_, next)) = &mut self.sweep {
            *next = Moment(0);
        }
    }

    /// The second half, after the clients' requests: does what is due.
    pub fn act(&mut self, turn: &mut Turn) {
        self.apply_rules(turn);
        self.advance_stop(turn);
        self.check_end(turn);
        self.advance_script(turn);
        self.resume_suspended(turn);
        self.unsaved |= self.saved.live.signs.reporters.settle(turn);
        self.mind_home(turn);
        self.publish_deadline();
    }

    /// Marks a decision to be saved before anything more is sent to a client.
    fn decided(&mut self) {
        self.unsaved = true;
        self.changes += 1;
    }

    /// The same for a change to the record, which reaches the disk soon.
    fn record_soon(&mut self) {
        self.decided();
        self.write_record_at.get_or_insert_with(|| Moment::now() + RECORD_DELAY);
    }

    /// The same for one that others must find on disk once a client has heard of it.
    fn record_now(&mut self) {
        self.decided();
        self.write_record_at = Some(Moment(0));
    }

    /// Saves every decision where the next server finds it. After a failure each turn tries again.
    pub fn save(&mut self) {
        if let Err(error) = self.try_save() {
            tracing::error!(%error, "a decision is not saved");
        }
    }

    fn try_save(&mut self) -> Result<(), Refusal> {
        if self.unsaved {
            self.saved.store(&self.kit, self.page).doing("save the session's state")?;
            self.unsaved = false;
        }
        Ok(())
    }

    /// Saves, and writes the record if that is due.
    pub fn commit(&mut self, turn: &mut Turn) {
        self.save();
        if self.unsaved {
            turn.after(WRITE_RETRY);
        }
        if turn.fires(&mut self.write_record_at) && self.write_record(false).is_err() {
            self.write_record_at = Some(turn.after(WRITE_RETRY));
        }
    }

    /// Whether the disk has refused the session's result, in a folder that is still there.
    pub fn owes_result(&self) -> bool {
        self.write_record_at.is_some()
            && self.folder.read_record().is_ok_and(|record| record.end.is_none())
    }

    /// The record with the figures that change too often to be saved with it.
    fn current_record(&self) -> Record {
        Record {
            output_bytes: self.journal.end(),
            output_at: Timestamp::from_millis(self.page.get(Word::OutputAt)),
            latest_input: self.page.offset(Word::LatestInput),
            ..self.saved.record.clone()
        }
    }

    fn write_record(&mut self, durable: bool) -> std::io::Result<()> {
        let mut record = self.current_record();
        if self.saved.live.no_record {
            record.title = None;
            record.attention.iter_mut().for_each(|attention| attention.text = None);
        }
        let written = self.folder.write_record(&record, durable);
        written.inspect_err(|error| tracing::warn!(%error, "cannot write the record"))
    }

    /// Adds to the event log. A log that cannot be written stops nothing.
    pub fn log(&self, what: Happening) {
        tracing::info!(session = %self.folder.id(), ?what);
        let _ = self.folder.log(self.folder.entry(self.saved.record.name.as_ref(), what));
    }

    /// Something has been done that changed nothing, and may have taken memory.
    pub fn rest_again(&mut self) {
        self.rest.0 = 0;
    }

    /// Says whether the session has just gone quiet, in which case it has tidied up.
    pub fn rest(&mut self, turn: &mut Turn) -> bool {
        if self.rest.0 != self.changes {
            self.rest = (self.changes, Some(turn.now + REST_AFTER));
        }
        if !turn.fires(&mut self.rest.1) {
            return false;
        }
        self.glance_at_home(turn);
        self.checkpoint_at_rest();
        self.journal.free_buffer();
        self.found = Vec::new();
        self.commit(turn);
        self.rest.0 = self.changes;
        true
    }

    /// Notes in the record and the log when output stops or starts going to disk.
    fn note_recording(&mut self) {
        let happening = match (self.saved.record.recording, self.journal.failure()) {
            (Recording::Disk, Some(error)) => {
                Happening::RecordingDegraded { error: error.to_owned() }
            }
            (Recording::Degraded, None) => Happening::RecordingResumed,
            _ => return,
        };
        let failed = self.journal.failure().is_some();
        self.saved.record.recording = if failed { Recording::Degraded } else { Recording::Disk };
        self.log(happening);
        self.record_now();
    }

    /// The server's last act. The keeper then exits too.
    pub fn finish(&mut self) {
        if !self.saved.live.no_record {
            self.checkpoint_at_rest();
        }
        if self.write_record_at.is_some() {
            let _ = self.write_record(false);
        }
        if !self.saved.live.no_record {
            let _ = self.journal.write_back();
        }
        self.page.set(Word::Finished, 1);
        let _ = std::fs::remove_file(self.folder.socket_path());
        // A stopped keeper would hold the lock of a session that nobody serves.
        self.thaw_host();
        if self.saved.record.keeper.is_none() {
            self.folder.dir().apply_retention(&self.folder);
        }
    }

    /// Continues the host's other processes, in case someone has stopped one.
    fn thaw_host(&self) {
        for process in self.saved.record.keeper.iter().chain(&self.page.parent()) {
            let _ = os::send_signal(process, &[nix::sys::signal::SIGCONT]);
        }
    }
}
