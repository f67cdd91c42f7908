//! What was found for one release. It holds plain secrets: `report` masks it before anything is
//! shown.

pub mod advice;
mod anchor;
mod contents;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

pub use self::anchor::Anchor;
pub use self::contents::Contents;
use crate::config::RiskReason;
use crate::k8s::object::{ObjectId, Path};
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
    /// Why Helm would fail.
    pub blockers: Vec<Blocker>,
    /// What would be lost.
    pub risks: Vec<Risk>,
    /// What will succeed, and may not be what was meant. A warning stops nothing.
    pub warnings: Vec<Warning>,
    /// The objects that Helm would already have changed when it fails.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_before_failure: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Objects of which nothing is known. They are not among `objects`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Unread>,
    pub objects: Vec<ObjectReport>,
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
    Crds,
    /// Two stored revisions, compared without the cluster.
    Compare,
    /// A forced kubectl command.
    Kubectl,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    #[default]
    ClientSide,
    ServerSide,
    Replace,
}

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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Manifest,
    Hook,
    Crds,
    /// The Namespace of `--create-namespace`.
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

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Blocker {
    pub reason: BlockerReason,
    /// `Release` for a blocker of the whole release.
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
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
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Warning {
    pub reason: WarningReason,
    /// `Release` for a warning about the whole release.
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub message: String,
    pub remedy: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WarningReason {
    /// A failed revision's object or field stays, unmanaged.
    Leftover,
    /// The revision that a rollback returns to had failed.
    FailedRevision,
}

/// Something that could not be read, and so is neither clean nor missing.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Unread {
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub message: String,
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
            Self::Crds => "Apply the CRDs of",
            Self::Compare => "Compare",
            Self::Kubectl => "Run",
        }
    }
}

impl Findings {
    /// Whether anything is reported that `--detailed-exitcode` counts. Hooks run every time, so
    /// only their changes are.
    pub fn has_differences(&self) -> bool {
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

impl ObjectReport {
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
            hidden: 0,
            after: None,
            before: None,
            stated: None,
            is_leftover: false,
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

    /// Whether it comes or goes whole. A hook is created at every run, but is new only once.
    pub fn is_whole(&self) -> bool {
        self.source != Source::Hook
            || self
                .changes
                .iter()
                .any(|change| change.path.steps().is_empty())
    }

    /// Whether a blocker or a risk with this kind, namespace and name is about this object.
    pub fn is(&self, kind: &str, namespace: Option<&str>, name: &str) -> bool {
        self.kind == kind && self.namespace.as_deref() == namespace && self.name == name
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

    /// Whether the field's live value will change.
    pub fn is_write(&self) -> bool {
        matches!(self.cause, Cause::Chart | Cause::Reverted)
    }
}

impl Blocker {
    pub fn of_object(
        reason: BlockerReason,
        id: &ObjectId,
        message: String,
        remedy: String,
    ) -> Self {
        let ObjectId {
            kind,
            namespace,
            name,
            ..
        } = id.clone();
        Self {
            reason,
            kind,
            namespace,
            name,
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
        Self {
            reason,
            kind: "Release".into(),
            namespace: None,
            name: release.into(),
            message,
            remedy,
            follows_hooks: false,
        }
    }
}

impl Risk {
    pub fn new(reason: RiskReason, id: &ObjectId, message: String) -> Self {
        Self {
            reason,
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            message,
        }
    }
}

impl Warning {
    pub fn of_object(
        reason: WarningReason,
        id: &ObjectId,
        message: String,
        remedy: String,
    ) -> Self {
        let ObjectId {
            kind,
            namespace,
            name,
            ..
        } = id.clone();
        Self {
            reason,
            kind,
            namespace,
            name,
            message,
            remedy,
        }
    }

    pub fn of_release(
        reason: WarningReason,
        release: &str,
        message: String,
        remedy: String,
    ) -> Self {
        Self {
            reason,
            kind: "Release".into(),
            namespace: None,
            name: release.into(),
            message,
            remedy,
        }
    }
}

impl Unread {
    pub fn new(id: &ObjectId, message: impl ToString) -> Self {
        Self {
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            message: message.to_string(),
        }
    }
}

/// The word that JSON has for a value of one of these enums.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|word| word.as_str().map(Into::into))
        .unwrap_or_default()
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}
