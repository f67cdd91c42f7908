//! One object's way through a plan.

use std::sync::Arc;

use serde_json::Value;

use super::{BlockerReason, Source};
use crate::api::Target;
use crate::object::{ObjectId, Path, Shape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Create it, or update it if it exists.
    Write,
    /// It exists outside the release, and joins it.
    Adopt,
    /// Delete it, then create it.
    Recreate,
    Delete,
    /// It leaves the release and stays in the cluster.
    Keep,
    /// Nothing is sent: a CRD that Helm skips, a test hook, an object that is already gone.
    Leave,
}

/// A reason for which Helm would fail on an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub reason: BlockerReason,
    pub message: String,
    /// Set where the reason alone does not determine it.
    pub remedy: Option<String>,
    /// Helm finds it before it writes anything or runs a hook.
    pub is_early: bool,
}

impl Problem {
    pub fn new(reason: BlockerReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), remedy: None, is_early: false }
    }

    pub fn early(reason: BlockerReason, message: impl Into<String>) -> Self {
        Self { is_early: true, ..Self::new(reason, message) }
    }

    #[must_use]
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }
}

/// The versions of the object are shared with the report, since a CRD can take megabytes.
#[derive(Debug, Clone)]
pub struct Step {
    /// With the namespace that the object ends up in.
    pub id: ObjectId,
    pub source: Source,
    pub intent: Intent,
    /// `None` for a kind that the server does not serve.
    pub target: Option<Target>,
    /// In the old manifest.
    pub stored: Option<Arc<Value>>,
    /// As Helm will send it, ownership metadata included.
    pub new: Option<Arc<Value>>,
    pub live: Option<Arc<Value>>,
    /// What Helm computes a client-side patch from.
    pub original: Option<Arc<Value>>,
    /// The CRD of a custom resource, where it is needed and can be read.
    pub crd: Option<Arc<Value>>,
    /// Its CRD is created or changed before it is written, so today's server is no judge of it.
    pub awaits_crd: bool,
    /// We write it ourselves, before Helm runs.
    pub goes_first: bool,
    pub events: Vec<String>,
    pub volatile: Vec<Path>,

    pub after: Option<Arc<Value>>,
    /// Why no dry run confirmed `after`.
    pub doubt: Option<String>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    /// A fresh object would be accepted where the update is not.
    pub could_be_recreated: bool,
    /// `--converge` patches it after Helm has run.
    pub converges: bool,
    /// For a CRD that is deleted or changed: its objects, or why they cannot be listed.
    pub instances: Option<Result<Vec<Value>, String>>,
}

impl Step {
    pub fn new(id: ObjectId, target: Option<Target>, source: Source, intent: Intent) -> Self {
        Self {
            id,
            source,
            intent,
            target,
            stored: None,
            new: None,
            live: None,
            original: None,
            crd: None,
            awaits_crd: false,
            goes_first: false,
            events: Vec::new(),
            volatile: Vec::new(),
            after: None,
            doubt: None,
            problems: Vec::new(),
            notes: Vec::new(),
            could_be_recreated: false,
            converges: false,
            instances: None,
        }
    }

    pub fn shape(&self, server_minor: u32) -> Shape<'_> {
        Shape::served(&self.id, server_minor, self.crd.as_deref())
    }

    pub fn writes(&self) -> bool {
        matches!(self.intent, Intent::Write | Intent::Adopt | Intent::Recreate)
    }

    /// Whether the object is made from nothing.
    pub fn creates(&self) -> bool {
        self.writes() && (self.live.is_none() || self.intent == Intent::Recreate)
    }

    pub fn has_problem(&self, reason: BlockerReason) -> bool {
        self.problems.iter().any(|problem| problem.reason == reason)
    }

    pub fn is_volatile(&self, path: &Path) -> bool {
        self.volatile.iter().any(|volatile| volatile.overlaps(path))
    }
}
