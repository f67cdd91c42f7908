//! What a server makes of a server-side apply, where a dry run cannot tell.
//!
//! See `Apply` in structured-merge-diff's `merge/update.go`, and `upgradeClientSideFieldManager` in
//! Helm's `pkg/kube/client.go`.

use std::collections::HashSet;

use serde_json::Value;

use super::{Manager, Managers, field_set};
use crate::k8s::object::compare::{self, Difference};
use crate::k8s::object::{ItemKey, Path, Shape};

/// Whether the apply speaks for this entry. Helm folds its own client-side entry in when it
/// `migrates`.
fn is_applier(manager: &Manager<'_>, migrates: bool) -> bool {
    manager.is_helm() && (manager.applies || migrates)
}

/// `live` after Helm has applied `new` by force, before defaults.
pub fn locally(shape: Shape<'_>, live: &Value, new: &Value, migrates: bool) -> Value {
    let mut merged = merge(shape, live, new);
    release_old_fields(
        shape,
        &mut merged,
        live,
        &field_set::of(shape, new),
        migrates,
    );
    merged
}

/// What `applied`, the answer to a forced dry run, would be had Helm migrated its field manager
/// first.
pub fn migrated(shape: Shape<'_>, live: &Value, applied: &Value) -> Value {
    let mut pruned = applied.clone();
    let entry = Managers::of(applied)
        .iter()
        .find(|manager| is_applier(manager, false));
    release_old_fields(
        shape,
        &mut pruned,
        live,
        entry.map_or(&Value::Null, |entry| entry.fields),
        true,
    );
    pruned
}

/// Whether `pruned` has lost a map that `new` states as empty, on a server that may keep it: 1.36.0
/// to 1.36.2 do.
pub fn depends_on_patch_release(
    shape: Shape<'_>,
    new: &Value,
    pruned: &Value,
    server_minor: u32,
) -> bool {
    let is_emptied = |it: &Difference<'_>| {
        it.left.is_some_and(Value::is_object) && it.right.is_some_and(Value::is_null)
    };
    server_minor == 36 && compare::exactly(shape, new, pruned).iter().any(is_emptied)
}

fn release_old_fields(
    shape: Shape<'_>,
    object: &mut Value,
    live: &Value,
    applied: &Value,
    migrates: bool,
) {
    let (own, others): (Vec<_>, Vec<_>) = Managers::of(live)
        .iter()
        .partition(|manager| is_applier(manager, migrates));
    let owners = field_set::Owners {
        released: own.iter().map(|manager| manager.fields).collect(),
        applied: Some(applied),
        others: others.iter().map(|manager| manager.fields).collect(),
        has_schema: shape.has_schema(),
    };
    field_set::prune(shape, object, &owners);
}

/// The fields that `new` would change and someone else owns.
pub fn conflicts<'a>(
    shape: Shape<'_>,
    live: &'a Value,
    new: &Value,
    migrates: bool,
) -> Vec<(Path, Manager<'a>)> {
    let managers = Managers::of(live);
    let changed = compare::by_meaning(shape, new, live)
        .into_iter()
        .filter(|it| it.left.is_some() && !it.is_reorder);
    let owned = changed.filter_map(|difference| {
        let owners = match difference.right {
            Some(_) => managers.owners(&difference.path),
            None => managers.owners_of_absent(&difference.path, new),
        };
        Some((
            difference.path,
            owners
                .into_iter()
                .find(|owner| !is_applier(owner, migrates))?,
        ))
    });
    owned.collect()
}

fn merge(shape: Shape<'_>, live: &Value, new: &Value) -> Value {
    match (live, new) {
        _ if shape.is_atomic() => new.clone(),
        (Value::Object(fields), Value::Object(stated)) => {
            let mut fields = fields.clone();
            for (name, value) in stated {
                fields.insert(
                    name.clone(),
                    merge(shape.field_or_unknown(name), &live[name], value),
                );
            }
            Value::Object(fields)
        }
        (Value::Array(live), Value::Array(stated)) => {
            merge_items(shape, live, stated).map_or(new.clone(), Value::Array)
        }
        (Value::Object(_), Value::Null) => live.clone(),
        (Value::Array(items), Value::Null)
            if ItemKey::of_items(&shape.list_kind(), items).is_some() =>
        {
            live.clone()
        }
        _ => new.clone(),
    }
}

