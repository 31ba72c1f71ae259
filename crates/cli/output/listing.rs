//! Statuses for people: the words and columns that `ls`, `status` and `top` share.

use std::time::{Duration, SystemTime};

use ptyhost_client::protocol::{
    AttentionKind, Millis, Recording, Timestamp, Work, WorkKind, describe_all, describe_work,
};
use ptyhost_client::{Liveness, State, Status};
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
        (State::Running, _) => "UNKNOWN".to_owned(),
        (State::Lost, _) => "LOST".to_owned(),
        (State::Exited, _) if status.service && !status.leftovers.is_empty() => {
            "service".to_owned()
        }
        (State::Exited, _) => "exited".to_owned(),
    }
}

/// What matters most about it now, on one line.
pub fn detail(status: &Status) -> String {
    let mut parts: Vec<String> =
        status.attention.iter().map(|attention| format!("! {attention}")).collect();
    parts.push(match (&status.exit, status.liveness) {
        (_, Liveness::Unresponsive) => match status.waited_ms {
            Some(waited) => format!("its host did not answer in {waited}"),
            None => "its host does not answer".to_owned(),
        },
        (Some(exit), _) => exit.to_string(),
        (None, Liveness::Gone) => VANISHED.to_owned(),
        (None, Liveness::Unknown) => "no contact with its host".to_owned(),
        (None, Liveness::Responsive) => evidence(status),
    });
    if !status.leftovers.is_empty() {
        parts.push(format!("left running: {}", describe_all(&status.leftovers)));
    }
    parts.extend(status.problem.clone());
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}

/// The evidence without pids and ids, and without what a question has already said.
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

/// A command as one could type it.
pub fn command_line(status: &Status) -> String {
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:=,+@%".contains(c))
    };
    let quote = |word: &String| {
        if is_plain(word) { word.clone() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let shown = if status.script_shell { 1 } else { usize::MAX };
    status.command.iter().take(shown).map(quote).collect::<Vec<_>>().join(" ")
}

/// The text, escaped and cut to this many columns.
pub fn fit_width(text: &str, columns: usize) -> String {
    let text = escape(text);
    if text.width() <= columns {
        return text.into_owned();
    }
    let mut used = 1;
    let kept = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used <= columns
    });
    kept.chain((columns > 0).then_some('…')).collect()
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
    for cell in
        rows.iter_mut().flat_map(|row| row.split_last_mut().map_or(&mut [][..], |(_, rest)| rest))
    {
        *cell = fit_width(cell, (columns / 4).max(MIN_CELL_COLUMNS));
    }
    for spare in ["COMMAND", "AGE", "QUIET"] {
        if room(&widths(&rows), columns) < DETAIL_COLUMNS
            && let Some(column) = rows[0].iter().position(|heading| heading == spare)
        {
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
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

/// What those leave for the last.
fn room(widths: &[usize], columns: usize) -> usize {
    columns.saturating_sub(widths.iter().map(|width| width + 2).sum())
}

/// Rows of cells as aligned lines. The last column is cut to fit in `columns`.
pub fn table(rows: &[Vec<String>], columns: usize) -> Vec<String> {
    let widths = widths(rows);
    let left = room(&widths, columns);
    let line = |row: &Vec<String>| {
        let padded = row.iter().zip(&widths).map(|(cell, width)| {
            let cell = escape(cell);
            format!("{cell}{}", " ".repeat(width + 2 - cell.width()))
        });
        padded
            .chain(row.last().map(|last| fit_width(last, left)))
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect()
}

/// All that is known of a session, a fact a row.
pub fn status_rows(status: &Status) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    let mut add = |name: &str, value: Option<String>| {
        rows.extend(value.map(|value| vec![name.to_owned(), value]))
    };
    let pid = |pid: Option<_>| {
        pid.map_or("none".to_owned(), |pid: ptyhost_client::protocol::Pid| pid.to_string())
    };
    let running = status.state == State::Running;
    add("name", status.name.as_ref().map(ToString::to_string));
    add("id", Some(status.id.to_string()));
    add(
        "state",
        Some(format!(
            "{}{}",
            status.state,
            if running { format!(" as pid {}", pid(status.pid)) } else { String::new() }
        )),
    );
    add("ended", status.exit.as_ref().map(ToString::to_string));
    add("ended", (status.state == State::Lost).then(|| format!("unknown: {VANISHED}")));
    let waited =
        status.waited_ms.map(|waited| format!(" (no answer in {waited})")).unwrap_or_default();
    add("host", Some(format!("{}{waited}", status.liveness)));
    add("activity", running.then(|| status.activity.to_string()));
    let evidence = |work: &&Work| running || work.kind != WorkKind::BackgroundJob;
    status.work.iter().filter(evidence).for_each(|work| add("", Some(work.to_string())));
    add("attention", status.attention.as_ref().map(ToString::to_string));
    add(
        if status.service { "service" } else { "left running" },
        (!status.leftovers.is_empty()).then(|| describe_all(&status.leftovers)),
    );
    add("leftovers", status.leftovers_stop.as_ref().map(ToString::to_string));
    add("problem", status.problem.clone());
    add("command", Some(command_line(status)));
    add("directory", Some(status.cwd.clone()));
    add("title", status.title.clone());
    status.labels.iter().for_each(|(key, value)| add("label", Some(format!("{key}={value}"))));
    add("owner", status.owner.as_ref().map(ToString::to_string));
    add(
        "screen",
        Some(format!(
            "{}x{}{}",
            status.cols,
            status.rows,
            if status.tty { "" } else { ", no terminal" }
        )),
    );
    let kept = if status.recording == Recording::Disk { "" } else { ", kept in memory only" };
    add(
        "output",
        Some(format!(
            "{} bytes, quiet for {}{kept}",
            status.output_bytes,
            short_duration(status.quiet_ms)
        )),
    );
    add("repaints", Some(status.repaints.to_string()));
    for viewer in &status.clients {
        let role = if viewer.read_only { ", read-only" } else { "" };
        add("client", Some(format!("pid {}, {}x{}{role}", viewer.pid, viewer.cols, viewer.rows)));
    }
    add(
        "started at",
        Some(format!("{} ({} ago)", status.created_at, short_duration(age(status.created_at)))),
    );
    add("ended at", status.ended_at.map(|at| format!("{at} ({} ago)", short_duration(age(at)))));
    let processes = format!(
        "keeper {}, server {} ({})",
        pid(status.keeper_pid),
        pid(status.server_pid),
        status.server_version
    );
    add("processes", (status.liveness != Liveness::Gone).then_some(processes));
    rows
}
