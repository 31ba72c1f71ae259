//! Rebuilding a screen from a checkpoint and the journal after it.

use ptyhost_protocol::{CHUNK, Kind, Offset, Record};
use ptyhost_screen::{Found, Terminal};

use super::{Kept, StoredCheckpoint};

/// What a screen is rebuilt from.
pub struct Replay<'a> {
    /// For the sizes.
    pub record: &'a Record,
    /// Where to begin; without one, a blank screen.
    pub checkpoint: Option<&'a StoredCheckpoint>,
    /// The journal.
    pub tape: &'a dyn Kept,
    /// The journal's end.
    pub end: Offset,
}

impl Replay<'_> {
    /// The terminal as it was at the journal's end. It has no side effects but those of
    /// `on_found`, which sees what the scanner finds.
    pub fn run(&self, mut on_found: impl FnMut(&mut Terminal, Found)) -> Terminal {
        let newline = self.record.kind != Kind::Terminal;
        let mut terminal = match self.checkpoint {
            Some(stored) => Terminal::restore(&stored.state(), stored.size, stored.offset, newline),
            None => {
                let first = self.record.sizes.first().and_then(|first| first.size.usable());
                Terminal::new(first.unwrap_or(self.record.size()), Offset(0), newline)
            }
        };
        terminal.recall(&stored_history(self.checkpoint));
        let start = terminal.scanned();
        let (mut buffer, mut found) = (vec![0; CHUNK], Vec::new());
        let sizes = self.record.sizes.iter().filter(|change| change.offset >= start);
        let stops = sizes.map(|change| (change.offset.min(self.end), change.size.usable()));
        for (stop, size) in stops.chain([(self.end, Some(self.record.size()))]) {
            while terminal.scanned() < stop {
                let at = terminal.scanned();
                let wanted = buffer.len().min(stop.since(at) as usize);
                let read = self.tape.read_at(at, &mut buffer[..wanted]);
                if read == 0 {
                    let next = self.tape.kept_from(at + 1).unwrap_or(stop).min(stop);
                    terminal = self.jump(terminal, next, newline);
                    continue;
                }
                terminal.scan(&buffer[..read], &mut found);
                found.drain(..).for_each(|found| on_found(&mut terminal, found));
                terminal.keep_up(self.tape);
            }
            if let Some(size) = size.filter(|&size| size != terminal.size()) {
                terminal.catch_up(self.tape, stop);
                terminal.resize(size);
            }
        }
        terminal
    }

    /// Carries the screen over output that is no longer kept.
    fn jump(&self, mut terminal: Terminal, to: Offset, newline: bool) -> Terminal {
        terminal.catch_up(self.tape, to);
        Terminal::restore(&terminal.repaint(0, &Vec::new), terminal.size(), to, newline)
    }
}

/// The history that a terminal asks for when it needs lines from before its checkpoint.
pub fn stored_history(checkpoint: Option<&StoredCheckpoint>) -> impl Fn() -> Vec<u8> {
    move || checkpoint.map(StoredCheckpoint::history).unwrap_or_default()
}

/// The last `lines` lines of a screen, before the blank ones at its end.
pub fn preview(terminal: &Terminal, lines: u16) -> Vec<String> {
    /// Leaves room in a frame for the status.
    const MAX_BYTES: usize = 256 << 10;
    let text = terminal.text(0, false, &Vec::new);
    let mut bytes = 0;
    let last = text.trim_end().lines().rev().take(lines.into()).take_while(|line| {
        bytes += line.len();
        bytes <= MAX_BYTES
    });
    let mut preview: Vec<String> = last.map(str::to_owned).collect();
    preview.reverse();
    preview
}
