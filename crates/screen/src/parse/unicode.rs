//! UTF-8 and the widths of characters.

use unicode_width::UnicodeWidthChar;

pub(crate) const ZERO_WIDTH_JOINER: char = '\u{200d}';

pub(crate) fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// The length of the character that `lead` begins; one if it begins none.
pub(crate) fn char_len(lead: u8) -> usize {
    match lead {
        0xc2..=0xdf => 2,
        0xe0..=0xef => 3,
        0xf0..=0xf4 => 4,
        _ => 1,
    }
}

/// How many bytes at the end of `bytes` begin a character that is not all there.
pub(crate) fn unfinished_len(bytes: &[u8]) -> usize {
    let Some(continuations) = bytes.iter().rev().take(3).position(|byte| !is_continuation(*byte))
    else {
        return 0;
    };
    let len = continuations + 1;
    let lead = bytes[bytes.len() - len];
    if char_len(lead) > len { len } else { 0 }
}

/// The characters of some bytes. Bytes that are not UTF-8 are left out.
pub(crate) struct Chars<'a>(pub &'a [u8]);

impl Iterator for Chars<'_> {
    type Item = char;

    #[inline(always)]
    fn next(&mut self) -> Option<char> {
        let low = |byte: u8| u32::from(byte & 0x3f);
        loop {
            let (code, least, rest) = match *self.0 {
                [] => return None,
                [a @ ..0x80, ref rest @ ..] => (u32::from(a), 0, rest),
                [a @ 0xe0..=0xef, b @ 0x80..=0xbf, c @ 0x80..=0xbf, ref rest @ ..] => {
                    (u32::from(a & 0xf) << 12 | low(b) << 6 | low(c), 0x800, rest)
                }
                [a @ 0xc2..=0xdf, b @ 0x80..=0xbf, ref rest @ ..] => {
                    (u32::from(a & 0x1f) << 6 | low(b), 0x80, rest)
                }
                [
                    a @ 0xf0..=0xf4,
                    b @ 0x80..=0xbf,
                    c @ 0x80..=0xbf,
                    d @ 0x80..=0xbf,
                    ref rest @ ..,
                ] => (u32::from(a & 7) << 18 | low(b) << 12 | low(c) << 6 | low(d), 0x1_0000, rest),
                [_, ref rest @ ..] => (0, 1, rest),
            };
            self.0 = rest;
            if let Some(ch) = char::from_u32(code).filter(|_| code >= least) {
                return Some(ch);
            }
        }
    }
}

/// Appends `ch` in UTF-8. Copies of a fixed length need no call to `memcpy`.
#[inline(always)]
pub(crate) fn push_char(ch: char, out: &mut Vec<u8>) {
    match *ch.encode_utf8(&mut [0; 4]).as_bytes() {
        [a, b, c] => out.extend_from_slice(&[a, b, c]),
        [a, b] => out.extend_from_slice(&[a, b]),
        ref bytes => out.extend_from_slice(bytes),
    }
}

/// `bytes` as text that is safe inside a string sequence: no controls, at most `limit` bytes.
pub(crate) fn printable(bytes: &[u8], limit: usize) -> String {
    let mut text: String = Chars(bytes).filter(|ch| !ch.is_control()).collect();
    text.truncate(text.floor_char_boundary(limit));
    text
}

/// The number of cells that a terminal gives `ch`: none, one or two.
#[inline(always)]
pub(crate) fn width(ch: char) -> usize {
    match ch {
        ..'\u{300}' | '\u{2500}'..='\u{259f}' => 1,
        '\u{4e00}'..='\u{9fff}' => 2,
        _ => listed_width(ch),
    }
}

/// `unicode-width` measures text as it is shaped, but terminals go by `wcwidth`. Where the tables
/// of glibc and xterm.js agree on another width, theirs is used. Most such characters are spacing
/// marks, which take a cell.
fn listed_width(ch: char) -> usize {
    let code = u32::from(ch);
    match ch.width().unwrap_or(1) {
        0 => match code {
            0x890 | 0x891 | 0x9be | 0x9d7 | 0xb3e | 0xb57 | 0xbbe | 0xbd7 | 0xcc0 | 0xcc2 => 1,
            0xcc7..=0xccb | 0xcd5 | 0xcd6 | 0xd3e | 0xd4e | 0xd57 | 0xdcf | 0xddf | 0x1715 => 1,
            0x1b35 | 0x1b3b | 0x1b3d | 0x1b43 | 0x1b44 | 0x1baa | 0x1bf2 | 0x1bf3 | 0xa8fa => 1,
            0xa953 | 0xa9c0 | 0xffa0 | 0x111c0..=0x111c3 | 0x11235 | 0x1133e | 0x1134d => 1,
            0x11357 | 0x114b0 | 0x114bd | 0x115af | 0x116b6 | 0x11930 | 0x1193d | 0x1193f => 1,
            0x11941 | 0x11a84..=0x11a89 | 0x11d46 | 0x1d165 | 0x1d166 | 0x1d16d..=0x1d172 => 1,
            0x302e | 0x302f | 0x3164 => 2,
            _ => 0,
        },
        1 => usize::from(!matches!(code, 0x2d7f | 0xfff9..=0xfffb | 0x1171e | 0x13430..=0x13438)),
        _ => match code {
            0x17a4 | 0x17d8 | 0x2630..=0x2637 | 0x268a..=0x268f | 0x1d300..=0x1d376 => 1,
            _ => 2,
        },
    }
}

/// Whether terminals are known to disagree on the width of `ch`. Most such are emoji.
pub(crate) fn has_disputed_width(ch: char) -> bool {
    match ch {
        '\u{2300}'..='\u{2bff}' => width(ch) == 2,
        _ => matches!(ch, '\u{1f000}'..='\u{1ffff}'),
    }
}
