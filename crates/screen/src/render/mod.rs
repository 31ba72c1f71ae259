//! Turns a terminal's state back into bytes, for a user's terminal, a reader or the program.
//!
//! - `repaint`: puts another terminal in the model's state.
//! - `paint`: draws the rows of a repaint.
//! - `text`: the model's screen as lines of text.
//! - `answer`: the model's replies to queries.
//! - `undo`: takes back what output has set in a user's terminal. It needs no model.

pub(crate) mod answer;
pub(crate) mod paint;
pub(crate) mod repaint;
pub(crate) mod text;
pub(crate) mod undo;
