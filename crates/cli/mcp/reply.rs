//! What a tool answers: JSON, with a `note` on what it leaves out.

use ptyhost_client::{CommandRecord, Exit};
use serde::Serialize;
use serde_json::{Value, json};

/// The bounds of every text and list in a status or an error.
const MAX_STRING: usize = 1024;
const MAX_ITEMS: usize = 32;

pub struct Reply {
    fields: Value,
    notes: Vec<String>,
}

impl Reply {
    /// For a value whose size the caller has bounded.
    pub fn new(fields: &impl Serialize) -> Reply {
        Reply { fields: json!(fields), notes: Vec::new() }
    }

    /// Shortens every long text and list. `remedy` says where to find them whole.
    pub fn bounded(fields: &impl Serialize, remedy: &str) -> Reply {
        let mut reply = Reply::new(fields);
        let mut cut = Vec::new();
        shorten("", &mut reply.fields, &mut cut);
        cut.dedup();
        reply.note((!cut.is_empty()).then(|| format!("cut short: {}; {remedy}", cut.join(", "))))
    }

    pub fn note(mut self, note: Option<impl Into<String>>) -> Reply {
        if let Some(note) = note {
            self.notes.push(note.into());
        }
        self
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Reply {
        self.fields[key] = json!(value);
        self
    }
}

impl From<Reply> for Value {
    fn from(Reply { mut fields, notes }: Reply) -> Value {
        if !notes.is_empty() {
            fields["note"] = notes.join(". ").into();
        }
        fields
    }
}

/// An object without the fields that say nothing: each costs a model tokens.
pub fn without_blanks(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !(value.is_null() || *value == false || *value == json!([])));
    }
    object
}

pub fn brief_command(command: &CommandRecord) -> Value {
    let CommandRecord { number, text, code, id, .. } = command;
    let is_running = command.to.is_none();
    without_blanks(
        json!({ "number": number, "text": text, "id": id, "code": code, "running": is_running }),
    )
}

/// How a session ended, with the names of what was cut short. Its status has the rest.
pub fn brief_exit(exit: &Exit) -> Value {
    let mut discarded: Vec<_> = exit.discarded.iter().map(|work| format!("{work:#}")).collect();
    discarded.dedup();
    discarded.truncate(MAX_ITEMS);
    let Exit { cause, code, signal, reason, .. } = exit;
    without_blanks(
        json!({ "cause": cause, "code": code, "signal": signal, "reason": reason, "discarded": discarded }),
    )
}

/// Adds the key of each value that it shortens to `cut`.
fn shorten(key: &str, value: &mut Value, cut: &mut Vec<String>) {
    match value {
        Value::String(text) if text.len() > MAX_STRING => {
            // The middle is cut, since the end of a message is often its point.
            let half = MAX_STRING / 2;
            let middle = text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half);
            text.replace_range(middle, "…");
            cut.push(key.to_owned());
        }
        Value::Array(items) => {
            if items.len() > MAX_ITEMS {
                cut.push(key.to_owned());
                items.truncate(MAX_ITEMS);
            }
            for item in items {
                shorten(key, item, cut);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                shorten(key, field, cut);
            }
        }
        _ => {}
    }
}
