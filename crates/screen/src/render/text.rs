//! The screen as lines of text.

use crate::grid::cell::{Cell, Row};
use crate::grid::extras::Extras;
use crate::grid::history::Stored;
use crate::grid::style::Style;
use crate::model::Model;

/// The last `history` rows of history, then the screen that is shown; with its styles if `ansi`.
pub(crate) fn text(model: &Model, history: usize, ansi: bool, stored: Stored<'_>) -> String {
    let mut out = Vec::new();
    let mut add = |row: &Row, extras: &Extras| write_line(row, extras, ansi, &mut out);
    model.history.for_each_row(history, model.cols, stored, &mut add);
    for row in &model.screen.rows {
        add(row, &model.extras);
    }
    String::from_utf8(out).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

fn write_line(row: &Row, extras: &Extras, ansi: bool, out: &mut Vec<u8>) {
    let shows = |cell: &Cell| !cell.is_space() || (ansi && cell.style() != Style::PLAIN);
    let len = row.cells.iter().rposition(shows).map_or(0, |at| at + 1);
    let mut pen = Style::PLAIN;
    for &cell in row.cells[..len].iter().filter(|cell| !cell.is_tail()) {
        if ansi {
            extras.write_pen(&mut pen, cell.style().with_protection(false), out);
        }
        match cell.ascii_in(cell.style()) {
            Some(byte) => out.push(byte.max(b' ')),
            None => extras.write_text(cell, out),
        }
    }
    extras.write_pen(&mut pen, Style::PLAIN, out);
    out.push(b'\n');
}
