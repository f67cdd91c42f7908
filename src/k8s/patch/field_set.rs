//! Sets of fields in the `FieldsV1` notation of `managedFields`.
//!
//! See `ToJSON` in structured-merge-diff's `fieldpath/serialize.go`.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::k8s::object::{ListKind, Path, Shape, Step, key_field};

const LONGEST_SEARCHED: usize = 32;

/// How a set relates to a place in an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// The set has a map or a keyed list above the place, with nothing listed in it: it is atomic,
    /// or was empty.
    EnclosingMap,
    /// The set has an atomic list that the place lies in.
    EnclosingList,
    /// The set has something beneath the place.
    Descendant,
    Itself,
}

/// `object` supplies the list items on the way, which the set names by their keys.
pub fn claim(set: &Value, path: &Path, object: &Value) -> Option<Claim> {
    let (mut node, mut value) = (set, Some(object));
    for (depth, step) in path.steps().iter().enumerate() {
        if depth > 0 && is_leaf(node) {
            return Some(if matches!(step, Step::Item { key: None, .. }) {
                Claim::EnclosingList
            } else {
                Claim::EnclosingMap
            });
        }
        value = value.and_then(|value| step.find(value));
        node = match step {
            Step::Field(name) => field(node, name)?,
            Step::Item { .. } => item(node, value?)?,
        };
    }
    Some(if is_member(node) {
        Claim::Itself
    } else {
        Claim::Descendant
    })
}

/// The set that applying `value` gives its manager.
pub fn of(shape: Shape<'_>, value: &Value) -> Value {
    let members: Map<String, Value> = match (value, shape.list_kind()) {
        _ if shape.is_atomic() => Map::new(),
        (Value::Object(fields), _) => {
            let owned = fields
                .iter()
                .filter(|(name, value)| gives_members(shape, name, value));
            owned
                .map(|(name, value)| (format!("f:{name}"), of(shape.field_or_unknown(name), value)))
                .collect()
        }
        (Value::Array(items), ListKind::Set) => items
            .iter()
            .map(|item| (format!("v:{item}"), json!({})))
            .collect(),
        (Value::Array(items), ListKind::Keyed(names)) => {
            let member = |item: &Value| {
                let key: Map<_, _> = names
                    .iter()
                    .map(|name| ((*name).to_owned(), key_field(item, name).clone()))
                    .collect();
                let mut set = of(shape.item(), item);
                set["."] = json!({});
                (format!("k:{}", Value::Object(key)), set)
            };
            items.iter().map(member).collect()
        }
        _ => Map::new(),
    };
    Value::Object(members)
}

/// The sets that decide what an apply removes at one place of an object.
pub struct Owners<'a> {
    /// What the applier had before.
    pub released: Vec<&'a Value>,
    /// What it states now.
    pub applied: Option<&'a Value>,
    pub others: Vec<&'a Value>,
    /// Without the schema of a custom resource, every field is taken for one that it names.
    pub has_schema: bool,
}

impl<'a> Owners<'a> {
    fn narrow(&self, child: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let each = |sets: &[&'a Value]| sets.iter().copied().filter_map(&child).collect();
        Self {
            released: each(&self.released),
            applied: self.applied.and_then(&child),
            others: each(&self.others),
            has_schema: self.has_schema,
        }
    }

    /// Whether the applier gives up this very place, and nobody else has it.
    fn lose_member(&self) -> bool {
        let has_member = |sets: &[&Value]| sets.iter().copied().any(is_member);
        self.applied.is_none() && has_member(&self.released) && !has_member(&self.others)
    }
}

/// Removes from `value` what the applier has released and nobody retains.
///
/// As on the server, a field that the schema names is in a set if anything beneath it is. A list
/// item, or a key that the schema leaves open, is in it only if it is itself, and takes along what
/// others own beneath it. A map or a list that stays, and loses all that it held, becomes null.
pub fn prune(shape: Shape<'_>, value: &mut Value, owners: &Owners<'_>) {
    let is_emptied = match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.retain(|name, value| {
                let owners = owners.narrow(|set| field(set, name));
                if owners.released.is_empty() || !gives_members(shape, name, value) {
                    return true;
                }
                prune(shape.field_or_unknown(name), value, &owners);
                let is_retained = owners.applied.is_some() || !owners.others.is_empty();
                let is_open = owners.has_schema && !shape.declares(name);
                is_retained && !(is_open && owners.lose_member())
            });
            fields.is_empty()
        }
        Value::Array(items) if !items.is_empty() => {
            items.retain_mut(|value| {
                let owners = owners.narrow(|set| item(set, value));
                prune(shape.item(), value, &owners);
                !owners.lose_member()
            });
            items.is_empty()
        }
        _ => false,
    };
    if is_emptied {
        *value = Value::Null;
    }
}

