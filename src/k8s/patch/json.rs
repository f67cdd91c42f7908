//! JSON merge patches (RFC 7386), which Helm uses for kinds that it was not compiled with.
//!
//! See `createPatch` in Helm's `pkg/kube/client.go`.

use serde_json::{Map, Value};

/// The patch that turns `old` into `new`. It knows nothing of the live object.
pub fn two_way(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let removed = old
        .keys()
        .filter(|name| !new.contains_key(*name))
        .map(|name| (name.clone(), Value::Null));
    let changed = new
        .iter()
        .filter(|(name, value)| old.get(*name) != Some(value));
    let changed = changed.map(|(name, value)| {
        (
            name.clone(),
            two_way(old.get(name).unwrap_or(&Value::Null), value),
        )
    });
    Value::Object(removed.chain(changed).collect())
}

/// The patch that gives `live` every value that `new` states, and removes nothing.
pub fn overlay(live: &Value, new: &Value) -> Value {
    let Value::Object(fields) = new else {
        return new.clone();
    };
    let differing = fields
        .iter()
        .filter(|(name, value)| !value.is_null() && live.get(name) != Some(value));
    let patches = differing.filter_map(|(name, value)| {
        let patch = overlay(&live[name], value);
        let adds_an_empty_map =
            value.as_object().is_some_and(Map::is_empty) && !live[name].is_object();
        (!is_empty(&patch) || adds_an_empty_map).then(|| (name.clone(), patch))
    });
    Value::Object(patches.collect())
}

/// `value` with each integer as it comes back from a float, which changes those above 2^53.
pub fn rounded(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.clone(), rounded(value)))
            .collect(),
        Value::Array(items) => items.iter().map(rounded).collect(),
        Value::Number(number) if !number.is_f64() => number
            .as_f64()
            .and_then(|float| float.to_string().parse().ok())
            .unwrap_or_else(|| value.clone()),
        _ => value.clone(),
    }
}

pub fn is_empty(patch: &Value) -> bool {
    patch.as_object().is_some_and(Map::is_empty)
}

pub fn apply(target: &Value, patch: &Value) -> Value {
    let Value::Object(changes) = patch else {
        return patch.clone();
    };
    let mut fields = target.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name.clone(), apply(&old, change));
        }
    }
    Value::Object(fields)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn object() -> impl Strategy<Value = Value> {
        let map = |inner| {
            prop::collection::btree_map("[a-c]", inner, 0..3).prop_map(|fields| json!(fields))
        };
        let leaf = prop_oneof![
            (0..3).prop_map(Value::from),
            Just(json!([1])),
            Just(json!("a"))
        ];
        map(leaf.prop_recursive(3, 12, 3, map).boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn a_patch_applied_gives_its_target(old in object(), new in object()) {
            prop_assert_eq!(apply(&old, &two_way(&old, &new)), new);
        }
    }

    #[test]
    fn two_way_misses_a_live_edit_and_overlay_does_not() {
        let (chart, live) = (
            json!({"spec": {"size": 1}}),
            json!({"spec": {"size": 2, "extra": 1}}),
        );
        assert_eq!(two_way(&chart, &chart), json!({}));
        assert_eq!(overlay(&live, &chart), chart);
    }
}
