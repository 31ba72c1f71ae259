//! A stand-in for the host, which drives a [`Terminal`] as the real one does.

use std::cell::Cell;
use std::ops::Range;

use ptyhost_protocol::{Offset, Size, Theme};
use ptyhost_screen::{Finding, Found, Plain, Tape, Terminal};

pub const ALL: usize = usize::MAX;

pub fn size(cols: u16, rows: u16) -> Size {
    Size { cols, rows }
}

/// The seeds of a generated test that runs `count` of them by default.
pub fn seeds(count: u64) -> Range<u64> {
    let rounds = std::env::var("PTYHOST_TEST_ROUNDS").map_or(1, |n| n.parse().expect("a number"));
    0..count * rounds
}

pub fn show(bytes: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(bytes))
}

/// The text of `output`, fed in pieces and flushed at its end.
pub fn plain_text(mut plain: Plain, output: impl AsRef<[u8]>, piece_len: usize) -> String {
    let mut text = String::new();
    for piece in output.as_ref().chunks(piece_len) {
        plain.feed(piece, &mut text);
    }
    plain.flush(&mut text);
    text
}

/// `text` without blanks, since plain text has tabs where a screen has spaces, and without the
/// marks that a screen drops after a blank cell.
pub fn squeezed(text: &str) -> String {
    text.replace([' ', '\t', '\u{301}', '\u{200d}', '\u{fe0f}'], "")
}

/// All output so far. It counts what is read of it.
#[derive(Default)]
pub struct Journal {
    pub bytes: Vec<u8>,
    pub read: Cell<usize>,
}

impl Tape for Journal {
    fn read_at(&self, offset: Offset, buf: &mut [u8]) -> usize {
        let len = self.bytes.read_at(offset, buf);
        self.read.set(self.read.get() + len);
        len
    }
}

pub struct Session {
    pub terminal: Terminal,
    pub journal: Journal,
    pub stored: Vec<u8>,
    pub found: Vec<Found>,
    pub theme: Theme,
    pub replies: Vec<u8>,
    newline: bool,
}

impl Session {
    pub fn new(size: Size) -> Session {
        Session::with_newline(size, false)
    }

    pub fn with_newline(size: Size, newline: bool) -> Session {
        Session {
            terminal: Terminal::new(size, Offset(0), newline),
            journal: Journal::default(),
            stored: Vec::new(),
            found: Vec::new(),
            theme: Theme::default(),
            replies: Vec::new(),
            newline,
        }
    }

    pub fn after(size: Size, output: impl AsRef<[u8]>) -> Session {
        let mut session = Session::new(size);
        session.write(output);
        session
    }

    pub fn write(&mut self, output: impl AsRef<[u8]>) {
        for piece in output.as_ref().chunks(32 << 10) {
            self.journal.bytes.extend_from_slice(piece);
            let earlier = self.found.len();
            self.terminal.scan(piece, &mut self.found);
            for found in &self.found[earlier..] {
                if let Finding::Query(query) = &found.what {
                    let reply =
                        self.terminal.answer(&self.journal, query, found.start, &self.theme);
                    self.replies.extend(reply);
                }
            }
            self.terminal.keep_up(&self.journal);
        }
    }

    /// The terminal, with its model up to date.
    pub fn current(&mut self) -> &mut Terminal {
        self.terminal.catch_up(&self.journal, self.terminal.scanned());
        assert_eq!(self.terminal.take_failure(), None);
        assert_eq!(self.terminal.modelled(), self.terminal.settled());
        &mut self.terminal
    }

    pub fn resize(&mut self, size: Size) {
        self.current().resize(size);
    }

    pub fn repaint(&mut self, history: usize) -> Vec<u8> {
        self.current();
        self.terminal.repaint(history, &|| self.stored.clone())
    }

    pub fn text(&mut self, history: usize) -> String {
        self.current();
        self.terminal.text(history, false, &|| self.stored.clone())
    }

    /// All that can be observed, in a form that is readable when it differs.
    pub fn state(&mut self) -> (String, String) {
        (self.text(ALL), show(&self.repaint(ALL)))
    }

    /// Saves a checkpoint, and returns its state.
    pub fn save(&mut self) -> Vec<u8> {
        self.current();
        let checkpoint = self.terminal.checkpoint(&|| self.stored.clone());
        self.stored = checkpoint.history;
        self.terminal.history_stored();
        checkpoint.state
    }

