//! Pod controllers and their disruption budgets.

use serde_json::{Value, json};

use super::{ApiType, Notes, is_empty, put, take};

/// The `apiVersion`, the kind, a field of the spec, and its default there where apps/v1 has
/// another.
const OLD_DEFAULTS: [(&str, &str, &str, &str); 6] = [
    (
        "extensions/v1beta1",
        "DaemonSet",
        "updateStrategy",
        "OnDelete",
    ),
    ("apps/v1beta1", "StatefulSet", "updateStrategy", "OnDelete"),
    ("apps/v1beta1", "Deployment", "revisionHistoryLimit", "2"),
    (
        "extensions/v1beta1",
        "Deployment",
        "revisionHistoryLimit",
        "unlimited",
    ),
    (
        "extensions/v1beta1",
        "Deployment",
        "progressDeadlineSeconds",
        "none",
    ),
    (
        "extensions/v1beta1",
        "Deployment",
        "strategy",
        "1 surging and 1 unavailable",
    ),
];

pub fn controller(controller: &mut Value, from: &ApiType, notes: &mut Notes) {
    let Some(spec) = controller.get_mut("spec") else {
        return;
    };
    take(spec, "rollbackTo");
    take(spec, "templateGeneration");
    let labels = spec["template"]["metadata"]["labels"].clone();
    if spec["selector"].is_null() && !is_empty(&labels) {
        put(spec, &["selector", "matchLabels"], labels);
        notes.push(
            "The selector is now the pod labels, as it was by default. It is immutable, so the chart must state the \
             live one."
                .to_owned(),
        );
    }
    let changed: Vec<String> = OLD_DEFAULTS
        .iter()
        .filter(|(version, kind, field, _)| {
            *version == from.api_version && *kind == from.kind && spec[field].is_null()
        })
        .map(|(_, _, field, default)| format!("{field} (was {default})"))
        .collect();
    if !changed.is_empty() {
        notes.push(format!(
            "If it is ever created anew, it gets the new defaults for {}.",
            changed.join(", ")
        ));
    }
}

/// An empty selector chose no pods in v1beta1, and chooses all of them in v1.
pub fn disruption_budget(budget: &mut Value, notes: &mut Notes) {
    let Some(selector) = budget
        .pointer_mut("/spec/selector")
        .filter(|selector| selector.is_object())
    else {
        return;
    };
    if is_empty(&selector["matchLabels"]) && is_empty(&selector["matchExpressions"]) {
        let key = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match";
        *selector = json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
        notes.push("Its empty selector chose no pods, and still does. In policy/v1, `{}` would choose all.".to_owned());
    }
}
