//! The installed plugin against real Helm and a real API server. `support` explains the harness.

mod client;
mod drift;
mod harness;
mod install;
mod plan;
pub mod support;
