//! Statuses for people: the words and columns that `ls`, `status` and `top` share.

use std::time::{Duration, SystemTime};

use ptyhost_client::{
    AttentionKind, CommandRecord, Liveness, Millis, Pid, Recording, State, Status, Timestamp, Work,
    WorkKind,
};
use ptyhost_protocol::{describe_all, describe_work};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::print::escape;

/// All that is known of how a lost session ended.
pub const VANISHED: &str = "its host vanished without a record of the end";

/// A length of time in its largest unit.
pub fn short_duration(time: impl Into<Duration>) -> String {
    let seconds = time.into().as_secs();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

pub fn age(at: Timestamp) -> Millis {
    Timestamp::from(SystemTime::now()).since(at)
}

/// One word for a session. Trouble with the host is in capitals, so that it can never be taken
/// for a program that is only quiet.
pub fn state_word(status: &Status) -> String {
    match (status.state, status.liveness) {
        (_, Liveness::Unresponsive) => "UNRESPONSIVE".to_owned(),
        (State::Running, Liveness::Responsive)
            if status.activity == ptyhost_client::Activity::Unknown =>
        {
            "running".to_owned()
        }
        (State::Running, Liveness::Responsive) => status.activity.to_string(),
        (State::Lost, _) => "LOST".to_owned(),
        (State::Exited, _) if status.service && !status.leftovers.is_empty() => {
            "service".to_owned()
        }
        (State::Exited, _) => "exited".to_owned(),
        _ => "UNKNOWN".to_owned(),
    }
}

/// What matters most about a session now, on one line.
pub fn detail(status: &Status) -> String {
    let mut parts = Vec::new();
    if let Some(attention) = &status.attention {
        parts.push(format!("! {attention}"));
    }
    parts.push(match (&status.exit, status.liveness) {
        (_, Liveness::Unresponsive) => match status.waited_ms {
            Some(waited) => format!("its host did not answer in {waited}"),
            None => "its host does not answer".to_owned(),
        },
        (Some(exit), _) => exit.to_string(),
        (None, Liveness::Gone) => VANISHED.to_owned(),
        (None, Liveness::Responsive) => evidence(status),
        (None, _) => "no contact with its host".to_owned(),
    });
    if !status.leftovers.is_empty() {
        parts.push(format!("left running: {}", describe_all(&status.leftovers)));
    }
    if let Some(problem) = &status.problem {
        parts.push(problem.clone());
    }
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}

/// The evidence for a session's activity, without pids and ids. If the program has asked a
/// question, evidence that only repeats the question is left out.
fn evidence(status: &Status) -> String {
    if status.work.is_empty() {
        return describe_work(&status.work);
    }
    let question = status.attention.as_ref().filter(|asked| asked.kind == AttentionKind::Blocked);
    let is_given = |work: &Work| match (work.kind, question) {
        (WorkKind::DeclaredBlocked, Some(question)) => question.text == work.reason,
        (WorkKind::TerminalRead, Some(_)) => true,
        _ => false,
    };
    let words = status.work.iter().filter(|work| !is_given(work)).map(|work| format!("{work:#}"));
    let mut words: Vec<String> = words.collect();
    words.dedup();
    describe_all(&words)
}

/// A session's command as one could type it.
pub fn command_line(status: &Status) -> String {
    let shown = if status.script_shell { 1 } else { usize::MAX };
    join_words(status.command.iter().take(shown))
}

/// A line that gives a shell these words.
pub fn join_words<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=,+@%".contains(c))
    };
    let quote = |word: &String| {
        if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// What a command was, as far as that is known.
pub fn command_text(command: &CommandRecord) -> String {
    match (&command.text, &command.id) {
        (Some(text), _) => text.clone(),
        (None, Some(id)) => format!("(script {id})"),
        (None, None) => "(not known)".to_owned(),
    }
}

/// The text, escaped and cut to this many columns.
pub fn fit_width(text: &str, columns: usize) -> String {
    let text = escape(text);
    if text.width() <= columns {
        return text.into_owned();
    }
    let mut kept = String::new();
    // One column is for the ellipsis.
    let mut used = 1;
    for c in text.chars() {
        used += c.width().unwrap_or(0);
        if used > columns {
            break;
        }
        kept.push(c);
    }
    if columns > 0 {
        kept.push('…');
    }
    kept
}

pub const HEADINGS: [&str; 7] = ["NAME", "ID", "STATE", "QUIET", "AGE", "COMMAND", "DETAIL"];
const COMMAND_COLUMNS: usize = 24;
/// The room that the detail should have.
const DETAIL_COLUMNS: usize = 28;
/// An id and every state word fit in this.
const MIN_CELL_COLUMNS: usize = 12;

/// A session's cells under [`HEADINGS`].
pub fn cells(status: &Status) -> Vec<String> {
    let answers = status.state == State::Running && status.liveness == Liveness::Responsive;
    vec![
        status.name.as_ref().map_or("-", |name| name.as_str()).to_owned(),
        status.id.to_string(),
        state_word(status),
        if answers { short_duration(status.quiet_ms) } else { "-".to_owned() },
        short_duration(age(status.created_at)),
        fit_width(&command_line(status), COMMAND_COLUMNS),
        detail(status),
    ]
}

/// Sessions under their headings, a line each. In a narrow terminal, the columns that matter least
/// make room for the detail.
pub fn sessions(mut rows: Vec<Vec<String>>, columns: usize) -> Vec<String> {
    let cell_columns = (columns / 4).max(MIN_CELL_COLUMNS);
    for row in &mut rows {
        let Some((_detail, cells)) = row.split_last_mut() else { continue };
        for cell in cells {
            *cell = fit_width(cell, cell_columns);
        }
    }
    for spare in ["COMMAND", "AGE", "QUIET"] {
        if room(&widths(&rows), columns) < DETAIL_COLUMNS
            && let Some(column) = rows[0].iter().position(|heading| heading == spare)
        {
            for row in &mut rows {
                row.remove(column);
            }
        }
    }
    table(&rows, columns)
}

/// The widths of all columns but the last.
fn widths(rows: &[Vec<String>]) -> Vec<usize> {
    let count = rows.first().map_or(0, Vec::len);
    let width =
        |column: usize| rows.iter().map(|row| escape(&row[column]).width()).max().unwrap_or(0);
    (0..count.saturating_sub(1)).map(width).collect()
}

/// The columns that `widths` and their padding leave for the last cell.
fn room(widths: &[usize], columns: usize) -> usize {
    columns.saturating_sub(widths.iter().map(|width| width + 2).sum())
}

/// Rows of cells as aligned lines. The last column is cut to fit in `columns`.
pub fn table(rows: &[Vec<String>], columns: usize) -> Vec<String> {
    let widths = widths(rows);
    let last_columns = room(&widths, columns);
    let mut lines = Vec::new();
    for row in rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            let cell = escape(cell);
            line += &cell;
            line += &" ".repeat(width + 2 - cell.width());
        }
        if let Some(last) = row.last() {
            line += &fit_width(last, last_columns);
        }
        lines.push(line.trim_end().to_owned());
    }
    lines
}

