//! The installed plugin against real Helm and a real API server. `support` explains the harness.

mod harness;
pub mod support;
