//! Kubernetes objects as plain JSON values: identity, shapes, paths, comparison, quantities and YAML.

mod builtin;
pub mod compare;
pub mod defaults;
pub mod essence;
mod identity;
mod path;
pub mod quantity;
pub mod secret;
mod shape;

pub use builtin::NEWEST_KNOWN_MINOR;
pub use identity::{ObjectId, annotation, group_of, is_being_deleted, label, text_at, version_of};
pub use path::{ItemKey, Path, Step, key_field, pointer_step};
pub use shape::{ListKind, PatchRule, Shape};
