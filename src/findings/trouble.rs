//! The three levels of bad news, and what could not be read.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::{RiskReason, WarningReason};
use crate::k8s::object::ObjectId;

/// The object, or the release, that a finding is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Subject {
    /// `Release` for a finding about the whole release.
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Blocker {
    pub reason: BlockerReason,
    #[serde(flatten)]
    pub subject: Subject,
    pub message: String,
    pub remedy: String,
    /// Helm meets it only after its pre-hooks, which could clear it.
    #[serde(skip)]
    pub follows_hooks: bool,
}

/// In order of precedence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BlockerReason {
    Flags,
    Pending,
    RemovedApi,
    MissingCrd,
    NotOwned,
    Denied,
    Conflict,
    Invalid,
    Immutable,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Risk {
    pub reason: RiskReason,
    #[serde(flatten)]
    pub subject: Subject,
    pub message: String,
    /// A way on that loses nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Warning {
    pub reason: WarningReason,
    #[serde(flatten)]
    pub subject: Subject,
    pub message: String,
    pub remedy: String,
    /// Helm waits for these pods, and is likely to time out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stalls: bool,
}

/// Something that could not be read, and so is neither clean nor missing.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Unread {
    #[serde(flatten)]
    pub subject: Subject,
    pub message: String,
}

impl Subject {
    pub fn release(name: &str) -> Self {
        Self {
            kind: "Release".into(),
            namespace: None,
            name: name.into(),
        }
    }
}

impl From<&ObjectId> for Subject {
    fn from(id: &ObjectId) -> Self {
        Self {
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

impl Blocker {
    pub fn new(
        reason: BlockerReason,
        subject: impl Into<Subject>,
        message: String,
        remedy: String,
    ) -> Self {
        Self {
            reason,
            subject: subject.into(),
            message,
            remedy,
            follows_hooks: false,
        }
    }

    pub fn of_release(
        reason: BlockerReason,
        release: &str,
        message: String,
        remedy: String,
    ) -> Self {
        Self::new(reason, Subject::release(release), message, remedy)
    }
}

impl Risk {
    pub fn new(reason: RiskReason, subject: impl Into<Subject>, message: String) -> Self {
        Self {
            reason,
            subject: subject.into(),
            message,
            remedy: None,
        }
    }
}

impl Warning {
    pub fn new(
        reason: WarningReason,
        subject: impl Into<Subject>,
        message: String,
        remedy: String,
    ) -> Self {
        Self {
            reason,
            subject: subject.into(),
            message,
            remedy,
            stalls: false,
        }
    }
}

impl Unread {
    pub fn new(subject: impl Into<Subject>, message: impl ToString) -> Self {
        Self {
            subject: subject.into(),
            message: message.to_string(),
        }
    }
}
