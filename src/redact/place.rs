//! Where a value stands, which decides whether it is a secret.

use serde_json::Value;

use super::names::Name;
use crate::config::Rule;
use crate::k8s::object::{ObjectId, Step, pointer_step, secret};

/// What holds for one object throughout.
#[derive(Default)]
pub struct Scope<'a> {
    pub(super) is_secret: bool,
    /// A CRD is full of the words for secrets, and holds none.
    pub(super) is_crd: bool,
    rules: Vec<&'a Rule>,
}

impl<'a> Scope<'a> {
    /// `versions` may differ from `id` in name and even in kind, where two releases or a renamed
    /// object are compared.
    pub fn of(id: &ObjectId, versions: &[&Value], mask_rules: &'a [Rule]) -> Self {
        let own_ids = versions.iter().map(|it| ObjectId {
            namespace: id.namespace.clone(),
            ..ObjectId::of(it)
        });
        let ids: Vec<_> = own_ids.chain([id.clone()]).collect();
        let selects = |rule: &&Rule| {
            ids.iter().any(|id| {
                versions
                    .iter()
                    .chain([&&Value::Null])
                    .any(|version| rule.selects(id, version))
            })
        };
        Self {
            is_secret: ids.iter().any(|id| id.is("", "Secret")),
            is_crd: id.is_crd(),
            rules: mask_rules.iter().filter(selects).collect(),
        }
    }

    /// Whether some fields are hidden for where they are, whatever their names.
    pub(super) fn covers_any(&self) -> bool {
        self.is_secret || !self.rules.is_empty()
    }

    pub(super) fn covers(&self, pointer: &str) -> bool {
        self.covers_any()
            && (secret::may_be_at(pointer, self.is_secret)
                || self.rules.iter().any(|rule| rule.covers(pointer)))
    }
}

/// One step on the way into an object. It borrows the steps before it, so that a walk allocates
/// nothing.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    parent: Option<&'a Place<'a>>,
    /// The field's name, or for a list's item, the list's.
    pub key: &'a str,
    index: Option<usize>,
    pub name: Name<'a>,
}

impl<'a> Place<'a> {
    /// `item_name` is the `name` beside the field, as in an item of `env`.
    pub fn field(&'a self, key: &'a str, item_name: Option<&'a str>) -> Self {
        let name = match (key, item_name) {
            ("value", Some(name)) => Name::variable(name),
            ("value", None) => self.name,
            _ if ["data", "binaryData", "env"].contains(&self.key) && self.index.is_none() => {
                Name::variable(key)
            }
            _ => Name::field(key),
        };
        Self {
            parent: Some(self),
            key,
            index: None,
            name,
        }
    }

    /// In a command line, an item is named by the flag before it.
    pub fn item(&'a self, index: usize, list: &'a Value) -> Self {
        let text = |index: usize| list[index].as_str().unwrap_or_default();
        let flag = index
            .checked_sub(1)
            .map(text)
            .filter(|it| it.starts_with('-') && !it.contains(['=', ' ']));
        let name = flag
            .filter(|_| !text(index).starts_with('-'))
            .map_or(self.name, Name::field);
        Self {
            parent: Some(self),
            key: self.key,
            index: Some(index),
            name,
        }
    }

    /// Calls `work` with the place that `steps` lead to from here. `value` is what stands here, as
    /// far as is known.
    pub fn follow<T>(
        &self,
        steps: &[Step],
        value: &Value,
        item_name: Option<&str>,
        work: impl FnOnce(&Place<'_>) -> T,
    ) -> T {
        match steps {
            [] => work(self),
            [Step::Field(key), rest @ ..] => {
                self.field(key, item_name)
                    .follow(rest, &value[key], None, work)
            }
            [Step::Item { index, label, .. }, rest @ ..] => {
                self.item(*index, value)
                    .follow(rest, &value[index], Some(label), work)
            }
        }
    }

    pub fn parent_key(&self) -> &'a str {
        self.parent.map_or("", |parent| parent.key)
    }

    /// Whether it is an annotation in which another tool keeps a copy of the object.
    pub fn is_copy_of_object(&self) -> bool {
        self.parent_key() == "annotations" && secret::may_be_at(&self.pointer(), false)
    }

    pub fn is_covered_in(&self, scope: &Scope<'_>) -> bool {
        scope.covers_any() && scope.covers(&self.pointer())
    }

    fn pointer(&self) -> String {
        let Some(parent) = self.parent else {
            return String::new();
        };
        parent.pointer()
            + &self
                .index
                .map_or_else(|| pointer_step(self.key), |index| format!("/{index}"))
    }
}

/// A string or a number as text. No other value can be a copy of a secret.
pub fn text_of(value: &Value) -> Option<std::borrow::Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    }
}
