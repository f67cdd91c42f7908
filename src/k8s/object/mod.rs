//! Kubernetes objects as plain JSON values: identity, shapes, paths, comparison and quantities.

pub mod bookkeeping;
mod builtin;
pub mod compare;
pub mod default_values;
mod field;
mod identity;
mod overlaps;
mod path;
pub mod quantity;
pub mod secret;
mod shape;

pub use bookkeeping::normalize;
pub use builtin::NEWEST_KNOWN_MINOR;
pub use field::FieldPattern;
pub use identity::{
    ObjectId, annotation, group_of, is_being_deleted, items, label, text_at, version_of,
};
pub use overlaps::Overlaps;
pub use path::{ItemKey, Path, Step, key_field, pointer_step};
pub use shape::{ListKind, PatchRule, Shape};
