//! Moving output from the program into the journal, so that a server's death loses none of it.
//!
//! Bytes that a process has read and not yet written die with it. So they are spliced: from the
//! PTY into a pipe that the keeper holds too, and from there into the journal. Where splice is
//! refused they are read into shared memory instead.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering;

use ptyhost_protocol::CHUNK;
use ptyhost_system::os;

use crate::journal::Journal;
use crate::kit::Kit;
use crate::shared::{Page, Word};

/// The most that one read of a PTY gives.
const PTY_READ: usize = 4096;
/// A read that gives less than this has emptied the source, and more would be announced.
const SHORT_READ: usize = 1024;

pub struct Intake {
    page: Page,
    splices: bool,
}

/// What one batch came to. Its bytes are the journal's `recent`.
pub struct Batch {
    pub bytes: usize,
    pub drained: bool,
}

impl Intake {
    /// Journals what the previous server left on the way. It also says whether NULs at the end
    /// of that may be missing, as they cannot be told from the zeroes of the staging area.
    pub fn recover(kit: &Kit, page: Page, journal: &mut Journal) -> (Intake, bool) {
        let mut intake = Intake { page, splices: true };
        let staged_at = page.get(Word::Staged).checked_sub(1);
        if let Some(staged_at) = staged_at {
            let mut bytes = intake.staged(usize::MAX);
            bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
            let done = journal.end().0.saturating_sub(staged_at) as usize;
            write_all(journal, bytes.get(done..).unwrap_or_default());
            intake.unstage(usize::MAX);
        }
        if let Some((relay, _)) = &kit.relay {
            intake.empty_pipe(relay, os::unread_bytes(relay), journal);
        }
        journal.free_buffer();
        (intake, staged_at.is_some())
    }

    /// Journals one batch of output.
    pub fn take(&mut self, kit: &Kit, journal: &mut Journal) -> Batch {
        if !self.splices {
            let bytes = self.stage(&kit.output, journal);
            return Batch { bytes, drained: bytes == 0 };
        }
        let (pipe, bytes, drained) = match &kit.relay {
            Some((relay, relay_in)) => {
                let (bytes, drained) = self.fill_pipe(&kit.output, relay_in);
                (relay, bytes, drained)
            }
            None => {
                let bytes = os::unread_bytes(&kit.output);
                (&kit.output, bytes.min(CHUNK), bytes <= CHUNK)
            }
        };
        self.empty_pipe(pipe, bytes, journal);
        Batch { bytes, drained }
    }

    fn fill_pipe(&mut self, master: &File, pipe: &File) -> (usize, bool) {
        let mut total = 0;
        // Each splice fills one of the pipe's slots, and a pipe may have as few as two.
        for _ in 0..CHUNK / PTY_READ {
            match os::splice(master, pipe, None, PTY_READ) {
                Ok(moved) if total + moved < SHORT_READ || moved == 0 => {
                    return (total + moved, true);
                }
                Ok(moved) => total += moved,
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    self.splices = false;
                    return (total, false);
                }
                Err(_) => return (total, total == 0),
            }
        }
        (total, false)
    }

    /// Moves exactly `bytes`, which the pipe holds.
    fn empty_pipe(&mut self, mut pipe: &File, bytes: usize, journal: &mut Journal) {
        let (start, mut left) = (journal.end(), bytes);
        while left > 0 {
            match journal.append(left, |file, at, most| os::splice(pipe, file, Some(at), most)) {
                Ok(moved) if moved > 0 => left -= moved,
                _ => break,
            }
        }
        journal.recall(start);
        if left > 0 {
            self.splices = false;
            let mut all = journal.recent().to_vec();
            all.resize(bytes, 0);
            let _ = pipe.read_exact(&mut all[bytes - left..]);
            write_all(journal, &all[bytes - left..]);
            journal.remember(&all);
        }
    }

    fn stage(&mut self, source: &File, journal: &mut Journal) -> usize {
        self.page.set(Word::Staged, journal.end().0 + 1);
        let read = os::read_into_words(source, self.page.staging()).unwrap_or(0);
        let bytes = self.staged(read);
        write_all(journal, &bytes);
        journal.remember(&bytes);
        self.unstage(read);
        read
    }

    fn staged(&self, length: usize) -> Vec<u8> {
        let words = self.page.staging().iter().map(|word| word.load(Ordering::Acquire));
        words.flat_map(u64::to_ne_bytes).take(length).collect()
    }

    fn unstage(&self, length: usize) {
        let words = self.page.staging().iter().take(length.div_ceil(8));
        words.for_each(|word| word.store(0, Ordering::Release));
        self.page.set(Word::Staged, 0);
    }
}

fn write_all(journal: &mut Journal, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match journal.append(bytes.len(), |file, at, most| file.write_at(&bytes[..most], at)) {
            Ok(written) if written > 0 => bytes = &bytes[written..],
            _ => return journal.pass_over(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use ptyhost_protocol::Offset;
    use ptyhost_screen::Tape;
    use ptyhost_system::store::StateDir;

    use super::*;
    use crate::kit::file;

    #[test]
    fn without_splice_a_death_between_read_and_write_loses_nothing_but_trailing_nuls() {
        let root = tempfile::tempdir().unwrap();
        let folder = StateDir::at(root.path()).unwrap().folder(&"0123456789ab".parse().unwrap());
        let memory = || os::anonymous_file(c"test").unwrap();
        let (output, mut program) = io::pipe().unwrap();
        let kit = Kit {
            lock: folder.occupy().unwrap(),
            listener: memory(),
            output: file(output),
            far_side: memory(),
            input: None,
            relay: None,
            scripts: None,
            page: memory(),
            saved: memory(),
            checkpoint: memory(),
            spill: memory(),
            notes: memory(),
        };
        let page = Page::map(&kit.page).unwrap();
        let open = || Journal::open(&folder, page, memory(), 1 << 20, true).unwrap();

        let mut journal = open();
        program.write_all(b"one\0").unwrap();
        assert_eq!(Intake { page, splices: false }.take(&kit, &mut journal).bytes, 4);
        // The server reads the next bytes, journals one of them, and dies.
        program.write_all(b"t\0wo\0").unwrap();
        page.set(Word::Staged, journal.end().0 + 1);
        os::read_into_words(&kit.output, page.staging()).unwrap();
        write_all(&mut journal, b"t");

        let mut journal = open();
        assert!(Intake::recover(&kit, page, &mut journal).1);
        let mut all = [0; 20];
        let length = journal.read_at(Offset(0), &mut all);
        assert_eq!(&all[..length], b"one\0t\0wo");
        assert!(!Intake::recover(&kit, page, &mut journal).1);
    }
}
