//! CustomResourceDefinitions, from v1beta1.

use serde_json::{Value, json};

use super::{Notes, each, is_empty, put, shift, take};
use crate::k8s::object::annotation;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const APPROVAL: &str = "api-approved.kubernetes.io";

pub fn definition(definition: &mut Value, notes: &mut Notes) {
    approve(definition, notes);
    let Some(spec) = definition.get_mut("spec").filter(|spec| spec.is_object()) else {
        return;
    };
    if is_empty(&spec["scope"]) {
        spec["scope"] = "Namespaced".into();
    }
    if let Some(name) = take(spec, "version").filter(|_| is_empty(&spec["versions"])) {
        spec["versions"] = json!([{"name": name, "served": true, "storage": true}]);
    }
    let keeps_unknown = take(spec, "preserveUnknownFields") != Some(false.into());
    let shared = [
        ("validation", "schema"),
        ("subresources", "subresources"),
        (COLUMNS, COLUMNS),
    ]
    .map(|(old, new)| (new, take(spec, old)));
    let mut has_typed_alternatives = false;
    for version in each(spec, "/versions") {
        for (field, value) in &shared {
            if let Some(value) = value.as_ref().filter(|_| version[field].is_null()) {
                version[field] = value.clone();
            }
        }
        for flag in ["served", "storage"] {
            version[flag] = (version[flag] == true).into();
        }
        each(version, "/additionalPrinterColumns")
            .for_each(|column| shift(column, "JSONPath", &["jsonPath"]));
        put(
            version,
            &["schema", "openAPIV3Schema", "type"],
            "object".into(),
        );
        if let Some(root) = version
            .pointer_mut("/schema/openAPIV3Schema")
            .filter(|_| keeps_unknown)
        {
            has_typed_alternatives |= make_structural(root, true);
        }
    }
    if let Some(conversion) = spec.get_mut("conversion") {
        conversion_webhook(conversion);
    }
    if keeps_unknown {
        notes.push(
            "v1 prunes unknown fields, so every object in the schema is marked to keep them."
                .to_owned(),
        );
    }
    if has_typed_alternatives {
        notes.push(
            "Its schema declares fields inside allOf, anyOf, oneOf or not, which v1 may refuse on a rollback. That \
             part was left as it is."
                .to_owned(),
        );
    }
}

const COLUMNS: &str = "additionalPrinterColumns";

/// v1 wants a word on approval for a group in Kubernetes' own domains.
fn approve(definition: &mut Value, notes: &mut Notes) {
    let group = format!(
        ".{}",
        definition["spec"]["group"].as_str().unwrap_or_default()
    );
    if (group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io"))
        && annotation(definition, APPROVAL).is_none()
    {
        put(
            definition,
            &["metadata", "annotations", APPROVAL],
            "unapproved, converted from v1beta1".into(),
        );
        notes.push(format!(
            "v1 requires {APPROVAL} for this group, so it now says unapproved."
        ));
    }
}

fn conversion_webhook(conversion: &mut Value) {
    let versions =
        take(conversion, "conversionReviewVersions").filter(|versions| !is_empty(versions));
    if let Some(client) = take(conversion, "webhookClientConfig") {
        let versions = versions.unwrap_or_else(|| json!(["v1beta1"]));
        conversion["webhook"] =
            json!({"clientConfig": client, "conversionReviewVersions": versions});
    }
}

/// Gives every node a type and keeps it from pruning; marking the root alone would still prune its
/// children. Returns whether an alternative declares what only the structural part of a schema may.
fn make_structural(schema: &mut Value, is_root: bool) -> bool {
    if !schema.is_object() {
        return false;
    }
    if is_empty(&schema["type"]) {
        if schema
            .get("properties")
            .or(schema.get("additionalProperties"))
            .is_some()
        {
            schema["type"] = "object".into();
        } else if schema.get("items").is_some() {
            schema["type"] = "array".into();
        } else if schema["anyOf"] == json!([{"type": "integer"}, {"type": "string"}]) {
            schema[INT_OR_STRING] = true.into();
        }
    }
    let is_int_or_string = schema[INT_OR_STRING] == true;
    match schema["type"].as_str() {
        Some("array") if schema["items"].is_null() => schema["items"] = json!({}),
        // A node that keeps unknown fields may go without a type, which is how v1 says "anything".
        Some("object" | "") | None if !is_int_or_string => schema[PRESERVE] = true.into(),
        _ => {}
    }
    let alternatives = ["allOf", "anyOf", "oneOf"]
        .iter()
        .filter_map(|field| schema[field].as_array())
        .flatten();
    let mut is_doubtful = !is_int_or_string
        && alternatives
            .chain(schema.get("not"))
            .any(|other| other.get("type").or(other.get("properties")).is_some());
    for (name, property) in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if is_root && name == "metadata" {
            // Kubernetes owns this part, and allows no marks on it.
            put(property, &["type"], "object".into());
        } else {
            is_doubtful |= make_structural(property, false);
        }
    }
    for field in ["items", "additionalProperties"] {
        is_doubtful |= schema
            .get_mut(field)
            .is_some_and(|child| make_structural(child, false));
    }
    is_doubtful
}
