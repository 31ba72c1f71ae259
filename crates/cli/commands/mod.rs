//! The verbs, a file for each or for a few that belong together.

pub mod attach;
pub mod change;
pub mod declare;
pub mod doctor;
pub mod events;
pub mod exec;
pub mod history;
pub mod kill;
pub mod logs;
pub mod ls;
pub mod manual;
pub mod remove;
pub mod repair;
pub mod reset;
pub mod run;
pub mod screen;
pub mod send;
pub mod signal;
pub mod start;
pub mod status;
pub mod wait;
