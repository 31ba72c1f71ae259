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
//!
//! # The code
//!
//! Each module uses only those above it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `parse/` | Splits bytes into text, controls and escape sequences |
//! | `grid/` | Cells, their styles, rows, and the history of rows |
//! | `settings/` | Modes, character sets, colours and titles |
//! | `model/` | The emulator: applies output to a grid and to settings |
//! | `scan/` | Finds queries, reports and floods in output as it arrives |
//! | `render/` | Writes repaints, the screen's text, replies to queries, and the undo |
//! | `terminal.rs` | Runs the scanner and, behind it, the model |
//! | `plain/` | Turns output into plain text, with a model of its own for what the cursor draws |
//! | `input/` | Encodes keys and pastes, and reads what a user's terminal sends |

mod grid;
mod input;
mod model;
mod parse;
mod plain;
mod render;
mod scan;
mod settings;
mod terminal;

pub use grid::history::Stored;
pub use input::{Key, KeyError, KeyScanner, Scanned, is_typing, paste};
pub use plain::Plain;
pub use render::undo::Undo;
pub use scan::filter::QueryFilter;
pub use scan::query::Query;
pub use scan::scanner::{Finding, Found, PromptMark};
pub use scan::shell_mark::{ShellMark, ShellStep};
pub use scan::status::{ProgramState, StatusRecord, StatusReport, StatusTree};
pub use terminal::{Checkpoint, Tape, Terminal};

/// Appends formatted text to a `Vec<u8>`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        use std::io::Write as _;
        let _ = write!($out, $($format)*);
    }};
}
use put;
