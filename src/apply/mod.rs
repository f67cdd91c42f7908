//! The only code that changes a cluster, or starts a Helm or a kubectl that does.

pub mod crds;
pub mod recreate;
pub mod repair;
pub mod writing;
