//! Moves an object's body from one version's schema to another's.
//!
//! Only what the new version requires is added. An old default is never written out: Helm deletes
//! from the live object whatever the stored manifest has and the next chart lacks, so writing one
//! would change the object at the next upgrade.

mod autoscaling;
mod cluster;
mod crd;
mod network;
#[cfg(test)]
mod tests;
mod workloads;

use serde_json::Value;

use super::ApiType;
use crate::k8s::object::{Path, group_of, version_of};

/// What was chosen where no faithful conversion exists, and what to watch for.
type Notes = Vec<String>;

pub fn convert(object: &mut Value, from: &ApiType, to: &ApiType) -> Notes {
    let mut notes = Notes::new();
    match (
        group_of(&from.api_version),
        from.kind.as_str(),
        version_of(&from.api_version),
        version_of(&to.api_version),
    ) {
        ("extensions" | "networking.k8s.io", "Ingress", "v1beta1", "v1") => {
            network::ingress(object)
        }
        ("discovery.k8s.io", "EndpointSlice", "v1alpha1" | "v1beta1", "v1") => {
            network::endpoint_slice(object, &mut notes)
        }
        ("autoscaling", "HorizontalPodAutoscaler", "v2beta1", "v2beta2" | "v2") => {
            autoscaling::metrics(object)
        }
        ("policy", "PodDisruptionBudget", "v1beta1", "v1") => {
            workloads::disruption_budget(object, &mut notes)
        }
        (
            "extensions" | "apps",
            "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet",
            _,
            "v1",
        ) => {
            workloads::controller(object, from, &mut notes);
        }
        ("apiextensions.k8s.io", "CustomResourceDefinition", "v1beta1", "v1") => {
            crd::definition(object, &mut notes)
        }
        ("admissionregistration.k8s.io", kind, "v1beta1", "v1")
            if kind.ends_with("WebhookConfiguration") =>
        {
            cluster::webhooks(object, &mut notes);
        }
        (
            "flowcontrol.apiserver.k8s.io",
            "PriorityLevelConfiguration",
            _,
            to @ ("v1beta3" | "v1"),
        ) => {
            cluster::priority_level(object, to == "v1");
        }
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding", "v1alpha1", _) => {
            cluster::subjects(object)
        }
        ("certificates.k8s.io", "CertificateSigningRequest", "v1beta1", "v1")
            if object["spec"]["signerName"].is_null() =>
        {
            notes.push(
                "It names no signerName, which v1 needs to create it. None was made up.".to_owned(),
            );
        }
        ("resource.k8s.io", _, "v1alpha3" | "v1beta1", "v1beta2" | "v1") => {
            cluster::devices(object)
        }
        ("storagemigration.k8s.io", "StorageVersionMigration", "v1alpha1", _) => {
            cluster::migration(object)
        }
        ("cert-manager.io", "Certificate", "v1alpha2" | "v1alpha3" | "v1beta1", "v1") => {
            network::certificate(object)
        }
        _ => {}
    }
    object["apiVersion"] = to.api_version.as_str().into();
    object["kind"] = to.kind.as_str().into();
    notes
}

// A stored manifest can hold anything, so these helpers pass over what has the wrong shape.

/// Removes a field. A null one gives `None`, as it means nothing to the server.
fn take(parent: &mut Value, field: &str) -> Option<Value> {
    parent
        .as_object_mut()?
        .remove(field)
        .filter(|value| !value.is_null())
}

/// Sets the field at `path`, making the maps on the way.
fn put(parent: &mut Value, path: &[&str], value: Value) {
    Path::of_fields(path).set(parent, value);
}

fn shift(parent: &mut Value, field: &str, path: &[&str]) {
    if let Some(value) = take(parent, field) {
        put(parent, path, value);
    }
}

/// The maps in the list at `pointer`.
fn each<'a>(parent: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter(|item| item.is_object())
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
