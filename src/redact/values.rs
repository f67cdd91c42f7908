//! Hides what may be a secret among the values that a chart is given.
//!
//! A value says less about itself than a field does, so more is hidden than in an object: whatever
//! goes into a Secret, and whatever looks generated.

use serde_json::{Value, json};

use super::place::text_of;
use super::secrets::{Certainty, Secrets};
use super::{HIDDEN, HIDDEN_AND_CHANGED, Mask, words};

/// Anything shorter is in some Secret by chance.
const SHORTEST_TRACED: usize = 4;

impl Mask {
    /// The value at `keys` without its secrets. If it reads the same as the `old` one, whose
    /// secret is another, it is marked as changed.
    pub fn given_value(&self, keys: &[String], value: &Value, old: Option<&Value>) -> Value {
        let mut by_name = Secrets::default();
        by_name.learn_values(
            &keys
                .iter()
                .rev()
                .fold(value.clone(), |inner, key| json!({key: inner})),
        );
        let masked = self.leaves(value, &by_name);
        match old {
            Some(old) if old != value && self.given_value(keys, old, None) == masked => {
                HIDDEN_AND_CHANGED.into()
            }
            _ => masked,
        }
    }

    fn leaves(&self, value: &Value, by_name: &Secrets) -> Value {
        match value {
            Value::Object(fields) => fields
                .iter()
                .map(|(key, it)| (self.wording(key), self.leaves(it, by_name)))
                .collect(),
            Value::Array(items) => items.iter().map(|it| self.leaves(it, by_name)).collect(),
            _ => match text_of(value).filter(|text| !text.is_empty()) {
                Some(text) if self.may_be_secret(&text, by_name) => HIDDEN.into(),
                Some(text) if value.is_string() => self.text(&text).into(),
                _ => value.clone(),
            },
        }
    }

    fn may_be_secret(&self, text: &str, by_name: &Secrets) -> bool {
        match by_name.values.get(text) {
            Some(Certainty::Sure) => return true,
            _ if self.references.contains(text) => return false,
            Some(_) => return true,
            None => {}
        }
        // A template may quote, fold and indent a value, but it leaves its words alone.
        let parts: Vec<_> = text
            .split(|it: char| !it.is_alphanumeric())
            .filter(|it| !it.is_empty())
            .collect();
        let is_in = |secret: &String| parts.iter().all(|part| secret.contains(part));
        let is_in_image = || self.software.iter().any(|it| it.contains(text));
        self.covered
            .iter()
            .any(|it| it == text || text.len() >= SHORTEST_TRACED && is_in(it))
            || (words::looks_random(text) || parts.iter().any(|it| words::is_jumbled(it)))
                && !is_in_image()
    }
}
