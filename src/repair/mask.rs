//! Makes the two sides of an edit fit to be shown.

use std::collections::HashSet;

use serde_json::Value;

use crate::config::Rule;
use crate::k8s::object::{ObjectId, pointer_step, secret};
use crate::k8s::yaml;
use crate::redact::{self, HIDDEN, Scope};
use crate::release::manifest;

pub struct Mask<'a> {
    pub rules: &'a [Rule],
    pub namespace: &'a str,
    /// A chart may copy a secret into any object, where it would show as a line of context.
    pub secrets: &'a redact::Mask,
}

impl Mask<'_> {
    /// The texts before and after. With something to hide they are written anew, without comments.
    pub fn texts(&self, texts: [&str; 2]) -> [String; 2] {
        let mut documents = texts.map(|text| yaml::parse(text).unwrap_or_default());
        let mut hidden = HashSet::new();
        documents
            .iter_mut()
            .for_each(|document| self.hide_covered(document, None, &mut hidden));
        // YAML may quote, fold or indent a secret, so it is looked for in the values, not only in
        // the text.
        let masked = |document: &Value| {
            self.secrets.object(
                &Scope::of(&ObjectId::of(document), &[], &[]),
                document,
                None,
            )
        };
        if hidden.is_empty() && documents.iter().all(|document| masked(document).is_none()) {
            return texts.map(|text| self.secrets.text(text));
        }
        documents.map(|mut document| {
            // A conversion may have moved a value out from under its rule.
            visit(&mut document, &mut String::new(), &mut |_, value| {
                if hidden.contains(&value.to_string()) {
                    *value = HIDDEN.into();
                }
            });
            if document.is_null() {
                String::new()
            } else {
                yaml::emit(&masked(&document).unwrap_or(document))
            }
        })
    }

    fn hide_covered(&self, object: &mut Value, list: Option<&Value>, hidden: &mut HashSet<String>) {
        if let Some(mut items) = object
            .get_mut("items")
            .and_then(Value::as_array_mut)
            .map(std::mem::take)
        {
            items
                .iter_mut()
                .for_each(|item| self.hide_covered(item, Some(object), hidden));
            object["items"] = items.into();
            return;
        }
        let mut id = ObjectId::of(object);
        if let Some(implied) = list.and_then(|list| manifest::implied_type(list, object)) {
            (id.api_version, id.kind) = implied;
        }
        id.namespace
            .get_or_insert_with(|| self.namespace.to_owned());
        let rules: Vec<&Rule> = self
            .rules
            .iter()
            .filter(|rule| rule.selects(&id, object))
            .collect();
        let may_be_secret = id.kind.is_empty() || id.kind == "Secret";
        visit(object, &mut String::new(), &mut |pointer, value| {
            let names_object = matches!(pointer, "" | "/apiVersion" | "/kind" | "/metadata/name");
            let is_covered = secret::may_be_at(pointer, may_be_secret)
                || rules.iter().any(|rule| rule.covers(pointer));
            if is_covered && !names_object {
                hidden.insert(std::mem::replace(value, HIDDEN.into()).to_string());
            }
        });
    }
}

/// Calls `leaf` with every scalar and its JSON pointer.
fn visit(value: &mut Value, pointer: &mut String, leaf: &mut impl FnMut(&str, &mut Value)) {
    let children: Vec<(String, &mut Value)> = match value {
        Value::Object(map) => map
            .iter_mut()
            .map(|(key, child)| (pointer_step(key), child))
            .collect(),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .map(|(index, child)| (format!("/{index}"), child))
            .collect(),
        _ => return leaf(pointer, value),
    };
    for (step, child) in children {
        let length = pointer.len();
        pointer.push_str(&step);
        visit(child, pointer, leaf);
        pointer.truncate(length);
    }
}
