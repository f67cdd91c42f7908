//! A StatefulSet or its claim template is renamed, so it starts on empty claims beside the old ones.

use super::{Harm, MOST_NAMED, Scene};
use crate::k8s::api::Resource;
use crate::k8s::workload::Workload;
use crate::plan::{Intent, PredictedStep};
use crate::util::text::some_of;

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let sets: Vec<_> = scene
        .manifest()
        .filter(|step| step.id.is("apps", "StatefulSet"))
        .collect();
    let harm = |step: &&PredictedStep| {
        let after =
            Workload::of(step.remaining()?).filter(|it| it.replicas() > 0 && step.writes())?;
        let old = if step.live.is_some() {
            step
        } else {
            predecessor(step, after, &sets)?
        };
        let (had, has) = (
            first_claims(Workload::of(old.live.as_deref()?)?, &old.id.name),
            first_claims(after, &step.id.name),
        );
        let exists = |name: &String| {
            let target = Resource::claims().named(step.id.namespace.as_deref()?, name);
            scene.neighbours.get(target).map(|claim| claim.is_some())
        };
        // Claims that cannot be read are taken to be as the StatefulSets have them.
        let left: Vec<_> = had
            .iter()
            .filter(|it| !has.contains(it) && exists(it) != Some(false))
            .cloned()
            .collect();
        let empty: Vec<_> = has
            .iter()
            .filter(|it| !left.is_empty() && !had.contains(it) && exists(it) != Some(true))
            .cloned()
            .collect();
        let (cause, remedy) = match old.id == step.id {
            true => (
                "its claim template is renamed".to_owned(),
                "Keep the template's name, or copy the data to the new claims first.",
            ),
            false => (
                format!("it takes the place of {}", old.id),
                "Keep the old name, as with fullnameOverride, or copy the data to the new claims first.",
            ),
        };
        let message = format!(
            "{cause}, so it starts on the empty claim {}, and no longer uses the data in {}",
            some_of(&empty, MOST_NAMED),
            some_of(&left, MOST_NAMED)
        );
        (!empty.is_empty()).then(|| Harm::new(&step.id, message, remedy))
    };
    sets.iter().filter_map(harm).collect()
}

/// The StatefulSet that leaves the release as this new one comes, and runs the same software.
fn predecessor<'a>(
    step: &PredictedStep,
    after: Workload<'_>,
    sets: &[&'a PredictedStep],
) -> Option<&'a PredictedStep> {
    let repository = |workload: Workload<'_>| {
        let image = workload.containers().next()?["image"].as_str()?;
        Some(
            image
                .rsplit('/')
                .next()?
                .split([':', '@'])
                .next()?
                .to_owned(),
        )
    };
    sets.iter().copied().find(|old| {
        matches!(old.intent, Intent::Delete | Intent::Keep)
            && old.id.namespace == step.id.namespace
            && old
                .live
                .as_deref()
                .and_then(Workload::of)
                .is_some_and(|live| repository(live) == repository(after))
    })
}

/// The claims of its first pod.
fn first_claims(workload: Workload<'_>, name: &str) -> Vec<String> {
    let ordinal = workload.spec()["ordinals"]["start"].as_u64().unwrap_or(0);
    let templates = workload.claim_templates().iter();
    templates
        .filter_map(|it| {
            Some(format!(
                "{}-{name}-{ordinal}",
                it["metadata"]["name"].as_str()?
            ))
        })
        .collect()
}
