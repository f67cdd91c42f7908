//! From a manifest's text to its objects, as Helm's Kubernetes client reads it.

use std::collections::VecDeque;

use serde_json::Value;

use crate::k8s::yaml::{self, Allowance};
use crate::util::error::{Error, Result};

/// One YAML document of a manifest. The documents' `separator` and `text`, joined, are the
/// manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Document<'a> {
    /// The `---` line before it; empty at the start of the manifest.
    pub separator: &'a str,
    pub text: &'a str,
    /// The manifest's line on which `text` starts, from 1.
    line: usize,
}

/// Splits at every line that starts with `---`, whatever surrounds it.
pub fn documents(manifest: &str) -> Vec<Document<'_>> {
    let mut documents = Vec::new();
    let (mut separator, mut start, mut first_line, mut offset) = ("", 0, 1, 0);
    for (index, line) in manifest.split_inclusive('\n').enumerate() {
        if line.starts_with("---") {
            if offset > 0 {
                documents.push(Document {
                    separator,
                    text: &manifest[start..offset],
                    line: first_line,
                });
            }
            (separator, start, first_line) = (line, offset + line.len(), index + 2);
        }
        offset += line.len();
    }
    documents.push(Document {
        separator,
        text: &manifest[start..],
        line: first_line,
    });
    documents
}

impl Document<'_> {
    /// The template that Helm says it came from.
    pub fn source(&self) -> Option<&str> {
        self.text
            .lines()
            .next()?
            .strip_prefix("# Source: ")
            .map(str::trim_end)
    }

    /// Null for a document with nothing but comments.
    pub fn parse(&self, allowance: &mut Allowance) -> Result<Value> {
        let after_dashes = self.separator.get(3..).unwrap_or_default().trim();
        if !after_dashes.is_empty() && !after_dashes.starts_with('#') {
            return Err(Error::input(format!(
                "line {} of the manifest: text follows `---`",
                self.line - 1
            )));
        }
        // Kubernetes reads by line and ends each one, which a block scalar at the very end can
        // tell.
        let parsed = if self.text.ends_with('\n') {
            yaml::parse_within(self.text, allowance)
        } else {
            yaml::parse_within(&format!("{}\n", self.text), allowance)
        };
        parsed.map_err(|fault| self.error(fault.line, &fault.problem))
    }

    /// `line` counts within this document.
    fn error(&self, line: usize, problem: &str) -> Error {
        let place = format!(
            "line {} of the manifest",
            self.line + line.saturating_sub(1)
        );
        Error::input(match self.source() {
            Some(source) => format!("{source} ({place}): {problem}"),
            None => format!("{place}: {problem}"),
        })
    }
}

/// The objects of a manifest, in order, with Lists flattened.
pub fn objects(manifest: &str) -> Result<Vec<Value>> {
    objects_within(manifest, &mut Allowance::default())
}

/// The objects of those documents that can be read. The limits hold for all of them together.
pub fn readable_objects<'a>(
    documents: impl IntoIterator<Item = Document<'a>>,
) -> impl Iterator<Item = Value> {
    let mut allowance = Allowance::default();
    documents
        .into_iter()
        .flat_map(move |document| objects_within(document.text, &mut allowance).unwrap_or_default())
}

/// Like [`objects`], for one of many texts that share the limits.
pub fn objects_within(manifest: &str, allowance: &mut Allowance) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in documents(manifest) {
        let value = document.parse(allowance)?;
        if !value.is_null() {
            flatten(value, &mut objects).map_err(|problem| document.error(1, problem))?;
        }
    }
    Ok(objects)
}

/// The `apiVersion` and `kind` that an item of a typed list, such as an IngressList, takes when it
/// states neither.
pub fn implied_type(list: &Value, item: &Value) -> Option<(String, String)> {
    let is_blank = |field| item[field].as_str().is_none_or(str::is_empty);
    let kind = list["kind"].as_str()?;
    (item.is_object() && is_blank("apiVersion") && is_blank("kind")).then_some((
        list["apiVersion"].as_str()?.to_owned(),
        kind.strip_suffix("List").unwrap_or(kind).to_owned(),
    ))
}

