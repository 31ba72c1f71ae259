//! Moving output from the program into the journal, so that a server's death loses none of it.
//!
//! Bytes that a process has read and not yet written die with it. So they are spliced: from the
//! PTY into a pipe that the keeper holds too, and from there into the journal. Where splice is
//! refused they are read into shared memory instead, whose filler shows how far a read has got.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering;

use ptyhost_protocol::{CHUNK, Offset};
use ptyhost_system::os;

use super::journal::Journal;
use crate::shared::page::{Page, Word};

/// The most that one read of a PTY gives.
const PTY_READ: usize = 4096;
/// A read that gives less than this has emptied the source, and more would be announced.
const SHORT_READ: usize = 1024;

/// Bytes that no UTF-8 text has, in no order that binary output is likely to have.
const FILLER: u64 = 0xfb_f6_fd_f8_fe_f5_fa_f7;

pub struct Intake {
    page: Page,
    /// The two ends of the pipe that a terminal's output crosses. A pipe's output needs none.
    relay: Option<(File, File)>,
    splices: bool,
}

/// What one batch came to. Its bytes are the journal's `recent`.
pub struct Batch {
    pub bytes: usize,
    pub drained: bool,
}

impl Intake {
    /// Journals what the previous server left on the way.
    pub fn recover(relay: Option<(File, File)>, page: Page, journal: &mut Journal) -> Intake {
        let mut intake = Intake { page, relay, splices: true };
        if let Some(staged_at) = page.get(Word::Staged).checked_sub(1) {
            let bytes = intake.staged(usize::MAX);
            let filler = page.get(Word::Filler).to_ne_bytes();
            let last = (0..bytes.len()).rfind(|&at| bytes[at] != filler[at % filler.len()]);
            // Bytes at the end may happen to equal the filler, so a known length counts for more.
            let length =
                last.map_or(0, |last| (last + 1).max(page.get(Word::StagedLength) as usize));
            let done = journal.end().0.saturating_sub(staged_at) as usize;
            write_all(journal, bytes.get(done..length).unwrap_or_default());
            intake.unstage(usize::MAX);
        }
        if let Some((relay, _)) = &intake.relay {
            intake.splices = empty_pipe(relay.as_fd(), os::unread_bytes(relay), journal);
        }
        journal.free_buffer();
        intake
    }

    /// Journals one batch of output.
    pub fn take(&mut self, source: BorrowedFd<'_>, journal: &mut Journal) -> Batch {
        if !self.splices {
            let bytes = self.stage(source, journal);
            return Batch { bytes, drained: bytes == 0 };
        }
        let (pipe, batch) = match &self.relay {
            Some((relay, relay_in)) => {
                let (batch, splices) = fill_pipe(source, relay_in);
                self.splices = splices;
                (relay.as_fd(), batch)
            }
            None => {
                let bytes = os::unread_bytes(source);
                (source, Batch { bytes: bytes.min(CHUNK), drained: bytes <= CHUNK })
            }
        };
        self.splices &= empty_pipe(pipe, batch.bytes, journal);
        batch
    }

    /// Reads into the staging area, having noted there what a successor needs to find the bytes.
    fn read_to_stage(&self, source: BorrowedFd<'_>, at: Offset) -> usize {
        if self.page.get(Word::Filler) != FILLER {
            self.page.set(Word::Filler, FILLER);
            self.unstage(usize::MAX);
        }
        let room = size_of_val(self.page.staging());
        let known = os::pending_output(source).min(room);
        self.page.set(Word::StagedLength, known as u64);
        self.page.set(Word::Staged, at.0 + 1);
        let most = if known == 0 { room } else { known };
        os::read_into_words(source, self.page.staging(), most).unwrap_or(0)
    }

    fn stage(&mut self, source: BorrowedFd<'_>, journal: &mut Journal) -> usize {
        let read = self.read_to_stage(source, journal.end());
        let bytes = self.staged(read);
        write_all(journal, &bytes);
        journal.set_recent(&bytes);
        self.unstage(read);
        read
    }

