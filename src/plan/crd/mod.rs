//! CRDs in a plan: which objects wait for them, and which changes to one the server refuses.

pub mod changes;
pub mod migration;
pub mod schema;

use std::sync::Arc;

use serde_json::Value;

use super::{Intent, PredictedStep, Problem, Step, Strategy, remedy};
use crate::config::CrdPolicy;
use crate::findings::{BlockerReason, Source};
use crate::k8s::object::{ObjectId, Shape, compare, normalize, text_at};
use crate::release::ownership;

/// Ties each custom resource to the CRD that the chart brings for it, and blocks those that nothing
/// will serve.
pub fn link(steps: &mut [Step], strategy: &Strategy) {
    let stored: Vec<_> = steps
        .iter()
        .filter_map(|it| it.stored.as_deref())
        .map(ObjectId::of)
        .collect();
    for step in steps
        .iter_mut()
        .filter(|step| step.id.is_crd() && step.writes())
    {
        if step.source == Source::Manifest {
            step.is_applied_before_helm = match strategy.flags.crds {
                Some(CrdPolicy::Update) => true,
                Some(CrdPolicy::Create) => step.live.is_none(),
                Some(CrdPolicy::Skip) | None => false,
            };
        }
        let Some((live, new)) = step.live.clone().zip(step.new.clone()) else {
            continue;
        };
        step.foreseen.problems.extend(other_scope(&live, &new));
        migration::prepare(step, &live, &new, strategy);
        if step.is_applied_before_helm {
            let is_needed = |version: &&Value| {
                stored.iter().any(|id| {
                    version["name"] == id.version() && defines(&live, id) && !defines(&new, id)
                })
            };
            step.served_until_helm = served(&live).filter(is_needed).cloned().collect();
        }
    }
    let brought: Vec<_> = steps
        .iter()
        .enumerate()
        .filter_map(|(place, step)| Brought::of(place, step))
        .collect();
    for (place, step) in steps
        .iter_mut()
        .enumerate()
        .filter(|(_, step)| step.writes())
    {
        let candidates = || brought.iter().filter(|it| defines(&it.crd, &step.id));
        // Helm looks up the whole manifest's kinds before it writes any of it, and a hook's only
        // when it runs.
        let is_in_time = |it: &&Brought| {
            it.precedes_helm
                || it.place < place && (step.target.is_some() || step.source == Source::Hook)
        };
        match candidates().filter(|it| it.is_written).find(is_in_time) {
            Some(it) if step.target.is_none() || it.changes => {
                if it.crd["spec"]["scope"] == "Cluster" {
                    step.id.namespace = None;
                    step.new
                        .iter_mut()
                        .for_each(|new| ownership::place(Arc::make_mut(new), &step.id));
                }
                (step.awaits_crd, step.crd) = (true, Some(it.crd.clone()));
            }
            None if step.target.is_none() => {
                let source = candidates().next().map(|it| it.source);
                step.foreseen
                    .problems
                    .push(remedy::unserved(step, source, strategy));
            }
            _ => {}
        }
    }
}

/// With `--crds`, a CRD that moves from the templates to `crds/` gets the annotation that keeps Helm
/// from deleting it.
pub fn keep_moved(steps: &mut Vec<Step>, strategy: &Strategy) {
    if matches!(strategy.flags.crds, None | Some(CrdPolicy::Skip)) {
        return;
    }
    let is_dropped = |step: &Step| {
        step.source == Source::Manifest && step.intent == Intent::Delete && step.id.is_crd()
    };
    let dropped: Vec<_> = steps
        .iter()
        .filter(|it| is_dropped(it))
        .map(|it| it.id.clone())
        .collect();
    let mut kept = Vec::new();
    for step in steps
        .iter_mut()
        .filter(|it| it.source == Source::Crds && dropped.contains(&it.id))
    {
        if step.intent == Intent::Leave {
            step.new = step.live.as_deref().map(normalize).map(Arc::new);
            (
                step.intent,
                step.is_applied_before_helm,
                step.is_only_annotated,
            ) = (Intent::Write, true, true);
        }
        step.new
            .iter_mut()
            .for_each(|new| ownership::keep(Arc::make_mut(new)));
        step.foreseen.notes.push(
            "it moves from the templates to crds/, and the annotation keeps Helm from deleting it"
                .into(),
        );
        kept.push(step.id.clone());
    }
    steps.retain(|step| !(is_dropped(step) && kept.contains(&step.id)));
}

