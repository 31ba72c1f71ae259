//! What `top` knows and what its keys do, with no I/O.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ptyhost_client::{FleetEvent, Liveness, Offset, Result, SessionId, State, Status};

use crate::output::listing;

/// A machine's index, and a session on it.
pub type RowId = (usize, SessionId);

pub struct Row {
    pub status: Status,
    received_at: Instant,
}

impl Row {
    pub fn quiet(&self) -> Duration {
        Duration::from(self.status.quiet_ms) + self.received_at.elapsed()
    }

    /// What needs a person comes first, and what has ended last.
    fn rank(&self) -> u8 {
        match (self.status.state, self.status.liveness) {
            (_, Liveness::Unresponsive) => 0,
            (State::Running, _) if self.status.attention.is_some() => 1,
            (State::Running, _) => 2,
            _ => 3,
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Mode {
    Browsing,
    Filtering,
    /// Asking whether to kill this session, wherever the selection may move meanwhile.
    Confirming(RowId),
}

pub enum Action {
    Quit,
    Attach(RowId),
    Kill(RowId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyPress {
    Move(isize),
    Enter,
    Escape,
    Erase,
    Interrupt,
    Letter(char),
}

pub struct Board {
    pub machines: Vec<Option<String>>,
    pub rows: HashMap<RowId, Row>,
    pub filter: String,
    pub mode: Mode,
    pub message: Option<String>,
    /// Why machines could not be watched. Their sessions are missing, so these stay on screen.
    pub failures: Vec<String>,
    /// How many machines have given all of their sessions.
    synced: usize,
    pub preview: Option<(RowId, Vec<String>)>,
    /// The first row on screen.
    pub scroll: usize,
    /// The rows that pass the filter, in order; `None` after a change.
    order: Option<Vec<RowId>>,
    /// The selected session. It is `None`, which selects the first row, until the user has chosen.
    chosen: Option<RowId>,
    previewed: Option<(RowId, Offset, u16, Liveness)>,
}

/// The keys in what a terminal sent. Sequences that mean nothing here are dropped whole.
pub fn parse_keys(bytes: &[u8]) -> Vec<KeyPress> {
    const PAGE: isize = 10;
    let text = String::from_utf8_lossy(bytes);
    let mut chars = text.chars().peekable();
    let mut keys = Vec::new();
    while let Some(c) = chars.next() {
        keys.push(match c {
            '\x1b' if matches!(chars.peek(), Some('[' | 'O')) => {
                chars.next();
                let mut parameters = String::new();
                while let Some(c) = chars.next_if(|c| ('0'..='?').contains(c)) {
                    parameters.push(c);
                }
                match (parameters.as_str(), chars.next()) {
                    (_, Some('A')) => KeyPress::Move(-1),
                    (_, Some('B')) => KeyPress::Move(1),
                    ("5", Some('~')) => KeyPress::Move(-PAGE),
                    ("6", Some('~')) => KeyPress::Move(PAGE),
                    (_, Some('H')) | ("1", Some('~')) => KeyPress::Move(isize::MIN),
                    (_, Some('F')) | ("4", Some('~')) => KeyPress::Move(isize::MAX),
                    _ => continue,
                }
            }
            '\x1b' => KeyPress::Escape,
            '\r' | '\n' => KeyPress::Enter,
            '\x7f' | '\x08' => KeyPress::Erase,
            '\x03' => KeyPress::Interrupt,
            c if c.is_control() => continue,
            c => KeyPress::Letter(c),
        });
    }
    keys
}

impl Board {
    pub fn new(machines: Vec<Option<String>>) -> Board {
        Board {
            machines,
            rows: HashMap::new(),
            filter: String::new(),
            mode: Mode::Browsing,
            message: None,
            failures: Vec::new(),
            synced: 0,
            preview: None,
            scroll: 0,
            order: None,
            chosen: None,
            previewed: None,
        }
    }

    pub fn apply(&mut self, machine: usize, event: Result<FleetEvent>) {
        self.order = None;
        match event {
            Ok(FleetEvent::Changed(summary)) => {
                let row = Row { status: summary.status, received_at: Instant::now() };
                self.rows.insert((machine, row.status.id.clone()), row);
            }
            Ok(FleetEvent::Removed(id)) => {
                self.rows.remove(&(machine, id));
            }
            Ok(FleetEvent::Synced) => self.synced += 1,
            Ok(_) => {}
            Err(error) => self.failures.push(error.to_string()),
        }
    }

    /// Whether a machine has yet to answer, so that there may be more sessions.
    pub fn is_loading(&self) -> bool {
        self.synced + self.failures.len() < self.machines.len()
    }

    /// Brings [`Board::order`] up to date.
    pub fn sort(&mut self) {
        if self.order.is_some() {
            return;
        }
        let filter = self.filter.to_lowercase();
        let passes = |(machine, _): &RowId, status: &Status| {
            let mut texts = vec![
                status.handle().to_owned(),
                listing::state_word(status),
                listing::command_line(status),
            ];
            for (key, value) in &status.labels {
                texts.push(format!("{key}={value}"));
            }
            if let Some(name) = &self.machines[*machine] {
                texts.push(name.clone());
            }
            texts.iter().any(|text| text.to_lowercase().contains(&filter))
        };
        let mut rows: Vec<_> = self
            .rows
            .iter()
            .filter(|(key, row)| filter.is_empty() || passes(key, &row.status))
            .collect();
        rows.sort_by_key(|&(key, row)| (row.rank(), row.status.created_at, key));
        self.order = Some(rows.into_iter().map(|(key, _)| key.clone()).collect());
    }

    pub fn order(&self) -> &[RowId] {
        self.order.as_deref().unwrap_or_default()
    }

    /// The selection's place in the order.
    pub fn selected(&self) -> usize {
        self.order().iter().position(|key| Some(key) == self.chosen.as_ref()).unwrap_or(0)
    }

    fn selection(&mut self) -> Option<RowId> {
        self.sort();
        self.order().get(self.selected()).cloned()
    }

    /// The selected session, if its screen may have changed since it was last asked for.
    pub fn wanted_preview(&mut self) -> Option<RowId> {
        let key = self.selection()?;
        let status = &self.rows[&key].status;
        let version = Some((key.clone(), status.output_bytes, status.cols, status.liveness));
        if self.previewed == version {
            return None;
        }
        self.previewed = version;
        Some(key)
    }

    pub fn press(&mut self, key: KeyPress) -> Option<Action> {
        self.message = None;
        let selection = self.selection();
        // A key goes back to browsing, unless its arm sets another mode.
        let mode = std::mem::replace(&mut self.mode, Mode::Browsing);
        match (mode, key) {
            (_, KeyPress::Interrupt) => return Some(Action::Quit),
            (Mode::Confirming(victim), KeyPress::Letter('y' | 'Y')) => {
                return Some(Action::Kill(victim));
            }
            (Mode::Confirming(_), _) | (Mode::Filtering, KeyPress::Enter) => {}
            (_, KeyPress::Escape) => {
                self.filter.clear();
                self.order = None;
            }
            (Mode::Filtering, KeyPress::Letter(letter)) => {
                self.filter.push(letter);
                self.mode = Mode::Filtering;
                self.order = None;
            }
            (Mode::Filtering, KeyPress::Erase) => {
                self.filter.pop();
                self.mode = Mode::Filtering;
                self.order = None;
            }
            (mode, KeyPress::Move(rows)) => {
                let last = self.order().len().saturating_sub(1);
                let place = self.selected().saturating_add_signed(rows).min(last);
                self.chosen = self.order().get(place).cloned();
                self.mode = mode;
            }
            (_, KeyPress::Letter('j')) => return self.press(KeyPress::Move(1)),
            (_, KeyPress::Letter('k')) => return self.press(KeyPress::Move(-1)),
            (_, KeyPress::Letter('/')) => self.mode = Mode::Filtering,
            (_, KeyPress::Letter('q')) => return Some(Action::Quit),
            (_, KeyPress::Letter('x' | 'K')) => {
                self.mode = selection.map_or(Mode::Browsing, Mode::Confirming)
            }
            (_, KeyPress::Enter) => {
                self.chosen.clone_from(&selection);
                return selection.map(Action::Attach);
            }
            _ => {}
        }
        None
    }
}
