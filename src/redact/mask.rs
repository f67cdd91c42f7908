//! Hides what has been learnt: in the fields that hold a secret, and wherever else it is repeated.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::Value;

use super::names::Meaning;
use super::place::{Place, Scope, text_of};
use super::redactor::{Redactor, replaced};
use super::search::joined;
use super::secrets::{Certainty, Secrets};
use super::{HIDDEN, HIDDEN_AND_CHANGED, embedded, words};
use crate::k8s::object::{Path, Step};

/// Shorter values turn up in other objects by chance, unless they mix kinds of characters.
const SHORTEST_TRACED: usize = 6;
/// How far a list's item is looked for from its position in another version of the list.
const FARTHEST_MOVE: usize = 64;
/// How gzip starts in base64, which is how Fleet keeps its copy of an object.
const PACKED: &str = "H4sI";

#[derive(Default)]
pub struct Mask {
    in_messages: Redactor,
    in_values: Redactor,
    /// Without the ordinary words, which would hide a field that is called the same.
    in_keys: Redactor,
    /// Only those that a name has in it. It is nearly always empty, and then costs nothing.
    in_names: Redactor,
    pub(super) references: BTreeSet<String>,
    /// The texts that Secrets and masked fields hold, and the other sure secrets.
    pub(super) covered: Vec<String>,
    pub(super) software: BTreeSet<String>,
}

impl From<Secrets> for Mask {
    fn from(secrets: Secrets) -> Self {
        let mut mask = Self::default();
        let names = secrets
            .names
            .iter()
            .flat_map(|name| [name, " "])
            .collect::<String>()
            .to_lowercase();
        for (value, &certainty) in secrets
            .values
            .iter()
            .filter(|(value, it)| !secrets.is_printed(value, **it))
        {
            let (is_ordinary, is_sure) = (words::is_ordinary(value), certainty == Certainty::Sure);
            if is_ordinary && !is_sure {
                mask.in_messages.add_word(value);
            } else {
                mask.in_messages.add(value);
            }
            if value.len() < SHORTEST_TRACED && (is_ordinary || !is_sure) {
                continue;
            }
            match certainty {
                Certainty::Public => continue,
                Certainty::Possible if is_ordinary => continue,
                Certainty::Ambiguous | Certainty::Likely if is_ordinary => {
                    mask.in_values.add_word(value)
                }
                _ => [&mut mask.in_values, &mut mask.in_keys]
                    .into_iter()
                    .for_each(|it| it.add(value)),
            }
            if value.len() <= names.len() && names.contains(&value.trim().to_lowercase()) {
                mask.in_names.add(value);
            }
        }
        let covered = secrets
            .values
            .into_iter()
            .filter(|(_, it)| *it >= Certainty::Likely);
        Self {
            references: &secrets.references | &secrets.likely_references,
            covered: covered.map(|(text, _)| text).collect(),
            software: secrets.software,
            ..mask
        }
    }
}

impl Mask {
    /// For text from Helm or the API server, or that quotes such text.
    pub fn message(&self, text: &str) -> String {
        self.in_messages.scrub(text)
    }

    /// For our own words, which hold nothing foreign but names and keys.
    pub fn wording(&self, text: &str) -> String {
        self.in_keys.scrub(text)
    }

    /// For a name that [`Secrets`] has seen.
    pub fn name(&self, name: &str) -> String {
        self.in_names.scrub(name)
    }

    /// `path` without the keys and the labels of items that are secrets.
    pub fn path(&self, scope: &Scope<'_>, path: &Path) -> Path {
        let is_covered = scope.covers_any() && scope.covers(&path.pointer());
        let mut masked = Path::default();
        for step in path.steps() {
            // A list's item may be called by its own value.
            let is_secret = |label: &str| is_covered || !self.spans(scope, label).is_empty();
            masked.push(match step {
                Step::Field(key) => Step::Field(self.in_keys.scrub(key)),
                Step::Item { index, label, .. } if is_secret(label) => {
                    Step::positional(*index, &Value::Null)
                }
                item => item.clone(),
            });
        }
        masked
    }

    /// `object` without its secrets, or `None` if it has none. Those that differ from `old`'s are
    /// marked as changed.
    pub fn object(&self, scope: &Scope<'_>, object: &Value, old: Option<&Value>) -> Option<Value> {
        self.value(scope, &Place::default(), object, old)
    }

    /// The same for what stands at `path` in some version of `object`.
    pub fn part(
        &self,
        scope: &Scope<'_>,
        object: &Value,
        path: &Path,
        part: &Value,
        old: Option<&Value>,
    ) -> Option<Value> {
        Place::default().follow(path.steps(), object, None, |place| {
            self.value(scope, place, part, old)
        })
    }

    /// The text of a document without its secrets, as far as they can be told without parsing it.
    pub fn text(&self, text: &str) -> String {
        replaced(text, &self.spans(&Scope::default(), text), |_| HIDDEN)
    }

