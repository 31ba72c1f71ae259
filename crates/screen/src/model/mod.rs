//! The emulator. It applies output to what a terminal holds: two screens, a cursor, modes and
//! history.
//!
//! - `dispatch`: which control or sequence does what.
//! - `print`: writing characters at the cursor.
//! - `motion`: moving the cursor.
//! - `edit`: scrolling, erasing, inserting and deleting.
//! - `resize`: changing the size.

mod dispatch;
mod edit;
mod motion;
mod print;
mod resize;

pub(crate) use print::TAB_FILL;

use std::collections::VecDeque;

use ptyhost_protocol::{Cursor, InputModes, Size};

use crate::grid::cell::{Cell, Row};
use crate::grid::extras::Extras;
use crate::grid::history::History;
use crate::grid::style::Style;
use crate::settings::charset::Charsets;
use crate::settings::modes::{self, KittyStack, Modes};
use crate::settings::palette::Palette;
use crate::settings::title::Titles;

/// The distance between tab stops until a program sets its own.
pub(crate) const TAB_WIDTH: usize = 8;

/// What DECSC saves and DECRC restores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SavedCursor {
    pub x: usize,
    pub y: usize,
    /// Never has a link.
    pub pen: Style,
    pub charsets: Charsets,
    pub origin: bool,
}

/// The primary or the alternate screen.
#[derive(Debug, Default)]
pub(crate) struct Screen {
    /// Empty for the alternate screen while it is not shown.
    pub rows: VecDeque<Row>,
    /// The cursor's column. It equals the width while a wrap is pending.
    pub x: usize,
    pub y: usize,
    /// The first and the last row of the scrolling region.
    pub top: usize,
    pub bottom: usize,
    /// For each column, whether it has a tab stop; `None` for the usual ones.
    pub tabs: Option<Vec<bool>>,
    pub saved: SavedCursor,
    pub kitty: KittyStack,
}

impl Screen {
    /// Gives the screen `count` rows of `blank`, and the usual margins and tab stops.
    fn open(&mut self, count: usize, cols: usize, blank: Cell) {
        let mut row = Row::default();
        row.reset(blank, cols);
        self.rows = vec![row; count].into();
        self.top = 0;
        self.bottom = count - 1;
        self.tabs = None;
    }

    pub fn has_margins(&self) -> bool {
        self.top > 0 || self.bottom + 1 < self.rows.len()
    }

    pub fn is_tab_stop(&self, col: usize) -> bool {
        self.tabs.as_ref().map_or(col.is_multiple_of(TAB_WIDTH), |tabs| tabs[col])
    }
}

#[derive(Debug, Default)]
pub(crate) struct Model {
    pub cols: usize,
    /// The screen that is shown, and the other one.
    pub screen: Screen,
    pub hidden: Screen,
    /// The mode that switched to the alternate screen, while it is shown.
    pub alternate_mode: Option<u16>,
    pub pen: Style,
    pub charsets: Charsets,
    pub modes: Modes,
    /// Whether a line feed returns the carriage whatever the modes say.
    pub always_newline: bool,
    /// Whether the last token wrote the character before the cursor, which REP would repeat.
    pub just_printed: bool,
    pub extras: Extras,
    pub palette: Palette,
    pub titles: Titles,
    /// The working directory that OSC 7 last gave.
    pub directory: Option<String>,
    pub history: History,
    pub lines_scrolled: u64,
    /// If `Some`, rows that scroll off the top of any region wait here, and none enters history.
    pub scrolled_off: Option<Vec<Row>>,
}

impl Model {
    /// `size` must be one that [`Size::usable`] returns.
    pub fn new(size: Size, always_newline: bool) -> Model {
        let mut model = Model { cols: size.cols.into(), always_newline, ..Model::default() };
        model.screen.open(size.rows.into(), model.cols, Cell::EMPTY);
        model.modes.newline = always_newline;
        model
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.screen.rows.len()
    }

    #[inline]
    pub fn on_alternate(&self) -> bool {
        self.alternate_mode.is_some()
    }

    pub fn size(&self) -> Size {
        Size { cols: self.cols as u16, rows: self.rows() as u16 }
    }

    pub fn cursor(&self) -> Cursor {
        Cursor {
            row: self.screen.y as u16,
            col: self.screen.x.min(self.cols - 1) as u16,
            visible: self.modes.on::<{ modes::CURSOR_VISIBLE }>(),
        }
    }

    pub fn input_modes(&self) -> InputModes {
        InputModes {
            application_cursor: self.modes.on::<{ modes::APPLICATION_CURSOR }>(),
            application_keypad: self.modes.on::<{ modes::APPLICATION_KEYPAD }>(),
            bracketed_paste: self.modes.on::<{ modes::BRACKETED_PASTE }>(),
            modify_other_keys: self.modes.modify_other_keys,
            kitty_flags: self.screen.kitty.flags(),
        }
    }

    /// The row that cursor addresses count from.
    #[inline]
    pub fn origin(&self) -> usize {
        if self.modes.on::<{ modes::ORIGIN }>() { self.screen.top } else { 0 }
    }

    /// Whether enough lines of a flood would push out all that the screen and history now hold, and
    /// change nothing else but the pen.
    pub fn can_skip_flood(&self) -> bool {
        self.charsets.g0_is_ascii()
            && !self.screen.has_margins()
            && !self.modes.on::<{ modes::REVERSE_WRAP }>()
    }

    /// Gives back the memory that is not in use.
    pub fn shrink(&mut self) {
        self.collect_extras();
        for row in self.screen.rows.iter_mut().chain(&mut self.hidden.rows) {
            row.cells.truncate(row.used().len());
            row.cells.shrink_to_fit();
        }
    }

    fn collect_extras(&mut self) {
        let rows = self.screen.rows.iter().chain(&self.hidden.rows);
        self.extras.collect(rows.chain(self.scrolled_off.iter().flatten()), self.pen);
    }

    /// Shows the alternate screen, which starts erased, or the primary one.
    fn switch_screen(&mut self, mode: u16, alternate: bool) {
        if alternate == self.on_alternate() {
            return;
        }
        self.alternate_mode = alternate.then_some(mode);
        std::mem::swap(&mut self.screen, &mut self.hidden);
        self.screen.x = self.hidden.x;
        self.screen.y = self.hidden.y;
        self.hidden.x = self.hidden.x.min(self.cols - 1);
        if alternate {
            self.screen.open(self.hidden.rows.len(), self.cols, Cell::erased(self.pen));
        } else {
            self.hidden.rows = VecDeque::new();
        }
        self.screen.y = self.allowed_row(self.screen.y);
    }

    /// DECSTR.
    fn soft_reset(&mut self) {
        self.modes.soft_reset();
        self.pen = Style::PLAIN;
        self.charsets = Charsets::default();
        self.screen.top = 0;
        self.screen.bottom = self.rows() - 1;
        self.screen.saved = SavedCursor::default();
    }

    /// RIS. The titles, the directory and the colours belong to the window, and are kept.
    fn full_reset(&mut self) {
        let old = std::mem::replace(self, Model::new(self.size(), self.always_newline));
        self.titles = old.titles;
        self.directory = old.directory;
        self.palette = old.palette;
        self.lines_scrolled = old.lines_scrolled;
        self.scrolled_off = old.scrolled_off;
    }
}
