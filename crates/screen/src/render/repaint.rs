//! Turns the model into the bytes that put another terminal in the same state.

use ptyhost_protocol::Size;

use super::paint::Painter;
use crate::grid::cell::{Cell, Row};
use crate::grid::history::Stored;
use crate::grid::style::Style;
use crate::model::{Model, SavedCursor, Screen};
use crate::put;
use crate::settings::charset::Charsets;
use crate::settings::modes::{self, KittyStack, Modes};

/// Homes and erases. Unlike ED 2, few terminals take this as a cue to add to their scrollback.
const CLEAR: &[u8] = b"\x1b[H\x1b[J";

/// The whole state, after the last `history` rows of history.
pub(crate) fn repaint(model: &Model, history: usize, stored: Stored<'_>) -> Vec<u8> {
    let mut out = CLEAR.to_vec();
    model.palette.write(&mut out);
    model.titles.write(&mut out);
    if let Some(directory) = &model.directory {
        put!(out, "\x1b]7;{directory}\x1b\\");
    }
    model.modes.write_saved(&mut out);

    let shown = &model.screen;
    let hidden = &model.hidden;
    let primary = if model.on_alternate() { hidden } else { shown };
    // The alternate screen keeps its saved cursor and its kitty stack while it is not shown.
    let hidden_has_state =
        hidden.saved != SavedCursor::default() || hidden.kitty != KittyStack::default();
    if !model.on_alternate() && hidden_has_state {
        out.extend_from_slice(b"\x1b[?1049h");
        hidden.kitty.write(&mut out);
        write_saved_cursor(&hidden.saved, b"\x1b7", &mut out);
        out.extend_from_slice(b"\x1b[?1049l");
    }

    let mut painter = Painter::new(&mut out, model.cols, model.rows());
    model.history.for_each_row(history, model.cols, stored, |row, extras| painter.row(row, extras));
    for row in &primary.rows {
        painter.row(row, &model.extras);
    }
    painter.finish();
    primary.kitty.write(&mut out);
    write_tabs(primary, &mut out);
    if let Some(mode) = model.alternate_mode {
        enter_alternate(model, mode, &mut out);
    }
    write_saved_cursor(&shown.saved, b"\x1b7", &mut out);
    write_margins(shown, &mut out);
    write_cursor(model, &mut out);
    out
}

/// Leaves the primary screen as the program did, and paints the alternate one.
fn enter_alternate(model: &Model, mode: u16, out: &mut Vec<u8>) {
    let alternate = &model.screen;
    let primary = &model.hidden;
    if mode == 1049 {
        write_margins(primary, out);
        // In origin mode, addresses count from the top margin. The cursor was inside the margins
        // when it was saved.
        let top = if primary.saved.origin { primary.top } else { 0 };
        let saved = SavedCursor { y: primary.saved.y - top, ..primary.saved };
        write_saved_cursor(&saved, b"\x1b[?1049h", out);
    } else {
        write_saved_cursor(&primary.saved, b"\x1b7", out);
        write_margins(primary, out);
        write_position(primary.x, primary.y, out);
        put!(out, "\x1b[?{mode}h");
    }
    // Some terminals have one set of margins and tab stops for both screens.
    if primary.has_margins() {
        out.extend_from_slice(b"\x1b[r");
    }
    out.extend_from_slice(CLEAR);
    let mut painter = Painter::new(out, model.cols, model.rows());
    for row in &alternate.rows {
        painter.row(row, &model.extras);
    }
    painter.finish();
    alternate.kitty.write(out);
    write_tabs(alternate, out);
}

fn write_position(x: usize, y: usize, out: &mut Vec<u8>) {
    match (x, y) {
        (0, 0) => out.extend_from_slice(b"\x1b[H"),
        (0, _) => put!(out, "\x1b[{}H", y + 1),
        _ => put!(out, "\x1b[{};{}H", y + 1, x + 1),
    }
}

