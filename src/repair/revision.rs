//! The repair of one stored revision: its manifest and its hooks.

use serde::Serialize;
use serde_json::Value;

use super::convert::convert;
use super::rules::{Action, ApiType, Rules};
use crate::k8s::object::{ObjectId, label};
use crate::k8s::yaml::{self, Allowance};
use crate::release::manifest::{self, Document};
use crate::release::{HookEdit, Record};
use crate::util::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Manifest,
    Hook,
}

/// One object on an API that is gone, or going.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub source: Source,
    /// As stored.
    pub object: ObjectId,
    pub action: Action,
    /// The minor version of Kubernetes.
    pub removed_in: Option<u32>,
    pub notes: Vec<String>,
}

/// One document before and after. The texts may hold secrets.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub findings: Vec<Finding>,
    pub before: String,
    /// Empty when the document is dropped.
    pub after: String,
}

#[derive(Default)]
pub struct Repaired {
    /// `None` when nothing changes.
    pub record: Option<Record>,
    /// One for each document with a finding, even if it has to stay as it is.
    pub edits: Vec<Edit>,
    /// The documents that aren't YAML. They stay as they are.
    pub unreadable: Vec<Error>,
}

pub fn repair(record: &Record, rules: &Rules) -> Repaired {
    let mut work = Work {
        rules,
        allowance: Allowance::default(),
        repaired: Repaired::default(),
    };
    let manifest = work.manifest(record.manifest(), Source::Manifest);
    let hooks = record.hooks().iter().map(|hook| {
        let manifest = work.manifest(&hook.manifest, Source::Hook);
        if manifest == hook.manifest {
            return HookEdit::Keep;
        }
        match manifest::objects(&manifest).as_deref() {
            Ok([]) => HookEdit::Remove,
            Ok([only]) if !hook.kind.ends_with("List") => HookEdit::Rewrite {
                kind: ObjectId::of(only).kind,
                manifest,
            },
            _ => HookEdit::Rewrite {
                kind: hook.kind.clone(),
                manifest,
            },
        }
    });
    let hooks: Vec<HookEdit> = hooks.collect();
    let mut repaired = work.repaired;
    if repaired.edits.iter().any(|edit| edit.before != edit.after) {
        let record = repaired.record.insert(record.clone());
        if manifest != record.manifest() {
            record.set_manifest(manifest);
        }
        record.edit_hooks(hooks);
    }
    repaired
}

struct Work<'a> {
    rules: &'a Rules,
    allowance: Allowance,
    repaired: Repaired,
}

impl Work<'_> {
    fn manifest(&mut self, manifest: &str, source: Source) -> String {
        let mut repaired = String::with_capacity(manifest.len());
        for document in manifest::documents(manifest) {
            match self.document(&document, source) {
                None => repaired.extend([document.separator, document.text]),
                Some(edit) => {
                    if !edit.after.is_empty() {
                        repaired.extend([document.separator, &edit.after]);
                    }
                    self.repaired.edits.push(edit);
                }
            }
        }
        repaired
    }

    fn document(&mut self, document: &Document<'_>, source: Source) -> Option<Edit> {
        let old = document
            .parse(&mut self.allowance)
            .map_err(|error| self.repaired.unreadable.push(error))
            .ok()?;
        if !self.has_findings(&old, None) {
            return None;
        }
        let mut findings = Vec::new();
        let after = match self.object(old.clone(), None, source, &mut findings) {
            None => String::new(),
            Some(new) if new == old => document.text.to_owned(),
            Some(new) => yaml::rewrite(document.text, &old, &new),
        };
        Some(Edit {
            findings,
            before: document.text.to_owned(),
            after,
        })
    }

    /// Nearly every document is fine, and this spares it a copy.
    fn has_findings(&self, object: &Value, list: Option<&Value>) -> bool {
        match object["items"].as_array() {
            Some(items) => items
                .iter()
                .any(|item| self.has_findings(item, Some(object))),
            None => type_of(object, list).is_some_and(|of| self.rules.decide(&of).is_some()),
        }
    }

    /// `None` when the object is dropped.
    fn object(
        &self,
        mut object: Value,
        list: Option<&Value>,
        source: Source,
        found: &mut Vec<Finding>,
    ) -> Option<Value> {
        if let Some(items) = object
            .get_mut("items")
            .and_then(Value::as_array_mut)
            .map(std::mem::take)
        {
            let had_items = !items.is_empty();
            let kept: Vec<Value> = items
                .into_iter()
                .filter_map(|item| self.object(item, Some(&object), source, found))
                .collect();
            if had_items && kept.is_empty() {
                return None;
            }
            object["items"] = kept.into();
            return Some(object);
        }
        let Some((from, decision)) =
            type_of(&object, list).and_then(|of| Some((of.clone(), self.rules.decide(&of)?)))
        else {
            return Some(object);
        };
        let id = ObjectId {
            api_version: from.api_version.clone(),
            kind: from.kind.clone(),
            ..ObjectId::of(&object)
        };
        let mut notes = decision.notes;
        if let Action::Convert(to) = &decision.action {
            notes.extend(convert(&mut object, &from, to));
        }
        let is_dropped = decision.action == Action::Drop;
        found.push(Finding {
            source,
            object: id,
            action: decision.action,
            removed_in: decision.removed_in,
            notes,
        });
        (!is_dropped).then_some(object)
    }
}

/// `None` for what is not an object, or is an empty List.
fn type_of(object: &Value, list: Option<&Value>) -> Option<ApiType> {
    if list.is_none() && object.get("items").is_some() {
        return None;
    }
    let stated = || {
        Some((
            object["apiVersion"].as_str()?.to_owned(),
            object["kind"].as_str()?.to_owned(),
        ))
    };
    let (api_version, kind) = list
        .and_then(|list| manifest::implied_type(list, object))
        .or_else(stated)?;
    Some(ApiType { api_version, kind })
}

/// The HelmRelease, as `namespace/name`, that Flux has stamped on the revision's objects.
pub fn flux_owner(record: &Record) -> Option<String> {
    const NAME: &str = "helm.toolkit.fluxcd.io/name";
    if !record.manifest().contains(NAME) {
        return None;
    }
    let stamped = manifest::documents(record.manifest())
        .into_iter()
        .filter(|document| document.text.contains(NAME));
    manifest::readable_objects(stamped).find_map(|object| {
        let namespace =
            label(&object, "helm.toolkit.fluxcd.io/namespace").unwrap_or(record.namespace());
        Some(format!("{namespace}/{}", label(&object, NAME)?))
    })
}
