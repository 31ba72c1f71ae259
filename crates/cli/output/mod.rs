//! How output is worded and written.

pub mod ending;
pub mod listing;
pub mod print;
pub mod stdout;
