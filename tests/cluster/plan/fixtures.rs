//! Small manifests. Each takes the fields that matter as YAML flow entries, and is named `NAME`
//! until [`named`].

use serde_json::{Value, json};

use crate::support::{Id, Sandbox, wait_until};

pub const WIDGETS: &str = "tests.example.com/v1";
pub const CONTAINER: &str = "/spec/template/spec/containers/0";

pub fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn named(name: &str, manifest: &str) -> String {
    manifest.replace("NAME", name)
}

/// One manifest of several named documents.
pub fn documents(parts: &[(&str, String)]) -> String {
    parts
        .iter()
        .map(|(name, manifest)| format!("---\n{}\n", named(name, manifest)))
        .collect()
}

pub fn object(api_version: &str, kind: &str, rest: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: NAME}}\n{rest}\n")
}

/// Adds entries to a manifest's metadata.
pub fn with_metadata(entries: &str, manifest: &str) -> String {
    manifest.replacen(
        "metadata: {name: NAME",
        &format!("metadata: {{name: NAME, {entries}"),
        1,
    )
}

/// Makes a manifest a hook for these events. Without a delete policy, Helm's default applies.
pub fn as_hook(events: &str, delete_policy: &str, manifest: &str) -> String {
    let policy = if delete_policy.is_empty() {
        String::new()
    } else {
        format!(", helm.sh/hook-delete-policy: '{delete_policy}'")
    };
    with_metadata(
        &format!("annotations: {{helm.sh/hook: '{events}'{policy}}}"),
        manifest,
    )
}

pub fn config_map(data: &str) -> String {
    object("v1", "ConfigMap", &format!("data: {{{data}}}"))
}

pub fn secret(rest: &str) -> String {
    object("v1", "Secret", rest)
}

pub fn service(spec: &str) -> String {
    object("v1", "Service", &format!("spec: {{{spec}}}"))
}

pub fn widget(spec: &str) -> String {
    object(WIDGETS, "Widget", &format!("spec: {{{spec}}}"))
}

pub fn claim() -> String {
    object(
        "v1",
        "PersistentVolumeClaim",
        "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
    )
}

/// Suspended, so that it makes no pod and never ends.
pub fn job(image: &str) -> String {
    let pod = format!("{{restartPolicy: Never, containers: [{{name: main, image: '{image}'}}]}}");
    object(
        "batch/v1",
        "Job",
        &format!("spec: {{suspend: true, template: {{spec: {pod}}}}}"),
    )
}

/// A Job whose pod runs, and is not tried again. The image's name decides how it ends.
pub fn running_job(image: &str) -> String {
    job(image).replace("suspend: true", "backoffLimit: 0")
}

pub fn workload(kind: &str, spec: &str, pod: &str, container: &str) -> String {
    let entries = |parts: &[&str]| {
        parts
            .iter()
            .copied()
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let image = if container.contains("image:") {
        ""
    } else {
        "image: 'shop/web:1'"
    };
    let pod = entries(&[
        &format!(
            "containers: [{{{}}}]",
            entries(&["name: web", image, container])
        ),
        pod,
    ]);
    let template = format!("template: {{metadata: {{labels: {{app: NAME}}}}, spec: {{{pod}}}}}");
    object(
        "apps/v1",
        kind,
        &format!(
            "spec: {{{}}}",
            entries(&["selector: {matchLabels: {app: NAME}}", &template, spec])
        ),
    )
}

/// Paused, so that the controller makes no pods to slow the other tests.
pub fn deployment(spec: &str, pod: &str, container: &str) -> String {
    workload(
        "Deployment",
        format!("paused: true, {spec}").trim_end_matches(", "),
        pod,
        container,
    )
}

pub fn container(fields: &str) -> String {
    deployment("", "", fields)
}

pub fn stateful_set(storage: &str, container: &str) -> String {
    let claim = format!(
        "{{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {storage}}}}}}}"
    );
    let spec = format!(
        "replicas: 0, serviceName: db, volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {claim}}}]"
    );
    workload("StatefulSet", &spec, "", container)
}

/// A CRD of versions v1 and v2 whose spec takes any field, and has a keyed list, `parts`, with a
/// default.
pub fn definition(group: &str, kind: &str) -> Value {
    let part = json!({"type": "object", "required": ["name"], "properties":
        {"name": {"type": "string"}, "size": {"type": "integer"}, "finish": {"type": "string", "default": "matte"}}});
    let parts = json!({"type": "array", "items": part, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"parts": parts}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let versions = ["v1", "v2"].map(
        |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}),
    );
    let plural = format!("{}s", kind.to_lowercase());
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}})
}

/// Makes sure that the cluster serves Widgets, in two groups.
pub fn serve_widgets(sandbox: &Sandbox) {
    for group in ["tests.example.com", "moved.example.com"] {
        sandbox
            .api
            .await_definition(&sandbox.api.apply("test-setup", definition(group, "Widget")));
    }
}

/// Waits until an object's controller is done with its last change, which takes a StatefulSet's
/// pods to be Ready. A status write in the middle of `--force` fails it.
pub fn settle(sandbox: &Sandbox, id: &Id) {
    let settled = |object: Value| {
        let (spec, status) = (&object["spec"], &object["status"]);
        let is_observed = status["observedGeneration"] == object["metadata"]["generation"];
        let has = |condition: &str| {
            status["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|it| it["type"] == condition)
        };
        let count = |field: &str| status[field].as_u64().unwrap_or(0);
        match id.kind.as_str() {
            "Job" => ["Suspended", "Complete", "Failed"].into_iter().any(has),
            "Service" => {
                spec["type"] != "LoadBalancer" || status["loadBalancer"]["ingress"].is_array()
            }
            "StatefulSet" => {
                let counts = [
                    "replicas",
                    "availableReplicas",
                    "updatedReplicas",
                    "currentReplicas",
                ]
                .map(count);
                is_observed && counts.iter().all(|count| spec["replicas"] == *count)
            }
            _ => is_observed,
        }
    };
    if matches!(
        id.kind.as_str(),
        "Deployment" | "StatefulSet" | "Job" | "Service"
    ) {
        wait_until(&format!("{id} to settle"), || {
            sandbox.api.find(id).is_none_or(settled)
        });
    }
}
