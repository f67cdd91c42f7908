//! The files from which a write can be taken back.

pub mod records;
pub mod spool;
pub mod state;
