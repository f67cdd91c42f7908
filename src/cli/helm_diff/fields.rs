//! The field changes of helm-diff's `structured` output.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldChange<'a> {
    /// Where the field's parent is, as in `spec.containers[0]`.
    #[serde(skip_serializing_if = "String::is_empty")]
    path: String,
    field: String,
    change: &'static str,
    #[serde(skip_serializing_if = "Value::is_null")]
    old_value: &'a Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    new_value: &'a Value,
}

pub fn changes<'a>(old: &'a Value, new: &'a Value) -> Vec<FieldChange<'a>> {
    let mut changes = Vec::new();
    walk(&Place::default(), old, new, &mut changes);
    changes
}

#[derive(Default)]
struct Place {
    parent: String,
    field: String,
    is_item: bool,
}

impl Place {
    fn child(&self, field: String, is_item: bool) -> Self {
        let parent = match self {
            Self { is_item: true, .. } => format!("{}[{}]", self.parent, self.field),
            _ if self.parent.is_empty() => self.field.clone(),
            _ => format!("{}.{}", self.parent, self.field),
        };
        Self {
            parent,
            field,
            is_item,
        }
    }
}

/// As in helm-diff, an added map is listed leaf by leaf, while a removed one and an added list item
/// are one change.
fn walk<'a>(place: &Place, old: &'a Value, new: &'a Value, changes: &mut Vec<FieldChange<'a>>) {
    let opens_addition = old.is_null() && !place.is_item;
    match (old, new) {
        _ if old == new => {}
        (_, Value::Object(fields)) if old.is_object() || (opens_addition && !fields.is_empty()) => {
            let keys: BTreeSet<_> = fields
                .keys()
                .chain(old.as_object().into_iter().flat_map(|it| it.keys()))
                .collect();
            keys.into_iter().for_each(|key| {
                walk(
                    &place.child(key.clone(), false),
                    &old[key],
                    &new[key],
                    changes,
                )
            });
        }
        (_, Value::Array(items)) if old.is_array() || (opens_addition && !items.is_empty()) => {
            for index in 0..items.len().max(old.as_array().map_or(0, Vec::len)) {
                walk(
                    &place.child(index.to_string(), true),
                    &old[index],
                    &new[index],
                    changes,
                );
            }
        }
        _ => changes.push(FieldChange {
            path: place.parent.clone(),
            field: place.field.clone(),
            change: match (old, new) {
                (Value::Null, _) => "add",
                (_, Value::Null) => "remove",
                _ => "replace",
            },
            old_value: old,
            new_value: new,
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_are_named_by_parent_and_field() {
        let old = json!({"gone": {"a": 1}, "spec": {"containers": [{"image": "a"}]}});
        let new =
            json!({"spec": {"containers": [{"image": "b"}, {"image": "c"}], "labels": {"x": "y"}}});
        let expected = json!([
            {"field": "gone", "change": "remove", "oldValue": {"a": 1}},
            {"path": "spec.containers[0]", "field": "image", "change": "replace", "oldValue": "a", "newValue": "b"},
            {"path": "spec.containers", "field": "1", "change": "add", "newValue": {"image": "c"}},
            {"path": "spec.labels", "field": "x", "change": "add", "newValue": "y"},
        ]);
        assert_eq!(json!(changes(&old, &new)), expected);
    }
}
