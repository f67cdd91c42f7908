//! What a server makes of a strategic merge patch, for when it cannot be asked.
//!
//! See `mergeMap` and `mergeSlice` in apimachinery's `pkg/util/strategicpatch/patch.go`.

use serde_json::{Map, Value};

use super::{DELETE_SCALARS, ORDER, RETAIN_KEYS, Ranks, is_deletion};
use crate::k8s::object::Shape;

pub fn apply(shape: Shape<'_>, live: &Value, patch: &Value) -> Value {
    let Value::Object(changes) = patch else {
        return patch.clone();
    };
    let mut fields = live
        .as_object()
        .filter(|_| !shape.patch_rule().replaces)
        .cloned()
        .unwrap_or_default();
    if let Some(Value::Array(retained)) = changes.get(RETAIN_KEYS) {
        fields.retain(|name, _| retained.iter().any(|kept| kept == name));
    }
    let mut names: Vec<_> = changes
        .keys()
        .map(|name| {
            name.trim_start_matches(ORDER)
                .trim_start_matches(DELETE_SCALARS)
        })
        .collect();
    names.sort_unstable();
    names.dedup();
    for name in names.into_iter().filter(|name| *name != RETAIN_KEYS) {
        let (field, old) = (
            shape.field_or_unknown(name),
            fields.remove(name).unwrap_or_default(),
        );
        let merged = match changes.get(name) {
            Some(Value::Null) => continue,
            None | Some(Value::Array(_)) if field.patch_rule().merges => {
                Value::Array(merge_list(field, name, &old, changes))
            }
            Some(change) => apply(field, &old, change),
            None => old,
        };
        fields.insert(name.to_owned(), merged);
    }
    Value::Object(fields)
}

fn merge_list(
    shape: Shape<'_>,
    name: &str,
    live: &Value,
    changes: &Map<String, Value>,
) -> Vec<Value> {
    let key = shape.patch_rule().merge_key;
    let list = |name: &str| {
        changes
            .get(name)
            .and_then(Value::as_array)
            .map_or(&[][..], Vec::as_slice)
    };
    let (deletions, updates): (Vec<_>, Vec<_>) = list(name).iter().cloned().partition(is_deletion);
    let Some(live) = live.as_array() else {
        return updates;
    };

    let deleted = Ranks::new(
        &[&deletions[..], list(&format!("{DELETE_SCALARS}{name}"))].concat(),
        key,
    );
    let mut items: Vec<Value> = live
        .iter()
        .filter(|item| deleted.of(item).is_none())
        .cloned()
        .collect();
    let mut ranks = Ranks::new(&items, key);
    for update in &updates {
        ranks.note(update, items.len());
        match ranks.of(update).and_then(|place| items.get_mut(place)) {
            Some(item) => *item = apply(shape.item(), item, update),
            None => items.push(apply(shape.item(), &Value::Null, update)),
        }
    }
    // New items take the places of deleted ones, and so count as having been there.
    let before = Ranks::new(&items[..live.len().min(items.len())], key);
    let order = changes
        .get(&format!("{ORDER}{name}"))
        .and_then(Value::as_array)
        .unwrap_or(&updates);
    interleave(items, &Ranks::new(order, key), &before)
}

/// Puts the items that `order` names in that order; each other item goes ahead of the first one
/// that it preceded.
fn interleave(items: Vec<Value>, order: &Ranks<'_>, before: &Ranks<'_>) -> Vec<Value> {
    let (mut named, others): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| order.of(item).is_some());
    named.sort_by_cached_key(|item| order.of(item));
    let mut others = others.into_iter().peekable();
    let mut merged = Vec::new();
    for item in named {
        let place = before.of(&item);
        while let Some(other) = others.next_if(|other| place.is_some() && before.of(other) < place)
        {
            merged.push(other);
        }
        merged.push(item);
    }
    merged.extend(others);
    merged
}