/// A CRD that the chart has.
struct Brought {
    crd: Arc<Value>,
    place: usize,
    source: Source,
    is_written: bool,
    precedes_helm: bool,
    changes: bool,
}

impl Brought {
    fn of(place: usize, step: &Step) -> Option<Self> {
        let new = step.new.as_ref().filter(|_| step.id.is_crd())?;
        let is_written = step.writes();
        let changes = is_written
            && step
                .live
                .as_deref()
                .is_none_or(|live| versions_differ(&step.id, new, live));
        let precedes_helm = step.is_applied_before_helm || step.source == Source::Crds;
        Some(Self {
            crd: new.clone(),
            place,
            source: step.source,
            is_written,
            precedes_helm,
            changes,
        })
    }
}

fn versions_differ(id: &ObjectId, new: &Value, live: &Value) -> bool {
    let shape = Shape::of(id)
        .field_or_unknown("spec")
        .field_or_unknown("versions");
    !compare::by_meaning(shape, &new["spec"]["versions"], &live["spec"]["versions"]).is_empty()
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn has_webhook(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

pub fn storage_version(crd: &Value) -> Option<&str> {
    versions(crd).find(|it| it["storage"] == true)?["name"].as_str()
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    versions(crd).find(|it| it["name"] == name)
}

pub(super) fn served(crd: &Value) -> impl Iterator<Item = &Value> {
    versions(crd).filter(|version| version["served"] == true)
}

fn defines(crd: &Value, id: &ObjectId) -> bool {
    crd["spec"]["group"] == id.group()
        && crd["spec"]["names"]["kind"] == id.kind
        && served(crd).any(|it| it["name"] == id.version())
}

/// Whether the step deletes a CRD, or changes one in a way that can hurt its objects.
pub fn endangers_objects(step: &PredictedStep) -> bool {
    let Some(live) = step.live.as_deref().filter(|_| step.id.is_crd()) else {
        return false;
    };
    let is_deleted = step.intent == Intent::Delete || step.may_yet_be_deleted;
    is_deleted
        || successor(step).is_some_and(|successor| !schema::losses(live, successor).is_empty())
}

/// What a CRD is written as, whether or not the server takes that today.
pub fn successor(step: &PredictedStep) -> Option<&Value> {
    step.after
        .as_deref()
        .or(step.new.as_deref())
        .filter(|_| step.id.is_crd() && step.writes())
}

/// The `spec.versions` of `new`, while it still serves `old` too.
pub fn versions_with(new: &Value, old: &[Value]) -> Value {
    let is_old = |version: &Value| old.iter().any(|it| it["name"] == version["name"]);
    let old = old.iter().cloned().map(|mut version| {
        version["storage"] = versions(new)
            .any(|it| it["name"] == version["name"] && it["storage"] == true)
            .into();
        version
    });
    versions(new)
        .filter(|it| !is_old(it))
        .cloned()
        .chain(old)
        .collect()
}

fn other_scope(live: &Value, new: &Value) -> Option<Problem> {
    let (old, new) = (text_at(live, "/spec/scope")?, text_at(new, "/spec/scope")?);
    (old != new).then(|| {
        Problem::new(BlockerReason::Immutable, format!("its scope cannot change from {old} to {new}")).remedy(
            "Migrate by hand: export its objects, delete the CRD (which deletes them), create the new one and import them again.",
        )
    })
}
