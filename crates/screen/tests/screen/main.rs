//! Tests of the crate through its public interface.
//!
//! The generated ones are seeded. `PTYHOST_TEST_ROUNDS=50` runs fifty times as many seeds.

mod findings;
mod flood;
mod generate;
mod hostile;
mod judge;
mod keys;
mod plain;
mod plain_generated;
mod plain_recorded;
mod queries;
mod screen;
mod seam;
mod support;
mod undo;
