//! The steps of one run, in order, and what they do to each other.

pub mod addresses;
pub mod garbage;
pub mod ordering;
pub mod pairing;
pub mod quota;
pub mod sequence;
