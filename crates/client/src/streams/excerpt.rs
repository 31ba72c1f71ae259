//! A range of output within a limit. What does not fit is left out of its middle.

use ptyhost_protocol::{Gap, Offset, ReadFrom, ReadOptions};

use super::reader::{ReadEvent, ReadState};
use super::text::Converter;
use crate::Result;
use crate::link::Link;

/// How much raw output is read at each end of a range for its text, beyond twice the limit. Frames
/// that are drawn over each other may need far more than their text does.
const TEXT_WINDOW: u64 = 2 << 20;

/// A range of output, of which a part may be missing.
#[derive(Default)]
pub struct Excerpt {
    pub bytes: Vec<u8>,
    /// Where the range ends. Text stops before an unfinished character or sequence.
    pub to: Offset,
    /// How many bytes are missing, and a range of the session's output that has them.
    pub omitted_bytes: u64,
    pub omitted: Option<Gap>,
    /// Where in `bytes` they are missing.
    pub cut_at: usize,
}

/// The excerpt's `bytes` as text, with a line where `omitted` of them are missing.
pub fn mark_cut(bytes: &[u8], cut_at: usize, omitted: u64) -> String {
    if omitted == 0 {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let head = String::from_utf8_lossy(&bytes[..cut_at]);
    let tail = String::from_utf8_lossy(&bytes[cut_at..]);
    let newline = if head.is_empty() { "" } else { "\n" };
    format!("{head}{newline}[{omitted} bytes left out]\n{tail}")
}

/// Fetches the exact bytes of a range.
pub async fn fetch_raw(link: &mut Link, from: Offset, to: Offset, limit: u64) -> Result<Excerpt> {
    let mut bytes = Vec::new();
    let (omitted, cut_at) = if to.since(from) <= limit {
        let omitted = fetch(link, from, to.since(from), &mut bytes).await?;
        // A journal loses its oldest output first.
        (omitted, if omitted.is_some() { 0 } else { bytes.len() })
    } else {
        let head = limit / 2;
        let tail = limit - head;
        let lost_head = fetch(link, from, head, &mut bytes).await?;
        let seam = bytes.len();
        let lost_tail = fetch(link, to.back(tail), tail, &mut bytes).await?;

        // The parts of characters that the cut has split are left out too.
        let before = bytes[..seam].utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let after = bytes[seam..].iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
        bytes.drain(seam - before..seam + after);
        let cut =
            Gap { from: (from + head as usize).back(before as u64), to: to.back(tail) + after };
        let omitted = Gap { from: lost_head.unwrap_or(cut).from, to: lost_tail.unwrap_or(cut).to };
        (Some(omitted), seam - before)
    };
    Ok(Excerpt { omitted_bytes: to.since(from) - bytes.len() as u64, bytes, to, omitted, cut_at })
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

/// Fetches a range as plain text. The limit is on the text.
pub async fn fetch_text(link: &mut Link, from: Offset, to: Offset, limit: u64) -> Result<Excerpt> {
    let window = limit.saturating_mul(2).saturating_add(TEXT_WINDOW);
    let mut text = String::new();
    let mut unread = 0;
    let mut seam = None;
    let mut start = from;
    if to.since(from) > window.saturating_mul(2) {
        convert(link, from, from + window as usize, &mut text, &mut unread).await?;
        seam = Some(text.len());
        start = to.back(window);
        unread += start.since(from) - window;
    }
    let end = convert(link, start, to, &mut text, &mut unread).await?;

    // With no seam, what is missing is the oldest output.
    let mut cut = seam.map_or(0..0, |seam| seam..seam);
    if text.len() as u64 > limit {
        let head = (limit as usize / 2).min(seam.unwrap_or(usize::MAX));
        let tail = (text.len() - (limit as usize - head)).max(cut.end);
        cut = text.floor_char_boundary(head)..text.ceil_char_boundary(tail);
    }
    let omitted_bytes = unread + cut.len() as u64;
    let cut_at = cut.start;
    text.drain(cut);
    let omitted = (omitted_bytes > 0).then_some(Gap { from, to });
    Ok(Excerpt { bytes: text.into_bytes(), to: end, omitted_bytes, omitted, cut_at })
}

/// Appends the text of a range, adds what is no longer kept to `unread`, and gives the text's end.
async fn convert(
    link: &mut Link,
    from: Offset,
    to: Offset,
    text: &mut String,
    unread: &mut u64,
) -> Result<Offset> {
    if from >= to {
        return Ok(to);
    }
    let options = ReadOptions::default().from(from).max_bytes(to.since(from));
    let mut read = ReadState::begin_for_text(options, link);
    let mut converter = None;
    loop {
        match read.next(link).await? {
            ReadEvent::Output(output) => {
                let own =
                    converter.get_or_insert_with(|| Converter::new(&read.layout, output.offset));
                own.feed(&read.layout, &output.data, text);
            }
            ReadEvent::Gap(gap) => {
                *unread += gap.to.since(gap.from);
                if let Some(mut own) = converter.take() {
                    own.plain.flush(text);
                }
            }
            ReadEvent::End(_) => {
                let Some(mut own) = converter else { return Ok(to) };
                own.plain.flush(text);
                return Ok(own.cursor());
            }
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
