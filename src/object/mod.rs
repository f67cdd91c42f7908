//! Kubernetes objects as plain JSON values: identity, paths, quantities and YAML.

mod identity;
pub mod yaml;

pub use identity::{ObjectId, annotation, group_of, label, text_at};
