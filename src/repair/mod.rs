//! Repairs of stored releases, as values: which APIs are gone, what takes their place, and how to
//! take a repair back.

mod convert;
pub mod mapfile;
mod mask;
pub mod outcome;
pub mod ownership;
mod removals;
mod revision;
mod rules;
#[cfg(test)]
mod tests;
pub mod undo;
pub mod unlock;

pub use mask::Mask;
pub use removals::{is_built_in, removal};
pub use revision::{Edit, Finding, Source, flux_owner, repair};
pub use rules::{Action, ApiType, Obstacle, Rules};
