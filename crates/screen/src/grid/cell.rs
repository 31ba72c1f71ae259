//! Cells, and rows of them.

use std::ops::Range;

use super::style::Style;

/// The character, or the number of a cluster. Zero in a cell that was erased or never written.
const CONTENT: u128 = (1 << 21) - 1;
const WIDE: u128 = 1 << 21;
/// The right half of a wide character.
const TAIL: u128 = 1 << 22;
const CLUSTER: u128 = 1 << 23;

/// A character and its style, in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cell(u128);

impl Cell {
    pub const EMPTY: Cell = Cell(0);

    #[inline]
    pub fn new(ch: char, wide: bool, style: Style) -> Cell {
        Cell(style.0 | u128::from(ch) | if wide { WIDE } else { 0 })
    }

    /// What erasing with `pen` leaves. Unlike a space, it is not text when a line is reflowed.
    #[inline]
    pub fn erased(pen: Style) -> Cell {
        Cell(pen.background().0)
    }

    /// What `pen` leaves in the last column when a wide character does not fit there.
    pub fn padding(pen: Style) -> Cell {
        if pen.shows_on_spaces() { Cell::new(' ', false, pen) } else { Cell::erased(pen) }
    }

    /// Whether this is the [`Cell::padding`] that `next` would leave. Links are not told apart, since
    /// each row of history numbers its own.
    pub fn is_padding_for(self, next: Cell) -> bool {
        let padding = Cell::padding(next.style());
        let unnumbered = |cell: Cell| Style(cell.0).with_link(cell.style().link().min(1));
        next.is_wide() && unnumbered(self) == unnumbered(padding)
    }

    /// What is left of a wide character when `pen` writes over its other half.
    #[inline]
    fn leftover_half(pen: Style) -> Cell {
        if pen == pen.background() { Cell::erased(pen) } else { Cell::new(' ', false, pen) }
    }

    /// The right half of this wide cell.
    #[inline]
    pub fn tail(self) -> Cell {
        Cell(self.style().0 | TAIL)
    }

    #[inline]
    pub fn style(self) -> Style {
        Style(self.0 & Style::BITS)
    }

    #[inline]
    pub fn is_blank(self) -> bool {
        self.0 & !Style::BITS == 0
    }

    /// Whether it is blank or holds a space.
    #[inline]
    pub fn is_space(self) -> bool {
        matches!(self.ascii_in(self.style()), Some(0 | b' '))
    }

    #[inline]
    pub fn is_wide(self) -> bool {
        self.0 & WIDE != 0
    }

    #[inline]
    pub fn is_tail(self) -> bool {
        self.0 & TAIL != 0
    }

    #[inline]
    pub fn width(self) -> usize {
        1 + usize::from(self.is_wide())
    }

    /// The character of a cell that holds no cluster.
    #[inline]
    pub fn char(self) -> char {
        char::from_u32((self.0 & CONTENT) as u32).unwrap_or(char::REPLACEMENT_CHARACTER)
    }

    /// The content as one byte, if it is ASCII or blank and the style is `style`.
    #[inline]
    pub fn ascii_in(self, style: Style) -> Option<u8> {
        ((self.0 ^ style.0) >> 7 == 0).then_some(self.0 as u8)
    }

    /// The low byte of the character.
    #[inline]
    pub fn char_byte(self) -> u8 {
        self.0 as u8
    }

    /// The number of the cluster, if the character has combining marks.
    #[inline]
    pub fn cluster(self) -> Option<usize> {
        (self.0 & CLUSTER != 0).then_some((self.0 & CONTENT) as usize)
    }

    pub fn with_cluster(self, cluster: usize) -> Cell {
        Cell(self.0 & !CONTENT | CLUSTER | cluster as u128)
    }
}

/// One row of a screen. A wide cell is always followed by its tail.
#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    /// May be shorter than the screen is wide. The missing cells count as empty, so scrolling in a
    /// new row costs nothing.
    pub cells: Vec<Cell>,
    /// Whether text ran on into this row from the one above.
    pub continues: bool,
    /// For plain text: whether a line feed has left this row, which makes even an empty one a line.
    pub ended: bool,
    /// For plain text: what was given of the line that begins here, or zero. Erasing keeps it, so
    /// a line that is drawn again alike is known.
    pub given: u32,
}

