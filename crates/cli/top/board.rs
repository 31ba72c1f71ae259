//! What `top` knows and what its keys do, with no I/O.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ptyhost_client::{FleetEvent, Liveness, Offset, Result, SessionId, State, Status};

use crate::output::listing;

/// A machine's index, and a session on it.
pub type Key = (usize, SessionId);

pub struct Row {
    pub status: Status,
    heard: Instant,
}

impl Row {
    pub fn quiet(&self) -> Duration {
        Duration::from(self.status.quiet_ms) + self.heard.elapsed()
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
    Confirming(Key),
}

pub enum Action {
    Quit,
    Attach(Key),
    Kill(Key),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Press {
    Move(isize),
    Enter,
    Escape,
    Erase,
    Interrupt,
    Letter(char),
}

pub struct Board {
    pub machines: Vec<Option<String>>,
    pub rows: HashMap<Key, Row>,
    pub filter: String,
    pub mode: Mode,
    pub message: Option<String>,
    /// Why machines could not be watched. Their sessions are missing, so these stay on screen.
    pub failures: Vec<String>,
    /// How many machines have given all of their sessions.
    synced: usize,
    pub preview: Option<(Key, Vec<String>)>,
    /// The first row on screen.
    pub scroll: usize,
    /// The rows that pass the filter, in order; `None` after a change.
    order: Option<Vec<Key>>,
    /// `None` until the user has chosen, which means the first row.
    chosen: Option<Key>,
    previewed: Option<(Key, Offset, u16, Liveness)>,
}

/// The keys in what a terminal sent. Sequences that mean nothing here are dropped whole.
pub fn keys(bytes: &[u8]) -> Vec<Press> {
    const PAGE: isize = 10;
    let text = String::from_utf8_lossy(bytes);
    let (mut chars, mut keys) = (text.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        keys.push(match c {
            '\x1b' if chars.next_if(|c| matches!(c, '[' | 'O')).is_some() => {
                let parameters: String =
                    std::iter::from_fn(|| chars.next_if(|c| ('0'..='?').contains(c))).collect();
                match (parameters.as_str(), chars.next()) {
                    (_, Some('A')) => Press::Move(-1),
                    (_, Some('B')) => Press::Move(1),
                    ("5", Some('~')) => Press::Move(-PAGE),
                    ("6", Some('~')) => Press::Move(PAGE),
                    (_, Some('H')) | ("1", Some('~')) => Press::Move(isize::MIN),
                    (_, Some('F')) | ("4", Some('~')) => Press::Move(isize::MAX),
                    _ => continue,
                }
            }
            '\x1b' => Press::Escape,
            '\r' | '\n' => Press::Enter,
            '\x7f' | '\x08' => Press::Erase,
            '\x03' => Press::Interrupt,
            c if c.is_control() => continue,
            c => Press::Letter(c),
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
                let row = Row { status: summary.status, heard: Instant::now() };
                self.rows.insert((machine, row.status.id.clone()), row);
            }
            Ok(FleetEvent::Removed(id)) => drop(self.rows.remove(&(machine, id))),
            Ok(FleetEvent::Synced) => self.synced += 1,
            Err(error) => self.failures.push(error.message),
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
        let passes = |(machine, _): &Key, status: &Status| {
            let labels = status.labels.iter().map(|(key, value)| format!("{key}={value}"));
            let own = [
                status.handle().to_owned(),
                listing::state_word(status),
                listing::command_line(status),
            ];
            labels
                .chain(own)
                .chain(self.machines[*machine].clone())
                .any(|text| text.to_lowercase().contains(&filter))
        };
        let mut rows: Vec<_> = self
            .rows
            .iter()
            .filter(|(key, row)| filter.is_empty() || passes(key, &row.status))
            .collect();
        rows.sort_by_key(|&(key, row)| (row.rank(), row.status.created_at, key));
        self.order = Some(rows.into_iter().map(|(key, _)| key.clone()).collect());
    }

    pub fn order(&self) -> &[Key] {
        self.order.as_deref().unwrap_or_default()
    }

    /// The selection's place in the order.
    pub fn selected(&self) -> usize {
        self.order().iter().position(|key| Some(key) == self.chosen.as_ref()).unwrap_or(0)
    }

    fn selection(&mut self) -> Option<Key> {
        self.sort();
        self.order().get(self.selected()).cloned()
    }

    /// The selected session, if its screen may have changed since it was last asked for.
    pub fn wanted_preview(&mut self) -> Option<Key> {
        let key = self.selection()?;
        let status = &self.rows[&key].status;
        let version = Some((key.clone(), status.output_bytes, status.cols, status.liveness));
        (std::mem::replace(&mut self.previewed, version) != self.previewed).then_some(key)
    }

    pub fn press(&mut self, key: Press) -> Option<Action> {
        self.message = None;
        let selection = self.selection();
        match (std::mem::replace(&mut self.mode, Mode::Browsing), key) {
            (_, Press::Interrupt) => return Some(Action::Quit),
            (Mode::Confirming(victim), Press::Letter('y' | 'Y')) => {
                return Some(Action::Kill(victim));
            }
            (Mode::Confirming(_), _) | (Mode::Filtering, Press::Enter) => {}
            (_, Press::Escape) => (self.filter, self.order) = (String::new(), None),
            (Mode::Filtering, Press::Letter(_) | Press::Erase) => {
                match key {
                    Press::Letter(letter) => self.filter.push(letter),
                    _ => drop(self.filter.pop()),
                }
                (self.mode, self.order) = (Mode::Filtering, None);
            }
            (mode, Press::Move(rows)) => {
                let place = self
                    .selected()
                    .saturating_add_signed(rows)
                    .min(self.order().len().saturating_sub(1));
                (self.mode, self.chosen) = (mode, self.order().get(place).cloned());
            }
            (_, Press::Letter('j')) => return self.press(Press::Move(1)),
            (_, Press::Letter('k')) => return self.press(Press::Move(-1)),
            (_, Press::Letter('/')) => self.mode = Mode::Filtering,
            (_, Press::Letter('q')) => return Some(Action::Quit),
            (_, Press::Letter('x' | 'K')) => {
                self.mode = selection.map_or(Mode::Browsing, Mode::Confirming)
            }
            (_, Press::Enter) => {
                self.chosen.clone_from(&selection);
                return selection.map(Action::Attach);
            }
            _ => {}
        }
        None
    }
}
