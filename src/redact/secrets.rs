//! Learns a release's secrets from its objects and values, and what else is printed that only looks
//! like one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use super::names::{self, Meaning, Name};
use super::place::{Place, Scope, text_of};
use super::{embedded, words};
use crate::config::Rule;
use crate::k8s::object::{ObjectId, Path, secret};
use crate::release::{Record, manifest};

/// Last words of a Secret's keys whose values say who and where, and are expected in other objects.
const PUBLIC_KEYS: &str = "user username host hostname port name namespace database db dbname type";

/// Placeholders that charts have as passwords. Hiding each mention would spoil a plan, and give the
/// password away.
const COMMON_WORDS: &str =
    "password secret secrets token default example postgres postgresql required optional cluster";

/// How sure it is that a value is a secret, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// It is in a Secret, but other objects are expected to repeat it.
    Public,
    Possible,
    /// It stands under a name such as `secret`, so it may also be a Secret's name.
    Ambiguous,
    /// It is in a Secret or under a mask rule.
    Likely,
    /// It has a secret's name.
    Sure,
}

#[derive(Clone, Default)]
pub struct Secrets {
    pub(super) values: BTreeMap<String, Certainty>,
    /// The names of Secrets and of their keys, wherever the release has or mentions them, and the
    /// release's own.
    pub(super) references: BTreeSet<String>,
    /// What reads as a name in a field such as `secret`. It excuses no value that is known to be
    /// more than that.
    pub(super) likely_references: BTreeSet<String>,
    /// The names of the release's objects.
    pub(super) names: BTreeSet<String>,
    /// What says which software the release runs: images, and the names of its containers and its
    /// chart.
    pub(super) software: BTreeSet<String>,
}

impl Secrets {
    /// Learns from all of a revision: its manifest, every hook and its values.
    pub fn learn_record(&mut self, record: &Record, mask_rules: &[Rule]) {
        let documents = record.texts().flat_map(manifest::documents);
        let documents =
            documents.filter(|document| !mask_rules.is_empty() || is_worth_parsing(document.text));
        manifest::readable_objects(documents)
            .for_each(|it| self.learn_object(&it, record.namespace(), mask_rules));
        self.learn_values(&record.values());
        self.learn_defaults(&record.default_values());
        self.note_release(record.name(), record.namespace());
    }

    /// `namespace` is for an object that states none.
    pub fn learn_object(&mut self, object: &Value, namespace: &str, mask_rules: &[Rule]) {
        let mut id = ObjectId::of(object);
        id.namespace.get_or_insert_with(|| namespace.to_owned());
        self.note_name(&id.name);
        self.learn_version(&Scope::of(&id, &[object], mask_rules), object);
    }

    /// Learns from one version of the object that `scope` is about.
    pub fn learn_version(&mut self, scope: &Scope<'_>, object: &Value) {
        if scope.is_secret {
            let keys = ["data", "stringData"]
                .into_iter()
                .filter_map(|field| object[field].as_object())
                .flatten();
            self.references.extend(
                keys.map(|(key, _)| key.clone())
                    .chain([ObjectId::of(object).name]),
            );
        }
        self.learn_part(scope, &Path::default(), object);
    }

    /// Learns from what stands at `path` in some version of that object.
    pub fn learn_part(&mut self, scope: &Scope<'_>, path: &Path, part: &Value) {
        if !scope.is_crd || scope.covers_any() {
            Place::default().follow(path.steps(), &Value::Null, None, |place| {
                self.walk(scope, place, part)
            });
        }
    }

    /// Learns from the values that a chart is given.
    pub fn learn_values(&mut self, values: &Value) {
        self.walk_values(values, "", None, false);
    }

    /// Learns from a chart's `values.yaml`, where what stands below a secret's name is mostly
    /// settings.
    pub fn learn_defaults(&mut self, values: &Value) {
        self.walk_values(values, "", None, true);
    }

