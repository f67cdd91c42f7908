//! Gives Helm the fields that another manager owns at the chart's own value, by editing
//! `managedFields`. No value changes.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::field_set::Members;
use super::handover::unite;
use crate::k8s::object::{ObjectId, Path, Shape, Step, compare, normalize};

pub struct HandedBack {
    /// The new `managedFields`.
    pub entries: Value,
    /// Each with the manager that had it.
    pub fields: Vec<(Path, String)>,
}

/// `None` if there is no such field that `is_wanted` picks, by its manager and its place. `applies`
/// says that Helm manages the object server-side.
pub fn to_helm(
    object: &Value,
    stated: &Value,
    applies: bool,
    is_wanted: &dyn Fn(&str, &Path) -> bool,
) -> Option<HandedBack> {
    let (id, operation) = (
        ObjectId::of(object),
        if applies { "Apply" } else { "Update" },
    );
    let mut entries = object["metadata"]["managedFields"].as_array()?.clone();
    let (stated, live) = (normalize(stated), normalize(object));
    let (mut taken, mut fields) = (Vec::new(), Vec::new());
    for entry in entries.iter_mut().filter(|it| it["manager"] != "helm") {
        let manager = entry["manager"].as_str().unwrap_or_default().to_owned();
        let mut walk = Walk {
            is_wanted: &|path| is_wanted(&manager, path),
            live: &live,
            found: Vec::new(),
        };
        taken.extend(
            entry
                .get_mut("fieldsV1")
                .and_then(|set| walk.take(set, Shape::of(&id), &stated, &Path::default())),
        );
        fields.extend(walk.found.into_iter().map(|path| (path, manager.clone())));
    }
    entries.retain(|it| it["fieldsV1"] != json!({}));
    let is_helms = |it: &Value| {
        it["manager"] == "helm" && it["operation"] == operation && it["subresource"].is_null()
    };
    let place = entries.iter().position(is_helms).unwrap_or_else(|| {
        entries.push(json!({"manager": "helm", "operation": operation, "apiVersion": id.api_version, "fieldsType": "FieldsV1", "fieldsV1": {}}));
        entries.len() - 1
    });
    taken
        .into_iter()
        .for_each(|part| unite(&mut entries[place]["fieldsV1"], part));
    (!fields.is_empty()).then(|| HandedBack {
        entries: entries.into(),
        fields,
    })
}

struct Walk<'a> {
    is_wanted: &'a dyn Fn(&Path) -> bool,
    live: &'a Value,
    found: Vec<Path>,
}

impl Walk<'_> {
    /// Moves the wanted members out of a field set, and returns them as one.
    fn take(
        &mut self,
        set: &mut Value,
        shape: Shape<'_>,
        stated: &Value,
        path: &Path,
    ) -> Option<Value> {
        let (members, mut taken) = (set.as_object_mut()?, Map::new());
        let children = compare::children(shape, stated).into_iter();
        let children: HashMap<_, _> = children.map(|it| (std::ptr::from_ref(it.2), it)).collect();
        let mut named = Members::of(stated);
        members.retain(|member, node| {
            let child = named
                .find(member)
                .and_then(|value| children.get(&std::ptr::from_ref(value)));
            let Some((step, shape, value)) = child else {
                return true;
            };
            let path = path.child(step.clone());
            if *node == json!({}) {
                let is_same = path.find(self.live).is_some_and(|held| {
                    compare::by_meaning(*shape, value, held)
                        .iter()
                        .all(|it| it.is_unstated())
                });
                let is_taken = is_same && (self.is_wanted)(&path);
                taken.extend(is_taken.then(|| (member.clone(), json!({}))));
                self.found.extend(is_taken.then_some(path));
                return !is_taken;
            }
            let Some(mut part) = self.take(node, *shape, value, &path) else {
                return true;
            };
            // With the last of its fields goes the claim to an item itself.
            let is_spent = *node == json!({}) || *node == json!({".": {}});
            if is_spent && matches!(step, Step::Item { .. }) {
                part["."] = json!({});
            }
            taken.insert(member.clone(), part);
            !is_spent
        });
        (!taken.is_empty()).then(|| taken.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_field_at_the_charts_value_changes_hands() {
        let stated = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"same": "1", "edited": "1"}});
        let mut live = stated.clone();
        live["data"] = json!({"same": "1", "edited": "2", "added": "3"});
        live["metadata"]["managedFields"] = json!([{"manager": "kubectl", "fieldsV1": {"f:data": {"f:same": {}, "f:edited": {}, "f:added": {}}}}]);
        let entries = to_helm(&live, &stated, true, &|_, _| true).unwrap().entries;
        assert_eq!(
            entries[0]["fieldsV1"],
            json!({"f:data": {"f:edited": {}, "f:added": {}}})
        );
        assert_eq!(
            (&entries[1]["operation"], &entries[1]["fieldsV1"]),
            (&json!("Apply"), &json!({"f:data": {"f:same": {}}}))
        );
        assert!(to_helm(&live, &stated, true, &|_, _| false).is_none());
    }
}
