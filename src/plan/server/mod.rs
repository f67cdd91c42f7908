//! What the API server makes of a request, and what its refusals mean.

pub mod imitate_defaulting;
pub mod immutable;
pub mod local;
pub mod rejection;
pub mod unquoted;
