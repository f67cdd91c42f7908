//! Errors, wording and other small things that know nothing of Kubernetes.

pub mod error;
pub mod helm_version;
pub mod parallel;
pub mod text;
