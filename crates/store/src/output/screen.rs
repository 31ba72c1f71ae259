//! A session's screen: rebuilt from a checkpoint and the journal after it, and turned into what
//! clients ask for.

use ptyhost_protocol::*;
use ptyhost_screen::{Checkpoint, Found, Terminal};
use ptyhost_system::wall_clock;

use super::{Kept, StoredCheckpoint};

/// The most bytes of a preview, which leaves room in a frame for the status.
const MAX_PREVIEW: usize = 256 << 10;

/// A terminal model, with the checkpoint that holds its older history. Its answers show the output
/// as far as the model has caught up.
pub struct Screen {
    /// The model.
    pub terminal: Terminal,
    checkpoint: Option<StoredCheckpoint>,
}

/// A program with no terminal has no line discipline to put a carriage return before a line feed.
fn needs_newline_mode(record: &Record) -> bool {
    !record.kind.has_terminal()
}

impl Screen {
    /// An empty screen that goes on from `offset`.
    pub fn blank(record: &Record, offset: Offset) -> Screen {
        let terminal = Terminal::new(record.size(), offset, needs_newline_mode(record));
        Screen { terminal, checkpoint: None }
    }

    /// The screen as it was when the journal ended at `end`. It has no side effects but those of
    /// `on_found`, which sees what the scanner finds.
    pub fn replay(
        record: &Record,
        checkpoint: Option<StoredCheckpoint>,
        journal: &dyn Kept,
        end: Offset,
        mut on_found: impl FnMut(&mut Terminal, Found),
    ) -> Screen {
        let newline = needs_newline_mode(record);
        let mut terminal = match &checkpoint {
            Some(stored) => Terminal::restore(&stored.state(), stored.size, stored.offset, newline),
            None => {
                let first = record.sizes.first().and_then(|first| first.size.usable());
                Terminal::new(first.unwrap_or(record.size()), Offset(0), newline)
            }
        };
        terminal.recall(&history_in(&checkpoint));
        let start = terminal.scanned();
        let mut buffer = vec![0; CHUNK];
        let mut findings = Vec::new();
        let resizes = record.sizes.iter().filter(|change| change.offset >= start);
        let stops = resizes.map(|change| (change.offset.min(end), change.size.usable()));
        for (stop, size) in stops.chain([(end, Some(record.size()))]) {
            while terminal.scanned() < stop {
                let at = terminal.scanned();
                let wanted = buffer.len().min(stop.since(at) as usize);
                let read = journal.read_at(at, &mut buffer[..wanted]);
                if read == 0 {
                    // The screen is carried over the output that is no longer kept.
                    let next = journal.kept_from(at + 1).unwrap_or(stop).min(stop);
                    terminal.catch_up(journal, next);
                    let state = terminal.repaint(0, &Vec::new);
                    terminal = Terminal::restore(&state, terminal.size(), next, newline);
                    continue;
                }
                terminal.scan(&buffer[..read], &mut findings);
                for found in findings.drain(..) {
                    on_found(&mut terminal, found);
                }
                terminal.keep_up(journal);
            }
            if let Some(size) = size.filter(|&size| size != terminal.size()) {
                terminal.catch_up(journal, stop);
                terminal.resize(size);
            }
        }
        Screen { terminal, checkpoint }
    }

    /// The whole answer to [`Request::Screen`].
    pub fn text(&self, options: ScreenOptions) -> Vec<Event> {
        let terminal = &self.terminal;
        let text =
            terminal.text(options.history as usize, options.ansi, &history_in(&self.checkpoint));
        let mut answer: Vec<Event> = chunks(text.into()).map(Text).map(Event::Text).collect();
        answer.push(Event::Screen(ScreenInfo {
            size: terminal.size(),
            cursor: terminal.cursor(),
            offset: terminal.modelled(),
        }));
        answer
    }

    /// The last `lines` lines, before the blank ones at the screen's end.
    pub fn preview(&self, lines: u16) -> Vec<String> {
        let text = self.terminal.text(0, false, &Vec::new);
        let mut preview = Vec::new();
        let mut bytes = 0;
        for line in text.trim_end().lines().rev().take(lines.into()) {
            bytes += line.len();
            if bytes > MAX_PREVIEW {
                break;
            }
            preview.push(line.to_owned());
        }
        preview.reverse();
        preview
    }

    /// A whole repaint for a viewer. Its `resumed` says how much output it has, so that one which
    /// keeps its scrollback is sent only the history that it missed.
    pub fn repaint(&self, viewer: &ViewOptions, with_history: bool, journal: &dyn Kept) -> Repaint {
        let terminal = &self.terminal;
        if let Some(size) = viewer.crop(terminal.size()) {
            return Repaint::whole(terminal.settled(), size, terminal.cropped(size));
        }
        let missed = match viewer.resumed {
            _ if !with_history => 0,
            Some(from) if viewer.keeps_scrollback => terminal.scrolled_since(journal, from),
            _ => u64::MAX,
        };
        let history = missed.min(viewer.history.into()) as usize;
        let data = terminal.repaint(history, &history_in(&self.checkpoint));
        Repaint::whole(terminal.settled(), terminal.size(), data)
    }

    /// What has happened since `from`, in a session whose record is up to date and that remembers
    /// these commands.
    pub fn recap(&self, from: ReadFrom, record: &Record, commands: &[CommandRecord]) -> Recap {
        let end = record.output_bytes;
        let from = from.offset(end, record.latest_input);
        let has_begun_since = |command: &&CommandRecord| command.from >= from;
        Recap {
            from,
            end,
            quiet_ms: wall_clock().since(record.output_at),
            last_line: self.preview(1).pop(),
            is_full_screen: self.terminal.is_on_alternate_screen(),
            command: record.last_command().filter(|command| command.to >= Some(from)),
            first_command_from: commands.iter().find(has_begun_since).map(|command| command.from),
        }
    }

    /// Where the stored checkpoint stands.
    pub fn checkpointed(&self) -> Offset {
        self.checkpoint.as_ref().map_or(Offset(0), |checkpoint| checkpoint.offset)
    }

    /// The parts of a new checkpoint.
    pub fn make_checkpoint(&self) -> Checkpoint {
        self.terminal.checkpoint(&history_in(&self.checkpoint))
    }

    /// Those parts have been stored, so the model need not keep its history.
    pub fn set_checkpoint(&mut self, stored: StoredCheckpoint) {
        self.checkpoint = Some(stored);
        self.terminal.history_stored();
    }
}

/// The history that a terminal asks for when it needs lines from before its checkpoint.
fn history_in(checkpoint: &Option<StoredCheckpoint>) -> impl Fn() -> Vec<u8> {
    move || checkpoint.as_ref().map(StoredCheckpoint::history).unwrap_or_default()
}