/// Stated items come in their stated order; each is preceded by the live-only items that it has
/// passed. One stated item takes the place of all the live ones with its key.
fn merge_items(shape: Shape<'_>, live: &[Value], stated: &[Value]) -> Option<Vec<Value>> {
    let kind = shape.list_kind();
    let (live_keys, stated_keys) = (
        ItemKey::of_items(&kind, live)?,
        ItemKey::of_items(&kind, stated)?,
    );
    let is_stated: HashSet<_> = stated_keys.iter().collect();
    let position = |key: &ItemKey| live_keys.iter().position(|other| other == key);
    let (mut merged, mut passed) = (Vec::new(), 0);
    let live_only = |range: std::ops::Range<usize>| {
        range
            .filter(|at| !is_stated.contains(&live_keys[*at].first()))
            .map(|at| live[at].clone())
    };
    for (index, (key, item)) in stated_keys.iter().zip(stated).enumerate() {
        let next_shared = stated_keys[index..]
            .iter()
            .find_map(position)
            .filter(|at| *at >= passed)
            .unwrap_or(live.len());
        merged.extend(live_only(passed..next_shared));
        passed = next_shared;
        merged.push(merge(
            shape.item(),
            position(key).map_or(&Value::Null, |at| &live[at]),
            item,
        ));
    }
    merged.extend(live_only(passed..live.len()));
    Some(merged)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::object::ObjectId;

    fn config(data: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data})
    }

    fn live(helm_operation: &str) -> Value {
        let mut live = config(json!({"old": "1", "edited": "2", "manual": "3"}));
        live["metadata"]["managedFields"] = json!([
            {"manager": "helm", "operation": helm_operation, "fieldsV1": {"f:data": {"f:old": {}}}},
            {"manager": "kubectl-edit", "operation": "Update", "fieldsV1": {"f:data": {"f:edited": {}, "f:manual": {}}}},
        ]);
        live
    }

    #[test]
    fn only_the_appliers_dropped_fields_are_pruned() {
        let new = config(json!({"edited": "1"}));
        let shape = Shape::of(&ObjectId::of(&new));
        assert_eq!(
            locally(shape, &live("Apply"), &new, false)["data"],
            json!({"edited": "1", "manual": "3"})
        );
        assert_eq!(
            locally(shape, &live("Update"), &new, false)["data"]["old"],
            "1"
        );
        assert_eq!(
            locally(shape, &live("Update"), &new, true)["data"].get("old"),
            None
        );
    }

    #[test]
    fn a_map_that_is_emptied_becomes_null_which_some_servers_do_otherwise() {
        let (mut live, new) = (live("Apply"), config(json!({})));
        live["data"] = json!({"old": "1"});
        let shape = Shape::of(&ObjectId::of(&new));
        let pruned = locally(shape, &live, &new, false);
        assert_eq!(pruned.get("data"), Some(&Value::Null));
        assert_eq!(
            [35, 36].map(|minor| depends_on_patch_release(shape, &new, &pruned, minor)),
            [false, true]
        );
        assert!(!depends_on_patch_release(shape, &new, &new, 36));
    }

    #[test]
    fn changing_anothers_field_conflicts_and_restating_it_does_not() {
        let (live, new) = (
            live("Update"),
            config(json!({"edited": "1", "manual": "3", "old": "5"})),
        );
        let found = |migrates| {
            let found = conflicts(Shape::of(&ObjectId::of(&new)), &live, &new, migrates);
            found
                .iter()
                .map(|(path, owner)| format!("{path} {}", owner.name))
                .collect::<Vec<_>>()
        };
        assert_eq!(found(true), ["data.edited kubectl-edit"]);
        assert_eq!(found(false), ["data.edited kubectl-edit", "data.old helm"]);
    }

    #[test]
    fn live_only_items_keep_their_place() {
        let list = |names: &str| {
            names
                .chars()
                .map(|name| json!({"name": name}))
                .collect::<Vec<_>>()
        };
        let pod = Shape::of(&ObjectId::of(&json!({"apiVersion": "v1", "kind": "Pod"})));
        let containers = pod.field_or_unknown("spec").field_or_unknown("containers");
        for (live, stated, expected) in [
            ("AXB", "BAC", "XBAC"),
            ("AX", "AC", "AXC"),
            ("AXB", "AB", "AXB"),
            ("BAB", "AB", "AB"),
        ] {
            assert_eq!(
                merge_items(containers, &list(live), &list(stated)),
                Some(list(expected))
            );
        }
    }
}
