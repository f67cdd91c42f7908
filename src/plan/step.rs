//! One object's way through a plan.

use std::borrow::Borrow;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::findings::{BlockerReason, Change, Source};
use crate::k8s::api::{Resource, Target};
use crate::k8s::object::{ObjectId, Path, Shape, normalize};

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

/// What a hook's `helm.sh/hook-delete-policy` comes to in a run that succeeds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DeletePolicy {
    pub before_creation: bool,
    pub on_success: bool,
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
    /// Helm creates it together with others that want the same thing, and any of them may be the
    /// one to fail.
    pub is_a_race: bool,
    /// The account lacks a permission, so another account might succeed.
    pub is_of_account: bool,
}

impl Problem {
    pub fn new(reason: BlockerReason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            remedy: None,
            is_early: false,
            is_a_race: false,
            is_of_account: false,
        }
    }

    pub fn early(reason: BlockerReason, message: impl Into<String>) -> Self {
        Self {
            is_early: true,
            ..Self::new(reason, message)
        }
    }

    #[must_use]
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }
}

/// What is to be done to one object, as far as that is known before the server is asked.
///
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
    /// In the manifests of failed revisions, which may have written it too.
    pub abandoned: Vec<Arc<Value>>,
    /// As Helm will send it, ownership metadata included.
    pub new: Option<Arc<Value>>,
    pub live: Option<Arc<Value>>,
    /// What Helm computes a client-side patch from.
    pub original: Option<Arc<Value>>,
    pub volatile: Vec<Path>,
    /// The CRD of a custom resource, where it is needed and can be read.
    pub crd: Option<Arc<Value>>,
    /// Its CRD is created or changed before it is written, so a dry run would judge it by the wrong
    /// schema.
    pub awaits_crd: bool,
    /// `--crds` has us write it.
    pub is_applied_before_helm: bool,
    /// A CRD that has left the templates for `crds/`. Of our write, only the annotation that keeps it
    /// from Helm's deletion is sent.
    pub is_only_annotated: bool,
    /// The versions that a CRD gives up, and that Helm needs in order to read the stored manifest.
    pub served_until_helm: Vec<Value>,
    pub migration: Option<Migration>,
    /// Empty for anything but a hook.
    pub hook: HookRun,
    /// The place of its first write or deletion in the run's timeline.
    pub turn: usize,
    /// A hook of the run deletes the live object before Helm gets to this step.
    pub is_cleared_by_hook: bool,
    /// A hook on two events, whose object another step deletes after the first.
    pub is_deleted_between_events: bool,
    /// In a revert, the fields whose manager alone changes, each with the one that has it now.
    pub handed_back: Vec<(Path, String)>,
    pub foreseen: Foreseen,
}

/// `--migrate-storage` for one CRD.
#[derive(Debug, Clone, Serialize)]
pub struct Migration {
    /// The stored versions that the new CRD lacks.
    pub dropped: Vec<String>,
    /// Every version that it lacks, stored or not.
    pub gone: Vec<String>,
    /// The objects at the version in which they are stored anew.
    pub resource: Resource,
    /// What `spec.versions` has to be meanwhile, unless it is so already.
    pub interim_versions: Option<Value>,
    /// How many there were when the plan was made.
    #[serde(skip)]
    pub objects: usize,
}

#[derive(Debug, Clone, Serialize)]
pub struct Expansion {
    pub claim: Target,
    pub uid: String,
    pub from: Value,
    pub to: Value,
    /// Why the claim stays as it is.
    pub refusal: Option<String>,
    pub unverified_reason: Option<String>,
}

/// When a hook runs, and how it differs from the last revision's.
#[derive(Debug, Clone, Default)]
pub struct HookRun {
    /// Those of its events that this operation has.
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policy: DeletePolicy,
    pub changes: Vec<Change>,
}

/// What the manifests alone say of a step's outcome. Its prediction starts from this.
#[derive(Debug, Clone, Default)]
pub struct Foreseen {
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    pub unverified_reason: Option<String>,
}

/// A step and its outcome. The step's own fields read through.
#[derive(Debug, Clone)]
pub struct PredictedStep {
    pub input: Step,
    pub after: Option<Arc<Value>>,
    /// Why no dry run confirmed `after`.
    pub unverified_reason: Option<String>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    /// What the server makes of the new object alone, where that is needed to tell its defaults.
    pub fresh: Option<Arc<Value>>,
    /// A fresh object would be accepted where the update is not.
    pub could_be_recreated: bool,
    /// The fields that `--converge` sets after Helm has run, with the chart's values.
    pub converged: Vec<(Path, Option<Value>)>,
    /// Its deletion is refused today, but an earlier step of the run may lift that.
    pub may_yet_be_deleted: bool,
    /// For a CRD that is deleted or changed: its objects, or why they cannot be listed.
    pub instances: Option<Result<Vec<Value>, String>>,
    /// The claims and other holders of data that Kubernetes deletes along with this step.
    pub collected: Vec<ObjectId>,
    /// A StatefulSet's claims that `--expand-claims` is to grow.
    pub expansions: Vec<Expansion>,
}

