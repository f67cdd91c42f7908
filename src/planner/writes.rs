//! The writes that a plan can list. `apply` has a file for each.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::clients::backups::spool::Spool;
use crate::findings::{Action, ObjectReport, Source};
use crate::k8s::api::{Request, Resource, Target, Verb};
use crate::k8s::object::Path;
use crate::os::launch::Launch;
use crate::plan::crd::{self, migration};
use crate::plan::helm::request;
use crate::plan::{Expansion, Intent, PredictedStep, Strategy, revert};
use crate::repair::outcome::{Release, Slot};
use crate::repair::ownership::Party;

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Write {
    Repair(Repair),
    Ownership(Handover),
    Migrate(StorageMigration),
    Crds(Vec<CrdWrite>),
    Expand(Expansion),
    Run(Run),
    Converge(Convergence),
    Revert(Reversion),
    /// Deletes that very object, which a failed revision left.
    Prune(Request),
    File(FileEdit),
}

/// Rewrites release records. Each write holds only while its record is as it was read.
#[derive(Serialize)]
pub struct Repair {
    /// For each release, its revisions and where their new records wait, oldest first.
    pub releases: Vec<Vec<(u64, Slot)>>,
    /// `None` for an undo, whose file holds both sides already.
    pub backup: Option<Backup>,
    #[serde(skip)]
    pub spool: Spool,
}

#[derive(Serialize)]
pub struct Backup {
    /// `None` for a new file in the state folder.
    pub file: Option<PathBuf>,
    /// The command that takes the repair back, before and after the file's name.
    pub undo: (String, String),
    /// Only for a change of ownership.
    pub releases: Vec<Party>,
}

/// Moves objects, or renames or forgets a release.
#[derive(Serialize)]
pub struct Handover {
    /// In the order in which they are made.
    pub changes: Vec<Slot>,
    /// What each one is made to, at which version.
    pub facts: Vec<Value>,
    pub backup: Option<Backup>,
    #[serde(skip)]
    pub spool: Spool,
}

#[derive(Serialize)]
pub struct StorageMigration {
    pub crd: Target,
    /// Has the CRD store the version of `resource`, unless it does already.
    pub interim: Option<Request>,
    pub resource: Resource,
    /// The versions that the CRD is about to lose.
    pub gone: Vec<String>,
}

/// One object of `--crds`.
#[derive(Serialize)]
pub struct CrdWrite {
    pub target: Target,
    /// `None` if it is as it should be, and only has to be established.
    pub request: Option<Request>,
    pub exists: bool,
}

/// Starts Helm or kubectl.
#[derive(Serialize)]
pub struct Run {
    pub launch: Launch,
    /// Deleted before it starts, and put back if it fails.
    pub recreations: Vec<Recreation>,
}

#[derive(Serialize)]
pub struct Recreation {
    pub target: Target,
    pub live: Arc<Value>,
    pub deletion: Verb,
}

/// Sets or removes the fields that Helm has left different from the chart.
#[derive(Serialize)]
pub struct Convergence {
    pub target: Target,
    pub fields: Vec<(Path, Option<Value>)>,
}

/// Undoes an object's drift, and then hands the written fields to Helm.
#[derive(Serialize)]
pub struct Reversion {
    pub target: Target,
    /// `None` if an interrupted revert has left only the handover to do.
    pub request: Option<Request>,
    pub live: Option<Arc<Value>>,
    pub handover: revert::Handover,
    pub changed_fields: usize,
    /// An earlier write of the plan brings its CRD back.
    pub awaits_crd: bool,
}

/// Replaces one of the user's files, if it is still as it was read.
#[derive(Clone, Serialize)]
pub struct FileEdit {
    pub path: PathBuf,
    /// `None` if it does not exist.
    pub old: Option<String>,
    pub new: String,
}

impl Write {
    /// What it writes to, for the plan's fingerprint. The findings say what is written there.
    pub(super) fn facts(&self) -> Vec<Value> {
        match self {
            Self::Repair(repair) => repair
                .releases
                .iter()
                .flatten()
                .map(|it| json!(["repair", it.0]))
                .collect(),
            Self::Ownership(it) => it.facts.clone(),
            Self::Migrate(it) => vec![json!(["migrate", it])],
            Self::Expand(it) => vec![json!(["expand", it.claim, it.uid, it.to])],
            Self::Crds(crds) => crds.iter().map(|crd| json!(["crds", crd.target])).collect(),
            Self::Run(Run {
                launch,
                recreations,
            }) => {
                let recreated = recreations.iter().map(|it| json!(["recreate", it.target]));
                recreated
                    .chain([json!([
                        "run",
                        launch.program,
                        launch.arguments,
                        launch.variables
                    ])])
                    .collect()
            }
            Self::Converge(it) => vec![json!(["converge", it.target])],
            Self::Revert(it) => {
                let handed_back = it
                    .handover
                    .fields
                    .iter()
                    .map(|field| json!(["hand back", it.target, field]));
                handed_back.chain([json!(["revert", it.target])]).collect()
            }
            Self::Prune(it) => vec![json!(["prune", it])],
            Self::File(it) => vec![json!(["file", it])],
        }
    }

