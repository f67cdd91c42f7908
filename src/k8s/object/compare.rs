//! Where two versions of an object differ.

use std::collections::HashMap;

use serde_json::Value;

use super::{ItemKey, Path, Shape, Step, quantity};

/// The topmost node at which two values differ.
#[derive(Debug, Clone)]
pub struct Difference<'a> {
    pub path: Path,
    pub shape: Shape<'a>,
    pub left: Option<&'a Value>,
    pub right: Option<&'a Value>,
    /// Both sides are a list whose shared items stand in another order.
    pub is_reorder: bool,
}

impl Difference<'_> {
    /// Whether the left side leaves this place to others: it has nothing, or only a placeholder.
    pub fn is_unstated(&self) -> bool {
        self.left.is_none_or(|left| {
            left == "" || is_void(self.shape, left) && (self.shape.is_builtin() || !is_zero(left))
        })
    }
}

/// Every difference between two objects of the same origin, such as two answers of the server.
pub fn exactly<'a>(shape: Shape<'a>, left: &'a Value, right: &'a Value) -> Vec<Difference<'a>> {
    Walk {
        by_meaning: false,
        path: Path::default(),
        found: Vec::new(),
    }
    .run(shape, left, right)
}

/// The differences between what a manifest states and what a server holds, where 1000m is 1, and a
/// zero value or an unknown field that the server dropped is no difference.
pub fn by_meaning<'a>(shape: Shape<'a>, stated: &'a Value, held: &'a Value) -> Vec<Difference<'a>> {
    Walk {
        by_meaning: true,
        path: Path::default(),
        found: Vec::new(),
    }
    .run(shape, stated, held)
}

/// The direct children of a map or a keyed list.
pub fn children<'a>(shape: Shape<'a>, value: &'a Value) -> Vec<(Step, Shape<'a>, &'a Value)> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| {
                (
                    Step::Field(name.clone()),
                    shape.field_or_unknown(name),
                    value,
                )
            })
            .collect(),
        Value::Array(items) => {
            let keyed = ItemKey::of_items(&shape.list_kind(), items)
                .into_iter()
                .flatten()
                .zip(items)
                .enumerate();
            keyed
                .map(|(index, (key, item))| (Step::keyed(index, key), shape.item(), item))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a server may store nothing at all for this value.
pub fn is_void(shape: Shape<'_>, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields
            .iter()
            .all(|(name, value)| shape.field(name).is_none_or(|it| is_void(it, value))),
        scalar => is_zero(scalar) && !shape.keeps_zero(),
    }
}

fn is_zero(value: &Value) -> bool {
    *value == false || value == "" || value.as_f64() == Some(0.0)
}

/// Whether two scalars are spellings of one value.
pub fn same_meaning(shape: Shape<'_>, left: &Value, right: &Value) -> bool {
    match (left, right) {
        _ if shape.is_quantity() => left == right || quantity::equal(left, right),
        (Value::String(left), Value::String(right)) if shape.is_bytes() => {
            left.replace(['\r', '\n'], "") == right.replace(['\r', '\n'], "")
        }
        (Value::Number(left), Value::Number(right)) if left.is_f64() || right.is_f64() => {
            left.as_f64() == right.as_f64()
        }
        _ => left == right,
    }
}

struct Walk<'a> {
    by_meaning: bool,
    path: Path,
    found: Vec<Difference<'a>>,
}

