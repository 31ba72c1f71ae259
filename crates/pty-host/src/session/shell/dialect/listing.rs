//! Reading the listings that a shell makes of its variables and aliases.

/// One line of a listing, which has more line feeds if a value has.
#[derive(Debug, PartialEq, Eq)]
pub struct Statement<'a> {
    /// As it is written, with its line feed.
    pub text: &'a [u8],
    /// With the quoting removed.
    pub words: Vec<Vec<u8>>,
}

pub fn statements(mut listing: &[u8]) -> impl Iterator<Item = Statement<'_>> {
    std::iter::from_fn(move || {
        let start = listing;
        let mut words = vec![Vec::new()];
        while let Some(byte) = next(&mut listing).filter(|&byte| byte != b'\n') {
            let word = words.last_mut()?;
            match byte {
                b' ' => words.push(Vec::new()),
                b'\\' => word.extend(next(&mut listing)),
                b'\'' => read_quoted(b'\'', None, &mut listing, word),
                b'"' => read_quoted(b'"', Some(next), &mut listing, word),
                b'$' if listing.first() == Some(&b'\'') => {
                    next(&mut listing);
                    read_quoted(b'\'', Some(c_escape), &mut listing, word);
                }
                _ => word.push(byte),
            }
        }
        let text = &start[..start.len() - listing.len()];
        (!text.is_empty()).then_some(Statement { text, words })
    })
}

fn next(rest: &mut &[u8]) -> Option<u8> {
    rest.split_off_first().copied()
}

/// Reads what follows a backslash.
type Escape = fn(&mut &[u8]) -> Option<u8>;

fn read_quoted(close: u8, escape: Option<Escape>, rest: &mut &[u8], word: &mut Vec<u8>) {
    while let Some(byte) = next(rest).filter(|&byte| byte != close) {
        match escape {
            Some(escape) if byte == b'\\' => word.extend(escape(rest)),
            _ => word.push(byte),
        }
    }
}

/// The escapes that bash writes inside `$'...'`. An octal one always has three digits.
fn c_escape(rest: &mut &[u8]) -> Option<u8> {
    Some(match next(rest)? {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' | b'E' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        first @ b'0'..=b'3' => (first & 7) << 6 | (next(rest)? & 7) << 3 | next(rest)? & 7,
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_quoting_of_a_listing_is_read() {
        let listing =
            b"declare -x A=\"a \\\"\\$b\\\\\n\" B=$'\\E\\n\\'\\377'\nexport C='it'\\''s'\"'\"\n";
        let all: Vec<_> = statements(listing).collect();
        assert_eq!(all[0].words[2..], [&b"A=a \"$b\\\n"[..], b"B=\x1b\n'\xff"]);
        assert_eq!(all[1].words, [&b"export"[..], b"C=it's'"]);
        assert_eq!([all[0].text, all[1].text].concat(), listing);
    }
}
