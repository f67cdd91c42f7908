//! Kubernetes objects as plain JSON values: identity, shapes, paths, comparison, quantities and YAML.

mod builtin;
pub mod compare;
mod identity;
mod path;
pub mod quantity;
pub mod secret;
mod shape;
pub mod yaml;

pub use builtin::NEWEST_KNOWN_MINOR;
pub use identity::{ObjectId, annotation, group_of, label, text_at};
pub use path::{ItemKey, Path, Step, key_field};
pub use shape::{ListKind, PatchRule, Shape};
