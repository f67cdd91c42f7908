//! See what a Helm upgrade will do before it does it, and repair stuck releases.
//!
//! The library exists for the binary and its tests; it is not a stable interface.
//! `docs/architecture.md` explains how the modules fit together.

pub mod api;
mod background;
mod child;
pub mod cluster;
pub mod commands;
pub mod config;
pub mod consent;
pub mod error;
pub mod helm;
pub mod helm_version;
pub mod interrupt;
pub mod merge;
pub mod object;
mod parallel;
pub mod plan;
pub mod preview;
pub mod programs;
pub mod redact;
pub mod release;
pub mod repair;
pub mod report;
pub mod terminal;
pub mod text;
