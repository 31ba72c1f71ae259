//! The terminal model of ptyhost. It does no I/O, reads no clock and knows nothing of sessions.
//!
//! - [`Terminal`] scans a program's output for queries and reports, keeps a model of its screen,
//!   and turns that model back into bytes: a repaint, text or a checkpoint.
//! - [`Undo`] puts a user's terminal back as it was before that output.
//! - [`Plain`] turns output into plain text, and [`QueryFilter`] takes the queries out of it.
//! - [`Key`], [`paste`], [`is_typing`] and [`KeyScanner`] deal with input.
//!
//! ```
//! use ptyhost_protocol::{Offset, Size};
//! use ptyhost_screen::Terminal;
//!
//! let output = b"10%\r\x1b[1mdone\x1b[m".to_vec();
//! let mut terminal = Terminal::new(Size { cols: 20, rows: 1 }, Offset(0), false);
//! terminal.scan(&output, &mut Vec::new());
//! terminal.catch_up(&output, terminal.settled());
//! assert_eq!(terminal.text(0, false, &Vec::new), "done\n");
//! ```

mod answer;
mod cell;
mod charset;
mod csi;
mod extras;
mod filter;
mod flood;
mod history;
mod input;
mod model;
mod modes;
mod paint;
mod palette;
mod plain;
mod query;
mod record;
mod reflow;
mod repaint;
mod scanner;
mod skim;
mod status;
mod style;
mod terminal;
mod text;
mod title;
mod token;
mod undo;
mod unicode;

pub use filter::QueryFilter;
pub use history::Stored;
pub use input::{Key, KeyError, KeyScanner, Scanned, is_typing, paste};
pub use plain::Plain;
pub use query::Query;
pub use scanner::{Finding, Found, PromptMark};
pub use status::{ProgramState, StatusRecord, StatusReport, StatusTree};
pub use terminal::{Checkpoint, Tape, Terminal};
pub use undo::Undo;

/// Appends formatted text to a `Vec<u8>`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        use std::io::Write as _;
        let _ = write!($out, $($format)*);
    }};
}
use put;
