//! Output mixed with resizes, catch-ups, repaints and checkpoints.
//!
//! The input is cut at each 0xFF, which is never UTF-8. The first byte of a piece chooses an action,
//! the next two are its arguments, and the rest is output.

#![no_main]

use libfuzzer_sys::fuzz_target;
use ptyhost_protocol::{Offset, Size, Theme};
use ptyhost_screen::{Finding, Plain, Terminal, Undo};

struct Session {
    terminal: Terminal,
    tape: Vec<u8>,
    stored: Vec<u8>,
    newline: bool,
}

impl Session {
    fn write(&mut self, output: &[u8]) {
        self.tape.extend_from_slice(output);
        let mut findings = Vec::new();
        self.terminal.scan(output, &mut findings);
        for found in findings {
            assert!(found.start < found.end && found.end <= self.terminal.settled());
            if let Finding::Query(query) = found.what {
                self.terminal.answer(&self.tape, &query, found.start, &Theme::default());
            }
        }
        self.terminal.keep_up(&self.tape);
    }

    fn catch_up(&mut self) {
        self.terminal.catch_up(&self.tape, self.terminal.scanned());
        assert_eq!(self.terminal.take_failure(), None);
        assert_eq!(self.terminal.modelled(), self.terminal.settled());
    }

    /// A repaint must show the same screen, and must ask and announce nothing.
    fn repaint(&mut self, history: usize) {
        self.catch_up();
        let repaint = self.terminal.repaint(history, &|| self.stored.clone());
        let mut viewer = Terminal::new(self.terminal.size(), Offset(0), false);
        let mut findings = Vec::new();
        viewer.scan(&repaint, &mut findings);
        assert!(findings.iter().all(|found| found.what == Finding::Title));
        viewer.catch_up(&repaint, viewer.scanned());
        assert_eq!(viewer.take_failure(), None);
        assert_eq!(viewer.text(0, true, &Vec::new), self.terminal.text(0, true, &Vec::new));
        assert_eq!(viewer.cursor(), self.terminal.cursor());
        assert_eq!(viewer.input_modes(), self.terminal.input_modes());
    }

    fn checkpoint(&mut self, restart: bool) {
        self.catch_up();
        let checkpoint = self.terminal.checkpoint(&|| self.stored.clone());
        self.stored = checkpoint.history;
        self.terminal.history_stored();
        if restart {
            let (size, at) = (self.terminal.size(), self.terminal.modelled());
            self.terminal = Terminal::restore(&checkpoint.state, size, at, self.newline);
            self.terminal.recall(&|| self.stored.clone());
            let unread = self.tape.split_off(at.0 as usize);
            self.write(&unread);
        }
    }
}

fuzz_target!(|input: &[u8]| {
    let newline = input.len().is_multiple_of(8);
    let terminal = Terminal::new(Size { cols: 10, rows: 4 }, Offset(0), newline);
    let mut session = Session { terminal, tape: Vec::new(), stored: Vec::new(), newline };
    let new_plain = if input.len().is_multiple_of(3) { Plain::eager } else { Plain::new };
    let mut plain = new_plain(session.terminal.size(), !newline);
    let (mut undo, mut text) = (Undo::default(), String::new());
    for piece in input.split(|byte| *byte == 0xff) {
        let [action, a, b, ref output @ ..] = *piece else { continue };
        let size = Size { cols: u16::from(a % 40), rows: u16::from(b % 12) };
        match action % 8 {
            0 => {
                session.catch_up();
                session.terminal.resize(size);
                plain.resize(size);
            }
            1 => {
                session.terminal.catch_up(&session.tape, session.terminal.scanned().back(a.into()))
            }
            2 => session.repaint(a.into()),
            3 => session.checkpoint(a % 2 == 0),
            4 => drop(session.terminal.cropped(size)),
            5 => session.stored = output.to_vec(),
            6 => plain.flush(&mut text),
            _ => drop(undo.take()),
        }
        session.write(output);
        plain.feed(output, &mut text);
        assert!(!plain.unfinished().contains('\n'));
        undo.feed(output);
        assert_eq!(session.terminal.take_failure(), None);
    }
    session.repaint(usize::MAX);
});
