//! The terminal model.
