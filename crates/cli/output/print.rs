//! Writing to stdout and stderr. A reader that has gone is never a panic.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ptyhost_client::{Error, ErrorCode, Gap, Result, SessionId};
use serde::Serialize;
use serde_json::json;

use crate::exit_code;

/// Writes all of `bytes`, unbuffered, also to a descriptor that its opener left non-blocking.
pub fn write_all(fd: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(&fd, bytes).map_err(io::Error::from) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                let _ = poll(&mut [PollFd::new(fd.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Writes to stdout. If its reader has gone, the command ends quietly, as if by SIGPIPE.
pub fn bytes(bytes: &[u8]) -> Result<()> {
    write_all(io::stdout(), bytes).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => std::process::exit(exit_code::BROKEN_PIPE.into()),
        _ => Error::failed("write to stdout", error),
    })
}

/// Prints one line, escaped so that users' text cannot control the terminal.
pub fn line(text: impl Display) -> Result<()> {
    bytes(format!("{}\n", escape(&text.to_string())).as_bytes())
}

/// A value as one line of JSON. JSON itself escapes only the 7-bit controls; a terminal acts on
/// the 8-bit ones too, and some line readers split at U+2028.
pub fn json_line(value: &impl Serialize) -> Vec<u8> {
    let mut text = serde_json::to_string(value).expect("every key is a string");
    if (!text.is_ascii() || text.contains('\x7f')) && text.contains(needs_escape) {
        let to_json =
            |c| if needs_escape(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
        text = text.chars().map(to_json).collect();
    }
    text.push('\n');
    text.into_bytes()
}

pub fn json(value: &impl Serialize) -> Result<()> {
    bytes(&json_line(value))
}

/// Prints a verb's result: `value` with `--json`, and otherwise `text` as a line.
pub fn json_or_line(as_json: bool, value: &impl Serialize, text: impl Display) -> Result<()> {
    if as_json { json(value) } else { line(text) }
}

/// Prints a line for the user on stderr.
pub fn note(text: impl Display) {
    let _ = write_all(io::stderr(), format!("ptyhost: {}\n", escape(&text.to_string())).as_bytes());
}

pub fn gap(gap: Gap) {
    note(describe_gap(gap));
}

pub fn describe_gap(Gap { from, to }: Gap) -> String {
    format!("gap: the {} bytes from offset {from} to {to} are no longer kept", to.since(from))
}

/// An error as the JSON of every interface has it.
#[derive(Serialize)]
pub struct ErrorJson {
    code: ErrorCode,
    message: String,
}

impl ErrorJson {
    /// `names` are the sessions that the caller has named, each with the name that it used.
    pub fn new(error: &Error, names: &[(SessionId, String)]) -> ErrorJson {
        ErrorJson { code: error.code(), message: error.explain(names) }
    }
}

impl From<&Error> for ErrorJson {
    fn from(error: &Error) -> ErrorJson {
        ErrorJson::new(error, &[])
    }
}

pub fn failure(error: ErrorJson, as_json: bool) {
    if as_json && write_all(io::stdout(), &json_line(&json!({ "error": error }))).is_ok() {
        return;
    }
    note(error.message);
}

/// Whether a terminal would act on the character, or the character would break or reorder a line.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with its control, line-breaking and reordering characters escaped.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    text.chars()
        .map(|c| if needs_escape(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
