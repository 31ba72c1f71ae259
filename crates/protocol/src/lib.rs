//! What ptyhost's processes say to each other.

mod terminal;

pub use terminal::*;
