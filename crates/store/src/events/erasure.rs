//! Taking a removed session's text out of the shared event log.
//!
//! Each line is written over in place and keeps its length, so every cursor stays valid, and a
//! follower that is behind still learns what happened and when.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use ptyhost_protocol::{Entry, Happening};
use serde_json::Value;

use super::FILE_BYTES;
use crate::Folder;

impl Folder {
    /// Empties the labels, reasons and texts in this session's entries, from this place on.
    pub(crate) fn erase_from_shared_log(&self, from: u64) -> io::Result<()> {
        let log = self.dir().event_log();
        for number in log.numbers() {
            // An entry that landed past the end of an earlier file stands there too, void.
            let start = from.saturating_sub(number * FILE_BYTES).min(FILE_BYTES);
            match File::options().read(true).write(true).open(log.file(number)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => self.erase_in(file?, start)?,
            }
        }
        Ok(())
    }

    /// The place in the shared log before which it has no text; `None` if it has none at all. Its
    /// own log tells, if that is whole, which spares most removals the search.
    pub(crate) fn first_text(&self) -> Option<u64> {
        let own = self.entries();
        let has = |kind: fn(&Happening) -> bool| own.iter().any(|entry| kind(&entry.what));
        let is_whole = has(|what| matches!(what, Happening::Started { .. }))
            && has(|what| matches!(what, Happening::Exited { .. }))
            && !has(|what| matches!(what, Happening::RecordingDegraded { .. }));
        let has_text =
            |entry: &&Entry| serde_json::to_value(entry).is_ok_and(|mut it| erase(&mut it));
        if is_whole {
            own.iter().filter(has_text).map(|entry| entry.cursor.0).min()
        } else {
            Some(0)
        }
    }

    fn erase_in(&self, mut file: File, from: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(from))?;
        file.read_to_end(&mut bytes)?;
        let session = format!(r#""session":"{}""#, self.id());
        for at in memchr::memmem::find_iter(&bytes, &session) {
            let start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |before| before + 1);
            let end = memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |rest| at + rest);
            let mut line = match serde_json::from_slice::<Value>(&bytes[start..end]) {
                Ok(entry) if entry["session"] != self.id().as_str() => continue,
                Ok(mut entry) => {
                    let had_text = erase(&mut entry);
                    if !had_text {
                        continue;
                    }
                    serde_json::to_vec(&entry)?
                }
                // A line that a full disk tore is of no use to anyone.
                Err(_) => Vec::new(),
            };
            line.resize(end - start, b' ');
            file.write_all_at(&line, from + start as u64)?;
        }
        Ok(())
    }
}

/// Empties the fields that hold a user's or a program's words, and says whether there were any.
fn erase(value: &mut Value) -> bool {
    let mut erased = false;
    match value {
        Value::Array(items) => {
            for item in items {
                erased |= erase(item);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                erased |= match (key.as_str(), field) {
                    ("labels", Value::Object(labels)) => !std::mem::take(labels).is_empty(),
                    ("reason" | "text" | "id", Value::String(text)) => {
                        !std::mem::take(text).is_empty()
                    }
                    (_, field) => erase(field),
                };
            }
        }
        _ => {}
    }
    erased
}