    fn value(
        &self,
        scope: &Scope<'_>,
        place: &Place<'_>,
        value: &Value,
        old: Option<&Value>,
    ) -> Option<Value> {
        let mut masked: Option<Value> = None;
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                let item_name = value["name"].as_str();
                for (key, field) in fields {
                    let old_field = old.and_then(|old| old.get(key));
                    if let Some(field) =
                        self.value(scope, &place.field(key, item_name), field, old_field)
                    {
                        masked.get_or_insert_with(|| value.clone())[key] = field;
                    }
                    let spans = self.in_keys.spans(key);
                    if !spans.is_empty() {
                        let renamed = replaced(key, &spans, |_| {
                            marker(old.is_some() && old_field.is_none())
                        });
                        rename(masked.get_or_insert_with(|| value.clone()), key, &renamed);
                    }
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let old_item = old
                        .and_then(Value::as_array)
                        .and_then(|old| counterpart(item, index, old));
                    if let Some(item) = self.value(scope, &place.item(index, value), item, old_item)
                    {
                        masked.get_or_insert_with(|| value.clone())[index] = item;
                    }
                }
            }
            _ if self.hides_whole(scope, place, value) => {
                masked = Some(marker(old.is_some_and(|old| old != value)).into())
            }
            Value::String(text) => {
                masked = self
                    .string(scope, text, old.and_then(Value::as_str))
                    .map(Value::from)
            }
            _ => {}
        }
        masked
    }

    fn hides_whole(&self, scope: &Scope<'_>, place: &Place<'_>, value: &Value) -> bool {
        if place.is_covered_in(scope) {
            return true;
        }
        let Some(text) = text_of(value) else {
            return false;
        };
        let has_secret =
            |copy: Value| copy.is_object() && self.object(scope, &copy, None).is_some();
        !scope.is_crd && self.is_secret(&text, place.name.meaning_for(&text))
            || value.is_number() && self.in_keys.spans(&text).first() == Some(&(0..text.len()))
            || place.is_copy_of_object()
                && (text.starts_with(PACKED) || serde_json::from_str(&text).is_ok_and(has_secret))
    }

    fn is_secret(&self, value: &str, meaning: Meaning) -> bool {
        match meaning {
            Meaning::Secret => true,
            Meaning::SecretOrItsName => !self.references.contains(value),
            Meaning::PerhapsSecret => {
                !self.references.contains(value) && !words::is_ordinary(value)
            }
            _ => false,
        }
    }

    fn string(&self, scope: &Scope<'_>, text: &str, old: Option<&str>) -> Option<String> {
        let spans = Some(self.spans(scope, text)).filter(|spans| !spans.is_empty())?;
        let Some(old) = old.filter(|old| *old != text) else {
            return Some(replaced(text, &spans, |_| HIDDEN));
        };
        let old_secrets: Vec<&str> = self
            .spans(scope, old)
            .into_iter()
            .map(|span| &old[span])
            .collect();
        let known: BTreeSet<&str> = old_secrets.iter().copied().collect();
        Some(replaced(text, &spans, |number| {
            let secret = &text[spans[number].clone()];
            // Where none has come or gone, two that have swapped places have changed too.
            marker(match old_secrets.len() {
                0 => false,
                count if count == spans.len() => old_secrets[number] != secret,
                _ => !known.contains(secret),
            })
        }))
    }

    fn spans(&self, scope: &Scope<'_>, text: &str) -> Vec<Range<usize>> {
        let mut spans = self.in_values.spans(text);
        if !scope.is_crd {
            let named = embedded::find(text)
                .into_iter()
                .filter(|(span, it)| self.is_secret(&text[span.clone()], *it));
            spans.extend(named.map(|(span, _)| span));
        }
        joined(spans)
    }
}

fn marker(has_changed: bool) -> &'static str {
    if has_changed {
        HIDDEN_AND_CHANGED
    } else {
        HIDDEN
    }
}

/// Two keys that are hidden alike are numbered, so that neither field is lost.
fn rename(map: &mut Value, key: &str, renamed: &str) {
    let Some(fields) = map.as_object_mut() else {
        return;
    };
    let mut names = (1..).map(|number| {
        if number == 1 {
            renamed.to_owned()
        } else {
            format!("{renamed} {number}")
        }
    });
    if let (Some(free), Some(field)) = (
        names.find(|name| !fields.contains_key(name)),
        fields.remove(key),
    ) {
        fields.insert(free, field);
    }
}

/// The item of `old` that `item` is a version of: one with its name, or with its flag, or else the
/// one in its place.
fn counterpart<'a>(item: &Value, index: usize, old: &'a [Value]) -> Option<&'a Value> {
    fn label(item: &Value) -> Option<&str> {
        item["name"]
            .as_str()
            .or_else(|| item.as_str()?.split('=').next())
    }
    let in_place = old.get(index);
    let Some(wanted) = label(item).filter(|wanted| in_place.and_then(label) != Some(wanted)) else {
        return in_place;
    };
    let mut nearby = old
        .iter()
        .take(index + FARTHEST_MOVE)
        .skip(index.saturating_sub(FARTHEST_MOVE));
    nearby
        .find(|other| label(other) == Some(wanted))
        .or(in_place)
}
