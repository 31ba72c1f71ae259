//! How arguments are read: the values and options that several verbs take.

pub mod options;
pub mod parse;
