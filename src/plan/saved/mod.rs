//! The file of `--save-plan`: a plan's digest, and enough of its parts to say later what has moved.
//!
//! The file is passed around. What it spells out comes from masked findings, and its hashes are
//! sealed as a digest is: with the uid of the release's record, or else by being slow. A slow hash
//! for each object would take too long, so without a record the objects have none.

mod moved;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::digest::{self, Pins};
use crate::findings::{Anchor, Findings, ObjectReport, Source, word};
use crate::release::{Record, manifest};
use crate::util::error::{Error, Result};

const FORMAT: &str = "helm-drift plan";
const VERSION: u64 = 1;
/// A longer value, and an object's fields past this many, are pinned but not spelt out.
const LONGEST_VALUE: usize = 80;
const MOST_FIELDS: usize = 50;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    pub name: String,
    pub namespace: String,
    context: String,
    pub operation: String,
    pub revision: u64,
    pub digest: String,
    /// The version of helm-drift.
    made_by: String,
    method: String,
    /// A hash of the namespace's uid, if that could be read.
    cluster: Option<String>,
    /// A hash of the record's uid, if the other hashes are sealed with that.
    record: Option<String>,
    chart_version: Option<String>,
    chart: String,
    values: String,
    /// The values that differ from the last revision's.
    value_changes: BTreeMap<String, String>,
    flags: BTreeMap<String, Value>,
    risks: Vec<String>,
    objects: Vec<SavedObject>,
    /// Recognises the record that the plan makes.
    outcome: Option<Outcome>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct SavedObject {
    object: String,
    step: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    live: Option<String>,
    /// The live values that are overwritten, by field.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    overwrites: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Outcome {
    hash: String,
    /// The places of the documents that differ from one render to the next.
    volatile: Vec<usize>,
}

enum Seal<'a> {
    /// A record's uid.
    Key(&'a str),
    Slow {
        salt: &'a str,
    },
}

impl<'a> Seal<'a> {
    fn of(anchor: Option<&'a Anchor>, salt: &'a str) -> Self {
        match anchor {
            Some(Anchor::Record(uid)) => Self::Key(uid),
            _ => Self::Slow { salt },
        }
    }

    fn hash(&self, input: &str) -> String {
        match self {
            Self::Key(key) => digest::keyed_hash(key, input.as_bytes()),
            Self::Slow { salt } => digest::slow_hash(salt, input.as_bytes()),
        }
    }

    fn quick_hash(&self, input: &str) -> Option<String> {
        matches!(self, Self::Key(_)).then(|| self.hash(input))
    }
}

impl SavedPlan {
    /// `masked` has to come from a report that hides secrets. `namespace` is the anchor of the
    /// release's namespace.
    pub fn of(masked: &Findings, pins: &Pins, namespace: &Anchor) -> Self {
        let seal = Seal::of(
            masked.anchor.as_ref(),
            masked.digest.as_deref().unwrap_or_default(),
        );
        let outcome = pins
            .renders
            .first()
            .filter(|_| masked.next_revision.is_some())
            .map(|next| {
                let twins = documents(next).zip(pins.renders.iter().skip(1).flat_map(documents));
                let volatile = twins.enumerate().filter(|(_, (one, other))| one != other);
                let volatile: Vec<_> = volatile.map(|(place, _)| place).collect();
                Outcome {
                    hash: seal.hash(&content(next, &volatile)),
                    volatile,
                }
            });
        Self {
            cluster: cluster(namespace),
            outcome,
            ..Self::sealed(masked, pins, &seal)
        }
    }

    fn sealed(masked: &Findings, pins: &Pins, seal: &Seal<'_>) -> Self {
        // Labels, a description and a post-renderer's arguments are the user's own text.
        let flag = |(name, value): (&String, &Value)| match value {
            Value::Array(_) | Value::Object(_) => {
                (name.clone(), json!([seal.hash(&value.to_string())]))
            }
            plain => (name.clone(), plain.clone()),
        };
        let values = masked.values.iter().map(|it| {
            (
                it.path.clone(),
                it.after.as_ref().map_or("unset".to_owned(), brief),
            )
        });
        Self {
            name: masked.name.clone(),
            namespace: masked.namespace.clone(),
            context: masked.context.clone(),
            operation: word(masked.operation),
            revision: masked.revision,
            digest: masked.digest.clone().unwrap_or_default(),
            made_by: env!("CARGO_PKG_VERSION").to_owned(),
            method: word(masked.method),
            cluster: None,
            record: seal.quick_hash(FORMAT),
            chart_version: masked.next_chart_version.clone(),
            chart: seal.hash(&pins.inputs.chart),
            values: seal.hash(&pins.inputs.values),
            value_changes: values.collect(),
            flags: pins
                .flags
                .iter()
                .chain(&pins.workarounds)
                .map(flag)
                .collect(),
            risks: masked
                .risks
                .iter()
                .map(|it| format!("{} of {}", it.reason, it.subject))
                .collect(),
            objects: masked
                .objects
                .iter()
                .filter_map(|it| SavedObject::of(it, masked, seal))
                .collect(),
            outcome: None,
        }
    }

