//! Holds what a program can set in a terminal besides its cells and its cursor.
//!
//! Each type here follows the sequences that change it, and writes the sequences that restore or
//! undo it, so the model and the undo tracker share them.
//!
//! - `modes`: modes, and the stack of kitty keyboard flags.
//! - `charset`: the character sets G0 to G3.
//! - `palette`: redefined colours.
//! - `title`: the window's title and the icon's name.

pub(crate) mod charset;
pub(crate) mod modes;
pub(crate) mod palette;
pub(crate) mod title;
