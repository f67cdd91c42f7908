//! A place in an object. List items are known by key, so one path finds the same item in every
//! version of it.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::LazyLock;

use serde_json::Value;

use super::ListKind;
use serde::{Serialize, Serializer};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Path(Vec<Step>);

/// As a JSON pointer.
impl Serialize for Path {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.pointer())
    }
}

#[derive(Debug, Clone)]
pub enum Step {
    Field(String),
    /// `index` is where the item was seen, and `label` is what a person calls it.
    Item {
        index: usize,
        key: Option<ItemKey>,
        label: String,
    },
}

/// What identifies an item of a keyed list or a set.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ItemKey {
    /// The key fields and their values. A set's item is its own key, under the name "".
    fields: Vec<(String, Value)>,
    /// How many earlier items have the same key.
    occurrence: usize,
}

/// The value of a key field, as the server sees it after defaulting.
pub fn key_field<'a>(item: &'a Value, name: &str) -> &'a Value {
    static TCP: LazyLock<Value> = LazyLock::new(|| Value::from("TCP"));
    match name {
        "" => item,
        "protocol" if item[name].as_str().is_none_or(str::is_empty) => &TCP,
        _ => &item[name],
    }
}

/// A field as one step of a JSON pointer, with its leading slash.
pub fn pointer_step(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}

impl ItemKey {
    /// The keys of a list's items, in order; `None` for a list whose items have none.
    pub fn of_items(kind: &ListKind<'_>, items: &[Value]) -> Option<Vec<Self>> {
        let names: &[&str] = match kind {
            ListKind::Atomic => return None,
            ListKind::Set => &[""],
            ListKind::Keyed(names) => names,
        };
        let mut seen: HashMap<Vec<(String, Value)>, usize> = HashMap::new();
        let keys = items.iter().map(|item| {
            let fields: Vec<_> = names
                .iter()
                .map(|name| ((*name).to_owned(), key_field(item, name).clone()))
                .collect();
            let occurrence = *seen
                .entry(fields.clone())
                .and_modify(|count| *count += 1)
                .or_default();
            Self { fields, occurrence }
        });
        Some(keys.collect())
    }

    pub fn is_repeat(&self) -> bool {
        self.occurrence > 0
    }

    /// The key of the first item with these values.
    #[must_use]
    pub fn first(&self) -> Self {
        Self {
            occurrence: 0,
            ..self.clone()
        }
    }

    fn position(&self, items: &[Value]) -> Option<usize> {
        let matches = |item: &Value| {
            self.fields
                .iter()
                .all(|(name, value)| key_field(item, name) == value)
        };
        items
            .iter()
            .enumerate()
            .filter(|(_, item)| matches(item))
            .nth(self.occurrence)
            .map(|(index, _)| index)
    }
}

impl Step {
    pub fn keyed(index: usize, key: ItemKey) -> Self {
        let shown = key
            .fields
            .iter()
            .filter(|(name, value)| name != "protocol" || value != "TCP");
        let parts: Vec<_> = shown
            .map(|(_, value)| value.as_str().map_or_else(|| value.to_string(), Into::into))
            .collect();
        let repeat = if key.is_repeat() {
            format!("#{}", key.occurrence + 1)
        } else {
            String::new()
        };
        Self::Item {
            index,
            label: parts.join("/") + &repeat,
            key: Some(key),
        }
    }

    /// An item that only its position identifies. It is called by its name if it has one.
    pub fn positional(index: usize, item: &Value) -> Self {
        let name = [&item["name"], &item["metadata"]["name"], &item["alert"]]
            .into_iter()
            .find_map(Value::as_str);
        Self::Item {
            index,
            key: None,
            label: name.map_or_else(|| index.to_string(), Into::into),
        }
    }

    pub fn find<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Field(name) => value.get(name),
            Self::Item { .. } => value.get(self.position(value.as_array()?)?),
        }
    }

    fn find_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Field(name) => value.get_mut(name),
            Self::Item { .. } => value.get_mut(self.position(value.as_array()?)?),
        }
    }

    fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Item { key: Some(key), .. } => key.position(items),
            Self::Item { index, .. } => (*index < items.len()).then_some(*index),
            Self::Field(_) => None,
        }
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Field(left), Self::Field(right)) => left == right,
            (
                Self::Item {
                    key: Some(left), ..
                },
                Self::Item {
                    key: Some(right), ..
                },
            ) => left == right,
            (Self::Item { index: left, .. }, Self::Item { index: right, .. }) => left == right,
            _ => false,
        }
    }
}

impl Path {
    pub fn of_fields(names: &[&str]) -> Self {
        Self(
            names
                .iter()
                .map(|name| Step::Field((*name).to_owned()))
                .collect(),
        )
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn push(&mut self, step: Step) {
        self.0.push(step);
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    #[must_use]
    pub fn child(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    #[must_use]
    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].to_vec())
    }

    pub fn last_field(&self) -> Option<&str> {
        match self.0.last()? {
            Step::Field(name) => Some(name),
            Step::Item { .. } => None,
        }
    }

