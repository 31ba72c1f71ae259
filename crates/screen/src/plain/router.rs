//! Sends each token to the queue if it is ordinary, and otherwise to the screen.

use std::borrow::Cow;
use std::ops::Range;

use ptyhost_protocol::Size;

use super::queue::Queue;
use super::screen::Screen;
use crate::parse::csi::Csi;
use crate::parse::token::{BS, FF, SI, SO, Sequence, Sink, VT};

#[derive(Debug)]
pub(super) struct Router {
    pub screen: Screen,
    queue: Queue,
    /// Whether ordinary tokens go to the queue. If not, the queue is empty.
    queueing: bool,
}

impl Router {
    pub fn new(screen: Screen) -> Router {
        Router { screen, queue: Queue::default(), queueing: true }
    }

    /// The screen, with the queue played into it.
    #[inline(never)]
    fn drawn(&mut self) -> &mut Screen {
        if self.queueing {
            let (given, rest) = self.queue.parts();
            self.screen.play_given(given);
            self.screen.play(rest);
            if self.queue.returned {
                self.screen.control(b'\r');
            }
            self.queue.remove(self.queue.len());
            self.queueing = false;
        }
        &mut self.screen
    }

    pub fn resize(&mut self, size: Size) {
        if self.screen.has_terminal && size != self.screen.size() {
            self.drawn().resize(size);
        }
    }

    /// Appends the lines that can no longer change, or for a search all that the cursor has left.
    pub fn give_settled(&mut self, text: &mut String) {
        let due = self.queue.due(self.screen.size().rows.into());
        if due > 0 {
            self.screen.give_and_erase();
        }
        self.screen.take_text(text);
        if self.screen.eager {
            self.queue.give(self.queue.finished_len(), text);
        }
        if due > 0 {
            self.queue.give(due, text);
            self.queue.remove(due);
        }
    }

    pub fn flush(&mut self, text: &mut String) {
        self.screen.flush(self.queueing);
        self.screen.take_text(text);
        self.queue.give(self.queue.len(), text);
    }

    /// The cursor's line: all of it if `whole`, else the part before the cursor.
    pub fn cursor_line(&self, whole: bool) -> Cow<'_, str> {
        if !self.queueing {
            self.screen.cursor_line(whole).into()
        } else if self.queue.returned && !whole {
            "".into()
        } else {
            String::from_utf8_lossy(self.queue.unfinished())
        }
    }

    /// Whether the cursor is at the end of the queue's text.
    #[inline(always)]
    fn is_appending(&self) -> bool {
        self.queueing && !self.queue.returned
    }

    /// Whether a line feed would leave the cursor in the first column, below the queue's text.
    #[inline(always)]
    fn can_end_line(&self) -> bool {
        self.queueing
            && (self.queue.returned || !self.screen.has_terminal || self.queue.is_line_empty())
    }
}

impl Sink for Router {
    #[inline(always)]
    fn text(&mut self, text: &[u8]) {
        if self.is_appending() {
            self.queue.push(text);
        } else {
            self.drawn().text(text);
        }
    }

    #[inline(always)]
    fn control(&mut self, byte: u8, _: u64) {
        match byte {
            b'\r' if self.queueing => self.queue.returned = !self.queue.is_line_empty(),
            b'\n' if self.can_end_line() => self.queue.end_line(),
            b'\t' if self.is_appending() => self.queue.push(b"\t"),
            b'\n' | VT | FF => {
                self.drawn().control(b'\n');
                self.queueing = self.screen.is_ready_for_lines();
            }
            b'\r' | b'\t' | BS | SO | SI => self.drawn().control(byte),
            _ => {}
        }
    }

    #[inline(always)]
    fn csi(&mut self, csi: &Csi, _: Range<u64>) {
        match csi.last {
            b'm' => {}
            b'K' if csi.param(0) == 0 && self.is_appending() => {}
            _ => self.drawn().csi(csi),
        }
    }

    fn sequence(&mut self, sequence: Sequence<'_>, _: Range<u64>) {
        match sequence {
            // This is part of terminfo's `sgr0`, so it follows each colour.
            Sequence::Esc(b'(', b'B') if self.queueing => {}
            // ST, which ends a string.
            Sequence::Esc(0, b'\\') => {}
            Sequence::Esc(intermediate, last) => self.drawn().escape(intermediate, last),
            _ => {}
        }
    }
}