    /// Replaces the terminal with one restored from a checkpoint, as a new server does.
    pub fn restart(&mut self) {
        let state = self.save();
        let at = self.terminal.modelled();
        self.terminal = Terminal::restore(&state, self.terminal.size(), at, self.newline);
        self.terminal.recall(&|| self.stored.clone());
        let unread = self.journal.bytes.split_off(at.0 as usize);
        self.write(unread);
    }

    /// What a viewer who has had everything before `from` is sent: settled output, less queries.
    pub fn live(&self, from: Offset) -> Vec<u8> {
        let (mut at, mut bytes) = (from.0 as usize, Vec::new());
        let queries = self.found.iter().filter(|found| matches!(found.what, Finding::Query(_)));
        for query in queries.filter(|query| query.start >= from) {
            bytes.extend_from_slice(&self.journal.bytes[at..query.start.0 as usize]);
            at = query.end.0 as usize;
        }
        bytes.extend_from_slice(&self.journal.bytes[at..self.terminal.settled().0 as usize]);
        bytes
    }
}

/// One thing that happens to a terminal.
#[derive(Clone)]
pub enum Step {
    Write(Vec<u8>),
    Resize(Size),
}

impl std::fmt::Debug for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Step::Write(bytes) => f.write_str(&show(bytes)),
            Step::Resize(size) => write!(f, "{size}"),
        }
    }
}

/// A terminal's starting size, and all that happens to it.
#[derive(Clone, Debug)]
pub struct Script {
    pub size: Size,
    pub steps: Vec<Step>,
}

impl Script {
    pub fn of(size: Size, output: impl AsRef<[u8]>) -> Script {
        Script { size, steps: vec![Step::Write(output.as_ref().to_vec())] }
    }

    /// All of the output.
    pub fn output(&self) -> Vec<u8> {
        let writes = self.steps.iter().filter_map(|step| match step {
            Step::Write(bytes) => Some(&bytes[..]),
            Step::Resize(_) => None,
        });
        writes.collect::<Vec<_>>().concat()
    }

    pub fn len(&self) -> usize {
        self.output().len()
    }

    /// The first cut that has every resize before it.
    pub fn last_resize(&self) -> usize {
        let last = self.steps.iter().rposition(|step| matches!(step, Step::Resize(_)));
        last.map_or(0, |last| {
            Script { size: self.size, steps: self.steps[..last].to_vec() }.len() + 1
        })
    }

    /// The steps before byte `cut` of the output, and the rest.
    pub fn split(&self, mut cut: usize) -> (Vec<Step>, Vec<Step>) {
        for (index, step) in self.steps.iter().enumerate() {
            let Step::Write(bytes) = step else { continue };
            if let Some((head, tail)) = bytes.split_at_checked(cut) {
                let before = [&self.steps[..index], &[Step::Write(head.to_vec())]].concat();
                return (
                    before,
                    [&[Step::Write(tail.to_vec())], &self.steps[index + 1..]].concat(),
                );
            }
            cut -= bytes.len();
        }
        (self.steps.clone(), Vec::new())
    }

    pub fn play(&self) -> Session {
        let mut session = Session::new(self.size);
        self.steps.iter().for_each(|step| step.apply(&mut session));
        session
    }

    /// What happens to the terminal of a viewer who attaches after `cut` bytes.
    pub fn attached_at(&self, cut: usize) -> Script {
        let (before, after) = self.split(cut);
        let mut session = Script { size: self.size, steps: before }.play();
        let size = session.terminal.size();
        // The viewer's screen is full of other text, and its cursor is at the bottom.
        let litter = b"\x1b[44m\x1b#8\x1b[m\x1b[999;2H".to_vec();
        let mut steps = vec![Step::Write(litter), Step::Write(session.repaint(ALL))];
        for step in after {
            let sent = session.terminal.settled();
            step.apply(&mut session);
            steps.push(if let Step::Write(_) = step {
                Step::Write(session.live(sent))
            } else {
                step
            });
        }
        Script { size, steps }
    }
}

impl Step {
    pub fn apply(&self, session: &mut Session) {
        match self {
            Step::Write(bytes) => session.write(bytes),
            Step::Resize(size) => session.resize(*size),
        }
    }
}
