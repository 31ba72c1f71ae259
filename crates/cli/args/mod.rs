//! How arguments are read: the values and options that several verbs take.

pub mod conditions;
pub mod detach_key;
pub mod options;
pub mod parse;
