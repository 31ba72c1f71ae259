//! A row as one line of text, which is how history is kept and stored.
//!
//! A record is the screen's width in decimal, `+` if the row continues the one before or else a
//! space, the cells, and a newline. The cells are UTF-8 with SGR, DECSCA and OSC 8, starting from
//! the plain pen; NUL is an erased cell.

use std::ops::Range;

use ptyhost_protocol::Size;

use super::cell::{Cell, Row};
use super::extras::Extras;
use super::style::{PenChange, Style};
use crate::parse::csi::Csi;
use crate::parse::grammar::number;
use crate::parse::token::{Sequence, Sink, Tokenizer};
use crate::parse::unicode::{Chars, width};

/// Appends the record of a row of a screen `cols` wide.
pub(crate) fn encode(row: &Row, cols: usize, extras: &Extras, out: &mut Vec<u8>) {
    for place in [1000, 100, 10, 1] {
        if cols >= place {
            out.push(b'0' + (cols / place % 10) as u8);
        }
    }
    out.push(if row.continues { b'+' } else { b' ' });
    let mut pen = Style::PLAIN;
    let mut cells = row.used();
    while let [first, ..] = *cells {
        extras.write_pen(&mut pen, first.style(), out);
        let len = if first.ascii_in(pen).is_some() {
            write_ascii(cells, pen, out)
        } else {
            extras.write_text(first, out);
            first.width()
        };
        cells = &cells[len..];
    }
    out.push(b'\n');
}

/// Appends the leading cells that are ASCII or blank and in `style`, up to a block of them, and
/// returns how many. The first cell must be one. Blocks have a fixed size because the processor
/// mispredicts the end of a loop that stops with each word.
#[inline(always)]
fn write_ascii(cells: &[Cell], style: Style, out: &mut Vec<u8>) -> usize {
    const BLOCK: usize = 8;
    let Some(block) = cells.first_chunk::<BLOCK>() else {
        out.push(cells[0].char_byte());
        return 1;
    };

    let mut bytes = 0;
    let mut fitting = 0_u32;
    for (at, cell) in block.iter().enumerate() {
        bytes |= u64::from(cell.char_byte()) << (8 * at);
        fitting |= u32::from(cell.ascii_in(style).is_some()) << at;
    }
    let len = fitting.trailing_ones() as usize;
    out.extend_from_slice(&bytes.to_le_bytes());
    out.truncate(out.len() - (BLOCK - len));
    len
}

/// A record taken apart.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub cols: usize,
    pub continues: bool,
    cells: &'a [u8],
}

impl<'a> Record<'a> {
    /// `None` if `line`, which has no newline, is damaged.
    pub fn parse(line: &'a [u8]) -> Option<Record<'a>> {
        let digits = line.iter().position(|byte| !byte.is_ascii_digit())?;
        let cols = number(&line[..digits])?;
        if !(Size::MIN.cols..=Size::MAX.cols).contains(&cols) {
            return None;
        }
        let continues = match line[digits] {
            b'+' => true,
            b' ' => false,
            _ => return None,
        };
        Some(Record { cols: cols.into(), continues, cells: &line[digits + 1..] })
    }

    /// Fills `row`. A record is always decoded to cells before it is shown, so a damaged one cannot
    /// send a terminal a sequence.
    pub fn decode(self, row: &mut Row, extras: &mut Extras) {
        row.cells.clear();
        row.continues = self.continues;
        let mut decoder = Decoder { row, extras, pen: Style::PLAIN, cols: self.cols };
        Tokenizer::default().feed(self.cells, &mut decoder);
        row.cut(self.cols, Style::PLAIN);
    }
}

/// The records of `text`, less the damaged ones.
pub(crate) fn records(text: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).filter_map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        Record::parse(line)
    })
}

struct Decoder<'a> {
    row: &'a mut Row,
    extras: &'a mut Extras,
    pen: Style,
    cols: usize,
}

impl Sink for Decoder<'_> {
    fn text(&mut self, text: &[u8]) {
        let pen = self.pen;
        if text.is_ascii() {
            let room = self.cols.saturating_sub(self.row.cells.len());
            let cells = text.iter().take(room).map(|byte| Cell::new(char::from(*byte), false, pen));
            self.row.cells.extend(cells);
            return;
        }
        for ch in Chars(text) {
            let len = self.row.cells.len();
            match width(ch) {
                0 => self.extras.combine(self.row, len.saturating_sub(1), ch),
                _ if len >= self.cols => break,
                1 => self.row.cells.push(Cell::new(ch, false, pen)),
                _ => {
                    let cell = Cell::new(ch, true, pen);
                    self.row.cells.extend([cell, cell.tail()]);
                }
            }
        }
    }

    fn control(&mut self, byte: u8, _: u64) {
        if byte == 0 && self.row.cells.len() < self.cols {
            self.row.cells.push(Cell::erased(self.pen));
        }
    }

    fn csi(&mut self, csi: &Csi, _: Range<u64>) {
        match csi.name() {
            (0, 0, b'm') => self.pen = PenChange::of(csi).apply(self.pen),
            (0, b'"', b'q') => self.pen = self.pen.with_protection(csi.param(0) == 1),
            _ => {}
        }
    }

    fn sequence(&mut self, sequence: Sequence<'_>, _: Range<u64>) {
        if let Sequence::Osc { number: 8, body, .. } = sequence {
            self.pen = self.extras.follow_link(self.pen, body);
        }
    }
}