    /// Whether the plan was made in the cluster whose namespace has this anchor. `None` if one
    /// side could not tell.
    pub fn is_for_cluster(&self, namespace: &Anchor) -> Option<bool> {
        Some(*self.cluster.as_ref()? == cluster(namespace)?)
    }

    pub fn keeps_history(&self) -> bool {
        self.flags.contains_key("keep-history")
    }

    /// Whether `record` is what this plan made, and `pins` are of the same chart and values.
    /// `anchor` is that of the revision which the plan started from.
    pub fn has_made(&self, record: &Record, pins: &Pins, anchor: Option<&Anchor>) -> bool {
        let seal = Seal::of(anchor.filter(|_| self.record.is_some()), &self.digest);
        // Without its number, a second rollback would mean another revision.
        let is_same_command = || {
            self.operation == "rollback"
                || seal.hash(&pins.inputs.chart) == self.chart
                    && seal.hash(&pins.inputs.values) == self.values
        };
        let is_outcome = |it: &Outcome| seal.hash(&content(record, &it.volatile)) == it.hash;
        record.revision() == self.revision + 1
            && self.outcome.as_ref().is_some_and(is_outcome)
            && is_same_command()
    }
}

impl SavedObject {
    fn of(object: &ObjectReport, release: &Findings, seal: &Seal<'_>) -> Option<Self> {
        let pin = object.pin.as_ref()?;
        let fields = object.overwritten_values();
        let fields = fields.map(|(path, live)| (path, brief(live)));
        let role = if object.source == Source::Hook {
            "the hook "
        } else {
            ""
        };
        let elsewhere = object
            .namespace
            .as_ref()
            .filter(|it| **it != release.namespace);
        let elsewhere = elsewhere.map(|it| format!(" in {it}")).unwrap_or_default();
        Some(Self {
            object: format!("{role}{}{elsewhere}", object.id()),
            step: pin.step.to_owned(),
            sent: seal.quick_hash(&pin.sent),
            live: seal.quick_hash(&pin.overwritten),
            overwrites: fields.take(MOST_FIELDS).collect(),
        })
    }
}

fn cluster(namespace: &Anchor) -> Option<String> {
    match namespace {
        Anchor::Namespace(uid) => Some(digest::keyed_hash(uid, FORMAT.as_bytes())),
        _ => None,
    }
}

fn brief(value: &Value) -> String {
    Some(value.to_string())
        .filter(|it| it.len() <= LONGEST_VALUE)
        .unwrap_or_else(|| "a long value".to_owned())
}

fn documents(record: &Record) -> impl Iterator<Item = &str> {
    record
        .texts()
        .flat_map(manifest::documents)
        .map(|it| it.text)
}

fn content(record: &Record, volatile: &[usize]) -> String {
    let stable = documents(record)
        .enumerate()
        .filter(|(place, _)| !volatile.contains(place));
    let given = record.values().as_object().cloned().unwrap_or_default();
    let content = json!([record.chart_version(), given, stable.collect::<Vec<_>>()]);
    digest::hash(content.to_string().as_bytes())
}

/// The content of the file.
pub fn to_json(plans: &[SavedPlan]) -> Value {
    let releases = json!(plans);
    json!({"format": FORMAT, "version": VERSION, "checksum": checksum(&releases), "releases": releases})
}

pub fn from_json(text: &str) -> Result<Vec<SavedPlan>> {
    const AGAIN: &str = "save the plan again with --save-plan";
    let damaged = |why: String| Error::input(format!("it is damaged: {why}")).hint(AGAIN);
    let file: Value = serde_json::from_str(text).map_err(|it| {
        damaged(format!(
            "its JSON breaks off or goes wrong at line {}",
            it.line()
        ))
    })?;
    if file["format"] != FORMAT {
        return Err(Error::input("it is not a saved plan")
            .hint("--save-plan FILE writes one; the report of -o json is something else"));
    }
    if let Some(version) = file["version"].as_u64().filter(|it| *it > VERSION) {
        return Err(Error::input(format!(
            "it has format version {version}, and this helm-drift reads {VERSION}"
        ))
        .hint("deploy with the release of helm-drift that saved it, or a later one"));
    }
    if file["version"] != VERSION || file["checksum"] != checksum(&file["releases"]) {
        return Err(damaged("it has been changed since it was saved".into()));
    }
    let plans = Vec::deserialize(&file["releases"])
        .ok()
        .filter(|it| !it.is_empty());
    plans.ok_or_else(|| damaged("it holds no complete plan".into()))
}

fn checksum(releases: &Value) -> String {
    digest::hash(releases.to_string().as_bytes())
}
