//! What was found for one release. It holds plain secrets: `report` masks it before anything is
//! shown.

pub mod advice;
mod anchor;
mod contents;
mod diagnosis;
mod kept;
mod object;
mod trouble;
mod values;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::anchor::Anchor;
pub use self::contents::Contents;
pub use self::diagnosis::{Diagnosis, PodTrouble, Revision, Unhealthy};
pub use self::kept::{Kept, KeptField};
pub use self::object::{Action, Cause, Change, ObjectReport, Pin, Source};
pub use self::trouble::{Blocker, BlockerReason, Risk, Subject, Unread, Warning};
pub use self::values::ValueChange;
use crate::release::Status;

/// The drift of one release, or the plan of one operation on it.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Release")]
pub struct Findings {
    pub name: String,
    pub namespace: String,
    /// The kubeconfig context.
    pub context: String,
    pub operation: Operation,
    /// The revision that is compared, or the last one before the operation; 0 if there is none.
    pub revision: u64,
    /// The status of the release's last revision, in Helm's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub status: Option<Status>,
    /// The revision that the operation will record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_revision: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_chart_version: Option<String>,
    pub method: Method,
    /// Identifies the plan, for `--expect`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip)]
    pub anchor: Option<Anchor>,
    /// Nothing would change, so `--skip-unchanged` leaves Helm out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
    /// Why Helm would fail.
    pub blockers: Vec<Blocker>,
    /// What would be lost.
    pub risks: Vec<Risk>,
    /// What will succeed, and may not be what was meant. Only `--fail-on` makes one stop anything.
    pub warnings: Vec<Warning>,
    /// Which warnings could not be looked for, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<String>,
    /// How the values that the user gives change.
    pub values: Vec<ValueChange>,
    /// The objects that Helm would already have changed when it fails.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_before_failure: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Objects of which nothing is known. They are not among `objects`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Unread>,
    pub objects: Vec<ObjectReport>,
    /// Only `helm drift keep` and `resolve` have this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    /// Only `helm drift why` has these.
    #[serde(flatten)]
    pub diagnosis: Option<Diagnosis>,
    #[serde(skip)]
    pub contents: Contents,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    #[default]
    Drift,
    Upgrade,
    Install,
    Rollback,
    Uninstall,
    Revert,
    Resolve,
    Crds,
    /// Two stored revisions, compared without the cluster.
    Compare,
    /// A forced kubectl command.
    Kubectl,
    /// The state of a release, and how it came about.
    Why,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    #[default]
    ClientSide,
    ServerSide,
    Replace,
}

impl Operation {
    /// The words before a release's name, in a heading or a question.
    pub fn title(self) -> &'static str {
        match self {
            Self::Drift => "Drift of",
            Self::Upgrade => "Upgrade",
            Self::Install => "Install",
            Self::Rollback => "Roll back",
            Self::Uninstall => "Uninstall",
            Self::Revert => "Revert the drift of",
            Self::Resolve => "Resolve the drift of",
            Self::Crds => "Apply the CRDs of",
            Self::Compare => "Compare",
            Self::Kubectl => "Run",
            Self::Why => "State of",
        }
    }
}

impl Findings {
    /// Whether anything is reported that `--detailed-exitcode` counts. Hooks run every time, so
    /// only their changes are.
    pub fn has_differences(&self) -> bool {
        if let Some(diagnosis) = &self.diagnosis {
            return self.status != Some(Status::Deployed) || !diagnosis.unhealthy.is_empty();
        }
        self.objects.iter().any(|object| match object.source {
            Source::Hook => object.is_changed_hook(),
            _ => object.is_reported() && !object.is_leftover && !object.is_only_not_taken(),
        })
    }

    /// Whether everything could be read, and nothing blocks.
    pub fn is_sound(&self) -> bool {
        self.blockers.is_empty() && self.unread.is_empty()
    }

    pub fn changes(&self, cause: Cause) -> impl Iterator<Item = &Change> {
        self.objects
            .iter()
            .flat_map(|object| &object.changes)
            .filter(move |change| change.cause == cause)
    }
}

/// The word that JSON has for a value of one of these enums.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|word| word.as_str().map(Into::into))
        .unwrap_or_default()
}
