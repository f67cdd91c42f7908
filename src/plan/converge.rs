//! `--converge`: setting the fields that Helm leaves different from the chart.

use serde_json::Value;

use super::explain::field_changes;
use super::{Step, Strategy};
use crate::drift::ignore::Ignoring;
use crate::findings::{Change, Source};
use crate::k8s::api::{PatchKind, Verb};
use crate::k8s::patch::json;

/// `object` with the chart's values wherever Helm leaves others; `None` if there are none.
pub fn converged(step: &Step, strategy: &Strategy, object: &Value) -> Option<Value> {
    if step.source != Source::Manifest || !step.writes() || step.creates() {
        return None;
    }
    let rules = Ignoring::new(&strategy.settings.ignore, &step.id, object);
    let mut converged = object.clone();
    for Change { path, chart, .. } in
        field_changes::ignored(step, strategy, object).into_iter().filter(|it| !rules.hides(it))
    {
        path.assign(&mut converged, chart);
    }
    (converged != *object).then_some(converged)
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
