//! What happens to one object, and to each of its fields.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Subject;
use crate::k8s::object::{ObjectId, Path, Step};

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Object")]
pub struct ObjectReport {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub source: Source,
    pub action: Action,
    /// The API server's dry run confirmed the result, or Helm sends nothing for this object.
    pub verified: bool,
    /// Why `verified` is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unverified_because: Option<String>,
    /// Its pods will be replaced.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarts: bool,
    /// When a hook runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub changes: Vec<Change>,
    /// For a CRD, how its versions and their schemas change, or would if it were applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crd_changes: Vec<String>,
    /// How many differences the ignore rules hide.
    #[serde(skip_serializing_if = "is_zero")]
    pub hidden: usize,
    /// The whole predicted object, with `--show-objects`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Arc<Value>>,
    /// The live object.
    #[serde(skip)]
    pub before: Option<Arc<Value>>,
    /// The object as the chart states it, which is what text shows of one that comes or goes.
    #[serde(skip)]
    pub stated: Option<Arc<Value>>,
    /// It is no longer part of the release: a failed revision left it.
    #[serde(skip)]
    pub is_leftover: bool,
    /// In drift, which version of the live object was compared.
    #[serde(skip)]
    pub stamp: Option<u64>,
    /// Its share of the plan's digest.
    #[serde(skip)]
    pub pin: Option<Pin>,
}

/// The hashes are quick ones, and may be of Secrets, so they are never shown as they are.
#[derive(Debug, Clone, Serialize)]
pub struct Pin {
    /// What is done to the object, in words that do not depend on who planned it.
    pub step: &'static str,
    pub sent: String,
    pub overwritten: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Manifest,
    Hook,
    Crds,
    /// The Namespace of `--create-namespace`, or a claim of `--expand-claims`.
    Flag,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    None,
    Create,
    Update,
    Replace,
    Recreate,
    Adopt,
    Delete,
    Keep,
    Fail,
    Drifted,
    Missing,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Change {
    /// A JSON pointer to the topmost node that differs.
    #[schemars(with = "String")]
    pub path: Path,
    pub cause: Cause,
    /// In the stored manifest. Each of these values is absent where the field is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    /// What the chart states, where that is not what the field will be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Value>,
    /// Who wrote the live value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// When that manager last changed the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The chart renders another value each time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub volatile: bool,
    /// Helm sends what the chart says, and the server stores something else.
    #[serde(skip)]
    pub is_not_taken: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Chart,
    Reverted,
    Kept,
    Ignored,
    Edited,
    Removed,
    Added,
}

impl ObjectReport {
    /// The live values that a reviewed plan pins, by field. A hook's changes are not from a live
    /// object, so it has none.
    pub fn overwritten_values(&self) -> impl Iterator<Item = (String, &Value)> {
        self.changes
            .iter()
            .filter(|it| self.source != Source::Hook && it.is_write() && !it.volatile)
            .filter_map(|it| Some((it.path.to_string(), it.live.as_ref()?)))
    }

    pub fn new(id: &ObjectId, source: Source, action: Action) -> Self {
        Self {
            api_version: id.api_version.clone(),
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            source,
            action,
            verified: true,
            unverified_because: None,
            restarts: false,
            events: Vec::new(),
            notes: Vec::new(),
            changes: Vec::new(),
            crd_changes: Vec::new(),
            hidden: 0,
            after: None,
            before: None,
            stated: None,
            is_leftover: false,
            stamp: None,
            pin: None,
        }
    }

    pub fn id(&self) -> ObjectId {
        ObjectId {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }

    /// Whether there is anything to say of it, once ignore rules have had their way.
    pub fn is_reported(&self) -> bool {
        !self.changes.is_empty()
            || !matches!(self.action, Action::None | Action::Update | Action::Replace)
    }

    /// Whether it is a hook that differs from the last revision's, by more than a volatile value.
    pub fn is_changed_hook(&self) -> bool {
        self.source == Source::Hook && self.changes.iter().any(|change| !change.volatile)
    }

    /// Whether all that is reported of it is changes that the server does not take.
    pub fn is_only_not_taken(&self) -> bool {
        self.action == Action::None
            && !self.changes.is_empty()
            && self.changes.iter().all(|change| change.is_not_taken)
    }

    /// Whether it is in `crds/`, and Helm leaves the cluster different from that.
    pub fn is_stale_crd(&self) -> bool {
        self.source == Source::Crds && self.action == Action::None && !self.changes.is_empty()
    }

    /// Whether it comes or goes whole. A hook is created at every run, but is new only once.
    pub fn is_whole(&self) -> bool {
        self.source != Source::Hook
            || self
                .changes
                .iter()
                .any(|change| change.path.steps().is_empty())
    }

    /// Whether a finding about `subject` is about this object.
    pub fn is(&self, subject: &Subject) -> bool {
        (&self.kind, &self.namespace, &self.name)
            == (&subject.kind, &subject.namespace, &subject.name)
    }
}

impl Change {
    pub fn new(path: Path, cause: Cause) -> Self {
        Self {
            path,
            cause,
            stored: None,
            live: None,
            after: None,
            chart: None,
            manager: None,
            time: None,
            volatile: false,
            is_not_taken: false,
        }
    }

    /// Whether somebody edited the field, and Helm will leave that in place of the chart's value.
    pub fn is_ignored_edit(&self) -> bool {
        let is_edited = self.stored != self.live
            && self
                .manager
                .as_ref()
                .map_or(self.stored.is_some(), |it| it != "helm");
        self.cause == Cause::Ignored && !self.is_not_taken && is_edited
    }

    /// Whether a CRD's `crd_changes` tell of it.
    pub fn is_of_versions(&self) -> bool {
        self.path.is_under(&["spec", "versions"])
    }

    /// Whether it is the chart's change to a label. A selector's is not one.
    pub fn is_of_label(&self) -> bool {
        let is_label = matches!(self.path.steps(), [.., Step::Field(metadata), Step::Field(map), Step::Field(_)] if metadata == "metadata" && map == "labels");
        is_label && self.cause == Cause::Chart && !self.volatile
    }

    /// Whether the field's live value will change.
    pub fn is_write(&self) -> bool {
        matches!(self.cause, Cause::Chart | Cause::Reverted)
    }
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}
