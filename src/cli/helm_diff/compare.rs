//! Pairs up two sets of documents, masks them, and compares them line by line.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::documents::{Document, Documents, Name};
use super::options::{Format, Options};
use crate::findings::{self, Action, Cause, Findings, ObjectReport, Source};
use crate::k8s::object::{ObjectId, Path, annotation, secret};
use crate::release::ownership::RESOURCE_POLICY;
use crate::report::DIFF_TIMEOUT;
use crate::report::{Disclosure, Report};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Change {
    Add,
    Remove,
    Modify,
    Ownership,
    ModifySuppressed,
}

pub struct Line {
    pub tag: ChangeTag,
    pub text: String,
}

/// One object's difference, masked.
pub struct Entry {
    pub key: String,
    pub name: Name,
    pub change: Change,
    pub lines: Vec<Line>,
    /// Null on the side where it does not exist.
    pub old: Value,
    pub new: Value,
    /// Its kind is one whose content the user does not want to see.
    pub is_suppressed: bool,
}

struct Pair {
    key: String,
    old: Option<Document>,
    new: Option<Document>,
}

impl Line {
    pub fn is_change(&self) -> bool {
        self.tag != ChangeTag::Equal
    }
}

impl Entry {
    pub fn ownership(document: &Document, from: &str, to: &str) -> Self {
        let identity = serde_json::json!({"apiVersion": document.object["apiVersion"]});
        Self {
            key: document.name.to_string(),
            name: document.name.clone(),
            change: Change::Ownership,
            lines: lines(from, to, false),
            old: identity.clone(),
            new: identity,
            is_suppressed: false,
        }
    }
}

/// `release` says whose mask rules apply.
pub fn entries(
    old: Documents,
    new: Documents,
    options: &Options,
    release: Findings,
    disclosure: &Disclosure<'_>,
) -> Vec<Entry> {
    let mut pairs = pair_up(old, new, options);
    pairs
        .iter_mut()
        .for_each(|pair| pair.spell_secrets_alike(options));
    // Unchanged Secrets are masked too, since another object may repeat their values.
    let objects = pairs.iter().map(Pair::as_report).collect();
    let masked = Report::new(
        vec![Findings { objects, ..release }],
        Vec::new(),
        disclosure,
    );
    let masked = masked
        .releases()
        .iter()
        .flat_map(|release| &release.objects);
    pairs
        .into_iter()
        .zip(masked)
        .filter_map(|(pair, masked)| pair.entry(masked, options))
        .collect()
}

/// In helm-diff's order: changed, removed, added.
fn pair_up(old: Documents, mut new: Documents, options: &Options) -> Vec<Pair> {
    let pairs = old.into_iter().map(|(key, old)| Pair {
        new: new.remove(&key),
        key,
        old: Some(old),
    });
    let (mut pairs, leaving): (Vec<Pair>, Vec<Pair>) = pairs.partition(|pair| pair.new.is_some());
    let mut removed = Vec::new();
    for mut pair in leaving {
        let Some(old) = &pair.old else { continue };
        if let Some(renamed) = likely_rename(old, &new, options) {
            pair.new = new.remove(&renamed);
            pairs.push(pair);
        } else if annotation(&old.object, RESOURCE_POLICY) != Some("keep") {
            removed.push(pair);
        }
    }
    let added = new.into_iter().map(|(key, new)| Pair {
        key,
        old: None,
        new: Some(new),
    });
    pairs.into_iter().chain(removed).chain(added).collect()
}

fn likely_rename(old: &Document, added: &Documents, options: &Options) -> Option<String> {
    let candidates = added
        .iter()
        .filter(|(_, new)| options.rename_threshold > 0.0 && new.name.kind == old.name.kind);
    let scored = candidates.map(|(key, new)| {
        let lines = lines(&old.text, &new.text, options.strip_trailing_cr);
        (
            lines.iter().filter(|line| line.is_change()).count() as f64 / lines.len() as f64,
            key,
        )
    });
    let (changed, key) = scored.min_by(|left, right| left.0.total_cmp(&right.0))?;
    (changed < options.rename_threshold).then(|| key.clone())
}

