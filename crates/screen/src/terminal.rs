//! The scanner, and the model that runs behind it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ptyhost_protocol::{Cursor, InputModes, Offset, Size, Theme};

use crate::grid::history::{self, History, Stored};
use crate::model::Model;
use crate::parse::token::Tokenizer;
use crate::render::{answer, repaint, text};
use crate::scan::flood::Flood;
use crate::scan::query::Query;
use crate::scan::scanner::{Found, Scanner};

/// The model catches up when this many bytes that it cannot skip are waiting.
const MAX_BACKLOG: u64 = 64 << 10;
/// The host has the model catch up at least once in this many bytes. So a flood that has too few
/// lines in that many bytes can never be skipped, and the model does not wait for it.
const MAX_CATCH_UP_GAP: u64 = 8 << 20;
/// The most output that is played again to count the rows that a viewer missed.
const MAX_RECOUNT_BYTES: u64 = 256 << 10;
/// The bytes read from the tape at a time.
const READ_SIZE: u64 = 64 << 10;

/// The output that has been scanned, for the model to read later.
pub trait Tape {
    /// Reads from `offset` into `buf` and returns how much it read, which may be less than fits.
    /// Zero means that the bytes there are lost.
    fn read_at(&self, offset: Offset, buf: &mut [u8]) -> usize;
}

/// All of the output, from offset zero.
impl Tape for Vec<u8> {
    fn read_at(&self, offset: Offset, buf: &mut [u8]) -> usize {
        let rest = usize::try_from(offset.0).ok().and_then(|at| self.get(at..)).unwrap_or_default();
        let len = rest.len().min(buf.len());
        buf[..len].copy_from_slice(&rest[..len]);
        len
    }
}

/// All that [`Terminal::restore`] needs to carry on. The format is in `docs/terminal.md`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// A repaint without history.
    pub state: Vec<u8>,
    /// The rows that have scrolled off, one to a line.
    pub history: Vec<u8>,
}

/// One session's terminal.
///
/// [`scan`](Self::scan) sees all output at once and is cheap. The model reads it again from the
/// [`Tape`] when it is needed, and skips what would only scroll by. Whatever describes the screen
/// does so as of [`modelled`](Self::modelled).
#[derive(Debug)]
pub struct Terminal {
    /// Tokenizes output as it arrives, for the [`Scanner`].
    scanner: Tokenizer,
    flood: Flood,
    /// The offset after the last carriage return that was scanned.
    last_return_end: u64,
    /// Tokenizes the same output later, from the tape, for the model.
    reader: Tokenizer,
    model: Model,
    /// Kept apart from the model, to build a new model after a panic.
    size: Size,
    failure: Option<String>,
}

impl Terminal {
    /// A blank terminal whose next output is at `at`. The size is brought within its limits.
    ///
    /// `newline` is for a program with no PTY to turn LF into CRLF: a line feed then always
    /// returns the carriage too.
    pub fn new(size: Size, at: Offset, newline: bool) -> Terminal {
        let size = size.usable().unwrap_or(Size::DEFAULT);
        Terminal {
            scanner: Tokenizer::new(at.0, None),
            flood: Flood::new(at.0),
            last_return_end: 0,
            reader: Tokenizer::new(at.0, None),
            model: Model::new(size, newline),
            size,
            failure: None,
        }
    }

    /// The terminal of a checkpoint that was taken at `at`. Any bytes are safe as `state`.
    pub fn restore(state: &[u8], size: Size, at: Offset, newline: bool) -> Terminal {
        let mut terminal = Terminal::new(size, at, newline);
        let mut tokenizer = Tokenizer::default();
        terminal.catch_panic(|terminal| tokenizer.feed(state, &mut terminal.model));
        terminal.scanner = Tokenizer::new(at.0, tokenizer.open_kind());
        terminal.reader = Tokenizer::new(at.0, tokenizer.open_kind());
        terminal.model.history = History::stored_elsewhere();
        terminal
    }

    /// Loads the newest rows of a restored terminal's history. Without them, a screen that grows
    /// gets empty rows at the bottom rather than its last lines back at the top.
    pub fn recall(&mut self, stored: Stored<'_>) {
        self.model.history.recall(stored);
    }

    /// Scans the next bytes of output, which must be on the tape, and adds to `found`.
    pub fn scan(&mut self, bytes: &[u8], found: &mut Vec<Found>) {
        let mut scanner = Scanner {
            flood: &mut self.flood,
            earlier_findings: found.len(),
            found,
            newline: self.model.always_newline,
            last_return_end: self.last_return_end,
        };
        self.scanner.skim(bytes, &mut scanner);
        self.last_return_end = scanner.last_return_end;
    }