impl Step {
    pub fn new(id: ObjectId, target: Option<Target>, source: Source, intent: Intent) -> Self {
        Self {
            id,
            source,
            intent,
            target,
            stored: None,
            abandoned: Vec::new(),
            new: None,
            live: None,
            original: None,
            volatile: Vec::new(),
            crd: None,
            awaits_crd: false,
            is_applied_before_helm: false,
            is_only_annotated: false,
            served_until_helm: Vec::new(),
            migration: None,
            hook: HookRun::default(),
            turn: 0,
            is_cleared_by_hook: false,
            is_deleted_between_events: false,
            handed_back: Vec::new(),
            foreseen: Foreseen::default(),
        }
    }

    /// Where the object is, also if its CRD comes with it.
    pub fn address(&self) -> Option<Target> {
        self.target.clone().or_else(|| {
            let resource = Resource {
                api_version: self.id.api_version.clone(),
                ..Resource::of_crd(self.crd.as_ref()?)?
            };
            Some(resource.named(
                self.id.namespace.as_deref().unwrap_or_default(),
                &self.id.name,
            ))
        })
    }

    pub fn shape(&self, server_minor: u32) -> Shape<'_> {
        Shape::served(&self.id, server_minor, self.crd.as_deref())
    }

    pub fn writes(&self) -> bool {
        matches!(
            self.intent,
            Intent::Write | Intent::Adopt | Intent::Recreate
        )
    }

    /// Whether the object is made from nothing.
    pub fn creates(&self) -> bool {
        self.writes() && (self.live.is_none() || self.intent == Intent::Recreate)
    }

    /// Whether `--recreate` deletes it before Helm runs. Helm itself deletes and creates a hook.
    pub fn is_recreated_by_us(&self) -> bool {
        self.source == Source::Manifest
            && self.intent == Intent::Recreate
            && !self.is_cleared_by_hook
    }

    pub fn is_volatile(&self, path: &Path) -> bool {
        self.volatile.iter().any(|volatile| volatile.overlaps(path))
    }
}

impl PredictedStep {
    /// The object once the step is done, or as it is meant to be if the step fails.
    pub fn remaining(&self) -> Option<&Value> {
        match self.intent {
            Intent::Delete => None,
            Intent::Keep | Intent::Leave => self.live.as_deref(),
            _ => self.after.as_deref().or(self.new.as_deref()),
        }
    }

    pub fn changes_object(&self) -> bool {
        self.live.as_deref().map(normalize) != self.remaining().map(normalize)
    }

    /// Whether a workload's pods are replaced.
    pub fn restarts(&self) -> bool {
        let (Some(live), Some(after)) = (&self.live, &self.after) else {
            return false;
        };
        let is_workload = ["Deployment", "StatefulSet", "DaemonSet"]
            .iter()
            .any(|kind| self.id.is("apps", kind));
        let (old, new) = (&live["spec"], &after["spec"]);
        let rolls = new["updateStrategy"]["type"] != "OnDelete"
            && new["paused"] != true
            && old["template"] != new["template"];
        let is_torn_down = self.intent == Intent::Recreate && self.id.kind != "StatefulSet";
        is_workload && old["replicas"] != 0 && new["replicas"] != 0 && (rolls || is_torn_down)
    }

    pub fn has_problem(&self, reason: BlockerReason) -> bool {
        self.problems.iter().any(|problem| problem.reason == reason)
    }
}

impl From<Step> for PredictedStep {
    fn from(mut input: Step) -> Self {
        let Foreseen {
            problems,
            notes,
            unverified_reason,
        } = std::mem::take(&mut input.foreseen);
        Self {
            input,
            after: None,
            unverified_reason,
            problems,
            notes,
            fresh: None,
            could_be_recreated: false,
            converged: Vec::new(),
            may_yet_be_deleted: false,
            instances: None,
            collected: Vec::new(),
            expansions: Vec::new(),
        }
    }
}

impl Deref for PredictedStep {
    type Target = Step;

    fn deref(&self) -> &Step {
        &self.input
    }
}

impl Borrow<Step> for PredictedStep {
    fn borrow(&self) -> &Step {
        &self.input
    }
}
