//! The Program Status Protocol (OSC 7501, revision 0.4): what a program says that it is doing.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::{Deserialize, Serialize};

// The protocol's limits. A report that breaks one is ignored whole.
const MAX_KEY_BYTES: usize = 16;
const MAX_MESSAGE_BYTES: usize = 2048;
const MAX_TITLE_BYTES: usize = 192;
const MAX_APP_BYTES: usize = 32;
const MAX_ID_BYTES: usize = 128;
const MAX_SEGMENT_BYTES: usize = 32;
const MAX_SEGMENTS: usize = 8;
/// Past this many records, the one with the oldest update goes.
const MAX_RECORDS: usize = 256;

/// Standard base64, with or without padding.
pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// What a program, or one of its tasks, is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProgramState {
    /// At rest until it is given something to do.
    Idle,
    /// Busy.
    Working,
    /// Unable to go on without the user.
    Blocked,
    /// Finished.
    Done,
    /// Failed and stopped.
    Error,
    /// A state that a later release has saved.
    #[serde(other)]
    Unknown,
}

/// The latest report for one id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusRecord {
    /// A path such as `build/link`; empty for the program itself.
    pub id: String,
    /// Its state.
    pub state: ProgramState,
    /// Its message, or else its title. It has no control characters.
    pub message: Option<String>,
}

/// One report, to be given to [`StatusTree::apply`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusReport(Change);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Change {
    Set(StatusRecord),
    /// Removes the record with this id and all beneath it.
    Clear(String),
}

impl StatusReport {
    pub(crate) fn clear_all() -> StatusReport {
        StatusReport(Change::Clear(String::new()))
    }

    /// Reads what follows `7501;`. `None` if the protocol says to ignore it.
    pub(crate) fn parse(body: &[u8]) -> Option<StatusReport> {
        let body = String::from_utf8_lossy(body);
        let mut state = None;
        let mut id = None;
        let mut message = None;
        let mut title = None;
        for (key, value) in body.split(':').filter_map(|pair| pair.split_once('=')) {
            let key = key.trim_ascii();
            let value = value.trim_ascii();
            match key {
                // A bad id must not be skipped, or the report would replace the root's record.
                "id" => id = Some(value),
                _ if key.len() > MAX_KEY_BYTES => return None,
                _ if !is_made_of(value, "_.,+/=-") => {}
                "state" => state = Some(value),
                "msg" => message = Some(decode(value, MAX_MESSAGE_BYTES)?),
                "title" => title = Some(decode(value, MAX_TITLE_BYTES)?),
                "app" if value.len() > MAX_APP_BYTES => return None,
                _ => {}
            }
        }
        if id.is_some_and(|id| !is_id(id)) {
            return None;
        }
        let id = id.unwrap_or_default().to_owned();
        let state = match state? {
            "idle" => ProgramState::Idle,
            "working" => ProgramState::Working,
            "blocked" => ProgramState::Blocked,
            "done" => ProgramState::Done,
            "error" => ProgramState::Error,
            "clear" => return Some(StatusReport(Change::Clear(id))),
            _ => return None,
        };
        let has_text = |text: &String| !text.is_empty();
        let message = message.filter(has_text).or(title.filter(has_text));
        Some(StatusReport(Change::Set(StatusRecord { id, state, message })))
    }
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    text.chars().all(|ch| ch.is_ascii_alphanumeric() || punctuation.contains(ch))
}

fn is_id(id: &str) -> bool {
    let is_segment = |s: &str| (1..=MAX_SEGMENT_BYTES).contains(&s.len()) && is_made_of(s, "_.+-");
    id.len() <= MAX_ID_BYTES
        && id.split('/').count() <= MAX_SEGMENTS
        && id.split('/').all(is_segment)
}

/// Whether `id` is `ancestor`, or a path beneath it.
fn is_within(id: &str, ancestor: &str) -> bool {
    id.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn decode(value: &str, limit: usize) -> Option<String> {
    let text = String::from_utf8(BASE64.decode(value).ok()?).ok()?;
    (text.len() <= limit && !text.contains(char::is_control)).then_some(text)
}

/// The records of one terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StatusTree {
    records: Vec<StatusRecord>,
}

impl StatusTree {
    /// Replaces or clears records as `report` says.
    pub fn apply(&mut self, report: StatusReport) {
        match report.0 {
            Change::Set(record) => {
                self.records.retain(|old| old.id != record.id);
                self.records.drain(..self.records.len().saturating_sub(MAX_RECORDS - 1));
                self.records.push(record);
            }
            Change::Clear(id) if id.is_empty() => self.records.clear(),
            Change::Clear(id) => self.records.retain(|record| !is_within(&record.id, &id)),
        }
    }

    /// A new shell prompt means that the program has gone: only its results stay.
    pub fn on_prompt(&mut self) {
        self.retain(|record| matches!(record.state, ProgramState::Done | ProgramState::Error));
    }

    /// The records, oldest update first.
    pub fn records(&self) -> impl Iterator<Item = &StatusRecord> {
        self.records.iter()
    }

    /// Drops the records for which `keep` is false.
    pub fn retain(&mut self, keep: impl FnMut(&StatusRecord) -> bool) {
        self.records.retain(keep);
    }
}
