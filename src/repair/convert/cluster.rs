//! Webhooks, flow control, role bindings and device claims.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Notes, each, is_empty, put, shift, take};
use crate::k8s::object::annotation;

const WEBHOOK_DEFAULTS: [(&str, &str); 3] = [
    ("failurePolicy", "Fail, not Ignore"),
    ("matchPolicy", "Equivalent, not Exact"),
    ("timeoutSeconds", "10, not 30"),
];

pub fn webhooks(configuration: &mut Value, notes: &mut Notes) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    let mut unstated = [false; WEBHOOK_DEFAULTS.len()];
    for webhook in each(configuration, "/webhooks") {
        let name = webhook["name"].as_str().unwrap_or_default().to_owned();
        let number = *uses
            .entry(name.clone())
            .and_modify(|uses| *uses += 1)
            .or_insert(1);
        if number > 1 {
            webhook["name"] = format!("{number}.{name}").into();
            notes.push(format!(
                "Names must be unique in v1, so a repeat of {name} is now {number}.{name}."
            ));
        }
        if is_empty(&webhook["admissionReviewVersions"]) {
            webhook["admissionReviewVersions"] = json!(["v1beta1"]);
        }
        if !matches!(
            webhook["sideEffects"].as_str(),
            Some("None" | "NoneOnDryRun")
        ) {
            webhook["sideEffects"] = "NoneOnDryRun".into();
            notes.push(format!(
                "v1 has no sideEffects Unknown or Some, so {name} now says NoneOnDryRun. Check that it honours dry runs."
            ));
        }
        for (unstated, (field, _)) in unstated.iter_mut().zip(WEBHOOK_DEFAULTS) {
            *unstated |= webhook[field].is_null();
        }
    }
    let defaults = WEBHOOK_DEFAULTS
        .iter()
        .zip(unstated)
        .filter(|(_, unstated)| *unstated);
    let defaults: Vec<String> = defaults
        .map(|((field, change), _)| format!("{field} {change}"))
        .collect();
    if !defaults.is_empty() {
        notes.push(format!(
            "If it is ever created anew, it gets the new defaults: {}.",
            defaults.join("; ")
        ));
    }
}

pub fn priority_level(level: &mut Value, is_to_v1: bool) {
    let means_zero = annotation(
        level,
        "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares",
    )
    .is_some();
    let Some(limited) = level.pointer_mut("/spec/limited") else {
        return;
    };
    shift(
        limited,
        "assuredConcurrencyShares",
        &["nominalConcurrencyShares"],
    );
    // The betas read 0 as the default, 30. v1 takes it at its word.
    if is_to_v1 && !means_zero && limited["nominalConcurrencyShares"] == 0 {
        limited["nominalConcurrencyShares"] = 30.into();
    }
}

/// A v1alpha1 subject had an `apiVersion`; the `apiGroup` that replaces it follows from the kind.
pub fn subjects(binding: &mut Value) {
    for subject in each(binding, "/subjects") {
        take(subject, "apiVersion");
    }
}

pub fn devices(object: &mut Value) {
    for pointer in ["/spec/devices/requests", "/spec/spec/devices/requests"] {
        for request in each(object, pointer).filter(|request| request["firstAvailable"].is_null()) {
            for field in [
                "deviceClassName",
                "selectors",
                "allocationMode",
                "count",
                "adminAccess",
                "tolerations",
                "capacity",
            ] {
                shift(request, field, &["exactly", field]);
            }
        }
    }
    for device in each(object, "/spec/devices") {
        if let Some(Value::Object(basic)) = take(device, "basic") {
            basic
                .into_iter()
                .for_each(|(field, value)| put(device, &[&field], value));
        }
    }
}

/// From the beta on, a migration names a resource without its version.
pub fn migration(migration: &mut Value) {
    let Some(spec) = migration.get_mut("spec") else {
        return;
    };
    take(spec, "continueToken");
    if let Some(resource) = spec.get_mut("resource") {
        take(resource, "version");
    }
}
