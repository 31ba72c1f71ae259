//! Output as plain text: the lines that a person saw, each once.
//!
//! Ordinary lines wait in a queue, as bytes, and most leave it without having been drawn. Any other
//! output first has the queue played into a model of the screen, and lines are read from its rows.
//!
//! - `router`: sends each token to the queue or to the screen.
//! - `queue`: the ordinary lines that follow what is on the screen.
//! - `screen`: applies tokens to the model, and saves lines before they are removed.
//! - `transcript`: gives the model's lines in order.
//! - `cleared`: tells a cleared screen from one frame of many.
//! - `line`: joins rows into lines.
//! - `writer`: writes what is new of a line.

mod cleared;
mod line;
mod queue;
mod router;
mod screen;
mod transcript;
mod writer;

use std::borrow::Cow;

use ptyhost_protocol::Size;

use self::router::Router;
use self::screen::Screen;
use crate::parse::token::Tokenizer;

/// A line that grows past this is given out in pieces, and can no longer be overwritten.
const MAX_LINE_BYTES: usize = 1 << 20;
/// The output that is taken between two checks of the queue's limits.
const PIECE_BYTES: usize = 64 << 10;

/// Turns raw output into plain text. `docs/terminal.md` has the rules.
///
/// ```
/// use ptyhost_protocol::Size;
/// use ptyhost_screen::Plain;
///
/// let mut plain = Plain::new(Size::DEFAULT, true);
/// let mut text = String::new();
/// plain.feed(b"a: 10%\r\nb: 10%\r\n\x1b[2Aa: done\r\n\n$ ", &mut text);
/// plain.flush(&mut text);
/// assert_eq!(text, "a: done\nb: 10%\n$ ");
/// ```
#[derive(Debug)]
pub struct Plain {
    tokenizer: Tokenizer,
    router: Router,
}

impl Plain {
    /// For output that may begin anywhere in a session. Without a terminal the size has no effect:
    /// lines do not wrap, and a line feed returns the carriage.
    pub fn new(size: Size, has_terminal: bool) -> Plain {
        Plain::with_screen(Screen::new(size, has_terminal, false))
    }

    /// For a search: [`feed`](Self::feed) gives a line whenever the cursor leaves it changed.
    pub fn eager(size: Size, has_terminal: bool) -> Plain {
        Plain::with_screen(Screen::new(size, has_terminal, true))
    }

    fn with_screen(screen: Screen) -> Plain {
        Plain { tokenizer: Tokenizer::default(), router: Router::new(screen) }
    }

    /// Says that the output is the session's first, so the cursor is at the top of a blank screen.
    #[must_use]
    pub fn at_start(mut self) -> Plain {
        self.router.screen.know_start();
        self
    }

    /// Sets the size for the output that follows. One with a side of zero changes nothing.
    pub fn resize(&mut self, size: Size) {
        if let Some(size) = size.usable() {
            self.router.resize(size);
        }
    }

    /// Takes the next bytes of output, and appends lines that can no longer change. Up to two
    /// screenfuls of lines are held back until a [`flush`](Self::flush).
    pub fn feed(&mut self, bytes: &[u8], text: &mut String) {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.tokenizer.feed(piece, &mut self.router);
            self.router.give_settled(text);
        }
    }

    /// Appends all that has not been given; the cursor's line has no newline. Nothing is repeated
    /// later: a line that grows gets only its rest, and one that changes comes on a line of its own.
    pub fn flush(&mut self, text: &mut String) {
        self.router.flush(text);
    }

    /// The cursor's line so far. This does not count as giving it.
    pub fn unfinished(&self) -> Cow<'_, str> {
        self.router.cursor_line(true)
    }

    /// The cursor's line up to the cursor: a prompt without the right prompt or the suggestion that
    /// a shell has drawn after it.
    pub fn before_cursor(&self) -> Cow<'_, str> {
        self.router.cursor_line(false)
    }

    /// How many of the last bytes fed belong to an unfinished character or sequence.
    pub fn pending(&self) -> usize {
        usize::try_from(self.tokenizer.unfinished()).unwrap_or(usize::MAX)
    }
}
