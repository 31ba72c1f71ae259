//! What is too big for a cell: links, and characters with combining marks.
//!
//! Cells refer to these by number. Nothing counts references, which would slow every write;
//! instead the owner of the cells has the unused entries collected now and then.

use super::cell::{Cell, Row};
use super::style::{MAX_LINK, Style};
use crate::parse::token::MAX_SEQUENCE;
use crate::parse::unicode::{printable, push_char};

/// Marks past this many bytes in one cell are dropped.
const MAX_CLUSTER_BYTES: usize = 64;
/// The most bytes in the table of links, and in that of clusters. Past it, new entries are dropped.
const MAX_TABLE_BYTES: usize = 1 << 20;
/// A collection is due after this many new entries, or after a quarter of the bytes allowed.
const COLLECT_EVERY: usize = 512;

/// Strings that cells refer to by number. Number zero means none.
#[derive(Debug, Default)]
struct Table {
    /// Entry `n` is number `n + 1`. An empty one is free.
    entries: Vec<String>,
    free: Vec<usize>,
    bytes: usize,
    /// The entries and the bytes asked for since the last collection.
    asked_entries: usize,
    asked_bytes: usize,
}

impl Table {
    fn get(&self, number: usize) -> &str {
        self.entries.get(number.wrapping_sub(1)).map_or("", String::as_str)
    }

    fn add(&mut self, text: String, max_number: usize) -> Option<usize> {
        self.asked_entries += 1;
        self.asked_bytes += text.len();
        if self.bytes + text.len() > MAX_TABLE_BYTES {
            return None;
        }
        if self.free.is_empty() && self.entries.len() < max_number {
            self.free.push(self.entries.len());
            self.entries.push(String::new());
        }
        let index = self.free.pop()?;
        self.bytes += text.len();
        self.entries[index] = text;
        Some(index + 1)
    }

    fn needs_collection(&self) -> bool {
        self.asked_entries >= COLLECT_EVERY.max(self.entries.len() / 4)
            || self.asked_bytes >= MAX_TABLE_BYTES / 4
    }

    /// Frees every entry whose number is not among `numbers`.
    fn retain(&mut self, numbers: impl Iterator<Item = usize>) {
        self.asked_entries = 0;
        self.asked_bytes = 0;
        if self.entries.is_empty() {
            return;
        }
        let mut used = vec![false; self.entries.len() + 1];
        for number in numbers {
            used[number] = true;
        }
        self.entries.truncate(used.iter().rposition(|used| *used).unwrap_or(0));
        self.free = (0..self.entries.len()).rev().filter(|index| !used[index + 1]).collect();
        for &index in &self.free {
            self.entries[index] = String::new();
        }
        self.entries.shrink_to_fit();
        self.bytes = self.entries.iter().map(String::len).sum();
    }
}

/// The links and clusters of some cells.
#[derive(Debug, Default)]
pub(crate) struct Extras {
    links: Table,
    clusters: Table,
}

impl Extras {
    /// The pen after `OSC 8 ; body`.
    pub fn follow_link(&mut self, pen: Style, body: &[u8]) -> Style {
        // The link may have ended in BEL, but is written back with ST, which is a byte longer. That
        // sequence too must fit in `MAX_SEQUENCE`.
        let link = printable(body, MAX_SEQUENCE - b"\x1b]8;\x1b\\".len());
        if link.split_once(';').is_none_or(|(_, address)| address.is_empty()) {
            return pen.with_link(0);
        }
        pen.with_link(self.links.add(link, MAX_LINK).unwrap_or(0))
    }

    /// The parameters and address of the link of `style`; empty if it has none.
    pub fn link(&self, style: Style) -> &str {
        self.links.get(style.link())
    }

    /// Adds the combining `mark` to the character that covers `col`, if there is one.
    pub fn combine(&mut self, row: &mut Row, col: usize, mark: char) {
        let col = row.start_of(col);
        let cell = row.get(col);
        let mut text = match cell.cluster() {
            Some(number) => self.clusters.get(number).to_owned(),
            None if cell.is_blank() => return,
            None => cell.char().to_string(),
        };
        text.push(mark);
        if text.len() > MAX_CLUSTER_BYTES {
            return;
        }
        if let Some(number) = self.clusters.add(text, MAX_TABLE_BYTES) {
            row.cells[col] = cell.with_cluster(number);
        }
    }

    /// The character of `cell` with its marks, if it has any.
    pub fn cluster(&self, cell: Cell) -> Option<&str> {
        cell.cluster().map(|number| self.clusters.get(number))
    }

    /// Writes the text of a cell.
    #[inline(always)]
    pub fn write_text(&self, cell: Cell, out: &mut Vec<u8>) {
        match self.cluster(cell) {
            Some(cluster) => out.extend_from_slice(cluster.as_bytes()),
            None => push_char(cell.char(), out),
        }
    }

    /// Writes what takes a terminal from `pen` to `to`, and makes that the pen.
    #[inline(always)]
    pub fn write_pen(&self, pen: &mut Style, to: Style, out: &mut Vec<u8>) {
        if *pen != to {
            self.write_pen_change(*pen, to, out);
            *pen = to;
        }
    }

    fn write_pen_change(&self, pen: Style, to: Style, out: &mut Vec<u8>) {
        pen.write_change(to, out);
        if pen.link() != to.link() && self.link(pen) != self.link(to) {
            let link = if to.link() == 0 { ";" } else { self.link(to) };
            out.extend_from_slice(b"\x1b]8;");
            out.extend_from_slice(link.as_bytes());
            out.extend_from_slice(b"\x1b\\");
        }
    }

    pub fn needs_collection(&self) -> bool {
        self.links.needs_collection() || self.clusters.needs_collection()
    }

    /// Frees what neither `pen` nor a cell of `rows` refers to.
    pub fn collect<'a>(&mut self, rows: impl Iterator<Item = &'a Row> + Clone, pen: Style) {
        let cells = rows.flat_map(|row| &row.cells);
        self.links.retain(cells.clone().map(|cell| cell.style().link()).chain([pen.link()]));
        self.clusters.retain(cells.filter_map(|cell| cell.cluster()));
    }
}
