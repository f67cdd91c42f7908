//! One side of a comparison: objects with their text, under the names that helm-diff gives them.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::options::Options;
use crate::k8s::object::{ObjectId, annotation, label};
use crate::k8s::yaml;
use crate::release::manifest;
use crate::util::error::Result;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Name {
    /// The release's for an object that states none, even a cluster-scoped one.
    pub namespace: String,
    pub name: String,
    pub kind: String,
    /// The group, or `v1` for the core group.
    pub api: String,
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}, {}, {} ({})",
            self.namespace, self.name, self.kind, self.api
        )
    }
}

#[derive(Clone)]
pub struct Document {
    pub name: Name,
    pub object: Value,
    pub text: String,
    /// The template that it came from.
    pub source: Option<String>,
}

/// By the words that start each one's header line.
pub type Documents = BTreeMap<String, Document>;

impl Document {
    pub fn of(object: Value, namespace: &str) -> Self {
        let text = emit(&object);
        Self::written(object, namespace, text, None)
    }

    fn written(object: Value, namespace: &str, text: String, source: Option<&str>) -> Self {
        let (object, text) = match without_flux_labels(&object) {
            Some(bare) => {
                let text = yaml::rewrite(&text, &object, &bare).trim_end().to_owned();
                (bare, text)
            }
            None => (object, text),
        };
        let id = ObjectId::of(&object);
        let name = Name {
            api: if id.group().is_empty() {
                &id.api_version
            } else {
                id.group()
            }
            .to_owned(),
            name: annotation(&object, "helm-diff/base-name").map_or(id.name, str::to_owned),
            namespace: id.namespace.unwrap_or_else(|| namespace.to_owned()),
            kind: id.kind,
        };
        Self {
            name,
            object,
            text,
            source: source.map(str::to_owned),
        }
    }

    pub fn is_hook(&self) -> bool {
        annotation(&self.object, "helm.sh/hook").is_some()
    }

    /// The text from each `#` to the end of its line, which covers every comment.
    pub fn comments(&self) -> String {
        self.text
            .lines()
            .filter_map(|line| Some(format!("{}\n", &line[line.find('#')?..])))
            .collect()
    }

    /// The same document with other content. Its text is written anew, so no comment can give a
    /// masked value away.
    pub fn with_object(&self, object: Value) -> Self {
        let source_line = self
            .text
            .lines()
            .next()
            .filter(|line| line.starts_with("# Source: "));
        let text = source_line
            .map(|line| format!("{line}\n"))
            .unwrap_or_default()
            + &emit(&object);
        Self {
            name: self.name.clone(),
            object,
            text,
            source: self.source.clone(),
        }
    }
}

/// Flux puts these on every object, and no chart has them.
fn without_flux_labels(object: &Value) -> Option<Value> {
    const LABELS: [&str; 2] = [
        "helm.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/namespace",
    ];
    let mut bare = LABELS
        .iter()
        .any(|it| label(object, it).is_some())
        .then(|| object.clone())?;
    let metadata = bare["metadata"].as_object_mut()?;
    let labels = metadata.get_mut("labels")?.as_object_mut()?;
    labels.retain(|key, _| !LABELS.contains(&key.as_str()));
    if labels.is_empty() {
        metadata.remove("labels");
    }
    Some(bare)
}

fn emit(object: &Value) -> String {
    yaml::emit(object).trim_end_matches('\n').to_owned()
}

pub fn parse(manifest: &str, namespace: &str, options: &Options) -> Result<Vec<Document>> {
    let (mut documents, mut allowance) = (Vec::new(), yaml::Allowance::default());
    for document in manifest::documents(manifest) {
        let objects = manifest::objects_within(document.text, &mut allowance)?;
        let keeps_text = !options.normalize && objects.len() == 1 && !is_list(document.text);
        for object in objects
            .into_iter()
            .filter(|object| options.include_tests || !is_test(object))
        {
            let text = if keeps_text {
                document.text.trim().to_owned()
            } else {
                emit(&object)
            };
            documents.push(Document::written(
                object,
                namespace,
                text,
                document.source(),
            ));
        }
    }
    Ok(documents)
}

fn is_list(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("items:"))
}

fn is_test(object: &Value) -> bool {
    annotation(object, "helm.sh/hook").is_some_and(|hook| ["test", "test-success"].contains(&hook))
}

pub fn by_name(documents: Vec<Document>) -> Documents {
    index(documents, |document| document.name.to_string())
}

/// For two releases of one chart, whose objects have other names but come from the same templates.
pub fn by_template(mut documents: Vec<Document>) -> Documents {
    documents.sort_by_cached_key(|document| document.name.to_string());
    index(documents, |document| {
        document
            .source
            .clone()
            .unwrap_or_else(|| document.name.to_string())
    })
}

/// A second document under the same key is numbered, so that a change to it is not lost.
fn index(documents: Vec<Document>, key: impl Fn(&Document) -> String) -> Documents {
    let mut seen = BTreeMap::<String, usize>::new();
    let numbered = documents.into_iter().map(|document| {
        let key = key(&document);
        match *seen
            .entry(key.clone())
            .and_modify(|count| *count += 1)
            .or_insert(1)
        {
            1 => (key, document),
            count => (format!("{key} {count}"), document),
        }
    });
    numbered.collect()
}