impl<'a> Walk<'a> {
    fn run(mut self, shape: Shape<'a>, left: &'a Value, right: &'a Value) -> Vec<Difference<'a>> {
        self.visit(shape, Some(left), Some(right));
        self.found
    }

    fn descend(
        &mut self,
        step: Step,
        shape: Shape<'a>,
        left: Option<&'a Value>,
        right: Option<&'a Value>,
    ) {
        self.path.push(step);
        self.visit(shape, left, right);
        self.path.pop();
    }

    fn visit(&mut self, shape: Shape<'a>, left: Option<&'a Value>, right: Option<&'a Value>) {
        match (left, right) {
            (Some(Value::Object(left)), Some(Value::Object(right))) => {
                let names = left
                    .keys()
                    .chain(right.keys().filter(|name| !left.contains_key(*name)));
                for name in names {
                    let (left, right, field) = (left.get(name), right.get(name), shape.field(name));
                    let is_refused = self.by_meaning && field.is_none() && right.is_none();
                    if left != right && !is_refused {
                        self.descend(
                            Step::Field(name.clone()),
                            field.unwrap_or(Shape::UNKNOWN),
                            left,
                            right,
                        );
                    }
                }
            }
            (Some(Value::Array(left_items)), Some(Value::Array(right_items))) => {
                let is_reorder = self.visit_items(shape, left_items, right_items);
                if let Some(is_reorder) = is_reorder {
                    self.found.push(Difference {
                        path: self.path.clone(),
                        shape,
                        left,
                        right,
                        is_reorder,
                    });
                }
            }
            (Some(left), Some(right))
                if left == right || self.by_meaning && same_meaning(shape, left, right) => {}
            (Some(left), None | Some(Value::Null)) if self.by_meaning && is_void(shape, left) => {}
            _ => self.found.push(Difference {
                path: self.path.clone(),
                shape,
                left,
                right,
                is_reorder: false,
            }),
        }
    }

    /// Visits the items. `Some` if the list itself differs: true in order, false in length.
    fn visit_items(
        &mut self,
        shape: Shape<'a>,
        left: &'a [Value],
        right: &'a [Value],
    ) -> Option<bool> {
        let kind = shape.list_kind();
        let (Some(left_keys), Some(right_keys)) = (
            ItemKey::of_items(&kind, left),
            ItemKey::of_items(&kind, right),
        ) else {
            if left.len() != right.len() {
                return Some(false);
            }
            for (index, (left, right)) in left
                .iter()
                .zip(right)
                .enumerate()
                .filter(|(_, (left, right))| left != right)
            {
                self.descend(
                    Step::positional(index, right),
                    shape.item(),
                    Some(left),
                    Some(right),
                );
            }
            return None;
        };

        let mut unmatched: HashMap<&ItemKey, usize> = right_keys.iter().zip(0..).collect();
        let mut matched = Vec::new();
        for (index, (key, item)) in left_keys.iter().zip(left).enumerate() {
            let partner = unmatched.remove(key);
            matched.extend(partner);
            let other = partner.map(|partner| &right[partner]);
            if Some(item) != other {
                self.descend(
                    Step::keyed(partner.unwrap_or(index), key.clone()),
                    shape.item(),
                    Some(item),
                    other,
                );
            }
        }
        for (index, key) in right_keys
            .iter()
            .enumerate()
            .filter(|(_, key)| unmatched.contains_key(key))
        {
            self.descend(
                Step::keyed(index, key.clone()),
                shape.item(),
                None,
                Some(&right[index]),
            );
        }
        (!matched.is_sorted()).then_some(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::object::ObjectId;

    fn pod(container: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container]}})
    }

    fn differing(stated: Value, held: Value) -> Vec<String> {
        let (stated, held) = (pod(stated), pod(held));
        by_meaning(Shape::of(&ObjectId::of(&stated)), &stated, &held)
            .iter()
            .map(|it| it.path.to_string())
            .collect()
    }

    #[test]
    fn spelling_dropped_zeros_and_unknown_fields_are_no_difference() {
        let stated = json!({"name": "a", "tty": false, "args": [], "typo": 1, "resources": {"limits": {"cpu": "1000m"}}});
        assert!(
            differing(
                stated,
                json!({"name": "a", "resources": {"limits": {"cpu": "1"}}})
            )
            .is_empty()
        );
    }

    #[test]
    fn a_false_that_the_server_stores_can_be_removed() {
        let stated = json!({"name": "a", "securityContext": {"allowPrivilegeEscalation": false}});
        assert_eq!(
            differing(stated, json!({"name": "a", "securityContext": {}})),
            ["spec.containers[a].securityContext.allowPrivilegeEscalation"]
        );
    }

    #[test]
    fn only_quantity_fields_compare_as_quantities() {
        let env = |value| json!({"name": "a", "env": [{"name": "CPU", "value": value}]});
        assert_eq!(
            differing(env("1000m"), env("1")),
            ["spec.containers[a].env[CPU].value"]
        );
    }

    #[test]
    fn items_are_matched_by_key_and_order_counts_apart() {
        let env = |names: &[&str]| json!({"name": "a", "env": names.iter().map(|n| json!({"name": n})).collect::<Vec<_>>()});
        assert_eq!(
            differing(env(&["A", "B"]), env(&["X", "A", "B"])),
            ["spec.containers[a].env[X]"]
        );
        assert_eq!(
            differing(env(&["A", "B"]), env(&["B", "A"])),
            ["spec.containers[a].env"]
        );
        assert_eq!(
            differing(env(&["A", "A"]), env(&["A"])),
            ["spec.containers[a].env[A#2]"]
        );
    }
}