    /// The end of what has been scanned.
    pub fn scanned(&self) -> Offset {
        Offset(self.scanner.fed())
    }

    /// How far viewers may be sent output. An unfinished character or sequence is held back, since
    /// it may be a query, unless it has grown too long to be one.
    pub fn settled(&self) -> Offset {
        Offset(self.scanner.settled())
    }

    /// Runs the model over a backlog of output, unless the backlog is part of a flood that the
    /// model may yet skip. Call it after each scan.
    pub fn keep_up(&mut self, tape: &dyn Tape) {
        let modelled = self.reader.settled();
        let settled = self.scanner.settled();
        if settled - modelled <= MAX_BACKLOG {
            return;
        }
        let (run_start, lines) = self.flood.open_run();
        let run_len = settled.saturating_sub(run_start);
        if run_len > MAX_BACKLOG || run_start.saturating_sub(modelled) > MAX_BACKLOG {
            self.catch_up(tape, Offset(run_start));
        }
        let too_few_lines =
            lines.saturating_mul(MAX_CATCH_UP_GAP) / run_len.max(1) < self.lines_kept();
        if run_len > MAX_BACKLOG && (too_few_lines || !self.model.can_skip_flood()) {
            self.catch_up(tape, Offset(settled));
        }
    }

    /// How many lines of output replace all of the screen and history, wherever the cursor starts.
    fn lines_kept(&self) -> u64 {
        (history::MAX_ROWS + 2 * usize::from(self.size.rows)) as u64
    }

    /// Runs the model up to `to` or [`settled`](Self::settled), whichever comes first. If `to` is
    /// inside a character or a sequence, the model stops before that.
    pub fn catch_up(&mut self, tape: &dyn Tape, to: Offset) {
        let to = to.0.min(self.scanner.settled());
        if to <= self.reader.settled() {
            return;
        }
        let completed = self.catch_panic(|terminal| terminal.advance(tape, to));
        if !completed {
            self.resume_at(to);
        }
        self.flood.forget(self.reader.settled());
    }

    fn advance(&mut self, tape: &dyn Tape, to: u64) {
        let mut buffer = vec![0; (to - self.reader.fed()).min(READ_SIZE) as usize];
        while let Some(skip) = self.flood.next_skip(self.reader.fed(), to, self.lines_kept()) {
            self.read(tape, skip.from, &mut buffer);
            if self.model.can_skip_flood() {
                self.model.pen = skip.pen.apply(self.model.pen);
                self.model.screen.x = 0;
                self.model.just_printed = false;
                if !self.model.on_alternate() {
                    self.model.lines_scrolled += skip.lines;
                }
                self.reader = Tokenizer::new(skip.to, None);
            } else {
                self.read(tape, skip.to, &mut buffer);
            }
        }
        self.read(tape, to, &mut buffer);
        if to == self.scanner.settled() && self.reader.settled() < to {
            // The last token has no terminator: only the unfinished sequence after it shows that it
            // has ended. So the reader needs those bytes too.
            self.reader.feed(self.scanner.carried(), &mut self.model);
            self.resume_at(to);
        }
        self.reader.rewind();
    }

    fn read(&mut self, tape: &dyn Tape, to: u64, buffer: &mut [u8]) {
        while self.reader.fed() < to {
            let at = self.reader.fed();
            let wanted = (to - at).min(buffer.len() as u64) as usize;
            match tape.read_at(Offset(at), &mut buffer[..wanted]).min(wanted) {
                0 => self.resume_at(at + wanted as u64),
                len => self.reader.feed(&buffer[..len], &mut self.model),
            }
        }
    }

    /// Makes the model go on from `at`, leaving out any earlier output that it has not read.
    fn resume_at(&mut self, at: u64) {
        // What the scanner knows of an overlong sequence holds only at the scanner's own offset.
        let overlong = if at == self.scanner.settled() { self.scanner.overlong() } else { None };
        self.reader = Tokenizer::new(at, overlong);
    }

