//! Scripts as editors save them: with a byte order mark, and with CRLF on some lines or on all.

use ptyhost_protocol::Error;

use crate::Result;

/// The script with line feeds alone. A CRLF in quotes or in a here-document may be meant, so it stays,
/// unless every line has one.
pub fn clean(script: &str) -> Result<String> {
    let script = script.strip_prefix('\u{feff}').unwrap_or(script);
    // `$(cat file)` drops the last line feed, and leaves its carriage return.
    let script = script.strip_suffix('\r').unwrap_or(script);
    if script.matches('\n').count() == script.matches("\r\n").count() {
        return Ok(script.replace("\r\n", "\n"));
    }
    let (code, documents) = script.split_at(first_document(script));
    let mut cleaned = String::new();
    let mut quote = None;
    for line in code.split_inclusive('\n') {
        quote = open_quote(line, quote);
        match line.strip_suffix("\r\n") {
            Some(line) if quote.is_none() => cleaned.extend([line, "\n"]),
            _ => cleaned.push_str(line),
        }
    }
    if cleaned.len() < code.len() && documents.contains("\r\n") {
        return Err(Error::usage(
            "some of the script's lines end in CRLF and some in LF, and in a here-document the \
             difference may be meant: give all of them the same ending",
        ));
    }
    Ok(cleaned + documents)
}

/// The end of the first line that may begin a here-document, or else of the script.
fn first_document(script: &str) -> usize {
    let line_end = |at: usize| script[at..].find('\n').map(|end| at + end + 1);
    script.find("<<").and_then(line_end).unwrap_or(script.len())
}

/// The quote that is open at the end of a line, given the one at its start.
fn open_quote(line: &str, mut quote: Option<char>) -> Option<char> {
    let mut chars = line.chars();
    let mut previous = ' ';
    while let Some(ch) = chars.next() {
        match (quote, ch) {
            (None | Some('"'), '\\') => drop(chars.next()),
            (None, '#') if previous.is_whitespace() => break,
            (None, '\'' | '"') => quote = Some(ch),
            (Some(open), _) if open == ch => quote = None,
            _ => {}
        }
        previous = ch;
    }
    quote
}
