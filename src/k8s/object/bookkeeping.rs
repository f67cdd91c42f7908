//! An object without what the server and its controllers keep for themselves.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::secret::fold_string_data;
use super::{Path, items};

const SERVER_METADATA: [&str; 6] = [
    "managedFields",
    "resourceVersion",
    "generation",
    "uid",
    "creationTimestamp",
    "selfLink",
];
const CONTROLLER_ANNOTATIONS: [&str; 2] = [
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];

/// A copy that can be compared with other versions of the object, stated or live.
pub fn normalize(object: &Value) -> Value {
    let Value::Object(fields) = object else {
        return object.clone();
    };
    let is_kept = |name: &str| name != "status" && !(name == "rules" && is_aggregated(object));
    let kept = fields
        .iter()
        .filter(|(name, _)| is_kept(name))
        .map(|(name, value)| match value {
            Value::Object(metadata) if name == "metadata" => {
                let own = metadata
                    .iter()
                    .filter(|(name, _)| !SERVER_METADATA.contains(&name.as_str()));
                (
                    name.clone(),
                    own.map(|(name, value)| (name.clone(), value.clone()))
                        .collect(),
                )
            }
            _ => (name.clone(), value.clone()),
        });
    let mut essence: Value = kept.collect();
    if let Some(Value::Object(annotations)) = essence.pointer_mut("/metadata/annotations") {
        annotations.retain(|name, _| !CONTROLLER_ANNOTATIONS.contains(&name.as_str()));
    }
    fold_string_data(&mut essence);
    essence
}

/// Whether the place lies in the status, or in the metadata that the server keeps.
pub fn is_bookkeeping(path: &Path) -> bool {
    path.is_under(&["status"])
        || SERVER_METADATA
            .iter()
            .any(|name| path.is_under(&["metadata", name]))
}

/// Gives `object` the server's bookkeeping that `live` has.
pub fn restore(object: &mut Value, live: &Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    metadata.extend(
        SERVER_METADATA
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), live["metadata"].get(name)?.clone()))),
    );
}

/// A hash of the object's metadata that changes with any edit, and where the kind allows, not with
/// its status.
pub fn stamp(object: &Value) -> u64 {
    let (metadata, mut hasher) = (&object["metadata"], DefaultHasher::new());
    for field in [
        "uid",
        "generation",
        "labels",
        "annotations",
        "finalizers",
        "ownerReferences",
        "deletionTimestamp",
    ] {
        metadata[field].hash(&mut hasher);
    }
    if object["kind"] == "HorizontalPodAutoscaler" {
        // It may have no generation, and its status changes all the time.
        let of_spec = items(&metadata["managedFields"])
            .iter()
            .filter(|it| it["subresource"] != "status");
        of_spec.for_each(|it| it.hash(&mut hasher));
    } else if metadata["generation"].is_null() {
        metadata["resourceVersion"].hash(&mut hasher);
    }
    hasher.finish()
}

/// Whether a controller fills in this role's rules.
pub fn is_aggregated(object: &Value) -> bool {
    object["kind"] == "ClusterRole" && object["aggregationRule"].is_object()
}
