//! Splits bytes into text, controls and escape sequences, without acting on any of them.
//!
//! - `token`: the tokenizer, and the `Sink` that receives its tokens.
//! - `grammar`: where each kind of token ends.
//! - `csi`: the parameters of a control sequence.
//! - `skim`: a fast path over output that need not be split.
//! - `unicode`: UTF-8 and the widths of characters.

pub(crate) mod csi;
pub(crate) mod grammar;
pub(crate) mod skim;
pub(crate) mod token;
pub(crate) mod unicode;
