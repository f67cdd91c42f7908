//! What Helm sends, by its version and its flags.

pub mod approach;
pub mod behaviour;
pub mod request;
pub mod volatile;