impl Pair {
    fn sides(&self) -> impl Iterator<Item = &Document> {
        self.old.iter().chain(&self.new)
    }

    /// Puts a Secret's values under one key, so that `data` and `stringData` compare by meaning.
    fn spell_secrets_alike(&mut self, options: &Options) {
        let stays_as_written = options.show_secrets && !options.decode_secrets;
        for document in self.old.iter_mut().chain(&mut self.new) {
            if !stays_as_written && document.name.kind == "Secret" {
                let mut object = document.object.clone();
                secret::fold_string_data(&mut object);
                if options.decode_secrets && secret::is_secret(&object) {
                    decode(&mut object);
                }
                *document = document.with_object(object);
            }
        }
    }

    fn comments(&self) -> String {
        self.sides().map(Document::comments).collect()
    }

    fn as_report(&self) -> ObjectReport {
        let id = self.sides().next().map_or_else(
            || ObjectId::of(&Value::Null),
            |document| ObjectId {
                namespace: Some(document.name.namespace.clone()),
                ..ObjectId::of(&document.object)
            },
        );
        let object = |side: &Option<Document>| {
            side.as_ref()
                .map(|document| Arc::new(document.object.clone()))
        };
        let (before, stated) = (object(&self.old), object(&self.new));
        // A comment is no part of the object, and may still repeat a secret.
        let comments = findings::Change {
            live: Some(self.comments().into()),
            ..findings::Change::new(Path::of_fields(&["metadata", "comments"]), Cause::Chart)
        };
        ObjectReport {
            before,
            stated,
            changes: vec![comments],
            ..ObjectReport::new(&id, Source::Manifest, Action::Update)
        }
    }

    fn entry(self, masked: &ObjectReport, options: &Options) -> Option<Entry> {
        let mut change = match (&self.old, &self.new) {
            (None, _) => Change::Add,
            (_, None) => Change::Remove,
            (Some(old), Some(new))
                if options.format == Format::Structured && old.object == new.object =>
            {
                return None;
            }
            (Some(old), Some(new))
                if split(&old.text, options.strip_trailing_cr)
                    == split(&new.text, options.strip_trailing_cr) =>
            {
                return None;
            }
            _ => Change::Modify,
        };
        let [old, new] = [&masked.before, &masked.stated]
            .map(|object| object.as_deref().cloned().unwrap_or_default());
        let sides = [(&self.old, &old), (&self.new, &new)];
        let is_masked = sides
            .iter()
            .any(|(side, masked)| side.as_ref().is_some_and(|side| side.object != **masked))
            || masked
                .changes
                .iter()
                .any(|comments| comments.live != Some(self.comments().into()));
        let [old_text, new_text] = sides.map(|(side, masked)| match side {
            Some(document) if is_masked => document.with_object(masked.clone()).text,
            Some(document) => document.text.clone(),
            None => String::new(),
        });
        let mut lines = lines(&old_text, &new_text, options.strip_trailing_cr);
        lines.retain(|line| {
            !options
                .suppressed_lines
                .iter()
                .any(|pattern| pattern.is_match(&line.text))
        });
        if !options.suppressed_lines.is_empty() && !lines.iter().any(Line::is_change) {
            lines.clear();
            change = if change == Change::Modify {
                Change::ModifySuppressed
            } else {
                change
            };
        }
        let first = self.sides().next()?;
        let own_name = ObjectId::of(&first.object).name;
        let shown = |text: &str| {
            if own_name == masked.name {
                text.to_owned()
            } else {
                text.replace(&own_name, &masked.name)
            }
        };
        let (key, name) = (
            shown(&self.key),
            Name {
                name: shown(&first.name.name),
                ..first.name.clone()
            },
        );
        let is_suppressed = self
            .sides()
            .any(|side| options.suppressed_kinds.contains(&side.name.kind));
        Some(Entry {
            key,
            name,
            change,
            lines,
            old,
            new,
            is_suppressed,
        })
    }
}

