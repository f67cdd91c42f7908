//! Whether two objects are the same, as far as any plan could know.

use std::collections::BTreeSet;

use serde_json::Value;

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
const BINDING_ANNOTATIONS: [&str; 2] = [
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
];

/// The object without what a controller writes afterwards or, if it was just `created`, what the
/// server allocates.
pub fn settled(object: &Value, created: bool) -> Value {
    let mut object = object.clone();
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    let aggregated = kind == "ClusterRole" && object.get("aggregationRule").is_some();
    let ports = object["spec"]["ports"].as_array().map_or(0, Vec::len);
    let mut remove = |parent: &str, keys: &[&str]| {
        if let Some(Value::Object(map)) = object.pointer_mut(parent) {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    remove(
        "",
        if aggregated {
            &["status", "rules"]
        } else {
            &["status"]
        },
    );
    remove("/metadata", &SERVER_METADATA);
    remove("/metadata/annotations", &CONTROLLER_ANNOTATIONS);
    if created && kind == "Service" {
        remove("/spec", &["clusterIP", "clusterIPs", "healthCheckNodePort"]);
        (0..ports).for_each(|index| remove(&format!("/spec/ports/{index}"), &["nodePort"]));
    }
    if created && kind == "PersistentVolumeClaim" {
        remove("/spec", &["volumeName"]);
        remove("/metadata/annotations", &BINDING_ANNOTATIONS);
    }
    if created && kind == "Job" {
        remove("/spec", &["selector"]);
        for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
            remove(
                labels,
                &["controller-uid", "batch.kubernetes.io/controller-uid"],
            );
        }
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|_, value| !is_blank(value));
    }
    object
}

pub struct Difference {
    pub path: String,
    pub planned: Value,
    pub actual: Value,
}

/// The places where the two differ. A `partial` plan may leave out what the server adds.
pub fn differences(planned: &Value, actual: &Value, partial: bool) -> Vec<Difference> {
    let below = |step: String, planned: &Value, actual: &Value| {
        let found = differences(planned, actual, partial).into_iter();
        found.map(move |difference| Difference {
            path: format!("/{step}{}", difference.path),
            ..difference
        })
    };
    match (planned, actual) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let keys: BTreeSet<_> = ours
                .keys()
                .chain(theirs.keys().filter(|_| !partial))
                .collect();
            let step = |key: &str| key.replace('~', "~0").replace('/', "~1");
            keys.into_iter()
                .flat_map(|key| below(step(key), &planned[key], &actual[key]))
                .collect()
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => (0..ours.len())
            .flat_map(|index| below(index.to_string(), &ours[index], &theirs[index]))
            .collect(),
        _ if planned == actual || (partial && is_blank(planned) && is_blank(actual)) => vec![],
        _ => vec![Difference {
            path: String::new(),
            planned: planned.clone(),
            actual: actual.clone(),
        }],
    }
}

/// Whether this is a node port that the Service did not have before, which the server picks at
/// random.
pub fn is_newly_allocated(difference: &Difference, old: Option<&Value>) -> bool {
    let mut old_ports = old
        .and_then(|old| old["spec"]["ports"].as_array())
        .into_iter()
        .flatten();
    difference.path.ends_with("/nodePort")
        && difference.actual.is_number()
        && old_ports.all(|port| port["nodePort"] != difference.actual)
}

/// Whether this is one quantity in two spellings, such as 1000m and 1.
pub fn is_respelled(difference: &Difference) -> bool {
    const UNITS: [(&str, f64); 6] = [
        ("m", 1e-3),
        ("M", 1e6),
        ("G", 1e9),
        ("Mi", 1048576.),
        ("Gi", 1073741824.),
        ("", 1.),
    ];
    let amount = |value: &Value| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), String::from);
        UNITS
            .iter()
            .find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size))
    };
    ["/cpu", "/memory", "/storage", "/sizeLimit"]
        .iter()
        .any(|field| difference.path.ends_with(field))
        && amount(&difference.planned)
            .is_some_and(|planned| Some(planned) == amount(&difference.actual))
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}
