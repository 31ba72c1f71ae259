//! Output without its queries, for a real terminal that is given a session's exact bytes. The host
//! has answered them, and a second answer would be typed at whatever reads the terminal.

use ptyhost_protocol::Offset;

use super::flood::Flood;
use super::scanner::{Finding, Scanner};
use crate::parse::token::Tokenizer;

/// Takes the queries out of output that may be split anywhere.
pub struct QueryFilter {
    tokenizer: Tokenizer,
    /// The unfinished sequence, which may turn out to be a query.
    held: Vec<u8>,
}

impl Default for QueryFilter {
    fn default() -> QueryFilter {
        QueryFilter { tokenizer: Tokenizer::new(0, None), held: Vec::new() }
    }
}

impl QueryFilter {
    /// Takes the next bytes of output, and returns the output that is known to hold no query.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let start = Offset(self.tokenizer.fed()).back(self.held.len() as u64);
        let mut flood = Flood::new(self.tokenizer.fed());
        let mut found = Vec::new();
        let mut scanner = Scanner {
            flood: &mut flood,
            found: &mut found,
            earlier_findings: 0,
            newline: false,
            last_return_end: 0,
        };
        self.tokenizer.skim(bytes, &mut scanner);
        self.held.extend_from_slice(bytes);
        let mut passed = Vec::new();
        let mut next = 0;
        for query in
            found.iter().filter(|found| matches!(found.what, Finding::Query(_) | Finding::Shell(_)))
        {
            let query_start = next.max(query.start.since(start) as usize);
            passed.extend_from_slice(&self.held[next..query_start]);
            next = query.end.since(start) as usize;
        }
        let settled = next.max(Offset(self.tokenizer.settled()).since(start) as usize);
        passed.extend_from_slice(&self.held[next..settled]);
        self.held.drain(..settled);
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_queries_go_wherever_the_output_is_split() {
        let output = "a\x1b[6n\x1b[1m界\x1b]11;?\x1b\\\x1b[c\x1b]2;title\x07z".as_bytes();
        for size in 1..=output.len() {
            let mut filter = QueryFilter::default();
            let passed: Vec<u8> =
                output.chunks(size).flat_map(|piece| filter.feed(piece)).collect();
            assert_eq!(passed, "a\x1b[1m界\x1b]2;title\x07z".as_bytes());
        }
    }
}
