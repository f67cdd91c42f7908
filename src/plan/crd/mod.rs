//! CRDs in a plan: which objects wait for them, and which changes to one the server refuses.

pub mod schema;

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Intent, PredictedStep, Problem, Step, Strategy, remedy};
use crate::config::CrdPolicy;
use crate::findings::{BlockerReason, Source, advice};
use crate::k8s::object::{ObjectId, Shape, compare, text_at};
use crate::release::ownership;
use crate::util::text::shell_word;

/// Ties each custom resource to the CRD that the chart brings for it, and blocks those that nothing
/// will serve.
pub fn link(steps: &mut [Step], strategy: &Strategy) {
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
        if let (Some(live), Some(new)) = (&step.live, &step.new) {
            step.foreseen
                .problems
                .extend(refusals(live, new, &strategy.state.context));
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

/// The changes that the server refuses, with the migration that each one needs.
fn refusals(live: &Value, new: &Value, context: &str) -> Vec<Problem> {
    let stored = live["status"]["storedVersions"]
        .as_array()
        .into_iter()
        .flatten();
    let dropped = stored
        .filter(|name| versions(new).all(|version| version["name"] != **name))
        .filter_map(Value::as_str);
    let refusal = |name| {
        let message = format!(
            "it drops {name}, in which objects may still be stored (status.storedVersions)"
        );
        Problem::new(BlockerReason::Invalid, message).remedy(storage_migration(live, new, context))
    };
    let mut problems: Vec<_> = dropped.map(refusal).collect();

    if let (Some(old), Some(new)) = (text_at(live, "/spec/scope"), text_at(new, "/spec/scope"))
        && old != new
    {
        problems.push(Problem::new(BlockerReason::Immutable, format!("its scope cannot change from {old} to {new}")).remedy(
            "Migrate by hand: export its objects, delete the CRD (which deletes them), create the new one and import them again.",
        ));
    }
    problems
}

fn storage_migration(live: &Value, new: &Value, context: &str) -> String {
    let storage = |crd| {
        versions(crd)
            .find(|version| version["storage"] == true)
            .and_then(|it| it["name"].as_str())
    };
    let (id, flags) = (ObjectId::of(live), advice::whereabouts(None, context));
    let is_kept = |name: &&str| versions(new).any(|version| version["name"] == *name);
    let (first, kept) = match (
        storage(live).filter(is_kept),
        storage(new).unwrap_or_default(),
    ) {
        (Some(kept), _) => (String::new(), kept),
        (None, wanted) => (
            format!("apply a CRD that has both versions and stores {wanted}, "),
            wanted,
        ),
    };
    let status = shell_word(&json!({"status": {"storedVersions": [kept]}}).to_string());
    format!(
        "Migrate the storage first: {first}rewrite its objects, if it has any, with `kubectl get {} -A -o json{flags} | kubectl replace -f -{flags}`, then run `{} --subresource status --type merge -p {status}`.",
        shell_word(&id.name),
        advice::kubectl("patch", &id, context),
    )
}
