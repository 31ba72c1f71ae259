//! A script's result, and fetching its output within a limit.

use bytes::Bytes;
use ptyhost_protocol::{Gap, Offset, ReadFrom, ReadOptions, ScriptId, ScriptState, SessionId};
use serde::Serialize;

use crate::Result;
use crate::link::Link;
use crate::streams::reader::{ReadEvent, ReadState};

/// A script's result, as far as it has one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExecOutput {
    /// The script's id, which collects it again.
    pub id: ScriptId,
    /// The shell's session.
    pub session: SessionId,
    /// `running` after a timeout.
    pub state: ScriptState,
    /// Its exit code.
    pub code: Option<i32>,
    /// Its exact output, without the omitted bytes.
    #[serde(serialize_with = "lossy")]
    pub output: Bytes,
    /// Where its output begins in the session's.
    pub from: Offset,
    /// Where it ends, so far.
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
    /// The shell was made for this script, so nothing carried over from earlier ones.
    pub new_shell: bool,
}

impl ExecOutput {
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

/// A range of output, of which a part may be missing.
pub struct Excerpt {
    pub bytes: Vec<u8>,
    /// Where in the session's output bytes are missing.
    pub omitted: Option<Gap>,
    /// Where in `bytes` they are missing.
    pub cut_at: usize,
}

/// Fetches a range of output. If that is longer than `limit`, its middle is left out.
pub async fn fetch_excerpt(
    link: &mut Link,
    from: Offset,
    to: Offset,
    limit: u64,
) -> Result<Excerpt> {
    let mut bytes = Vec::new();
    if to.since(from) <= limit {
        let omitted = fetch(link, from, to.since(from), &mut bytes).await?;
        // A journal loses its oldest output first.
        let cut_at = if omitted.is_some() { 0 } else { bytes.len() };
        return Ok(Excerpt { bytes, omitted, cut_at });
    }
    let head = limit / 2;
    let tail = limit - head;
    let lost_head = fetch(link, from, head, &mut bytes).await?;
    let seam = bytes.len();
    let lost_tail = fetch(link, to.back(tail), tail, &mut bytes).await?;

    // The parts of characters that the cut has split are left out too.
    let before = bytes[..seam].utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let after = bytes[seam..].iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
    bytes.drain(seam - before..seam + after);
    let cut = Gap { from: (from + head as usize).back(before as u64), to: to.back(tail) + after };
    let omitted = Gap { from: lost_head.unwrap_or(cut).from, to: lost_tail.unwrap_or(cut).to };
    Ok(Excerpt { bytes, omitted: Some(omitted), cut_at: seam - before })
}

/// Appends the exact bytes of a range, and gives the part of it that is no longer kept.
async fn fetch(
    link: &mut Link,
    from: Offset,
    length: u64,
    bytes: &mut Vec<u8>,
) -> Result<Option<Gap>> {
    if length == 0 {
        return Ok(None);
    }
    let mut read = ReadState::begin(ReadOptions::default().from(from).max_bytes(length), link);
    let mut missing = None;
    loop {
        match read.next(link).await? {
            ReadEvent::Output(output) => bytes.extend_from_slice(&output.data),
            ReadEvent::Gap(gap) => missing = Some(gap),
            ReadEvent::End(_) => return Ok(missing),
            ReadEvent::Began(_) | ReadEvent::Liveness(_) => {}
        }
    }
}

/// Where the session's output ends now.
pub async fn output_end(link: &mut Link) -> Result<Offset> {
    let mut read = ReadState::begin(ReadOptions::default().from(ReadFrom::Last(0)), link);
    let mut end = Offset(0);
    loop {
        match read.next(link).await? {
            ReadEvent::Began(extent) => end = extent.end,
            ReadEvent::End(_) => return Ok(end),
            _ => {}
        }
    }
}
