//! A script's result.

use bytes::Bytes;
use ptyhost_protocol::{Gap, Lost, Offset, ScriptId, ScriptState, SessionId};
use serde::Serialize;

use crate::streams::excerpt::mark_cut;

/// A script's result, as far as it has one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExecOutput {
    /// The script's id, which collects it again.
    pub id: ScriptId,
    /// The shell's session.
    pub session: SessionId,
    /// `running` after a timeout, and `waiting` if it asks for input.
    pub state: ScriptState,
    /// Its exit code.
    pub code: Option<i32>,
    /// Its output, exact or as plain text, without the omitted bytes.
    #[serde(serialize_with = "lossy")]
    pub output: Bytes,
    /// Where `output` begins in the session's.
    pub from: Offset,
    /// Where it ends, which is where to collect from next.
    pub to: Offset,
    /// How many bytes are missing from `output`: cut from its middle, or no longer kept.
    pub omitted_bytes: u64,
    /// Where in the session's output the missing bytes are.
    pub omitted: Option<Gap>,
    /// Where in `output` bytes are missing.
    #[serde(skip)]
    pub cut_at: usize,
    /// The shell's directory after it.
    pub cwd: Option<String>,
    /// That is another directory than the one before it.
    #[serde(skip)]
    pub changed_cwd: bool,
    /// The session was made for this script, so nothing carried over from earlier ones.
    pub new_shell: bool,
    /// What of the shell's state did not outlast the script.
    pub lost: Option<Lost>,
}

impl ExecOutput {
    /// The output as text, with a line where some is missing.
    pub fn text(&self) -> String {
        mark_cut(&self.output, self.cut_at, self.omitted_bytes)
    }

    /// What is missing from the output and how to get it, if anything is.
    pub fn omission(&self) -> Option<String> {
        let Gap { from, to } = self.omitted?;
        let bytes = self.omitted_bytes;
        Some(format!(
            "{bytes} bytes were left out, between offsets {from} and {to}; `logs` from offset {from} reads what is kept of them"
        ))
    }
}

fn lossy<S: serde::Serializer>(bytes: &Bytes, out: S) -> std::result::Result<S::Ok, S::Error> {
    out.serialize_str(&String::from_utf8_lossy(bytes))
}
