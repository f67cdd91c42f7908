//! Works out the repair of stored releases, and its undoing.

pub mod diffs;
pub mod rules;
pub mod survey;
pub mod undo;

pub const RELEASES_AT_ONCE: usize = 8;