    fn staged(&self, length: usize) -> Vec<u8> {
        let words = self.page.staging().iter().map(|word| word.load(Ordering::Acquire));
        words.flat_map(u64::to_ne_bytes).take(length).collect()
    }

    fn unstage(&self, length: usize) {
        let words = self.page.staging().iter().take(length.div_ceil(8));
        let filler = self.page.get(Word::Filler);
        self.page.set(Word::StagedLength, 0);
        for word in words {
            word.store(filler, Ordering::Release);
        }
        self.page.set(Word::Staged, 0);
    }
}

/// Moves a batch from a PTY into a pipe. It also says whether the system allows that.
fn fill_pipe(master: BorrowedFd<'_>, pipe: &File) -> (Batch, bool) {
    let mut batch = Batch { bytes: 0, drained: false };
    // Each splice fills one of the pipe's slots, and a pipe may have as few as two.
    for _ in 0..CHUNK / PTY_READ {
        match os::splice(master, pipe, None, PTY_READ) {
            Ok(moved) => {
                batch.bytes += moved;
                batch.drained = moved == 0 || batch.bytes < SHORT_READ;
            }
            Err(error) if error.kind() == io::ErrorKind::Unsupported => return (batch, false),
            Err(_) => {
                batch.drained = batch.bytes == 0;
                break;
            }
        }
        if batch.drained {
            break;
        }
    }
    (batch, true)
}

/// Journals exactly `bytes`, which the pipe holds, and says whether splice moved all of them.
fn empty_pipe(pipe: BorrowedFd<'_>, bytes: usize, journal: &mut Journal) -> bool {
    let start = journal.end();
    let mut moved = 0;
    while moved < bytes {
        let splice = |file: &File, at, most| os::splice(pipe, file, Some(at), most);
        match journal.append(bytes - moved, splice) {
            Ok(more @ 1..) => moved += more,
            _ => break,
        }
    }
    journal.read_back_recent(start);
    if moved < bytes {
        let mut all = journal.recent().to_vec();
        all.resize(bytes, 0);
        // One read of a pipe gives all that it holds.
        let _ = nix::unistd::read(pipe, &mut all[moved..]);
        write_all(journal, &all[moved..]);
        journal.set_recent(&all);
    }
    moved == bytes
}

fn write_all(journal: &mut Journal, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match journal.append(bytes.len(), |file, at, most| file.write_at(&bytes[..most], at)) {
            Ok(written) if written > 0 => bytes = &bytes[written..],
            _ => return journal.keep_unstored(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use ptyhost_screen::Tape;
    use ptyhost_store::StateDir;

    use super::*;

    #[test]
    fn without_splice_a_death_between_read_and_write_loses_nothing() {
        let root = tempfile::tempdir().unwrap();
        let folder = StateDir::at(root.path()).unwrap().folder(&"0123456789ab".parse().unwrap());
        let memory = || os::anonymous_file(c"test").unwrap();
        let (output, mut program) = io::pipe().unwrap();
        folder.occupy().unwrap();
        let page = Page::map(&memory()).unwrap();
        let mut intake = Intake { page, relay: None, splices: false };
        let open = || Journal::open(&folder, page, memory(), 1 << 20, true).unwrap();

        let mut journal = open();
        program.write_all(b"one\0").unwrap();
        assert_eq!(intake.take(output.as_fd(), &mut journal).bytes, 4);
        // The server reads the next bytes, journals one of them, and dies.
        let last = FILLER.to_ne_bytes()[5];
        program.write_all(&[b't', 0, b'w', b'o', 0, last]).unwrap();
        intake.read_to_stage(output.as_fd(), journal.end());
        write_all(&mut journal, b"t");

        let mut journal = open();
        for _ in 0..2 {
            Intake::recover(None, page, &mut journal);
            let mut all = [0; 20];
            let length = journal.read_at(Offset(0), &mut all);
            assert_eq!(all[..length], [b"one\0t\0wo\0", &[last][..]].concat());
        }
    }
}