    /// Runs `work`. If it panics, the screen starts again blank, and the result is false.
    fn catch_panic(&mut self, work: impl FnOnce(&mut Terminal)) -> bool {
        let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(self))) else { return true };
        let message = panic.downcast_ref::<&str>().map(|text| text.to_string());
        let message = message.or_else(|| panic.downcast_ref::<String>().cloned());
        self.failure = Some(message.unwrap_or_else(|| "a panic with no message".to_owned()));
        let blank = Model::new(self.size, self.model.always_newline);
        let broken = std::mem::replace(&mut self.model, blank);
        self.model.history = broken.history;
        self.model.lines_scrolled = broken.lines_scrolled;
        false
    }

    /// The offset that the model has reached.
    pub fn modelled(&self) -> Offset {
        Offset(self.reader.settled())
    }

    /// The message of the last panic that reset the model. Each message is returned only once.
    pub fn take_failure(&mut self) -> Option<String> {
        self.failure.take()
    }

    /// The reply to the query that starts at `at`; empty if it gets none.
    pub fn answer(&mut self, tape: &dyn Tape, query: &Query, at: Offset, theme: &Theme) -> Vec<u8> {
        if query.0.needs_model() {
            self.catch_up(tape, at);
        }
        answer::answer(&query.0, &self.model, theme)
    }

    /// Changes the size, within its limits. One with a side of zero is unknown and changes nothing.
    pub fn resize(&mut self, size: Size) {
        if let Some(size) = size.usable() {
            self.size = size;
            self.catch_panic(|terminal| terminal.model.resize(size));
        }
    }

    /// The size of the screen.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The cursor.
    pub fn cursor(&self) -> Cursor {
        self.model.cursor()
    }

    /// The window's title; empty if the program has set none.
    pub fn title(&self) -> &str {
        self.model.titles.window()
    }

    /// Whether the alternate screen is shown, as it is for a full-screen program.
    pub fn is_on_alternate_screen(&self) -> bool {
        self.model.on_alternate()
    }

    /// The modes that decide what keys send.
    pub fn input_modes(&self) -> InputModes {
        self.model.input_modes()
    }

    /// The rows that have entered history since this terminal was made or restored. It is a lower
    /// bound once a flood has been skipped.
    pub fn lines_scrolled(&self) -> u64 {
        self.model.lines_scrolled
    }

    /// How many rows the output from `from` to the model's place has scrolled into history, for a
    /// viewer that missed that output and cannot clear its scrollback.
    ///
    /// The screen at `from` is no longer known, so the output is played again with the cursor on
    /// the last row. After a cleared screen, that counts up to a screenful too many.
    pub fn scrolled_since(&self, tape: &dyn Tape, from: Offset) -> u64 {
        let from = from.max(self.modelled().back(MAX_RECOUNT_BYTES));
        let mut missed = vec![0; self.modelled().since(from) as usize];
        let mut read = 0;
        loop {
            let more = tape.read_at(from + read, &mut missed[read..]);
            if more == 0 {
                break;
            }
            read += more;
        }
        const SWITCH: &[u8] = b"\x1b[?1049";
        let began_on_alternate = match memchr::memmem::find(&missed, SWITCH) {
            Some(at) => missed.get(at + SWITCH.len()) == Some(&b'l'),
            None => self.model.on_alternate(),
        };
        let start = if began_on_alternate { "\x1b[9999H\x1b[?1049h" } else { "\x1b[9999H" };
        let played = [start.as_bytes(), &missed[..read]].concat();
        Terminal::restore(&played, self.size, from, self.model.always_newline).lines_scrolled()
    }

    /// Bytes that put a terminal of this size in this one's state, and scroll the last `history`
    /// rows into its own scrollback.
    ///
    /// That terminal must be in its default modes, as it is after [`Undo::take`](crate::Undo::take),
    /// but may show anything.
    pub fn repaint(&self, history: usize, stored: Stored<'_>) -> Vec<u8> {
        let mut out = repaint::repaint(&self.model, history, stored);
        if let Some(kind) = self.reader.overlong() {
            out.extend_from_slice(kind.ignored_start());
        }
        out
    }

    /// Like [`repaint`](Self::repaint) for a terminal that is too small for live output: the cells
    /// round the cursor that fit, the cursor and the input modes.
    pub fn cropped(&self, to: Size) -> Vec<u8> {
        repaint::cropped(&self.model, to.usable().unwrap_or(self.size))
    }

    /// The last `history` rows of history and then the screen, each row a line without its trailing
    /// blanks. With `ansi`, each line carries its own styles and links.
    pub fn text(&self, history: usize, ansi: bool, stored: Stored<'_>) -> String {
        text::text(&self.model, history, ansi, stored)
    }

    /// The state and all of history.
    pub fn checkpoint(&self, stored: Stored<'_>) -> Checkpoint {
        let history = self.model.history.all(stored).into_owned();
        Checkpoint { state: self.repaint(0, stored), history }
    }

    /// Frees history and spare memory. Call it once [`Stored`] gives the history of the last
    /// checkpoint. The model must not have run or been resized since that checkpoint was taken.
    pub fn history_stored(&mut self) {
        self.model.history.release();
        self.model.shrink();
    }
}