/// All that is known of a session, a fact a row.
pub fn status_rows(status: &Status) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut add = |name: &str, value: String| rows.push(vec![name.to_owned(), value]);
    let running = status.state == State::Running;

    if let Some(name) = &status.name {
        add("name", name.to_string());
    }
    add("id", status.id.to_string());
    if running {
        add("state", format!("{} as pid {}", status.state, pid_or_none(status.pid)));
    } else {
        add("state", status.state.to_string());
    }
    if let Some(exit) = &status.exit {
        add("ended", exit.to_string());
    }
    if status.state == State::Lost {
        add("ended", format!("unknown: {VANISHED}"));
    }
    match status.waited_ms {
        Some(waited) => add("host", format!("{} (no answer in {waited})", status.liveness)),
        None => add("host", status.liveness.to_string()),
    }

    if running {
        add("activity", status.activity.to_string());
    }
    for work in &status.work {
        if running || work.kind != WorkKind::BackgroundJob {
            add("", work.to_string());
        }
    }
    if let Some(attention) = &status.attention {
        add("attention", attention.to_string());
    }
    if !status.leftovers.is_empty() {
        let name = if status.service { "service" } else { "left running" };
        add(name, describe_all(&status.leftovers));
    }
    if let Some(stop) = &status.leftovers_stop {
        add("leftovers", stop.to_string());
    }
    if let Some(problem) = &status.problem {
        add("problem", problem.clone());
    }

    add("command", command_line(status));
    add("directory", status.cwd.clone());
    if let Some(now) = status.current_dir.as_ref().filter(|now| **now != status.cwd) {
        add("now in", now.clone());
    }
    if let Some(job) = status.foreground.as_ref().filter(|job| Some(job.pid) != status.pid) {
        add("foreground", join_words(&job.argv));
    }
    if let Some(last) = &status.last_command {
        let code = last.code.map(|code| format!(" (code {code})")).unwrap_or_default();
        add("last command", command_text(last) + &code);
    }
    if !status.ports.is_empty() {
        add("ports", describe_all(&status.ports));
    }
    if let Some(title) = &status.title {
        add("title", title.clone());
    }
    for (key, value) in &status.labels {
        add("label", format!("{key}={value}"));
    }
    if let Some(owner) = &status.owner {
        add("owner", owner.to_string());
    }

    let terminal = if status.tty { "" } else { ", no terminal" };
    add("screen", format!("{}x{}{terminal}", status.cols, status.rows));
    let kept = if status.recording == Recording::Disk { "" } else { ", kept in memory only" };
    let quiet = short_duration(status.quiet_ms);
    add("output", format!("{} bytes, quiet for {quiet}{kept}", status.output_bytes));
    add("repaints", status.repaints.to_string());
    for viewer in &status.clients {
        let role = if viewer.read_only { ", read-only" } else { "" };
        add("client", format!("pid {}, {}x{}{role}", viewer.pid, viewer.cols, viewer.rows));
    }

    add("started at", time_and_age(status.created_at));
    if let Some(at) = status.ended_at {
        add("ended at", time_and_age(at));
    }
    if status.liveness != Liveness::Gone {
        let keeper = pid_or_none(status.keeper_pid);
        let server = pid_or_none(status.server_pid);
        add("processes", format!("keeper {keeper}, server {server} ({})", status.server_version));
    }
    rows
}

fn pid_or_none(pid: Option<Pid>) -> String {
    pid.map_or("none".to_owned(), |pid| pid.to_string())
}

fn time_and_age(at: Timestamp) -> String {
    format!("{at} ({} ago)", short_duration(age(at)))
}
