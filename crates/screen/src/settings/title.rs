//! The window's title and the icon's name, each with the stack that programs save it on.

use crate::parse::csi::Csi;
use crate::parse::unicode::printable;
use crate::put;

/// A longer title is cut.
const MAX_TITLE_BYTES: usize = 1024;
/// A stack drops its oldest entry past this depth, as xterm's does.
const MAX_TITLE_DEPTH: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Title {
    /// `None` until the program sets one: the terminal then keeps its own.
    current: Option<String>,
    saved: Vec<Option<String>>,
}

impl Title {
    fn write(&self, which: u16, out: &mut Vec<u8>) {
        for (depth, name) in self.saved.iter().chain([&self.current]).enumerate() {
            if depth > 0 {
                put!(out, "\x1b[22;{which}t");
            }
            if let Some(name) = name {
                put!(out, "\x1b]{which};{name}\x1b\\");
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Titles {
    icon: Title,
    window: Title,
}

impl Titles {
    pub fn window(&self) -> &str {
        self.window.current.as_deref().unwrap_or_default()
    }

    /// The titles that `which` selects: 1 is the icon's, 2 the window's and 0 both.
    fn selected(&mut self, which: u16) -> impl Iterator<Item = &mut Title> {
        let names = [(1, &mut self.icon), (2, &mut self.window)].into_iter();
        names.filter(move |(number, _)| which == 0 || which == *number).map(|(_, name)| name)
    }

    /// Follows OSC 0, 1 or 2.
    pub fn set(&mut self, which: u16, text: &[u8]) {
        for name in self.selected(which) {
            name.current = Some(printable(text, MAX_TITLE_BYTES));
        }
    }

    /// Follows a window operation: 22 saves a title and 23 restores it.
    pub fn follow(&mut self, csi: &Csi) {
        for name in self.selected(csi.param(1)) {
            match csi.param(0) {
                22 => {
                    if name.saved.len() == MAX_TITLE_DEPTH {
                        name.saved.remove(0);
                    }
                    name.saved.push(name.current.clone());
                }
                23 => {
                    if let Some(saved) = name.saved.pop() {
                        name.current = saved;
                    }
                }
                _ => {}
            }
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        if self.icon == self.window {
            self.window.write(0, out);
        } else {
            self.icon.write(1, out);
            self.window.write(2, out);
        }
    }

    /// Writes what takes the saved entries off a terminal's stacks.
    pub fn write_undo(&self, out: &mut Vec<u8>) {
        let icon = self.icon.saved.len();
        let window = self.window.saved.len();
        let both = icon.min(window);
        for (which, count) in [(0, both), (1, icon - both), (2, window - both)] {
            for _ in 0..count {
                put!(out, "\x1b[23;{which}t");
            }
        }
    }
}
