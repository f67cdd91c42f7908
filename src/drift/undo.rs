//! What a drifted object has to become for its drift to be gone.

use serde_json::Value;

use super::ignore::Ignoring;
use crate::findings::{Cause, Change};
use crate::k8s::object::{self, ItemKey, Path, Shape, compare};

/// `live` without these changes of drift. Whatever `rules` hide stays, even inside something that
/// was added.
pub fn undone(
    shape: Shape<'_>,
    live: &Value,
    stated: &Value,
    changes: &[Change],
    rules: &Ignoring<'_>,
) -> Value {
    let mut object = live.clone();
    // From the back, so that removing one of two items with the same key does not rename the other.
    for change in changes
        .iter()
        .rev()
        .filter(|change| change.stored.is_none())
    {
        remove_addition(&mut object, shape.at(&change.path), change, rules);
    }
    let mut lists = Vec::new();
    for (path, value) in changes
        .iter()
        .filter_map(|change| Some((&change.path, change.stored.as_ref()?)))
    {
        let keys = |list: &Value| ItemKey::of_items(&shape.at(path).list_kind(), list.as_array()?);
        if path.find(&object).and_then(keys).is_some()
            && keys(value).is_some_and(|keys| !keys.is_empty())
        {
            lists.push(path.clone());
            continue;
        }
        path.set(&mut object, value.clone());
        if path.last_field().is_none() {
            lists.push(path.parent());
        }
    }
    for list in lists {
        restore_order(&mut object, shape.at(&list), &list, stated);
    }
    drop_unused_strategy(&mut object, stated);
    object
}

fn remove_addition(object: &mut Value, shape: Shape<'_>, added: &Change, rules: &Ignoring<'_>) {
    if !has_hidden_part(shape, added, rules) {
        added.path.remove(object);
    } else if !rules.hides(added) {
        parts(shape, added)
            .iter()
            .rev()
            .for_each(|(shape, part)| remove_addition(object, *shape, part, rules));
    }
}

fn has_hidden_part(shape: Shape<'_>, added: &Change, rules: &Ignoring<'_>) -> bool {
    rules.hides(added)
        || parts(shape, added)
            .iter()
            .any(|(shape, part)| has_hidden_part(*shape, part, rules))
}

/// A list's item has no parts here: it stays or goes whole, since half a container is not valid.
fn parts<'a>(shape: Shape<'a>, added: &'a Change) -> Vec<(Shape<'a>, Change)> {
    let Some(value) = added
        .live
        .as_ref()
        .filter(|_| added.path.last_field().is_some())
    else {
        return Vec::new();
    };
    let part = |(step, shape, value): (object::Step, _, &Value)| {
        let path = added.path.child(step);
        (
            shape,
            Change {
                live: Some(value.clone()),
                manager: added.manager.clone(),
                ..Change::new(path, Cause::Added)
            },
        )
    };
    compare::children(shape, value)
        .into_iter()
        .map(part)
        .collect()
}

/// Puts the stated items of a keyed list in their stated order. Other items keep their places.
fn restore_order(object: &mut Value, shape: Shape<'_>, list: &Path, stated: &Value) {
    let keyed = |object| {
        let items = list.find(object)?.as_array()?;
        Some((ItemKey::of_items(&shape.list_kind(), items)?, items.clone()))
    };
    let (Some((keys, mut items)), Some((order, _))) = (keyed(object), keyed(stated)) else {
        return;
    };
    let places: Vec<_> = (0..keys.len())
        .filter(|place| order.contains(&keys[*place]))
        .collect();
    let sorted = order
        .iter()
        .filter_map(|key| Some(items[keys.iter().position(|it| it == key)?].clone()));
    for (place, item) in places.into_iter().zip(sorted.collect::<Vec<_>>()) {
        items[place] = item;
    }
    list.set(object, Value::Array(items));
}

/// The server fills in `rollingUpdate` for that type of strategy, and refuses it beside any other.
fn drop_unused_strategy(object: &mut Value, stated: &Value) {
    for name in ["strategy", "updateStrategy"] {
        let path = Path::of_fields(&["spec", name, "rollingUpdate"]);
        let is_unused = object["spec"][name]["type"]
            .as_str()
            .is_some_and(|it| ["Recreate", "OnDelete"].contains(&it));
        let is_refused = object["apiVersion"] == "apps/v1" && object["kind"] != "DaemonSet";
        if is_refused && is_unused && path.find(stated).is_none() {
            path.remove(object);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Rule;
    use crate::drift::live_edits;
    use crate::k8s::object::ObjectId;

    fn pod(spec: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec})
    }

    fn env(names: &str) -> Value {
        let entries: Vec<_> = names
            .chars()
            .map(|name| json!({"name": name, "value": "1"}))
            .collect();
        json!({"containers": [{"name": "web", "env": entries}]})
    }

    /// Reverts a pod's spec, in which a person owns `edited`.
    fn revert(stated: Value, live: Value, edited: Value, rules: Value) -> Value {
        let (stated, mut live) = (pod(stated), pod(live));
        live["metadata"]["managedFields"] =
            json!([{"manager": "kubectl-edit", "fieldsV1": {"f:spec": edited}}]);
        let (id, rules) = (
            ObjectId::of(&live),
            serde_json::from_value::<Vec<Rule>>(rules).unwrap(),
        );
        let changes: Vec<_> = live_edits::between(Shape::of(&id), &stated, &live, &[])
            .into_iter()
            .map(|edit| edit.change)
            .collect();
        undone(
            Shape::of(&id),
            &live,
            &stated,
            &changes,
            &Ignoring::new(&rules, &id, &live),
        )["spec"]
            .take()
    }

    #[test]
    fn items_return_to_their_order_and_anothers_keep_their_place() {
        for (stated, live, expected) in [
            ("AB", "XA", "XAB"),
            ("ABC", "CXBA", "AXBC"),
            ("ABC", "B", "ABC"),
        ] {
            assert_eq!(
                revert(env(stated), env(live), json!({"f:other": {}}), json!([])),
                env(expected)
            );
        }
    }

    #[test]
    fn an_ignored_field_survives_inside_an_addition() {
        let live = json!({"nodeSelector": {"zone": "a", "disk": "ssd"}, "hostname": "web"});
        let edited = json!({"f:nodeSelector": {}, "f:hostname": {}});
        let rules = json!([{"paths": ["/spec/nodeSelector/zone"]}]);
        assert_eq!(
            revert(json!({}), live.clone(), edited.clone(), rules),
            json!({"nodeSelector": {"zone": "a"}})
        );
        assert_eq!(revert(json!({}), live, edited, json!([])), json!({}));
    }

    #[test]
    fn a_list_without_keys_is_restored_whole() {
        let arguments = |words: &[&str]| json!({"containers": [{"name": "web", "args": words}]});
        let reverted = revert(
            arguments(&["a"]),
            arguments(&["b", "a"]),
            json!({"f:other": {}}),
            json!([]),
        );
        assert_eq!(reverted, arguments(&["a"]));
    }
}