/// Whether a field adds anything to its object's set. A declared one that holds only empty keyed
/// lists does not, so no manager can own or release it.
fn gives_members(parent: Shape<'_>, name: &str, value: &Value) -> bool {
    let shape = parent.field_or_unknown(name);
    match value {
        _ if !parent.declares(name) || shape.is_atomic() => true,
        Value::Array(items) => !items.is_empty() || shape.list_kind() == ListKind::Atomic,
        Value::Object(fields) => {
            fields.is_empty()
                || fields
                    .iter()
                    .any(|(name, value)| gives_members(shape, name, value))
        }
        _ => true,
    }
}

/// Finds the values that the members of a field set name, without a search for each.
pub struct Members<'a> {
    value: &'a Value,
    /// By the names of the key fields, and then by their values.
    items: HashMap<Vec<String>, HashMap<Vec<Value>, &'a Value>>,
}

impl<'a> Members<'a> {
    pub fn of(value: &'a Value) -> Self {
        Self {
            value,
            items: HashMap::new(),
        }
    }

    pub fn find(&mut self, member: &str) -> Option<&'a Value> {
        let (names, key): (Vec<String>, Vec<Value>) = match member.split_at_checked(2)? {
            ("f:", name) => return self.value.get(name),
            ("v:", item) => (vec![String::new()], vec![serde_json::from_str(item).ok()?]),
            ("k:", key) => serde_json::from_str::<Map<String, Value>>(key)
                .ok()?
                .into_iter()
                .unzip(),
            _ => return None,
        };
        let items = self.value.as_array()?;
        let index = self.items.entry(names).or_insert_with_key(|names| {
            let key_of = |item| {
                names
                    .iter()
                    .map(|name| key_field(item, name).clone())
                    .collect()
            };
            // Of two items with one key, the first counts.
            items
                .iter()
                .rev()
                .map(|item| (key_of(item), item))
                .collect()
        });
        index.get(&key).copied()
    }
}

fn field<'a>(set: &'a Value, name: &str) -> Option<&'a Value> {
    set.get(format!("f:{name}"))
}

fn item<'a>(set: &'a Value, item: &Value) -> Option<&'a Value> {
    let names_item = |member: &str| match (
        member.get(..2),
        member.get(2..).map(serde_json::from_str::<Value>),
    ) {
        (Some("v:"), Some(Ok(value))) => value == *item,
        (Some("k:"), Some(Ok(Value::Object(key)))) => key
            .iter()
            .all(|(name, value)| key_field(item, name) == value),
        _ => false,
    };
    let members = set.as_object()?;
    let search = || {
        members
            .iter()
            .find(|(member, _)| names_item(member))
            .map(|(_, node)| node)
    };
    // A search parses every member, which for each item of a long list takes seconds.
    let looked_up =
        (members.len() > LONGEST_SEARCHED).then(|| members.get(&likely_member(members, item)?));
    looked_up.flatten().or_else(search)
}

/// How `item` is spelt if it has the key fields of the last member. Go may escape it otherwise.
fn likely_member(members: &Map<String, Value>, item: &Value) -> Option<String> {
    let Some(key) = members.keys().next_back()?.strip_prefix("k:") else {
        return Some(format!("v:{item}"));
    };
    let mut key: Map<String, Value> = serde_json::from_str(key).ok()?;
    key.iter_mut()
        .for_each(|(name, value)| value.clone_from(key_field(item, name)));
    Some(format!("k:{}", Value::Object(key)))
}

fn is_leaf(node: &Value) -> bool {
    node.as_object().is_some_and(Map::is_empty)
}

fn is_member(node: &Value) -> bool {
    is_leaf(node) || node.get(".").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_of_a_long_list_is_found_however_it_is_spelt() {
        let mut set: Value = (0..100)
            .map(|number| (format!(r#"k:{{"name":"v{number}"}}"#), number))
            .collect();
        set[r#"k:{"name":"a\u003cb"}"#] = 100.into();
        let found = ["v7", "a<b", "other"]
            .map(|name| item(&set, &json!({"name": name, "value": "x"})).cloned());
        assert_eq!(found, [Some(json!(7)), Some(json!(100)), None]);
    }
}
