//! The calls that end with one result. `Client` and `Session` are thin fronts for these.

pub mod list;
pub mod owner;
pub mod repair;
pub mod requests;
pub mod send;
pub mod start;
pub mod stop;
pub mod wait;
