//! Values that the server fills in.
//!
//! `managedFields` credits a default to whoever's write caused it, so a person's name on a field
//! does not prove that they typed it.

use serde_json::Value;

use super::{Path, Shape, compare};

/// Field names, and their defaults as JSON.
const DEFAULTS: &[(&str, &[&str])] = &[
    ("allocateLoadBalancerNodePorts", &["true"]),
    ("apiGroup", &["\"rbac.authorization.k8s.io\""]),
    ("apiVersion", &["\"v1\""]),
    ("backoffLimit", &["6"]),
    ("completionMode", &["\"NonIndexed\""]),
    ("concurrencyPolicy", &["\"Allow\""]),
    ("defaultMode", &["420"]),
    ("divisor", &["\"0\""]),
    ("dnsPolicy", &["\"ClusterFirst\""]),
    ("externalTrafficPolicy", &["\"Cluster\""]),
    ("failedJobsHistoryLimit", &["1"]),
    ("failureThreshold", &["3"]),
    ("imagePullPolicy", &["\"IfNotPresent\""]),
    ("internalTrafficPolicy", &["\"Cluster\""]),
    ("ipFamilyPolicy", &["\"SingleStack\""]),
    ("kind", &["\"PersistentVolumeClaim\""]),
    ("maxSurge", &["\"25%\""]),
    ("maxUnavailable", &["\"25%\""]),
    ("periodSeconds", &["10"]),
    ("podManagementPolicy", &["\"OrderedReady\""]),
    ("progressDeadlineSeconds", &["600"]),
    ("protocol", &["\"TCP\""]),
    ("restartPolicy", &["\"Always\""]),
    ("revisionHistoryLimit", &["10"]),
    ("schedulerName", &["\"default-scheduler\""]),
    ("scheme", &["\"HTTP\""]),
    ("scope", &["\"*\""]),
    ("sessionAffinity", &["\"None\""]),
    ("successThreshold", &["1"]),
    ("successfulJobsHistoryLimit", &["3"]),
    ("terminationGracePeriodSeconds", &["30"]),
    ("terminationMessagePath", &["\"/dev/termination-log\""]),
    ("terminationMessagePolicy", &["\"File\""]),
    ("timeoutSeconds", &["1"]),
    (
        "type",
        &["\"Opaque\"", "\"ClusterIP\"", "\"RollingUpdate\""],
    ),
    ("volumeMode", &["\"Filesystem\""]),
    ("whenDeleted", &["\"Retain\""]),
    ("whenScaled", &["\"Retain\""]),
];

/// Whether the field `name` would have this value had nobody stated it.
pub fn is_default(shape: Shape<'_>, name: &str, value: &Value) -> bool {
    match value {
        _ if shape.default_value() == Some(value) => true,
        _ if shape.is_map_entry() || !shape.is_builtin() => false,
        Value::Object(fields) => fields
            .iter()
            .all(|(name, value)| is_default(shape.field_or_unknown(name), name, value)),
        _ if compare::is_void(shape, value) => true,
        _ => DEFAULTS
            .iter()
            .any(|(field, values)| *field == name && values.contains(&value.to_string().as_str())),
    }
}

/// Like [`is_default`], for the value at `path` in `object`, with the defaults that depend on other
/// fields.
pub fn may_be_default(shape: Shape<'_>, path: &Path, object: &Value) -> bool {
    let (Some(name), Some(value), Some(parent)) = (
        path.last_field(),
        path.find(object),
        path.parent().find(object),
    ) else {
        return false;
    };
    match name {
        "replicas" | "minReplicas" | "completions" | "parallelism" => *value == 1,
        "targetPort" => *value == parent["port"],
        "imagePullPolicy" => parent["image"]
            .as_str()
            .is_some_and(|image| value == pull_policy(image)),
        _ => is_default(shape, name, value),
    }
}

pub fn pull_policy(image: &str) -> &'static str {
    let name = image.rsplit('/').next().unwrap_or(image);
    let (tagged, has_digest) = name
        .split_once('@')
        .map_or((name, false), |(tagged, _)| (tagged, true));
    let is_latest = tagged
        .split_once(':')
        .map_or(!has_digest, |(_, tag)| tag == "latest");
    if is_latest { "Always" } else { "IfNotPresent" }
}