    pub(super) fn repair(
        releases: &[Release],
        spool: &Spool,
        backup: Option<Backup>,
    ) -> Option<Self> {
        let records = |release: &Release| {
            release
                .records
                .iter()
                .map(|it| (it.revision, it.slot))
                .collect::<Vec<_>>()
        };
        let releases: Vec<_> = releases.iter().map(records).collect();
        let is_needed = releases.iter().any(|records| !records.is_empty());
        is_needed.then(|| {
            Self::Repair(Repair {
                releases,
                backup,
                spool: spool.clone(),
            })
        })
    }

    /// All that is done to CRDs before Helm runs. The requests are those that the plan tried.
    pub(super) fn crds(steps: &[PredictedStep], strategy: &Strategy) -> Vec<Self> {
        let migrations = accepted(steps).filter_map(|step| {
            Some(Self::Migrate(StorageMigration {
                crd: step.target.clone()?,
                interim: migration::interim_request(step, strategy),
                resource: step.migration.as_ref()?.resource.clone(),
                gone: step.migration.as_ref()?.gone.clone(),
            }))
        });
        let early = accepted(steps).filter(|step| step.is_applied_before_helm);
        let crds = early.filter_map(|step| CrdWrite::of(step, &step.served_until_helm, strategy));
        migrations.chain(Self::of_crds(crds.collect())).collect()
    }

    /// Drops the versions that were served only for Helm's sake. Helm itself does so for a
    /// templated CRD.
    pub(super) fn crds_after_helm(steps: &[PredictedStep], strategy: &Strategy) -> Option<Self> {
        let unfinished = accepted(steps)
            .filter(|it| it.source == Source::Crds && !it.served_until_helm.is_empty());
        Self::of_crds(
            unfinished
                .filter_map(|step| CrdWrite::of(step, &[], strategy))
                .collect(),
        )
    }

    fn of_crds(crds: Vec<CrdWrite>) -> Option<Self> {
        (!crds.is_empty()).then_some(Self::Crds(crds))
    }

    pub(super) fn converge(step: &PredictedStep) -> Option<Self> {
        let target = step.target.clone().filter(|_| !step.converged.is_empty())?;
        Some(Self::Converge(Convergence {
            target,
            fields: step.converged.clone(),
        }))
    }

    pub(super) fn revert(
        step: &PredictedStep,
        report: &ObjectReport,
        strategy: &Strategy,
    ) -> Option<Self> {
        let (target, live) = (step.address()?, step.live.clone());
        if step.intent == Intent::Delete {
            return Some(Self::Prune(Request::as_helm(
                &target,
                request::clearing(step),
            )));
        }
        let handover = revert::Handover {
            stated: step.new.clone()?,
            fields: step.handed_back.clone(),
            is_server_side: strategy.state.baseline_is_server_side,
        };
        let request =
            revert::request(step, &target, strategy).filter(|_| report.action != Action::None);
        let is_unfinished = live
            .as_ref()
            .is_some_and(|live| revert::handover(&target, live, &handover).is_some());
        let (changed_fields, awaits_crd) = (report.changes.len(), step.target.is_none());
        (request.is_some() || is_unfinished).then_some(Self::Revert(Reversion {
            target,
            request,
            live,
            handover,
            changed_fields,
            awaits_crd,
        }))
    }
}

impl Run {
    pub fn plain(launch: Launch) -> Self {
        Self {
            launch,
            recreations: Vec::new(),
        }
    }
}

impl Recreation {
    pub(super) fn of(step: &PredictedStep) -> Option<Self> {
        let target = step.target.clone().filter(|_| step.is_recreated_by_us())?;
        Some(Self {
            target,
            live: step.live.clone()?,
            deletion: request::clearing(step),
        })
    }
}

fn accepted(steps: &[PredictedStep]) -> impl Iterator<Item = &PredictedStep> {
    steps.iter().filter(|step| step.problems.is_empty())
}

impl CrdWrite {
    /// `old_versions` go on being served.
    fn of(step: &PredictedStep, old_versions: &[Value], strategy: &Strategy) -> Option<Self> {
        let sent = request::for_step(step, strategy).ok()?;
        let mut request = sent.request(step).filter(|_| step.changes_object());
        let verb = request.as_mut().map(|it| &mut it.verb);
        // Helm would fold its old field manager in first. The plan found no conflict with anyone else.
        let body = match verb {
            Some(Verb::Apply { object, force }) => {
                *force |= sent.migrates;
                Some(object)
            }
            Some(Verb::Patch(_, body) | Verb::Replace(body)) => Some(body),
            _ => None,
        };
        if let Some((body, new)) = body
            .zip(step.new.as_deref())
            .filter(|_| !old_versions.is_empty())
        {
            body["spec"]["versions"] = crd::versions_with(new, old_versions);
        }

        Some(Self {
            target: step.target.clone()?,
            request,
            exists: step.live.is_some(),
        })
    }
}
