//! Values that the server fills in.
//!
//! `managedFields` credits a default to whoever's write caused it, so a person's name on a field does not prove
//! that they typed it.

use serde_json::Value;

use crate::object::{Shape, compare};

/// Field names, and their defaults as JSON.
const DEFAULTS: [(&str, &[&str]); 36] = [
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
    ("type", &["\"Opaque\"", "\"ClusterIP\"", "\"RollingUpdate\""]),
    ("volumeMode", &["\"Filesystem\""]),
];

/// Whether the field `name` would have this value had nobody stated it.
pub fn is_default(shape: Shape<'_>, name: &str, value: &Value) -> bool {
    match value {
        _ if shape.default_value() == Some(value) => true,
        _ if shape.is_map_entry() || !shape.is_builtin() => false,
        Value::Object(fields) => {
            fields.iter().all(|(name, value)| is_default(shape.field_or_unknown(name), name, value))
        }
        _ if compare::is_void(shape, value) => true,
        _ => DEFAULTS.iter().any(|(field, values)| *field == name && values.contains(&value.to_string().as_str())),
    }
}
