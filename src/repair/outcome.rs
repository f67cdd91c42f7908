//! What a run found and did: the model behind every output format. Its texts are already masked.

use serde::Serialize;

use super::ownership::Ownership;
use super::undo::Part;
use super::{Action, ApiType, Finding, Obstacle, Source};
use crate::release::Status;
use crate::util::error::Error;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub schema_version: u32,
    pub context: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
    /// The command that takes the repair back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<String>,
    pub releases: Vec<Release>,
    /// Only for a change of ownership, which leaves `releases` empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ownership: Option<Ownership>,
    #[serde(skip)]
    pub is_undo: bool,
}

impl Report {
    pub fn new(context: &str, releases: Vec<Release>) -> Self {
        let context = context.to_owned();
        Self {
            schema_version: 1,
            context,
            target_version: None,
            backup: None,
            undo: None,
            releases,
            ownership: None,
            is_undo: false,
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub name: String,
    pub namespace: String,
    /// The last one.
    pub revision: u64,
    /// The Flux HelmRelease, as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<String>,
    /// Left out of the run because Flux manages it.
    pub skipped: bool,
    pub objects: Vec<Object>,
    pub diffs: Vec<Diff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stuck: Option<Stuck>,
    pub records: Vec<RecordWrite>,
    pub warnings: Vec<String>,
    pub errors: Vec<Problem>,
}

impl Release {
    pub fn fail(&mut self, revision: Option<u64>, error: Error) {
        self.errors.push(Problem {
            revision,
            message: error.message,
            remedy: error.hint,
        });
    }

    /// Whether something that is wrong now stays wrong.
    pub fn has_failed(&self) -> bool {
        let is_blocked = |object: &Object| {
            object
                .reason
                .is_some_and(|reason| reason != Obstacle::AfterUpgrade)
        };
        !self.errors.is_empty() || (!self.skipped && self.objects.iter().any(is_blocked))
    }

    pub fn needs_repair(&self) -> bool {
        !self.objects.is_empty() || self.stuck.is_some() || !self.records.is_empty()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub source: Source,
    pub action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<ApiType>,
    /// Why the action is `none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Obstacle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed_in: Option<String>,
    pub revisions: Vec<u64>,
    pub notes: Vec<String>,
    /// The diffs to show beneath it, by their index.
    #[serde(skip)]
    pub diffs: Vec<usize>,
}

impl Object {
    pub fn new(finding: Finding) -> Self {
        let (action, to, reason) = match finding.action {
            Action::Convert(to) => ("convert", Some(to), None),
            Action::Drop => ("drop", None, None),
            Action::Leave(obstacle) => ("none", None, Some(obstacle)),
        };
        Self {
            api_version: finding.object.api_version,
            kind: finding.object.kind,
            namespace: finding.object.namespace,
            name: finding.object.name,
            source: finding.source,
            action,
            to,
            reason,
            removed_in: finding.removed_in.map(|minor| format!("1.{minor}")),
            revisions: Vec::new(),
            notes: finding.notes,
            diffs: Vec::new(),
        }
    }

    /// One line, such as "Ingress/web: extensions/v1beta1 → networking.k8s.io/v1".
    pub fn summary(&self) -> String {
        let hook = if self.source == Source::Hook {
            " (hook)"
        } else {
            ""
        };
        let change = match (&self.to, self.reason) {
            (Some(to), _) if to.kind == self.kind => format!("→ {}", to.api_version),
            (Some(to), _) => format!("→ {to}"),
            (None, None) => "is dropped from the record".to_owned(),
            (None, Some(Obstacle::AfterUpgrade)) => {
                "will break, and cannot be repaired yet".to_owned()
            }
            (None, Some(_)) => "cannot be repaired".to_owned(),
        };
        format!(
            "{}/{}{hook}  {} {change}",
            self.kind, self.name, self.api_version
        )
    }
}

/// The change to one document, which is the same in all of these revisions.
#[derive(Serialize)]
pub struct Diff {
    pub objects: Vec<String>,
    pub revisions: Vec<u64>,
    pub lines: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stuck {
    pub revision: u64,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// Whether this run marks it failed.
    pub unlock: bool,
    #[serde(skip)]
    pub is_requested: bool,
    /// Live objects that the operation left behind.
    pub leftovers: Vec<Leftover>,
    /// The revision that the next upgrade starts from, and that knows nothing of the leftovers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed_revision: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leftover {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    /// False when it could not be read, and so may not exist.
    pub verified: bool,
}

/// A record that the run rewrites.
#[derive(Serialize)]
pub struct RecordWrite {
    pub revision: u64,
    pub parts: Vec<Part>,
    pub written: bool,
    #[serde(skip)]
    pub slot: Slot,
}

#[derive(Serialize)]
pub struct Problem {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

/// Where a record waits in the spool.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Slot {
    pub offset: u64,
    pub length: usize,
}