    /// Whether this is `other` or lies beneath it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    pub fn is_under(&self, names: &[&str]) -> bool {
        self.0.len() >= names.len()
            && self
                .0
                .iter()
                .zip(names)
                .all(|(step, name)| matches!(step, Step::Field(field) if field == name))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_within(other) || other.is_within(self)
    }

    pub fn find<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0
            .iter()
            .try_fold(object, |value, step| step.find(value))
    }

    /// Whether it leads through a list item that shares its key with another.
    pub fn crosses_repeated_key(&self, object: &Value) -> bool {
        let mut place = Some(object);
        self.0.iter().any(|step| {
            let items = place.and_then(Value::as_array);
            place = place.and_then(|value| step.find(value));
            match (step, items) {
                (Step::Item { key: Some(key), .. }, Some(items)) => {
                    let second = ItemKey {
                        occurrence: 1,
                        ..key.clone()
                    };
                    second.position(items).is_some()
                }
                _ => false,
            }
        })
    }

    /// Puts `value` here, making missing maps on the way. False if a list item on the way is
    /// missing.
    pub fn set(&self, object: &mut Value, value: Value) -> bool {
        let mut place = object;
        for (depth, step) in self.0.iter().enumerate() {
            let is_last = depth + 1 == self.0.len();
            match step {
                Step::Field(name) if place.is_object() || place.is_null() => {
                    place = &mut place[name]
                }
                Step::Field(_) => return false,
                Step::Item { index, .. } if is_last && step.find(place).is_none() => {
                    let mut items = place.as_array_mut().map(std::mem::take).unwrap_or_default();
                    items.insert((*index).min(items.len()), value);
                    *place = Value::Array(items);
                    return true;
                }
                Step::Item { .. } => match step.find_mut(place) {
                    Some(item) => place = item,
                    None => return false,
                },
            }
        }
        *place = value;
        true
    }

    /// Makes this place hold `value`, or nothing.
    pub fn assign(&self, object: &mut Value, value: Option<Value>) {
        if let Some(value) = value {
            self.set(object, value);
        } else {
            self.remove(object);
        }
    }

    pub fn remove(&self, object: &mut Value) -> Option<Value> {
        let (last, leading) = self.0.split_last()?;
        match (
            last,
            leading
                .iter()
                .try_fold(object, |value, step| step.find_mut(value))?,
        ) {
            (Step::Field(name), Value::Object(fields)) => fields.remove(name),
            (Step::Item { .. }, Value::Array(items)) => Some(items.remove(last.position(items)?)),
            _ => None,
        }
    }

    /// The same place, with the positions that its items have in `object`.
    #[must_use]
    pub fn located_in(&self, object: &Value) -> Self {
        let mut place = Some(object);
        let mut located = self.clone();
        for step in &mut located.0 {
            let position = place
                .and_then(Value::as_array)
                .and_then(|items| step.position(items));
            place = place.and_then(|value| step.find(value));
            if let (Step::Item { index, .. }, Some(position)) = (step, position) {
                *index = position;
            }
        }
        located
    }

    /// The same place, with its items called by their positions.
    #[must_use]
    pub fn by_position(&self) -> Self {
        let unnamed = |step: &Step| match step {
            Step::Item { index, .. } => Step::positional(*index, &Value::Null),
            field => field.clone(),
        };
        Self(self.0.iter().map(unnamed).collect())
    }

    /// As a JSON pointer.
    pub fn pointer(&self) -> String {
        let token = |step: &Step| match step {
            Step::Field(name) => pointer_step(name),
            Step::Item { index, .. } => format!("/{index}"),
        };
        self.0.iter().map(token).collect()
    }
}

/// As a person reads it: `spec.containers[web].image`.
impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, step) in self.0.iter().enumerate() {
            let is_plain = |name: &str| {
                !name.is_empty()
                    && name
                        .chars()
                        .all(|c| c.is_alphanumeric() || "_-".contains(c))
            };
            match step {
                Step::Field(name) if is_plain(name) => {
                    if depth > 0 {
                        formatter.write_char('.')?;
                    }
                    formatter.write_str(name)?;
                }
                Step::Field(label) | Step::Item { label, .. } => write!(formatter, "[{label}]")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn port(items: &Value, index: usize) -> Path {
        let keys = ItemKey::of_items(
            &ListKind::Keyed(vec!["port", "protocol"]),
            items.as_array().unwrap(),
        )
        .unwrap();
        Path::of_fields(&["ports"]).child(Step::keyed(index, keys[index].clone()))
    }

    #[test]
    fn an_item_is_found_by_key_wherever_it_moved() {
        let path = port(&json!([{"port": 53}]), 0);
        let moved =
            json!({"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]});
        assert_eq!(path.find(&moved), Some(&moved["ports"][1]));
        assert_eq!(path.located_in(&moved).pointer(), "/ports/1");
        assert_eq!(port(&moved["ports"], 0).to_string(), "ports[53/UDP]");
    }

    #[test]
    fn set_and_remove_undo_each_other() {
        let path = port(&json!([{"port": 80}]), 0);
        let mut object = json!({});
        assert!(path.set(&mut object, json!({"port": 80})));
        assert_eq!(object, json!({"ports": [{"port": 80}]}));
        assert_eq!(path.remove(&mut object), Some(json!({"port": 80})));
        assert!(
            !path
                .child(Step::Field("name".into()))
                .set(&mut object, json!("http"))
        );
    }

    #[test]
    fn awkward_keys_are_escaped() {
        let path = Path::of_fields(&["metadata", "annotations", "example.com/a~b"]);
        assert_eq!(path.pointer(), "/metadata/annotations/example.com~1a~0b");
        assert_eq!(path.to_string(), "metadata.annotations[example.com/a~b]");
    }
}
