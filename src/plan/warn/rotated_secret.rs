//! A password or a certificate that the chart generates gets another value.

use serde_json::Value;

use super::scene::{Resident, entries};

use super::{Harm, MOST_NAMED, Scene};
use crate::findings::Operation;
use crate::k8s::object::{Path, secret};
use crate::k8s::workload::Reading;
use crate::plan::PredictedStep;
use crate::release::Record;
use crate::util::text::some_of;

const SHORTEST_GENERATED: usize = 8;

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let rotated = scene
        .manifest()
        .chain(scene.hooks())
        .map(|step| (step, keys(scene, step)));
    let rotated: Vec<_> = rotated.filter(|(_, keys)| !keys.is_empty()).collect();
    let beside = scene.workloads_beside(rotated.iter().map(|(step, _)| &step.id));
    let residents: Vec<_> = scene
        .own_workloads()
        .chain(beside)
        .filter(Resident::keeps_running)
        .collect();
    let harm = |(step, keys): &(&PredictedStep, Vec<String>)| {
        let users: Vec<_> = residents
            .iter()
            .filter_map(|it| usage(it, step, keys))
            .collect();
        let users = match users.is_empty() {
            true => "no running workload in its namespace reads it directly".to_owned(),
            false => users.join("; "),
        };
        let (change, remedy) = match scene.strategy.operation() {
            Operation::Rollback => (
                "goes back to an earlier generated value",
                "Make sure that whatever checks it still accepts that one.",
            ),
            _ => (
                "is generated anew",
                "To keep it, give the live value in the values, or have the chart use an existing Secret.",
            ),
        };
        Harm::new(
            &step.id,
            format!(
                "the value of {} {change}; {users}",
                some_of(keys, MOST_NAMED)
            ),
            remedy,
        )
    };
    rotated.iter().map(harm).collect()
}

/// The keys of a Secret whose generated value the step replaces, in order.
pub(super) fn keys(scene: &Scene<'_>, step: &PredictedStep) -> Vec<String> {
    let versions = step
        .live
        .as_deref()
        .or(step.stored.as_deref())
        .zip(step.remaining());
    let Some((before, after)) = versions.filter(|_| step.id.is("", "Secret") && step.writes())
    else {
        return Vec::new();
    };
    let (before, after) = (entries(before), entries(after));
    let is_generated =
        |key: &str, old: &Value, new: &Value| match (scene.strategy.operation(), scene.revisions) {
            (Operation::Rollback, Some([from, to])) => is_made_up(old, from) && is_made_up(new, to),
            _ => step.is_volatile(&Path::of_fields(&["data", key])),
        };
    let changed = before.iter().filter(|(key, old)| {
        after
            .get(*key)
            .is_some_and(|new| new != *old && is_generated(key, old, new))
    });
    let mut keys: Vec<_> = changed.map(|(key, _)| (*key).to_owned()).collect();
    keys.sort();
    keys
}

/// A rollback renders nothing. There, a password or a certificate counts as generated if it stands
/// nowhere in the revision's values or templates.
fn is_made_up(encoded: &Value, record: &Record) -> bool {
    let encoded = encoded.as_str().unwrap_or_default();
    let text = secret::decode(encoded).unwrap_or_default();
    let telling = match text.strip_prefix("-----BEGIN") {
        Some(rest) => rest.lines().nth(1),
        None => Some(text.as_str()).filter(|it| {
            it.len() >= SHORTEST_GENERATED
                && it
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "+/=".contains(it))
        }),
    };
    telling.is_some_and(|telling| {
        let templates = record.templates().into_iter().map(|(_, text)| text);
        let mut sources = templates.chain([
            record.values().to_string(),
            record.default_values().to_string(),
        ]);
        !sources.any(|source| source.contains(telling) || source.contains(encoded))
    })
}

/// What the change means for this workload, if it reads one of the keys.
fn usage(resident: &Resident<'_>, secret: &PredictedStep, keys: &[String]) -> Option<String> {
    let mut references = resident.workload.references();
    references.retain(|it| {
        it.resource.kind == "Secret"
            && it.name == secret.id.name
            && it.key.is_none_or(|key| keys.iter().any(|it| it == key))
    });
    if references.is_empty() || resident.id.namespace != secret.id.namespace {
        return None;
    }
    let fate = if resident.restarts() || resident.has_reloader() {
        "restarts with the new value"
    } else if references.iter().any(|it| it.reading == Reading::AtStart) {
        "does not restart, and keeps the old value until it does"
    } else {
        "does not restart, and finds the new value in its files"
    };
    let has_claims = !resident.workload.claim_templates().is_empty()
        || resident
            .workload
            .references()
            .iter()
            .any(|it| it.resource.kind == "PersistentVolumeClaim");
    let data = if has_claims {
        ", and keeps data that may expect the old one"
    } else {
        ""
    };
    Some(format!("{} {fate}{data}", resident.id))
}
