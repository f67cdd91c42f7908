//! What Helm sends, by its version and its flags.

pub mod behaviour;
pub mod chance;
pub mod request;
pub mod strategy;
pub mod volatile;
