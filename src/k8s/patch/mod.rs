//! The patches that Helm computes, and what a server makes of patches and applies.

pub mod apply;
mod field_set;
pub mod hand_back;
pub mod handover;
pub mod json;
mod managers;
pub mod strategic;

pub use managers::{Manager, Managers};
