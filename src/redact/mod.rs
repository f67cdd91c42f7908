//! Finds a release's secrets, and keeps them out of objects and of text that someone else wrote.
//!
//! [`Secrets`] learns them, and becomes a [`Mask`]. `names` and `embedded` say what is a secret,
//! and `spellings` what a copy of one looks like.

mod embedded;
mod mask;
mod names;
mod place;
mod redactor;
mod search;
mod secrets;
mod spellings;
#[cfg(test)]
mod tests;
mod values;
mod words;

pub use mask::Mask;
pub use place::Scope;
pub use redactor::Redactor;
pub use secrets::{Secrets, secret_values};

pub const HIDDEN: &str = "(hidden)";
/// Stands for a hidden value that differs from the old one, so that a diff of two objects still
/// shows a change.
const HIDDEN_AND_CHANGED: &str = "(hidden, changed)";

/// Whether `text` begins with what stands for a hidden value.
pub fn starts_hidden(text: &str) -> bool {
    [HIDDEN, HIDDEN_AND_CHANGED]
        .iter()
        .any(|mark| text.starts_with(mark))
}
