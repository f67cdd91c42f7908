//! What matters about an object, in a few words.

use serde_json::Value;

use super::sentences::MOST_NAMED;
use crate::findings::{Change, ObjectReport};
use crate::k8s::object::{ObjectId, Step, items};
use crate::k8s::workload::Workload;
use crate::util::text::{count, some_of};

/// For an object that comes or goes whole. It is empty where the name says enough.
pub fn of(object: &Value) -> String {
    let (spec, text) = (&object["spec"], |value: &Value| {
        value.as_str().map(String::from)
    });
    let named = |noun: &str, names: Vec<String>| {
        (!names.is_empty()).then(|| format!("{noun} {}", some_of(&names, MOST_NAMED)))
    };
    let parts = match (Workload::of(object), ObjectId::of(object).kind.as_str()) {
        (Some(workload), _) => {
            let claims = workload
                .claim_templates()
                .iter()
                .filter_map(|it| text(&it["metadata"]["name"]));
            vec![
                spec["replicas"]
                    .as_u64()
                    .map(|it| count(it as usize, "replica")),
                text(&spec["schedule"]).map(|it| format!("at {it}")),
                named(
                    "running",
                    workload
                        .containers()
                        .filter_map(|it| text(&it["image"]))
                        .collect(),
                ),
                named("with claims for", claims.collect()),
            ]
        }
        (_, "Service") => vec![
            text(&spec["type"]),
            named(
                "port",
                items(&spec["ports"])
                    .iter()
                    .map(|it| it["port"].to_string())
                    .collect(),
            ),
        ],
        (_, "Ingress") => vec![named(
            "for",
            items(&spec["rules"])
                .iter()
                .filter_map(|it| text(&it["host"]))
                .collect(),
        )],
        (_, "PersistentVolumeClaim") => vec![
            text(&spec["resources"]["requests"]["storage"]),
            text(&spec["storageClassName"]),
        ],
        (_, "ConfigMap" | "Secret") => {
            let maps = ["data", "stringData", "binaryData"]
                .iter()
                .filter_map(|it| object[it].as_object());
            vec![named(
                "holds",
                maps.flat_map(|it| it.keys().cloned()).collect(),
            )]
        }
        (_, "RoleBinding" | "ClusterRoleBinding") => {
            vec![text(&object["roleRef"]["name"]).map(|it| format!("grants {it}"))]
        }
        _ => Vec::new(),
    };
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// How its images change, as `v1 → v2` where only the tag does. Each change is there once.
pub fn new_images(object: &ObjectReport) -> Vec<String> {
    let mut found = Vec::new();
    for change in object
        .changes
        .iter()
        .filter(|it| it.is_write() && it.path.last_field() == Some("image"))
    {
        let [Some(old), Some(new)] =
            [&change.live, &change.after].map(|it| it.as_ref().and_then(Value::as_str))
        else {
            continue;
        };
        let tags = old
            .rsplit_once(':')
            .zip(new.rsplit_once(':'))
            .filter(|((one, _), (other, _))| one == other && !one.contains('@'));
        let text = tags.map_or_else(
            || format!("{old} → {new}"),
            |((_, old), (_, new))| format!("{old} → {new}"),
        );
        found.extend((!found.contains(&text)).then_some(text));
    }
    found
}

/// Why a workload restarts.
pub fn restart_cause(object: &ObjectReport) -> String {
    let images = new_images(object);
    let in_template = object
        .changes
        .iter()
        .filter(|it| it.is_write() && it.path.is_under(&["spec", "template"]));
    let part = |change: &Change| {
        let mut fields = change
            .path
            .steps()
            .iter()
            .skip(3)
            .filter_map(|step| match step {
                Step::Field(name) if !["containers", "initContainers"].contains(&name.as_str()) => {
                    Some(name.clone())
                }
                _ => None,
            });
        let is_checksum = change
            .path
            .last_field()
            .is_some_and(|it| it.contains("checksum"));
        if is_checksum {
            "config".to_owned()
        } else {
            fields.next().unwrap_or("containers".to_owned())
        }
    };
    let mut parts: Vec<_> = in_template.map(part).collect();
    parts.sort();
    parts.dedup();
    match (&images[..], &parts[..]) {
        ([], []) => "is created again".to_owned(),
        ([], _) => format!("for its {}", some_of(&parts, MOST_NAMED)),
        _ => images.join(", "),
    }
}