    /// Adds what was learnt from other parts of the release.
    pub fn absorb(&mut self, other: Self) {
        other
            .values
            .iter()
            .for_each(|(value, certainty)| self.add(value, *certainty));
        self.references.extend(other.references);
        self.likely_references.extend(other.likely_references);
        self.names.extend(other.names);
        self.software.extend(other.software);
    }

    /// Learns a secret whose name is not known.
    pub fn learn(&mut self, value: &str) {
        self.add(value, Certainty::Possible);
    }

    /// Notes a name that a report prints, so that a secret which is only a word of it does not hide
    /// it.
    pub fn note_name(&mut self, name: &str) {
        self.names.insert(name.to_owned());
    }

    /// Every report starts with these two, so there is no hiding a password that is the same.
    pub fn note_release(&mut self, name: &str, namespace: &str) {
        for names in [&mut self.names, &mut self.references] {
            names.extend([name.to_owned(), namespace.to_owned()]);
        }
    }

    fn add(&mut self, value: &str, certainty: Certainty) {
        match self.values.get_mut(value) {
            Some(known) => *known = certainty.max(*known),
            None => drop(self.values.insert(value.to_owned(), certainty)),
        }
    }

    fn walk(&mut self, scope: &Scope<'_>, place: &Place<'_>, value: &Value) {
        match value {
            Value::Object(fields) => {
                for (key, field) in fields.iter().filter(|(key, _)| *key != "managedFields") {
                    self.walk(scope, &place.field(key, value["name"].as_str()), field);
                }
            }
            Value::Array(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.walk(scope, &place.item(index, value), item));
            }
            _ => text_of(value)
                .into_iter()
                .for_each(|text| self.learn_field(scope, place, &text)),
        }
    }

    fn learn_field(&mut self, scope: &Scope<'_>, place: &Place<'_>, text: &str) {
        if place.is_copy_of_object()
            && let Ok(copy @ Value::Object(_)) = serde_json::from_str(text)
        {
            return self.walk(scope, &Place::default(), &copy);
        }
        if place.is_covered_in(scope) {
            let decoded = (scope.is_secret && place.parent_key() == "data")
                .then(|| secret::decode(text))
                .flatten();
            if decoded.is_some() {
                self.add(text, Certainty::Public);
            }
            return self.learn_covered(place, decoded.as_deref().unwrap_or(text));
        }
        match place.name.meaning_for(text) {
            Meaning::SecretsName => self.likely_references.extend([text.to_owned()]),
            Meaning::AboutSecret if place.key.ends_with("Name") => {
                self.references.extend([text.to_owned()])
            }
            meaning => self.learn_named(text, meaning),
        }
        match place.key {
            "name" | "key" if names::meaning(place.parent_key()) != Meaning::Unrelated => {
                let is_sure = place.key == "name" || place.parent_key().ends_with("Ref");
                if is_sure {
                    &mut self.references
                } else {
                    &mut self.likely_references
                }
                .insert(text.to_owned());
            }
            "image" | "app.kubernetes.io/name" | "helm.sh/chart" => {
                self.software.extend([text.to_owned()])
            }
            "name" if place.parent_key() == "containers" => self.software.extend([text.to_owned()]),
            _ => self.learn_embedded(text),
        }
    }

    fn learn_covered(&mut self, place: &Place<'_>, text: &str) {
        let is_public = words::split(place.key)
            .last()
            .is_some_and(|word| words::is_among(word, PUBLIC_KEYS));
        match Name::variable(place.key).meaning_for(text) {
            Meaning::Secret => self.learn_named(text, Meaning::Secret),
            _ => self.add(
                text,
                if is_public {
                    Certainty::Public
                } else {
                    Certainty::Likely
                },
            ),
        }
        self.learn_embedded(text);
    }

    fn learn_named(&mut self, text: &str, meaning: Meaning) {
        let certainty = match meaning {
            Meaning::Secret => Certainty::Sure,
            Meaning::SecretOrItsName => Certainty::Ambiguous,
            Meaning::PerhapsSecret => Certainty::Possible,
            _ => return,
        };
        self.add(text, certainty);
        // A chart may take it encoded, and apply `b64dec`.
        if let Some(decoded) =
            secret::decode(text).filter(|it| it.trim().bytes().all(|byte| byte.is_ascii_graphic()))
        {
            self.add(&decoded, Certainty::Possible);
        }
    }

    fn learn_embedded(&mut self, text: &str) {
        for (span, _) in embedded::find(text)
            .into_iter()
            .filter(|(_, meaning)| meaning.may_be_secret())
        {
            let value = &text[span];
            self.add(value, Certainty::Possible);
            if value.contains('%') {
                self.add(
                    &percent_encoding::percent_decode_str(value).decode_utf8_lossy(),
                    Certainty::Possible,
                );
            }
        }
    }

    /// `inherited` is what the name of a map above says of everything in it.
    fn walk_values(
        &mut self,
        value: &Value,
        name: &str,
        inherited: Option<Certainty>,
        is_default: bool,
    ) {
        match value {
            Value::Object(fields) => {
                let inherited = match names::meaning(name) {
                    Meaning::Secret | Meaning::SecretOrItsName => Some(Certainty::Ambiguous),
                    Meaning::PerhapsSecret => Some(Certainty::Possible),
                    Meaning::Unrelated => inherited,
                    Meaning::AboutSecret | Meaning::SecretsName => None,
                };
                let item_name = value["name"].as_str();
                for (key, field) in fields {
                    let is_detail = || names::is_detail(key) || key == "key" && item_name.is_some();
                    let name = item_name.filter(|_| key == "value").unwrap_or(key);
                    self.walk_values(field, name, inherited.filter(|_| !is_detail()), is_default);
                }
            }
            Value::Array(items) => items
                .iter()
                .for_each(|item| self.walk_values(item, name, inherited, is_default)),
            _ => {
                let Some(text) = text_of(value) else { return };
                match (Name::variable(name).meaning_for(&text), inherited) {
                    (Meaning::Secret, _) => self.learn_named(&text, Meaning::Secret),
                    _ if is_default && !words::looks_random(&text) => {}
                    (Meaning::Unrelated, Some(certainty)) if words::is_literal(&text) => {
                        self.add(&text, certainty)
                    }
                    (meaning, _) => self.learn_named(&text, meaning),
                }
                self.learn_embedded(&text);
            }
        }
    }

    /// The values that are not printed anyway, as a common word or a part of a name.
    pub fn private_values(&self) -> impl Iterator<Item = &str> {
        self.values
            .iter()
            .filter(|(value, certainty)| !self.is_printed(value, **certainty))
            .map(|(it, _)| it.as_str())
    }

    pub(super) fn is_printed(&self, value: &str, certainty: Certainty) -> bool {
        let is_within = |texts: &BTreeSet<String>| texts.iter().any(|text| text.contains(value));
        match certainty {
            _ if words::is_among(value, COMMON_WORDS) => true,
            Certainty::Public => is_within(&self.names),
            _ if words::looks_random(value) && certainty == Certainty::Sure => false,
            _ if self.references.contains(value) => true,
            _ if certainty <= Certainty::Ambiguous && self.likely_references.contains(value) => {
                true
            }
            _ if words::is_plain_word(value) => is_within(&self.names) || is_within(&self.software),
            Certainty::Sure => false,
            _ => {
                self.names.contains(value) || !words::looks_random(value) && is_within(&self.names)
            }
        }
    }
}

/// It holds the secrets, so only their number is shown.
impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Secrets({})", self.values.len())
    }
}

/// Most of a large manifest is CRDs, dashboards and rules, from which nothing would be learnt.
fn is_worth_parsing(document: &str) -> bool {
    !document.contains("\nkind: CustomResourceDefinition\n")
        && (document.contains(" image: ") || embedded::may_find(document))
}

/// The strings and numbers in chart values that stand at or below a secret's name.
pub fn secret_values(values: &Value) -> Vec<String> {
    let mut secrets = Secrets::default();
    secrets.learn_values(values);
    secrets.values.into_keys().collect()
}
