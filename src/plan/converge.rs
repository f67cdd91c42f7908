//! `--converge`: setting the fields that Helm leaves different from the chart.

use serde_json::Value;

use super::explain::field_changes;
use super::{PredictedStep, Strategy};
use crate::drift::ignore::Ignoring;
use crate::findings::Source;
use crate::k8s::api::{PatchKind, Verb};
use crate::k8s::object::Path;
use crate::k8s::patch::json;

/// The fields that Helm leaves different from the chart, each with the chart's value.
pub fn fields(step: &PredictedStep, strategy: &Strategy) -> Vec<(Path, Option<Value>)> {
    let is_update = step.source == Source::Manifest && step.writes() && !step.creates();
    let Some(after) = step.after.as_deref().filter(|_| is_update) else {
        return Vec::new();
    };
    let rules = Ignoring::new(&strategy.settings.ignore, &step.id, after);
    let left = field_changes::ignored(step, strategy, after)
        .into_iter()
        .filter(|change| !rules.hides(change));
    left.map(|change| (change.path, change.chart)).collect()
}

/// `object` with these fields set or removed; `None` if that changes nothing.
pub fn assigned(object: &Value, fields: &[(Path, Option<Value>)]) -> Option<Value> {
    let mut assigned = object.clone();
    fields
        .iter()
        .for_each(|(path, value)| path.assign(&mut assigned, value.clone()));
    (assigned != *object).then_some(assigned)
}

/// A patch that turns `live` into `wanted`, and is refused if `live` has changed meanwhile.
pub fn patch(live: &Value, wanted: &Value) -> Verb {
    let mut patch = json::two_way(live, wanted);
    if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
        metadata.remove("generation");
    }
    patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    Verb::Patch(PatchKind::Merge, patch)
}
