//! A value that pods read only at start changes, and they do not restart.

use super::scene::{Resident, changed_keys, has_key};
use super::{Harm, MOST_NAMED, Scene, rotated_secret};
use crate::findings::advice;
use crate::k8s::workload::{Reading, Workload};
use crate::plan::PredictedStep;
use crate::util::text::some_of;

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let sources = scene
        .manifest()
        .chain(scene.hooks())
        .filter(|step| step.id.is("", "ConfigMap") || step.id.is("", "Secret"));
    let changed = sources.filter_map(|step| {
        // Those have a warning of their own, which says who restarts.
        let rotated = rotated_secret::keys(scene, step);
        let mut keys = changed_keys(step.live.as_deref()?, step.remaining()?);
        keys.retain(|key| !rotated.contains(key));
        (!keys.is_empty()).then_some((step, keys))
    });
    let changed: Vec<_> = changed.collect();
    let restarts_by_hook = |hook: &PredictedStep| {
        hook.remaining()
            .and_then(Workload::of)
            .is_some_and(|it| it.template().to_string().contains("rollout"))
    };
    if changed.is_empty() || scene.hooks().any(restarts_by_hook) {
        return Vec::new();
    }
    let beside = scene.workloads_beside(changed.iter().map(|(step, _)| &step.id));
    let staying = scene
        .own_workloads()
        .chain(beside)
        .filter(|it| it.keeps_running() && !it.restarts() && !it.has_reloader());
    let harm = |resident: Resident<'_>| {
        let stale: Vec<_> = changed
            .iter()
            .filter_map(|(step, keys)| read_at_start(&resident, step, keys))
            .collect();
        let message = format!(
            "its pods read {} only at start, and do not restart, so they keep what they started with",
            some_of(&stale, MOST_NAMED)
        );
        let restart = advice::kubectl(
            "rollout restart",
            &resident.id,
            &scene.strategy.state.context,
        );
        (!stale.is_empty()).then(|| {
            Harm::new(
                &resident.id,
                message,
                format!("Afterwards run `{restart}`."),
            )
        })
    };
    staying.filter_map(harm).collect()
}

/// In words, which of the changed `keys` of `source` the resident reads only once.
fn read_at_start(
    resident: &Resident<'_>,
    source: &PredictedStep,
    keys: &[String],
) -> Option<String> {
    if resident.id.namespace != source.id.namespace {
        return None;
    }
    let mut references = resident.workload.references();
    references.retain(|it| {
        it.reading == Reading::AtStart
            && it.resource.kind == source.id.kind
            && it.name == source.id.name
    });
    let remaining = source.remaining()?;
    // A key that is required and gone is a missing reference.
    let is_read = |key: &&String| {
        references.iter().any(|it| {
            it.key
                .is_none_or(|read| read == *key && (it.is_optional || has_key(remaining, read)))
        })
    };
    let read: Vec<_> = keys.iter().filter(is_read).cloned().collect();
    (!read.is_empty()).then(|| format!("{} of {}", some_of(&read, MOST_NAMED), source.id))
}
