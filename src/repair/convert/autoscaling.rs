//! HorizontalPodAutoscalers, from v2beta1.

use serde_json::Value;

use super::{each, put, shift, take};

/// The old field, the new one under `target`, and the target's type. Where two are set, the later
/// decides the type.
const TARGETS: [(&str, &str, &str); 4] = [
    ("targetAverageValue", "averageValue", "AverageValue"),
    ("targetValue", "value", "Value"),
    ("averageValue", "averageValue", "AverageValue"),
    (
        "targetAverageUtilization",
        "averageUtilization",
        "Utilization",
    ),
];

pub fn metrics(autoscaler: &mut Value) {
    for metric in each(autoscaler, "/spec/metrics") {
        if let Some(source) = metric
            .get_mut("object")
            .filter(|source| source["target"].get("kind").is_some())
        {
            shift(source, "target", &["describedObject"]);
        }
        for kind in [
            "resource",
            "containerResource",
            "pods",
            "object",
            "external",
        ] {
            let Some(source) = metric.get_mut(kind) else {
                continue;
            };
            shift(source, "metricName", &["metric", "name"]);
            shift(source, "selector", &["metric", "selector"]);
            shift(source, "metricSelector", &["metric", "selector"]);
            for (old, new, target_type) in TARGETS {
                if let Some(value) = take(source, old) {
                    put(source, &["target", new], value);
                    put(source, &["target", "type"], target_type.into());
                }
            }
        }
    }
}
