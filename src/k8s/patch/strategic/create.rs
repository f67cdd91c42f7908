//! Computing a three-way patch: what the live object lacks, plus what the chart has dropped.
//!
//! See `CreateThreeWayMergePatch` in apimachinery's `pkg/util/strategicpatch/patch.go`.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::{DELETE_MARK, DELETE_SCALARS, ORDER, RETAIN_KEYS, Ranks, is_deletion};
use crate::k8s::object::{PatchRule, Shape};

type Fields = Map<String, Value>;

/// Go sorts lists up to this length by insertion, which puts equal keys in a known order.
const LONGEST_PREDICTABLE_LIST: usize = 12;

#[derive(Debug, Clone, PartialEq)]
pub struct Patch {
    pub body: Value,
    /// A long list with a repeated key, for which Helm's patch may be another one.
    pub unpredictable_list: Option<String>,
}

/// The patch that Helm sends, or why it cannot compute one.
pub fn three_way(
    shape: Shape<'_>,
    stored: &Value,
    new: &Value,
    live: &Value,
) -> Result<Patch, String> {
    let mut unpredictable_list = None;
    let mut half = |collects, from: &Value| match (from, new) {
        (Value::Object(from), Value::Object(new)) => Half {
            collects,
            unpredictable_list: &mut unpredictable_list,
        }
        .of_map(shape, false, from, new),
        _ => Err("the document is not a map".to_owned()),
    };
    let (updates, removals) = (
        half(Collects::Updates, live)?,
        half(Collects::Removals, stored)?,
    );
    Ok(Patch {
        body: Value::Object(combine(shape, removals, updates)),
        unpredictable_list,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Collects {
    /// From live to new: additions and changes.
    Updates,
    /// From stored to new: only what is gone.
    Removals,
}

struct Half<'a> {
    collects: Collects,
    unpredictable_list: &'a mut Option<String>,
}

impl Half<'_> {
    fn updates(&self) -> bool {
        self.collects == Collects::Updates
    }

    fn of_map(
        &mut self,
        shape: Shape<'_>,
        retains_keys: bool,
        from: &Fields,
        new: &Fields,
    ) -> Result<Fields, String> {
        let mut patch = Fields::new();
        for (name, wanted) in new {
            self.of_field(shape, name, from.get(name), wanted, &mut patch)?;
        }
        let dropped = || from.iter().filter(|(name, _)| !new.contains_key(*name));
        if !self.updates() {
            patch.extend(dropped().map(|(name, _)| (name.clone(), Value::Null)));
        }
        if retains_keys && (!patch.is_empty() || dropped().any(|(_, value)| !value.is_null())) {
            let retained: Vec<_> = new
                .iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, _)| name)
                .collect();
            if !retained.is_empty() {
                patch.insert(RETAIN_KEYS.to_owned(), json!(retained));
            }
        }
        Ok(patch)
    }

    fn of_field(
        &mut self,
        parent: Shape<'_>,
        name: &str,
        from: Option<&Value>,
        wanted: &Value,
        patch: &mut Fields,
    ) -> Result<(), String> {
        let is_same = from == Some(wanted);
        let is_nested = matches!(
            (from, wanted),
            (Some(Value::Object(_)), Value::Object(_)) | (Some(Value::Array(_)), Value::Array(_))
        );
        let shape = match parent.field(name) {
            Some(shape) => shape,
            None if is_nested && !is_same => {
                return Err(format!("this Helm does not know the field {name:?}"));
            }
            None => Shape::UNKNOWN,
        };
        let rule = shape.patch_rule();
        match (from, wanted) {
            (Some(Value::Object(from)), Value::Object(new)) if !rule.replaces => {
                let inner = self.of_map(shape, rule.retains_keys, from, new)?;
                if !inner.is_empty() {
                    patch.insert(name.to_owned(), Value::Object(inner));
                }
            }
            (Some(Value::Array(from)), Value::Array(new)) if rule.merges && !from.is_empty() => {
                match rule.merge_key {
                    Some(key) => self.of_keyed_list(shape, name, key, from, new, patch)?,
                    None => self.of_scalar_list(name, from, new, patch),
                }
            }
            _ if self.updates() && !is_same => {
                patch.insert(name.to_owned(), wanted.clone());
            }
            _ => {}
        }
        Ok(())
    }

    fn of_keyed_list(
        &mut self,
        shape: Shape<'_>,
        name: &str,
        key: &str,
        from: &[Value],
        new: &[Value],
        patch: &mut Fields,
    ) -> Result<(), String> {
        let (mut partners, new_items) = (HashMap::<_, Vec<_>>::new(), keyed_items(name, key, new)?);
        for (identity, fields) in keyed_items(name, key, from)? {
            partners.entry(identity).or_default().push(fields);
        }
        let distinct_before = partners.len();

        // Items that share a key are paired from the last one backwards.
        let mut items = Vec::new();
        for (identity, fields) in new_items.iter().rev() {
            match partners.get_mut(identity).and_then(Vec::pop) {
                Some(partner) => {
                    let mut item = self.of_map(
                        shape.item(),
                        shape.patch_rule().retains_keys,
                        partner,
                        fields,
                    )?;
                    if !item.is_empty() {
                        item.insert(key.to_owned(), (*identity).clone());
                        items.push(Value::Object(item));
                    }
                }
                None if self.updates() => items.push(Value::Object((*fields).clone())),
                None => {}
            }
        }
        let ranks = Ranks::new(new, Some(key));
        items.sort_by_cached_key(|item| ranks.of(item));
        if !self.updates() {
            let gone = from
                .iter()
                .filter(|item| partners.get_mut(&item[key]).and_then(Vec::pop).is_some());
            // Go sorts them by the text of their keys. That shows where the server takes them for
            // items: in a list that is new.
            let mut gone: Vec<_> = gone.map(|item| &item[key]).collect();
            gone.sort_by_cached_key(|identity| {
                identity
                    .as_str()
                    .map_or_else(|| identity.to_string(), String::from)
            });
            items.extend(
                gone.into_iter()
                    .map(|identity| json!({key: identity, DELETE_MARK: "delete"})),
            );
        }

        let is_same_order = from
            .iter()
            .map(|item| &item[key])
            .eq(new.iter().map(|item| &item[key]));
        let has_repeats =
            distinct_before < from.len() || (0..new.len()).any(|at| ranks.of(&new[at]) != Some(at));
        if has_repeats
            && from.len().max(new.len()) > LONGEST_PREDICTABLE_LIST
            && (!is_same_order || items.len() > 1)
        {
            *self.unpredictable_list = Some(name.to_owned());
        }
        if !items.is_empty() || self.updates() && !is_same_order {
            insert_list(
                patch,
                format!("{ORDER}{name}"),
                new.iter().map(|item| json!({key: item[key]})).collect(),
            );
        }
        insert_list(patch, name.to_owned(), items);
        Ok(())
    }

    fn of_scalar_list(&self, name: &str, from: &[Value], new: &[Value], patch: &mut Fields) {
        let only_in = |these: &[Value], those: &[Value]| {
            let those = Ranks::new(those, None);
            these
                .iter()
                .filter(|it| those.of(it).is_none())
                .cloned()
                .collect::<Vec<_>>()
        };
        let (field, items) = match self.collects {
            Collects::Updates => (name.to_owned(), only_in(new, from)),
            Collects::Removals => (format!("{DELETE_SCALARS}{name}"), only_in(from, new)),
        };
        if !items.is_empty() || self.updates() && from != new {
            insert_list(patch, format!("{ORDER}{name}"), new.to_vec());
        }
        insert_list(patch, field, items);
    }
}

