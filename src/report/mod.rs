//! What is shown of a plan or of drift.

pub mod lines;
