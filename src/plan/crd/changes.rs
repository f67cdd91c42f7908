//! What changes between two forms of a CRD, in words.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{has_webhook, storage_version, version, versions};
use crate::k8s::object::items;
use crate::util::text::{count, some_of};

const MOST_NAMED: usize = 3;

/// In the order in which they are told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edit {
    Removed,
    Retyped,
    Required,
    Added,
    Constrained,
    Described,
}

/// Phrases such as "adds v2" and "v1 gains spec.size", the versions first.
pub fn describe(old: &Value, new: &Value) -> Vec<String> {
    let name_of = |version: &Value| version["name"].as_str().unwrap_or_default().to_owned();
    let dropped = versions(old)
        .map(name_of)
        .filter(|it| version(new, it).is_none());
    let mut phrases: Vec<_> = dropped.map(|it| format!("drops {it}")).collect();
    let mut of_schemas = Vec::new();
    for (name, now) in versions(new).map(|it| (name_of(it), it)) {
        let Some(before) = version(old, &name) else {
            phrases.push(format!("adds {name}"));
            continue;
        };
        let switches = [
            ("served", "serves", "stops serving"),
            ("deprecated", "deprecates", "no longer deprecates"),
        ];
        for (switch, on, off) in switches
            .into_iter()
            .filter(|it| !is_same(&before[it.0], &now[it.0]))
        {
            phrases.push(format!(
                "{} {name}",
                if now[switch] == true { on } else { off }
            ));
        }
        of_schemas.extend(of_version(&name, before, now));
    }
    if let Some((before, now)) = storage_version(old)
        .zip(storage_version(new))
        .filter(|(a, b)| a != b)
    {
        phrases.push(format!("stores {now} instead of {before}"));
    }
    match [old, new].map(has_webhook) {
        [false, true] => phrases.push("converts through a webhook".into()),
        [true, false] => phrases.push("no longer converts through a webhook".into()),
        _ => {}
    }
    [phrases, of_schemas].concat()
}

fn of_version(name: &str, old: &Value, new: &Value) -> Vec<String> {
    let mut edits = BTreeMap::new();
    compare(
        &old["schema"]["openAPIV3Schema"],
        &new["schema"]["openAPIV3Schema"],
        "",
        &mut edits,
    );
    let of_fields = edits
        .into_iter()
        .map(|(edit, fields): (Edit, Vec<String>)| {
            let named = some_of(&fields, MOST_NAMED);
            match edit {
                Edit::Removed => format!("{name} loses {named}"),
                Edit::Retyped => format!("{name} changes the type of {named}"),
                Edit::Required => format!("{name} now requires {named}"),
                Edit::Added => format!("{name} gains {named}"),
                Edit::Constrained => format!("{name} changes the rules or the default of {named}"),
                Edit::Described => format!("{name} rewords {}", count(fields.len(), "description")),
            }
        });
    let parts = [
        "subresources",
        "additionalPrinterColumns",
        "selectableFields",
    ]
    .into_iter();
    let parts = parts
        .filter(|it| !is_same(&old[it], &new[it]))
        .map(|it| format!("{name} changes its {it}"));
    of_fields.chain(parts).collect()
}

fn compare(old: &Value, new: &Value, place: &str, edits: &mut BTreeMap<Edit, Vec<String>>) {
    if old == new {
        return;
    }
    let inside = |name: &str| format!("{place}.{name}").trim_start_matches('.').to_owned();
    let here = if place.is_empty() {
        "the object"
    } else {
        place
    };
    let mut note = |edit, field: String| edits.entry(edit).or_default().push(field);
    if old["type"] != new["type"] {
        return note(Edit::Retyped, here.to_owned());
    }
    let is_nested = |key: &str| {
        ["items", "additionalProperties"].contains(&key)
            && old[key].is_object()
            && new[key].is_object()
    };
    let differing = keys(old, new)
        .filter(|key| *key != "properties" && !is_nested(key) && !is_same(&old[key], &new[key]));
    let required: Vec<_> = items(&new["required"])
        .iter()
        .filter(|it| !items(&old["required"]).contains(it))
        .filter_map(Value::as_str)
        .collect();
    let kinds = differing.filter(|key| *key != "required" || required.is_empty());
    let kinds: BTreeSet<_> = kinds
        .map(|key| {
            if key == "description" {
                Edit::Described
            } else {
                Edit::Constrained
            }
        })
        .collect();
    kinds
        .into_iter()
        .for_each(|edit| note(edit, here.to_owned()));
    required
        .into_iter()
        .for_each(|name| note(Edit::Required, inside(name)));

    let (before, now) = (&old["properties"], &new["properties"]);
    for name in keys(before, now) {
        match (before.get(name), now.get(name)) {
            (Some(before), Some(now)) => compare(before, now, &inside(name), edits),
            (Some(_), None) => edits.entry(Edit::Removed).or_default().push(inside(name)),
            (None, _) => edits.entry(Edit::Added).or_default().push(inside(name)),
        }
    }
    for key in ["items", "additionalProperties"]
        .into_iter()
        .filter(|it| is_nested(it))
    {
        compare(&old[key], &new[key], &format!("{place}[]"), edits);
    }
}

fn keys<'a>(one: &'a Value, other: &'a Value) -> impl Iterator<Item = &'a str> {
    let keys = [one, other]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|it| it.keys());
    keys.map(String::as_str)
        .collect::<BTreeSet<_>>()
        .into_iter()
}

/// The server stores no empty setting.
fn is_same(one: &Value, other: &Value) -> bool {
    let is_empty =
        |it: &Value| [json!(null), json!(false), json!(""), json!([]), json!({})].contains(it);
    one == other || one.is_null() && is_empty(other) || other.is_null() && is_empty(one)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(versions: &[(&str, bool, Value)]) -> Value {
        let version = |(name, is_stored, spec): &(&str, bool, Value)| {
            let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
            json!({"name": name, "served": true, "storage": is_stored, "schema": schema})
        };
        json!({"spec": {"versions": versions.iter().map(version).collect::<Value>()}})
    }

    #[test]
    fn versions_are_matched_by_name_and_each_kind_of_edit_is_told() {
        let old = json!({"properties": {"gone": {}, "mode": {"enum": ["a"], "description": "x"},
            "ports": {"items": {"properties": {"port": {"type": "string"}}}}}});
        let new = json!({"required": ["size"], "nullable": false, "properties": {"size": {}, "mode": {"enum": ["a", "b"], "description": "y"},
            "ports": {"items": {"properties": {"port": {"type": "integer"}}}}}});
        let old = crd(&[("v0", false, json!({})), ("v1", true, old)]);
        let new = crd(&[("v1", false, new), ("v2", true, json!({}))]);
        let expected = [
            "drops v0",
            "adds v2",
            "stores v2 instead of v1",
            "v1 loses spec.gone",
            "v1 changes the type of spec.ports[].port",
            "v1 now requires spec.size",
            "v1 gains spec.size",
            "v1 changes the rules or the default of spec.mode",
            "v1 rewords 1 description",
        ];
        assert_eq!(describe(&old, &new), expected);
        assert_eq!(describe(&new, &new), [""; 0]);
    }
}
