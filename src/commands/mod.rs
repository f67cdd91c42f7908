//! The commands.

pub mod hook;
pub mod release_fix;
