//! Drawing `top`. Every difference that matters is in the text; colour only repeats it.

use ptyhost_client::{Activity, Cause, Exit, Liveness, State, Status};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row as TableRow, Table, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::board::{Board, Mode, RowId};
use crate::output::listing::{command_line, detail, fit_width, short_duration, state_word};
use crate::output::print::escape;

const STATE_COLUMNS: u16 = "UNRESPONSIVE".len() as u16;
const KEYS: &str = "Up/Down select   Enter attach   / filter   x kill   q quit";

pub fn board(board: &mut Board, buffer: &mut Buffer) {
    board.sort();
    let wanted = board.order().len().clamp(1, 1000) as u16 + 1;
    let list_rows = wanted.min(buffer.area.height.saturating_sub(2) * 3 / 5).max(2);
    let rows = [
        Constraint::Length(1 + board.failures.len() as u16),
        Constraint::Length(list_rows),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [head, list, pane, foot] = Layout::vertical(rows).areas(buffer.area);
    let failure =
        |why| Line::from(fit_width(&format!("NOT SHOWN: {why}"), head.width.into())).red();
    let heading =
        [Line::from(counts(board)).bold()].into_iter().chain(board.failures.iter().map(failure));
    Text::from_iter(heading).render(head, buffer);
    let detail_columns = sessions(board, list, buffer);
    match (&board.mode, board.order().get(board.selected())) {
        (Mode::Confirming(victim), _) if board.rows.contains_key(victim) => {
            confirmation(&board.rows[victim].status, pane, buffer)
        }
        (_, Some(key)) => preview(board, key, detail_columns, pane, buffer),
        (_, None) => {}
    }
    let footer = match (&board.mode, &board.message) {
        (Mode::Confirming(_), _) => "y kill   any other key: leave it running".to_owned(),
        (Mode::Filtering, _) => format!("filter: {}_   Enter keep   Esc clear", board.filter),
        (_, Some(message)) => message.clone(),
        _ => KEYS.to_owned(),
    };
    Line::from(fit_width(&footer, foot.width.into())).reversed().render(foot, buffer);
}

fn needs_attention(status: &Status) -> bool {
    status.state == State::Running && status.attention.is_some()
}

fn counts(board: &Board) -> String {
    let count = |word: &str, counts: fn(&Status) -> bool| {
        let number = board.rows.values().filter(|row| counts(&row.status)).count();
        (number > 0).then(|| format!("{number} {word}"))
    };
    let parts = [
        count("UNRESPONSIVE", |status| status.liveness == Liveness::Unresponsive),
        count("UNKNOWN", |status| status.liveness == Liveness::Unknown),
        count("asking for attention", needs_attention),
        count("running", |status| status.state == State::Running),
        count("ended", |status| status.state != State::Running),
        board.is_loading().then(|| "still looking".to_owned()),
        (!board.filter.is_empty())
            .then(|| format!("{} match {:?}", board.order().len(), board.filter)),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        return "ptyhost: no sessions".to_owned();
    }
    format!("ptyhost: {}", parts.join(", "))
}

fn has_failed(exit: &Exit) -> bool {
    matches!(exit.cause, Cause::Exited | Cause::Signalled) && exit.code != Some(0)
}

fn state_style(status: &Status) -> Style {
    let style = Style::new();
    match (status.state, status.liveness, status.activity) {
        (_, Liveness::Unresponsive, _) => style.fg(Color::Red).bold().reversed(),
        (State::Lost, ..) | (State::Running, Liveness::Unknown, _) => style.fg(Color::Red).bold(),
        (State::Exited, ..) if status.exit.as_ref().is_some_and(has_failed) => style.fg(Color::Red),
        (State::Exited, ..) => style.dim(),
        (.., Activity::Working) => style.fg(Color::Green),
        (.., Activity::Waiting) => style.fg(Color::Yellow),
        _ => style,
    }
}

fn name(board: &Board, key: &RowId) -> String {
    let handle = board.rows[key].status.handle();
    match &board.machines[key.0] {
        Some(machine) if board.machines.len() > 1 => format!("{}:{handle}", fit_width(machine, 12)),
        _ => handle.to_owned(),
    }
}

/// Draws the list, and gives the room that it had for details.
fn sessions(board: &mut Board, area: Rect, buffer: &mut Buffer) -> u16 {
    let height = usize::from(area.height.saturating_sub(1)).max(1);
    let selected = board.selected();
    let last_page = board.order().len().saturating_sub(height);
    board.scroll =
        board.scroll.min(last_page).clamp((selected + 1).saturating_sub(height), selected);
    let visible = || board.order().iter().enumerate().skip(board.scroll).take(height);
    let longest = visible().map(|(_, key)| escape(&name(board, key)).width()).max().unwrap_or(0);
    let name_columns = (longest as u16).clamp(4, (area.width / 4).max(4));
    let detail_columns = area.width.saturating_sub(name_columns + STATE_COLUMNS + 12);
    let rows = visible().map(|(index, key)| {
        let row = &board.rows[key];
        let status = &row.status;
        let answers = status.state == State::Running && status.liveness == Liveness::Responsive;
        let quiet = if answers { short_duration(row.quiet()) } else { "-".to_owned() };
        let detail_style =
            if needs_attention(status) { Style::new().yellow() } else { Style::new() };
        let row_style = if index == selected { Style::new().bold() } else { Style::new() };
        let cells = [
            Cell::new(if index == selected { ">" } else { "" }),
            Cell::new(fit_width(&name(board, key), name_columns.into())),
            Cell::new(state_word(status)).style(state_style(status)),
            Cell::new(Line::from(quiet).right_aligned()),
            Cell::new(format!(" {}", fit_width(&detail(status), detail_columns.into())))
                .style(detail_style),
        ];
        TableRow::new(cells).style(row_style)
    });
    let widths =
        [1, name_columns + 1, STATE_COLUMNS, 5, detail_columns + 1].map(Constraint::Length);
    Table::new(rows, widths)
        .header(TableRow::new(["", "NAME", "STATE", "QUIET", " DETAIL"]).dim())
        .render(area, buffer);
    detail_columns
}

/// Draws a rule with a title, and gives the room under it.
fn titled(title: &str, area: Rect, buffer: &mut Buffer) -> Rect {
    let block = Block::new()
        .borders(Borders::TOP)
        .title(format!("─ {} ", fit_width(title, usize::from(area.width).saturating_sub(4))));
    let inner = block.inner(area);
    block.render(area, buffer);
    inner
}

fn preview(board: &Board, key: &RowId, detail_columns: u16, area: Rect, buffer: &mut Buffer) {
    let status = &board.rows[key].status;
    let what = status.title.clone().unwrap_or_else(|| command_line(status));
    let title = format!(
        "{}  host {}  {}x{}  {what}",
        name(board, key),
        status.liveness,
        status.cols,
        status.rows
    );
    let area = titled(&title, area, buffer);
    // The detail is repeated here in full if the list had room for only its start.
    let whole = detail(status);
    let mut rows = if whole.width() > detail_columns.into() {
        whole.width().div_ceil(usize::from(area.width).max(1))
    } else {
        0
    };
    rows = rows.min(usize::from(area.height) / 3);
    let [words, screen] =
        Layout::vertical([Constraint::Length(rows as u16), Constraint::Fill(1)]).areas(area);
    Paragraph::new(escape(&whole)).italic().wrap(Wrap { trim: true }).render(words, buffer);
    let lines = match &board.preview {
        Some((previewed, lines)) if previewed == key => &lines[..],
        _ => &[],
    };
    let last = &lines[lines.len().saturating_sub(screen.height.into())..];
    Paragraph::new(last.iter().map(|line| Line::from(escape(line))).collect::<Vec<_>>())
        .render(screen, buffer);
}

fn confirmation(status: &Status, area: Rect, buffer: &mut Buffer) {
    let area = titled(&format!("Kill {}?", status.handle()), area, buffer);
    let at_stake: Vec<String> = status
        .work
        .iter()
        .filter(|work| work.is_at_stake())
        .map(|work| format!("  {work}"))
        .collect();
    let heading = match status.liveness {
        Liveness::Unresponsive | Liveness::Unknown => {
            "Its host does not answer, so what this would cut short is unknown."
        }
        _ if at_stake.is_empty() => "No work is known that this would cut short.",
        _ => "This would cut short:",
    };
    let lines = [heading.to_owned()]
        .into_iter()
        .chain(at_stake)
        .map(|line| Line::from(fit_width(&line, area.width.into())));
    Paragraph::new(lines.collect::<Vec<_>>()).render(area, buffer);
}
