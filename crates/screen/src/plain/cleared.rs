//! Holds a cleared screen until the next one shows whether it was just one frame of many.

use super::line::Line;
use super::writer::{Writer, fingerprint};

/// This many screens that are alike are given before the rest are taken for frames.
const FRAMES_KEPT: usize = 2;

#[derive(Debug, Default)]
pub(super) struct Cleared {
    /// The last screen that was cleared, until it is given, and the shapes of its lines.
    lines: Vec<Line>,
    shapes: Vec<u32>,
    /// How many screens in a row before that one were like it.
    repeats: usize,
}

/// What stays of a line from frame to frame: its letters, as numbers, bars and spinners change.
fn shape(line: &Line) -> u32 {
    fingerprint(&line.text.replace(|ch: char| !ch.is_alphabetic(), ""))
}

impl Cleared {
    pub fn is_holding(&self) -> bool {
        !self.lines.is_empty()
    }

    /// Whether the program seems to clear the screen for each frame.
    pub fn is_looping(&self) -> bool {
        self.repeats >= FRAMES_KEPT
    }

    /// Whether at least half of the lines with these shapes are as on the last screen.
    fn is_like(&self, shapes: &[u32]) -> bool {
        let alike = self.shapes.iter().zip(shapes).filter(|(old, new)| old == new).count();
        2 * alike >= self.shapes.len().max(shapes.len())
    }

    /// Gives the held screen, and holds `lines` in its place.
    pub fn hold(&mut self, lines: Vec<Line>, writer: &mut Writer) {
        self.give(&lines, writer);
        let shapes: Vec<_> = lines.iter().map(shape).collect();
        self.repeats = if self.is_like(&shapes) { self.repeats + 1 } else { 0 };
        self.shapes = shapes;
        self.lines = lines;
    }

    /// Gives the held screen, less the lines that `next` replaces if both are frames.
    pub fn give(&mut self, next: &[Line], writer: &mut Writer) {
        if !self.is_holding() {
            return;
        }
        let shapes: Vec<_> = next.iter().map(shape).collect();
        let is_frame = self.is_looping() && self.is_like(&shapes);
        for (index, mut line) in self.lines.drain(..).enumerate() {
            if !is_frame || shapes.get(index) != self.shapes.get(index) {
                line.give(writer, true);
            }
        }
    }

    pub fn discard(&mut self) {
        self.lines.clear();
    }
}
