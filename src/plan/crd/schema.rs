//! What the objects of a CRD can lose when its schema changes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::served;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Unserved(String),
    /// The field's place, with `*` for any item or key.
    Removed(Vec<String>),
    Retyped(Vec<String>),
    Required(Vec<String>),
}

/// What the objects of `live` can lose when it becomes `new`.
pub fn losses(live: &Value, new: &Value) -> BTreeSet<Loss> {
    let mut losses = BTreeSet::new();
    // A CRD that Helm leaves alone is its own successor, and too large to compare with itself.
    for old in served(live).filter(|_| !std::ptr::eq(live, new)) {
        match served(new).find(|version| version["name"] == old["name"]) {
            None => {
                losses.insert(Loss::Unserved(
                    old["name"].as_str().unwrap_or_default().to_owned(),
                ));
            }
            Some(new) => losses.extend(losses_between(old, new)),
        }
    }
    losses
}

/// What an object of one version can lose when it is only relabelled as another.
pub fn losses_between(old: &Value, new: &Value) -> BTreeSet<Loss> {
    let mut losses = BTreeSet::new();
    compare_schemas(
        &old["schema"]["openAPIV3Schema"],
        &new["schema"]["openAPIV3Schema"],
        &[],
        &mut losses,
    );
    losses
}

fn compare_schemas(old: &Value, new: &Value, place: &[String], losses: &mut BTreeSet<Loss>) {
    if old == new {
        return;
    }
    let at = |name: &str| [place, &[name.to_owned()]].concat();
    let is_widened = old["type"] == "integer" && new["type"] == "number" || new["type"].is_null();
    if old["type"] != new["type"] && !is_widened {
        losses.insert(Loss::Retyped(place.to_vec()));
        return;
    }
    let is_open = |schema: &Value| {
        schema["x-kubernetes-preserve-unknown-fields"] == true
            || !schema["additionalProperties"].is_null()
    };
    for (name, schema) in old["properties"].as_object().into_iter().flatten() {
        let is_implied =
            place.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str());
        match new["properties"].get(name) {
            Some(successor) => compare_schemas(schema, successor, &at(name), losses),
            None if is_open(new) || is_implied => {}
            None => {
                losses.insert(Loss::Removed(at(name)));
            }
        }
    }
    if is_open(old) && !is_open(new) {
        losses.insert(Loss::Removed(at("*")));
    }
    for inner in ["items", "additionalProperties"]
        .into_iter()
        .filter(|inner| old[inner].is_object() && new[inner].is_object())
    {
        compare_schemas(&old[inner], &new[inner], &at("*"), losses);
    }
    let was_required = |name: &Value| {
        old["required"]
            .as_array()
            .is_some_and(|names| names.contains(name))
    };
    let required = new["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|name| !was_required(name))
        .filter_map(Value::as_str);
    losses.extend(
        required
            .filter(|name| new["properties"][name].get("default").is_none())
            .map(|name| Loss::Required(at(name))),
    );
}

impl Loss {
    pub fn affects(&self, object: &Value) -> bool {
        match self {
            Self::Unserved(_) => true,
            Self::Removed(place) | Self::Retyped(place) => !values_at(object, place).is_empty(),
            Self::Required(place) => place.split_last().is_some_and(|(name, parent)| {
                values_at(object, parent)
                    .iter()
                    .any(|parent| parent.get(name).is_none())
            }),
        }
    }
}

impl std::fmt::Display for Loss {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unserved(version) => write!(formatter, "stops serving {version}"),
            Self::Removed(place) => write!(formatter, "removes {}", place.join(".")),
            Self::Retyped(place) => write!(formatter, "changes the type of {}", place.join(".")),
            Self::Required(place) => write!(formatter, "requires {}", place.join(".")),
        }
    }
}

fn values_at<'a>(object: &'a Value, place: &[String]) -> Vec<&'a Value> {
    place.iter().fold(vec![object], |values, name| {
        let children = |value: &'a Value| match value {
            Value::Array(items) if name == "*" => items.iter().collect(),
            Value::Object(fields) if name == "*" => fields.values().collect(),
            _ => value.get(name).into_iter().collect::<Vec<_>>(),
        };
        values.into_iter().flat_map(children).collect()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(spec: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({"spec": {"scope": "Namespaced", "versions": [{"name": "v1", "served": true, "schema": schema}]}})
    }

    #[test]
    fn each_kind_of_loss_is_found_and_counted() {
        let ports = |port| json!({"type": "array", "items": {"type": "object", "properties": {"port": {"type": port}}}});
        let old = crd(
            json!({"type": "object", "properties": {"gone": {"type": "string"}, "ports": ports("string")}}),
        );
        let new = crd(
            json!({"type": "object", "required": ["size"], "properties": {"size": {}, "ports": ports("integer")}}),
        );
        let object = json!({"spec": {"ports": [{"port": "80"}]}});
        let found: Vec<_> = losses(&old, &new)
            .iter()
            .map(|loss| (loss.to_string(), loss.affects(&object)))
            .collect();
        let expected = [
            ("removes spec.gone", false),
            ("changes the type of spec.ports.*.port", true),
            ("requires spec.size", true),
        ];
        assert_eq!(
            found,
            expected.map(|(text, affects)| (text.to_owned(), affects))
        );
    }

    #[test]
    fn adding_or_widening_a_field_loses_nothing() {
        let old = crd(json!({"type": "object", "properties": {"size": {"type": "integer"}}}));
        let new = crd(
            json!({"type": "object", "properties": {"size": {"type": "number"}, "extra": {"type": "string"}}}),
        );
        assert!(losses(&old, &new).is_empty());
    }
}