/// To Kubernetes a List is whatever has `items`. Nested ones are opened breadth first.
fn flatten(document: Value, objects: &mut Vec<Value>) -> Result<(), &'static str> {
    let mut queue = VecDeque::from([(document, true)]);
    while let Some((mut value, is_document)) = queue.pop_front() {
        if !value.is_object() {
            return Err("this is not a Kubernetes object");
        }
        for (field, problem) in [
            ("kind", "the object has no kind"),
            ("apiVersion", "the object has no apiVersion"),
        ] {
            if value[field].as_str().is_none_or(str::is_empty) {
                return Err(problem);
            }
        }
        let items = match value.get_mut("items") {
            Some(Value::Array(items)) => std::mem::take(items),
            Some(Value::Null) if is_document => Vec::new(),
            Some(_) if is_document => return Err("`items` is not a list"),
            _ => {
                objects.push(value);
                continue;
            }
        };
        for mut item in items {
            if let Some((api_version, kind)) = implied_type(&value, &item) {
                item["apiVersion"] = api_version.into();
                item["kind"] = kind.into();
            }
            queue.push_back((item, false));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kinds(manifest: &str) -> Vec<String> {
        objects(manifest)
            .unwrap()
            .iter()
            .map(|object| object["kind"].as_str().unwrap().to_owned())
            .collect()
    }

    #[test]
    fn documents_joined_are_the_manifest() {
        for manifest in [
            "",
            "---",
            "a: 1\r\n--- # two\r\n\r\n---\n---\nb: |\n  ---\n",
            "\n---\na: 1",
        ] {
            let joined: String = documents(manifest)
                .iter()
                .flat_map(|part| [part.separator, part.text])
                .collect();
            assert_eq!(joined, manifest);
        }
    }

    #[test]
    fn empty_documents_and_empty_lists_are_skipped() {
        let manifest = "---\n# nothing\n---\nnull\n--- # next\n{apiVersion: v1, kind: List, items: []}\n\
                        ---\napiVersion: v1\nkind: List\nitems:\n---\n{apiVersion: v1, kind: A}";
        assert_eq!(kinds(manifest), ["A"]);
    }

    #[test]
    fn lists_are_flattened_and_lend_their_type() {
        let manifest = "apiVersion: v1\nkind: List\nitems:\n\
                        - {apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}}]}\n\
                        - {apiVersion: v1, kind: Service}\n";
        assert_eq!(kinds(manifest), ["Service", "Secret"]);
    }

    #[test]
    fn dashes_split_only_at_the_start_of_a_line() {
        let found = objects("apiVersion: v1\r\nkind: A\r\ntext: |\r\n  ---\r\n  end").unwrap();
        assert_eq!(
            found,
            [json!({"apiVersion": "v1", "kind": "A", "text": "---\nend\n"})]
        );
    }

    #[test]
    fn errors_name_the_template_and_line_but_no_value() {
        let error = |body: &str| {
            objects(&format!("---\n# Source: shop/a.yaml\n{body}"))
                .unwrap_err()
                .message
        };
        insta::assert_snapshot!(
            [
                error("{}"),
                error("hunter2"),
                error("kind: Secret\npassword: !!int hunter2\n"),
                error("kind: Secret\npassword: *hunter2\n"),
                error("kind: Secret\npassword: @hunter2\n"),
                error("{apiVersion: v1, kind: A, a: &a 1}\n---\nb: *a\n"),
                error("--- hunter2\n"),
            ]
            .join("\n"),
            @r"
        shop/a.yaml (line 2 of the manifest): the object has no kind
        shop/a.yaml (line 2 of the manifest): this is not a Kubernetes object
        shop/a.yaml (line 4 of the manifest): the value does not fit its tag
        shop/a.yaml (line 4 of the manifest): while parsing node, found unknown anchor
        shop/a.yaml (line 4 of the manifest): no value can start with this character
        line 5 of the manifest: while parsing node, found unknown anchor
        line 3 of the manifest: text follows `---`
        "
        );
    }
}
