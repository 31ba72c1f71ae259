//! Gives the model's lines in order: a cleared screen, rows that have scrolled off, then the screen.

use std::ops::Range;

use super::MAX_LINE_BYTES;
use super::cleared::Cleared;
use super::line::{Line, rows_in_use, rows_of_line};
use super::writer::{Writer, fingerprint};
use crate::grid::cell::{Cell, Row};
use crate::grid::style::Style;
use crate::model::Model;

/// The most cells in a line that is given again under [`Again::IfShort`].
const MAX_REPEATED_CELLS: usize = 4096;

/// Whether a line that has changed since it was given is given again.
#[derive(Clone, Copy)]
pub(super) enum Again {
    Always,
    /// Where output decides how often: a few bytes must not bring a screenful each time.
    IfShort,
    Never,
}

#[derive(Debug, Default)]
pub(super) struct Transcript {
    pub writer: Writer,
    cleared: Cleared,
    /// The rows of a line that have scrolled off, if the region's top row may continue them.
    head: Option<Line>,
}

impl Transcript {
    pub fn holds_cleared_screen(&self) -> bool {
        self.cleared.is_holding()
    }

    /// Gives the lines that `rows` finish, which have just scrolled off the top of the region.
    pub fn give_scrolled(&mut self, model: &mut Model, rows: &[Row]) {
        self.cleared.give(&[], &mut self.writer);
        // What is above the region comes first, but a clock there must not follow each line.
        self.give(model, 0..model.screen.top, Again::Never);
        for row in rows {
            self.end_head_before(row);
            let mut line = self.head.take().unwrap_or_else(|| Line::starting(row));
            if line.text.len() > MAX_LINE_BYTES {
                self.writer.give_start(&line.text, line.given);
                line = Line::default();
            }
            line.push(row, model);
            if line.may_continue() {
                self.head = Some(line);
            } else {
                line.give(&mut self.writer, true);
            }
        }
    }

    /// Gives the head as a whole line, unless `next` continues it.
    pub fn end_head_before(&mut self, next: &Row) {
        if let Some(mut head) = self.head.take_if(|_| !next.continues) {
            head.give(&mut self.writer, true);
        }
    }

    /// Gives the head's line and forgets the head, before the region's top becomes another row.
    pub fn cut_head(&mut self, model: &mut Model) {
        let top = model.screen.top;
        self.end_head_before(&model.screen.rows[top]);
        if self.head.is_some() {
            self.give(model, top..top + 1, Again::Always);
            self.writer.end_line();
            self.head = None;
            let rest = self.read(model, rows_of_line(model, top));
            model.screen.rows[top].given = fingerprint(&rest.text);
            model.screen.rows[top].continues = false;
        }
    }

    /// Gives what is new of the lines that have any of `rows`. The cursor's line is left open.
    pub fn give(&mut self, model: &mut Model, rows: Range<usize>, again: Again) {
        if self.cleared.is_holding() {
            let next = self.read_screen(model);
            self.drop_replaced_screen(model, &next);
            self.cleared.give(&next, &mut self.writer);
        }
        let mut y = rows.start;
        while y < rows.end {
            let span = rows_of_line(model, y);
            y = span.end;
            if span.start == model.screen.top {
                self.end_head_before(&model.screen.rows[span.start]);
            }
            let head = self.head_of(model, span.start);
            let given = head.map_or(model.screen.rows[span.start].given, |head| head.given);
            let cells = span.len() * model.cols + head.map_or(0, |head| head.text.len());
            let may_repeat = match again {
                Again::Always => true,
                Again::IfShort => cells <= MAX_REPEATED_CELLS,
                Again::Never => false,
            };
            if given != 0 && !may_repeat {
                continue;
            }
            let mut line = self.read(model, span.clone());
            line.give(&mut self.writer, !span.contains(&model.screen.y));
            match &mut self.head {
                Some(head) if span.start == model.screen.top => head.given = line.given,
                _ => model.screen.rows[span.start].given = line.given,
            }
        }
    }

    /// Gives every line, each with its newline.
    pub fn give_all(&mut self, model: &mut Model, again: Again) {
        self.cut_head(model);
        self.give(model, rows_in_use(model), again);
        self.writer.end_line();
    }

    /// Keeps the lines of a screen that is about to be cleared.
    pub fn keep_cleared(&mut self, model: &mut Model) {
        self.cut_head(model);
        let lines = self.read_screen(model);
        if !lines.is_empty() {
            self.drop_replaced_screen(model, &lines);
            self.cleared.hold(lines, &mut self.writer);
        }
        for row in &mut model.screen.rows {
            row.ended = false;
            // Outside a loop, a line that is printed again after a clear is a new line.
            if !self.cleared.is_looping() {
                row.given = 0;
            }
        }
    }

    /// On the alternate screen, a cleared screen is a frame as soon as `next` has any text.
    fn drop_replaced_screen(&mut self, model: &Model, next: &[Line]) {
        if model.on_alternate() && !next.is_empty() {
            self.cleared.discard();
        }
    }

    /// The cursor's line, at least as far as the cursor; no further unless `whole`.
    pub fn cursor_line(&self, model: &Model, whole: bool) -> String {
        let (x, y) = (model.screen.x, model.screen.y);
        let span = rows_of_line(model, y);
        let mut row = model.screen.rows[y].clone();
        if !whole {
            row.cut(x, Style::PLAIN);
        }
        if row.used().len() < x {
            row.write(x - 1, [Cell::new(' ', false, Style::PLAIN)].into_iter(), Style::PLAIN);
        }
        let mut line = self.read(model, span.start..y);
        line.push(&row, model);
        if whole {
            for row in model.screen.rows.range(y + 1..span.end) {
                line.push(row, model);
            }
        }
        line.text
    }

    /// The head, if row `y` continues it.
    fn head_of(&self, model: &Model, y: usize) -> Option<&Line> {
        self.head.as_ref().filter(|_| y == model.screen.top && model.screen.rows[y].continues)
    }

    fn read(&self, model: &Model, span: Range<usize>) -> Line {
        let head = self.head_of(model, span.start).cloned();
        let mut line = head.unwrap_or_else(|| Line::starting(&model.screen.rows[span.start]));
        for row in model.screen.rows.range(span) {
            line.push(row, model);
        }
        line
    }

    /// The lines down to the last that has text.
    fn read_screen(&self, model: &Model) -> Vec<Line> {
        let mut lines = Vec::new();
        let mut rows = rows_in_use(model);
        while !rows.is_empty() {
            let span = rows_of_line(model, rows.start);
            rows.start = span.end;
            lines.push(self.read(model, span));
        }
        while lines.last().is_some_and(|line| line.text.is_empty()) {
            lines.pop();
        }
        lines
    }
}