fn keyed_items<'a>(
    name: &str,
    key: &str,
    items: &'a [Value],
) -> Result<Vec<(&'a Value, &'a Fields)>, String> {
    let keyed = items.iter().map(|item| {
        item.as_object()
            .and_then(|fields| Some((fields.get(key)?, fields)))
    });
    keyed
        .collect::<Option<_>>()
        .ok_or_else(|| format!("an item of {name:?} lacks its merge key {key:?}"))
}

fn insert_list(patch: &mut Fields, name: String, items: Vec<Value>) {
    if !items.is_empty() {
        patch.insert(name, Value::Array(items));
    }
}

/// Lays `updates` over `removals`, to make one patch of the two.
fn combine(shape: Shape<'_>, mut removals: Fields, updates: Fields) -> Fields {
    for (name, update) in updates {
        let field = shape.field_or_unknown(&name);
        let combined = match (removals.remove(&name), update, field.patch_rule()) {
            (Some(Value::Object(removal)), Value::Object(update), _) => {
                Value::Object(combine(field, removal, update))
            }
            (
                Some(Value::Array(removal)),
                Value::Array(update),
                PatchRule {
                    merge_key: key @ Some(_),
                    ..
                },
            ) => Value::Array(combine_items(field.item(), key, removal, update)),
            (_, update, _) => update,
        };
        removals.insert(name, combined);
    }
    // The server refuses a list whose items contradict its stated order.
    let orders: Vec<_> = removals
        .iter()
        .filter_map(|(name, order)| {
            Some((
                name.strip_prefix(ORDER)?.to_owned(),
                order.as_array()?.clone(),
            ))
        })
        .collect();
    for (name, order) in orders {
        let key = shape.field_or_unknown(&name).patch_rule().merge_key;
        if let Some(Value::Array(items)) = removals.get_mut(&name) {
            let order = Ranks::new(&order, key);
            items.sort_by_cached_key(|item| (is_deletion(item), order.of(item)));
        }
    }
    removals
}

/// An update joins the first item with its key, even a deletion: this is how a repeated key loses
/// both items.
fn combine_items(
    shape: Shape<'_>,
    key: Option<&str>,
    mut items: Vec<Value>,
    updates: Vec<Value>,
) -> Vec<Value> {
    let mut ranks = Ranks::new(&items, key);
    for update in updates {
        ranks.note(&update, items.len());
        match (
            ranks.of(&update).and_then(|place| items.get_mut(place)),
            update,
        ) {
            (Some(Value::Object(item)), Value::Object(update)) => {
                *item = combine(shape, std::mem::take(item), update)
            }
            (_, update) => items.push(update),
        }
    }
    items
}
