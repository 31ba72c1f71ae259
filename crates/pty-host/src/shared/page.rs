//! Memory that keeper and server share. It survives either's death and needs no disk.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use ptyhost_protocol::{Identity, Offset, Pid};
use ptyhost_system::{Moment, os, process};

/// The words of the page. A keeper shares them with later builds, so a number is never reused.
#[derive(Clone, Copy, Debug)]
pub enum Word {
    /// Counts the server's turns.
    Turns = 0,
    /// When the server must next act for a rule or a stop; zero for never.
    Deadline = 1,
    /// The pid and the start of the owner, for the keeper to watch too.
    OwnerPid = 2,
    OwnerStart = 3,
    /// The program's wait status plus one, once its parent has that.
    WaitStatus = 4,
    /// The current server has rebuilt the screen and is serving.
    Ready = 5,
    /// The server has recorded the program's end.
    Ended = 6,
    /// The session is over, and the server is not to be replaced.
    Finished = 7,
    /// How many servers have crashed since one last rebuilt the screen.
    Crashes = 8,
    /// The end of the last query that was answered.
    Answered = 9,
    /// The place of the lossless reader that is furthest behind, and how many clients have a claim.
    ReaderPlace = 10,
    Readers = 11,
    /// The start of the output in the spill file.
    SpillStart = 12,
    /// The output has come at least this far, whatever files are left of it.
    Reached = 13,
    /// The offset of the bytes in the staging area, plus one.
    Staged = 14,
    /// Where the output stood at the latest input.
    LatestInput = 15,
    /// The wall clock at the latest output.
    OutputAt = 16,
    /// Where the current [`Blob`](super::blob::Blob)s are in their files.
    SavedBlob = 17,
    CheckpointBlob = 18,
    /// The pipe to the program's stdin is to be closed.
    InputClosed = 19,
    /// The keeper adopts orphans.
    Subreaper = 20,
    /// The program's start has yet to be logged.
    Starting = 21,
    /// The pid and the start of the program, and of the process that waits for it if there is one.
    ProgramPid = 22,
    ProgramStart = 23,
    ParentPid = 24,
    ParentStart = 25,
    /// A server has begun to rebuild the screen, and has not finished.
    Replaying = 26,
    /// How many bytes were being read into the staging area, if that was known.
    StagedLength = 27,
    /// What each unused word of the staging area holds.
    Filler = 28,
    /// The end of the latest output that no file would take.
    Unstored = 29,
    /// Where the blob of a persistent shell's earlier scripts is.
    ScriptsBlob = 30,
}

const WORDS: usize = 512;
const STAGING_WORDS: usize = 2048;

/// The shared words.
#[derive(Clone, Copy, Debug)]
pub struct Page(&'static [AtomicU64]);

impl Page {
    pub fn map(file: &File) -> io::Result<Page> {
        os::map_words(file, WORDS + STAGING_WORDS).map(Page)
    }

    pub fn get(self, word: Word) -> u64 {
        self.0[word as usize].load(Ordering::Acquire)
    }

    pub fn set(self, word: Word, value: u64) {
        self.0[word as usize].store(value, Ordering::Release);
    }

    pub fn bump(self, word: Word) {
        self.set(word, self.get(word).wrapping_add(1));
    }

    pub fn is(self, word: Word) -> bool {
        self.get(word) != 0
    }

    pub fn offset(self, word: Word) -> Offset {
        Offset(self.get(word))
    }

    pub fn deadline(self) -> Option<Moment> {
        self.is(Word::Deadline).then(|| Moment(self.get(Word::Deadline)))
    }

    pub fn wait_status(self) -> Option<i32> {
        self.get(Word::WaitStatus).checked_sub(1).map(|status| status as i32)
    }

    pub fn set_wait_status(self, status: i32) {
        self.set(Word::WaitStatus, u64::from(status as u32) + 1);
    }

    /// Writes who this process is into these two words.
    pub fn set_own_identity(self, pid: Word, start: Word) {
        let own = process::own_pid();
        self.set(start, os::stat(own).map_or(0, |stat| stat.start));
        self.set(pid, own.0.into());
    }

    /// Names the shell that has taken the program's place.
    pub fn set_program(self, shell: &Identity) {
        self.set(Word::ProgramStart, shell.start);
        self.set(Word::ProgramPid, shell.pid.0.into());
    }

    fn process(self, pid: Word, start: Word) -> Option<Identity> {
        self.is(pid).then(|| Identity {
            boot: os::boot().to_owned(),
            pid: Pid(self.get(pid) as u32),
            start: self.get(start),
        })
    }

    pub fn owner(self) -> Option<Identity> {
        self.process(Word::OwnerPid, Word::OwnerStart)
    }

    pub fn program(self) -> Option<Identity> {
        self.process(Word::ProgramPid, Word::ProgramStart)
    }

    pub fn parent(self) -> Option<Identity> {
        self.process(Word::ParentPid, Word::ParentStart)
    }

    /// Where output is read to when splice is refused.
    pub fn staging(self) -> &'static [AtomicU64] {
        &self.0[WORDS..]
    }
}