/// Moves the values that are text to `stringData`.
fn decode(object: &mut Value) {
    let Some(Value::Object(data)) = object
        .as_object_mut()
        .and_then(|fields| fields.remove("data"))
    else {
        return;
    };
    for (key, value) in data {
        match value.as_str().and_then(secret::decode) {
            Some(text) => object["stringData"][key] = text.into(),
            None => object["data"][key] = value,
        }
    }
}

fn split(text: &str, strip_trailing_cr: bool) -> Vec<&str> {
    text.split('\n')
        .map(|line| {
            line.strip_suffix('\r')
                .filter(|_| strip_trailing_cr)
                .unwrap_or(line)
        })
        .collect()
}

fn lines(old: &str, new: &str, strip_trailing_cr: bool) -> Vec<Line> {
    let [old, new] = [old, new].map(|text| {
        if text.is_empty() {
            Vec::new()
        } else {
            split(text, strip_trailing_cr)
        }
    });
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&old, &new);
    diff.iter_all_changes()
        .map(|change| Line {
            tag: change.tag(),
            text: change.value().to_owned(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::{documents, output};
    use super::*;
    use crate::config::Config;

    fn diff(old: &str, new: &str, options: &Options) -> String {
        let [old, new] = [old, new]
            .map(|text| documents::by_name(documents::parse(text, "prod", options).unwrap()));
        let config = Config::parse("mask: [{paths: [/spec/pin]}]", "config".as_ref()).unwrap();
        let disclosure = Disclosure {
            show_secrets: false,
            show_objects: false,
            config: &config,
            known_secrets: vec![],
            given_values: vec![],
        };
        output::render(
            &entries(old, new, options, Findings::default(), &disclosure),
            options,
            false,
        )
        .unwrap()
    }

    fn object(kind: &str, rest: &str) -> String {
        format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: a}}\n{rest}\n")
    }

    #[test]
    fn a_secret_is_hidden_wherever_it_turns_up() {
        let secret = object("Secret", "stringData: {key: hunter2}");
        let list = object(
            "List",
            "items: [{apiVersion: v1, kind: Secret, metadata: {name: b}, data: {key: aHVudGVyMw==}}]",
        );
        let new = [
            secret.clone(),
            list,
            object(
                "Thing",
                "spec: {url: 'db://hunter2@host', pin: 4321} # pin 4321",
            ),
        ]
        .concat();
        let shown = diff(&secret, &new, &Options::default());
        assert!(
            shown.contains("prod, b, Secret (v1) has been added:")
                && shown.contains("db://(hidden)@host"),
            "{shown}"
        );
        assert!(
            ["hunter", "aHVu", "4321"]
                .iter()
                .all(|secret| !shown.contains(secret)),
            "{shown}"
        );
    }

    #[test]
    fn what_helm_will_not_touch_is_no_change() {
        let annotated = |annotation| {
            object("Pod", "").replace(
                "name: a",
                &format!("name: b, annotations: {{{annotation}}}"),
            )
        };
        let old = [
            object("Secret", "data: {key: aGk=}"),
            annotated("helm.sh/resource-policy: keep"),
        ]
        .concat();
        let new = [
            object("Secret", "stringData: {key: hi}"),
            annotated("helm.sh/hook: test"),
        ]
        .concat();
        assert_eq!(diff(&old, &new, &Options::default()), "");
    }

    #[test]
    fn style_counts_unless_it_is_normalized_away() {
        let (old, new) = (object("Pod", "a: 1\r\nb: 2"), object("Pod", "a: 1\nb: 2"));
        assert!(diff(&old, &new, &Options::default()).contains("- a: 1\\r\n+ a: 1\n"));
        assert_eq!(
            diff(
                &old,
                &new,
                &Options {
                    strip_trailing_cr: true,
                    ..Options::default()
                }
            ),
            ""
        );
        assert_eq!(
            diff(
                &old,
                &object("Pod", "b: 2\na: 1"),
                &Options {
                    normalize: true,
                    ..Options::default()
                }
            ),
            ""
        );
    }
}
