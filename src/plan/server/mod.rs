//! What the API server makes of a request, and what its refusals mean.

pub mod defaulting;
pub mod immutable;
pub mod local;
pub mod unquoted;
pub mod verdict;