impl Row {
    #[inline]
    pub fn get(&self, col: usize) -> Cell {
        self.cells.get(col).copied().unwrap_or_default()
    }

    /// The cells up to the last one that is not empty.
    #[inline]
    pub fn used(&self) -> &[Cell] {
        let last = self.cells.iter().rposition(|cell| *cell != Cell::EMPTY);
        &self.cells[..last.map_or(0, |at| at + 1)]
    }

    /// The column where the character that covers `col` begins.
    pub fn start_of(&self, col: usize) -> usize {
        col - usize::from(self.get(col).is_tail())
    }

    #[inline]
    pub fn reset(&mut self, blank: Cell, cols: usize) {
        self.continues = false;
        self.ended = false;
        self.given = 0;
        self.cells.clear();
        if blank != Cell::EMPTY {
            self.cells.resize(cols, blank);
        }
    }

    /// Puts `cells`, made with `pen`, at `col`.
    #[inline(always)]
    pub fn write(&mut self, col: usize, cells: impl ExactSizeIterator<Item = Cell>, pen: Style) {
        if col == self.cells.len() {
            self.cells.extend(cells);
            return;
        }
        let end = col + cells.len();
        self.clear_wide_across(col, pen);
        if end < self.cells.len() {
            self.clear_wide_across(end, pen);
            for (slot, cell) in self.cells[col..end].iter_mut().zip(cells) {
                *slot = cell;
            }
        } else {
            self.cells.resize(col, Cell::EMPTY);
            self.cells.extend(cells);
        }
    }

    /// Removes a wide character that lies across the left edge of `col`.
    #[inline]
    pub fn clear_wide_across(&mut self, col: usize, pen: Style) {
        if self.get(col).is_tail() {
            self.cells[col - 1..=col].fill(Cell::leftover_half(pen));
        }
    }

    #[inline]
    pub fn erase(&mut self, cols: Range<usize>, pen: Style) {
        let blank = Cell::erased(pen);
        if blank == Cell::EMPTY && cols.end >= self.cells.len() {
            self.clear_wide_across(cols.start, Style::PLAIN);
            self.cells.truncate(cols.start);
        } else if !cols.is_empty() {
            self.write(cols.start, std::iter::repeat_n(blank, cols.len()), pen.background());
        }
    }

    pub fn erase_unprotected(&mut self, cols: Range<usize>, pen: Style) {
        for col in cols {
            if !self.get(col).style().is_protected() {
                self.erase(col..col + 1, pen);
            }
        }
    }

    /// Inserts `count` erased cells at `col`; those pushed past `width` are lost.
    pub fn insert(&mut self, col: usize, count: usize, pen: Style, width: usize) {
        if self.get(col).is_tail() {
            // The insertion splits a wide character. Its right half shifts, and keeps its style.
            let halves = [Cell::leftover_half(pen), Cell::leftover_half(self.cells[col].style())];
            self.cells[col - 1..=col].copy_from_slice(&halves);
        }
        self.cells.resize(self.cells.len().max(col), Cell::EMPTY);
        self.cells.splice(col..col, std::iter::repeat_n(Cell::erased(pen), count.min(width - col)));
        self.cut(width, pen);
    }

    /// Deletes `count` cells at `col`. Erased cells fill the end of the row, up to `width`.
    pub fn delete(&mut self, col: usize, count: usize, pen: Style, width: usize) {
        let end = (col + count).min(width);
        self.clear_wide_across(col, pen.background());
        self.clear_wide_across(end, pen.background());
        let len = self.cells.len();
        self.cells.drain(col.min(len)..end.min(len));
        self.erase(width - (end - col)..width, pen);
    }

    /// Drops the cells from `width` on.
    pub fn cut(&mut self, width: usize, pen: Style) {
        self.clear_wide_across(width, pen);
        self.cells.truncate(width);
    }
}
