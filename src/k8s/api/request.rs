//! A request that changes an object. Whether it is a dry run is decided by who sends it.

use serde_json::Value;

use super::Target;
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Request {
    pub target: Target,
    pub verb: Verb,
    /// Who will own the fields in `managedFields`.
    pub manager: &'static str,
    /// Reject unknown fields instead of dropping them.
    pub strict: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Verb {
    Create(Value),
    /// A PUT, conditional on the body's `resourceVersion`.
    Replace(Value),
    Patch(PatchKind, Value),
    Apply {
        object: Value,
        force: bool,
    },
    /// A merge patch of the `status` subresource.
    PatchStatus(Value),
    /// Deletes the object only if it is still at this `resourceVersion`.
    DeleteVersion(String),
    /// With a `uid`, only that very object is deleted.
    Delete {
        propagation: Propagation,
        uid: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum PatchKind {
    Strategic,
    Merge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Propagation {
    Background,
    Orphan,
}

impl Request {
    /// A request under Helm's manager name.
    pub fn as_helm(target: &Target, verb: Verb) -> Self {
        Self {
            target: target.clone(),
            verb,
            manager: "helm",
            strict: false,
        }
    }

    #[must_use]
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }
}

/// The answer to an accepted request.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub object: Value,
    /// The texts of the `Warning` headers.
    pub warnings: Vec<String>,
}
