//! The well-known immutable fields, for when the server cannot be asked.
//!
//! See the callers of `ValidateImmutableField` in Kubernetes'
//! `pkg/apis/*/validation/validation.go`.

use serde_json::Value;

use crate::findings::BlockerReason;
use crate::k8s::object::{ObjectId, Path};
use crate::plan::Problem;

/// Group, kind, and the fields that never change.
const FIXED: [(&str, &str, &[&str]); 12] = [
    ("apps", "Deployment", &["/spec/selector"]),
    ("apps", "DaemonSet", &["/spec/selector"]),
    ("apps", "ReplicaSet", &["/spec/selector"]),
    (
        "apps",
        "StatefulSet",
        &[
            "/spec/selector",
            "/spec/serviceName",
            "/spec/volumeClaimTemplates",
            "/spec/podManagementPolicy",
        ],
    ),
    (
        "batch",
        "Job",
        &[
            "/spec/selector",
            "/spec/template/spec/containers",
            "/spec/template/spec/volumes",
            "/spec/completionMode",
        ],
    ),
    ("", "Secret", &["/type"]),
    (
        "",
        "PersistentVolumeClaim",
        &[
            "/spec/accessModes",
            "/spec/storageClassName",
            "/spec/volumeName",
            "/spec/volumeMode",
            "/spec/selector",
        ],
    ),
    ("rbac.authorization.k8s.io", "RoleBinding", &["/roleRef"]),
    (
        "rbac.authorization.k8s.io",
        "ClusterRoleBinding",
        &["/roleRef"],
    ),
    (
        "storage.k8s.io",
        "StorageClass",
        &[
            "/provisioner",
            "/parameters",
            "/reclaimPolicy",
            "/volumeBindingMode",
        ],
    ),
    ("scheduling.k8s.io", "PriorityClass", &["/value"]),
    ("networking.k8s.io", "IngressClass", &["/spec/controller"]),
];

/// The problems with changing `live` into `after`, which differ at `changed`.
pub fn problems<'a>(
    id: &ObjectId,
    live: &Value,
    after: &Value,
    changed: impl Iterator<Item = &'a Path>,
) -> Vec<Problem> {
    let listed = FIXED
        .iter()
        .find(|(group, kind, _)| id.is(group, kind))
        .map_or(&[][..], |(.., fields)| fields);
    let is_sealed = id.group().is_empty() && live["immutable"] == true;
    let has_address = |service: &Value| {
        service["spec"]["clusterIP"]
            .as_str()
            .is_some_and(|address| !address.is_empty())
    };
    let also: &[&str] = match id.kind.as_str() {
        "ConfigMap" | "Secret" if is_sealed => &["/data", "/binaryData", "/immutable"],
        "Service" if id.group().is_empty() && has_address(live) && has_address(after) => {
            &["/spec/clusterIP"]
        }
        _ => &[],
    };
    // A claim's unset class or volume may still be set, once.
    let is_first_setting =
        |path: &Path| id.kind == "PersistentVolumeClaim" && path.find(live).is_none();
    let is_fixed = |path: &&Path| {
        listed
            .iter()
            .chain(also)
            .any(|field| format!("{}/", path.pointer()).starts_with(&format!("{field}/")))
    };
    let fixed = changed
        .filter(is_fixed)
        .filter(|path| !is_first_setting(path));
    fixed
        .map(|path| {
            Problem::new(
                BlockerReason::Immutable,
                format!("{path}: field is immutable"),
            )
        })
        .collect()
}
