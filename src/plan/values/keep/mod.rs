//! Finds the values that make a chart render a live edit.
//!
//! [`marks`] puts a mark into each value that could be behind the field. The planner renders the
//! chart with those, and [`solve`] reads from where they land what the values have to be. Each such
//! proposal is then tried in a render of its own.

pub mod marks;
pub mod solve;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use super::{at, leaves};
use crate::k8s::object::{ObjectId, Path, Shape, compare, normalize, secret};

/// A drifted field. The two objects come from [`readable`].
pub struct Edit {
    pub id: ObjectId,
    pub path: Path,
    pub live: Value,
    /// What the chart makes of the release's values.
    pub rendered: Value,
}

/// One change to the values.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub keys: Vec<String>,
    pub operation: Operation,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Operation {
    Set(Value),
    /// In a list, the second takes the place of the first. Either may be absent.
    Item(Option<Value>, Option<Value>),
    Lines(String, String),
}

/// Assignments that may reproduce one edit.
pub type Proposal = Vec<Assignment>;

/// An object that can be searched for marks: normalized, and with a Secret's values decoded.
pub fn readable(object: &Value) -> Value {
    let mut object = normalize(object);
    if let (true, Some(Value::Object(data))) = (secret::is_secret(&object), object.get_mut("data"))
    {
        for value in data.values_mut() {
            *value = value
                .as_str()
                .and_then(secret::decode)
                .map_or(value.clone(), Value::from);
        }
    }
    object
}

impl Edit {
    fn wanted(&self) -> Option<&Value> {
        self.path.find(&self.live)
    }

    /// Whether this render of its object still has the container, or the like, that the field is in.
    pub fn has_its_place_in(&self, object: &Value) -> bool {
        let mut place = self.path.parent();
        while !place.steps().is_empty()
            && !matches!(
                place.parent().last_field(),
                Some("containers" | "initContainers")
            )
        {
            place = place.parent();
        }
        place.find(object).is_some() || place.find(&self.rendered).is_none()
    }

    /// Whether this render of its object has the live value. A chart decides where in a list an
    /// extra item goes, so the order does not count.
    pub fn is_rendered_in(&self, object: &Value) -> bool {
        let shape = Shape::of(&self.id).at(&self.path);
        match (self.path.find(object), self.wanted()) {
            (Some(Value::Array(got)), Some(Value::Array(wanted)))
                if got.len() == wanted.len() && wanted.iter().all(|it| got.contains(it)) =>
            {
                true
            }
            (Some(got), Some(wanted)) => compare::by_meaning(shape, got, wanted).is_empty(),
            (got, wanted) => got.or(wanted).is_none_or(|it| {
                it.is_null() || (it.is_array() || it.is_object()) && compare::is_void(shape, it)
            }),
        }
    }
}

/// What has to be added to the `effective` values for these assignments to hold.
pub fn overlay<'a>(
    effective: &Value,
    assignments: impl IntoIterator<Item = &'a Assignment>,
) -> Value {
    let mut overlay = json!({});
    for Assignment { keys, operation } in assignments {
        let current = at(&overlay, keys)
            .or(at(effective, keys))
            .unwrap_or(&Value::Null);
        let value = match operation {
            Operation::Set(value) => value.clone(),
            Operation::Lines(old, new) => current
                .as_str()
                .unwrap_or_default()
                .replacen(old, new, 1)
                .into(),
            Operation::Item(old, new) => {
                let mut items = current.as_array().cloned().unwrap_or_default();
                let place = items
                    .iter()
                    .position(|it| Some(it) == old.as_ref() || Some(it) == new.as_ref());
                items.splice(
                    place.map_or(items.len()..items.len(), |at| at..at + 1),
                    new.clone(),
                );
                items.into()
            }
        };
        overlay = merged(&overlay, &nested(keys, value));
    }
    overlay
}

pub fn nested(keys: &[String], value: Value) -> Value {
    keys.iter()
        .rev()
        .fold(value, |inner, key| json!({key: inner}))
}

/// As Helm merges two values files: a null stays, to delete the chart's default later. See
/// `mergeMaps` in Helm's `pkg/cli/values/options.go`.
pub fn merged(base: &Value, over: &Value) -> Value {
    let (Value::Object(base), Value::Object(over)) = (base, over) else {
        return over.clone();
    };
    let mut all = base.clone();
    all.extend(over.iter().map(|(key, value)| {
        (
            key.clone(),
            merged(base.get(key).unwrap_or(&Value::Null), value),
        )
    }));
    all.into()
}

/// The keys that an overlay sets, as `--set` takes them.
pub fn keys_of(overlay: &Value) -> Vec<String> {
    leaves(overlay)
        .keys()
        .map(|keys| super::spelt(keys))
        .collect()
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