/// Gives the terminal's cursor the state of `saved`, writes the sequence `save` that saves it, and
/// puts the pen, the character sets and origin mode back to their defaults.
fn write_saved_cursor(saved: &SavedCursor, save: &[u8], out: &mut Vec<u8>) {
    if saved.origin {
        out.extend_from_slice(b"\x1b[?6h");
    }
    write_position(saved.x, saved.y, out);
    Style::PLAIN.write_change(saved.pen, out);
    Charsets::default().write_change(&saved.charsets, out);
    out.extend_from_slice(save);
    saved.charsets.write_change(&Charsets::default(), out);
    saved.pen.write_change(Style::PLAIN, out);
    if saved.origin {
        out.extend_from_slice(b"\x1b[?6l");
    }
}

fn write_margins(screen: &Screen, out: &mut Vec<u8>) {
    if screen.has_margins() {
        put!(out, "\x1b[{};{}r", screen.top + 1, screen.bottom + 1);
    }
}

fn write_tabs(screen: &Screen, out: &mut Vec<u8>) {
    if let Some(tabs) = &screen.tabs {
        out.extend_from_slice(b"\x1b[3g");
        for (x, &is_stop) in tabs.iter().enumerate() {
            if is_stop {
                put!(out, "\x1b[{}G\x1bH", x + 1);
            }
        }
    }
}

/// Writes the cursor's place, the modes and the pen.
///
/// No sequence sets a pending wrap, or what REP repeats and a combining mark joins. For those, the
/// character before the cursor is written again.
fn write_cursor(model: &Model, out: &mut Vec<u8>) {
    let Model { screen, extras, .. } = model;
    if model.modes.on::<{ modes::ORIGIN }>() {
        out.extend_from_slice(b"\x1b[?6h");
    }
    let y = screen.y - model.origin();
    let row = &screen.rows[screen.y];
    let rewritten = model.just_printed || screen.x == model.cols;
    let x = if rewritten { row.start_of(screen.x - 1) } else { screen.x };
    let cell = row.get(x);
    let mut pen = Style::PLAIN;
    write_position(x, y, out);
    if rewritten && !model.just_printed {
        extras.write_pen(&mut pen, cell.style(), out);
        if !cell.is_blank() {
            extras.write_text(cell, out);
        } else {
            out.extend_from_slice(b" \x1b[1K");
        }
    }
    if model.just_printed && model.modes.insert {
        put!(out, "\x1b[{}P", cell.width());
    }
    Modes::default().write_change(&model.modes, out);
    Charsets::default().write_change(&model.charsets, out);
    extras.write_pen(&mut pen, model.pen, out);
    if model.just_printed {
        extras.write_text(cell, out);
    }
}

/// The part of the screen round the cursor that fits in `to`, and the modes that shape input.
pub(crate) fn cropped(model: &Model, to: Size) -> Vec<u8> {
    let cols = model.cols.min(to.cols.into());
    let rows = model.rows().min(to.rows.into());
    let x = model.screen.x.min(model.cols - 1);
    let y = model.screen.y;
    let left = (x + 1).saturating_sub(cols);
    let top = (y + 1).saturating_sub(rows);
    let mut out = CLEAR.to_vec();
    model.palette.write(&mut out);
    // The terminal's own width decides whether EL may stand for a run of blanks.
    let mut painter = Painter::new(&mut out, to.cols.into(), rows);
    for row in model.screen.rows.range(top..top + rows) {
        let cells = row.cells.iter().skip(left).take(cols + 1).copied().collect();
        let mut part = Row { cells, ..Row::default() };
        if part.get(0).is_tail() {
            part.cells[0] = Cell::erased(part.cells[0].style());
        }
        part.cut(cols, Style::PLAIN);
        painter.row(&part, &model.extras);
    }
    painter.finish();
    write_position(x - left, y - top, &mut out);
    let mut wanted = model.modes.clone();
    // No live output follows to end a synchronized update, so the terminal must not begin one.
    wanted.set(modes::SYNCHRONIZED, false);
    Modes::default().write_change(&wanted, &mut out);
    model.screen.kitty.write(&mut out);
    out
}
