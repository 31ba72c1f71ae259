//! Holds the text of a screen and of its history. It knows nothing of cursors or modes.
//!
//! - `cell`: cells, and rows of them.
//! - `style`: the colours and attributes of a cell.
//! - `extras`: links and combining marks, which do not fit in a cell.
//! - `reflow`: breaks lines again at another width.
//! - `history`: the rows that have scrolled off the screen.
//! - `record`: the form in which history keeps a row.

pub(crate) mod cell;
pub(crate) mod extras;
pub(crate) mod history;
pub(crate) mod record;
pub(crate) mod reflow;
pub(crate) mod style;
