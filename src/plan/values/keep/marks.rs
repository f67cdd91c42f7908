//! Picks the values that could be behind a field, and marks each so that it is known wherever it
//! lands. Marking every value would break most charts' rendering.

use serde_json::{Value, json};

use super::{Assignment, Edit, Operation, Proposal, merged, nested, text_of};
use crate::k8s::object::{Path, Step};

const MOST_MARKS: usize = 400;
/// A marked number has to be a valid port and a bearable count.
const FIRST_NUMBER: usize = 7001;
/// These say nothing of the value behind a field.
const STRUCTURE: [&str; 5] = ["spec", "template", "metadata", "containers", "jobTemplate"];
/// What charts call the values behind these fields, besides the field's own name.
const SYNONYMS: [(&str, &str); 3] = [
    ("args", "flag"),
    ("data", "config cm param setting"),
    ("env", "variable"),
];
const IMAGE_PARTS: [&str; 4] = ["registry", "repository", "tag", "version"];

#[derive(Debug, Clone)]
pub struct Mark {
    pub keys: Vec<String>,
    pub original: Value,
    /// What to search a render for.
    pub token: String,
    /// For a map or a list, the entry that is added. It has the token, and may have a second one
    /// for its value.
    pub entry: Option<Value>,
}

/// Marks of different sorts would hide each other, so each sort has a render of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Scalar,
    Collection,
    /// A whole config file, which may be a template that has other values in it.
    Text,
}

impl Mark {
    pub fn value_token(&self) -> String {
        self.token.replace('k', "v")
    }

    fn marked(&self, is_map: bool) -> Value {
        match &self.entry {
            None if self.original.is_number() => self.token.parse().unwrap_or_default(),
            None => self.token.as_str().into(),
            Some(entry) if is_map => entry.clone(),
            Some(item) => self
                .original
                .as_array()
                .into_iter()
                .flatten()
                .chain([item])
                .cloned()
                .collect(),
        }
    }

    pub fn is_map(&self) -> bool {
        self.entry
            .as_ref()
            .is_some_and(|it| it.get(&self.token).is_some())
    }
}

/// The values that put all of these marks in.
pub fn overlay(marks: &[Mark]) -> Value {
    marks.iter().fold(json!({}), |all, mark| {
        merged(&all, &nested(&mark.keys, mark.marked(mark.is_map())))
    })
}

pub fn of_sort(sort: Sort, effective: &Value, edits: &[&Edit]) -> Vec<Mark> {
    let mut marks = Vec::new();
    for (keys, value) in nodes(effective) {
        let token = match value.is_number() {
            true => (FIRST_NUMBER + marks.len()).to_string(),
            // Charts compare versions, and fail on one that is none.
            false
                if sort == Sort::Scalar
                    && keys
                        .last()
                        .is_some_and(|it| it == "tag" || plain(it).ends_with("version")) =>
            {
                format!("{}.0.0", FIRST_NUMBER + marks.len())
            }
            false => format!("hdm{}k", marks.len()),
        };
        let mut mark = Mark {
            keys,
            original: value.clone(),
            token,
            entry: None,
        };
        let is_suspect = match sort {
            Sort::Scalar => edits.iter().any(|edit| may_be_scalar_of(&mark, edit)),
            Sort::Text => edits.iter().any(|edit| may_be_text_of(value, edit)),
            Sort::Collection => {
                mark.entry = edits.iter().find_map(|edit| entry_for(&mark, edit));
                mark.entry.is_some()
            }
        };
        marks.extend((is_suspect && marks.len() < MOST_MARKS).then_some(mark));
    }
    marks
}

/// A switch cannot carry a mark, so each that is called like the field is simply tried.
pub fn switches(effective: &Value, edit: &Edit) -> Vec<Proposal> {
    let name = plain(own_name(&edit.path));
    let is_called_so = |keys: &[String]| {
        keys.iter()
            .rfind(|it| *it != "enabled")
            .is_some_and(|key| plain(key).len() > 2 && name.ends_with(&plain(key)))
    };
    let mut found: Vec<_> = nodes(effective)
        .into_iter()
        .filter(|(keys, value)| value.is_boolean() && is_called_so(keys))
        .collect();
    let likeness = |keys: &[String]| {
        keys.iter()
            .filter(|key| plain(&edit.id.to_string()).contains(&plain(key)))
            .count()
    };
    found.sort_by_key(|(keys, _)| (std::cmp::Reverse(likeness(keys)), keys.len()));
    found
        .into_iter()
        .map(|(keys, value)| {
            vec![Assignment {
                keys,
                operation: Operation::Set((*value == false).into()),
            }]
        })
        .collect()
}

/// Every value, maps included, outside the parts of the chart that are switched off.
fn nodes(values: &Value) -> Vec<(Vec<String>, &Value)> {
    let (mut found, mut pending) = (Vec::new(), vec![(Vec::new(), values)]);
    while let Some((keys, value)) = pending.pop() {
        let fields = value
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| value["enabled"] != false || *key == "enabled");
        pending.extend(
            fields
                .rev()
                .map(|(key, field)| ([&keys[..], std::slice::from_ref(key)].concat(), field)),
        );
        found.extend((!keys.is_empty()).then_some((keys, value)));
    }
    found
}

/// In lower case, with letters and digits alone.
fn plain(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .collect::<String>()
        .to_lowercase()
}

/// The field's name, or for the `value` of a variable, the variable's.
fn own_name(path: &Path) -> &str {
    let mut names = path
        .steps()
        .iter()
        .rev()
        .map(|(Step::Field(name) | Step::Item { label: name, .. })| name.as_str());
    names.find(|name| *name != "value").unwrap_or_default()
}

fn is_called_after(key: &str, field: &str) -> bool {
    let synonyms = SYNONYMS
        .iter()
        .filter(|(name, _)| *name == field)
        .flat_map(|(_, it)| it.split(' '))
        .map(String::from);
    let stem = plain(field).trim_end_matches('s').to_owned();
    !STRUCTURE.contains(&field)
        && synonyms
            .chain([stem])
            .any(|word| word.len() > 1 && plain(key).contains(&word))
}

fn is_file(text: &str) -> bool {
    text.trim_end().contains('\n') || text.contains("{{")
}

fn may_be_scalar_of(mark: &Mark, edit: &Edit) -> bool {
    let (key, name) = (
        mark.keys.last().map_or("", String::as_str),
        own_name(&edit.path),
    );
    let rendered = edit
        .path
        .find(&edit.rendered)
        .and_then(text_of)
        .unwrap_or_default();
    match text_of(&mark.original) {
        _ if mark.original.is_boolean()
            || mark.original.is_array()
            || mark.original.is_object() =>
        {
            false
        }
        Some(text) if is_file(&text) => false,
        // A mark there would rename the object, or the container that the field is in.
        Some(text)
            if !text.is_empty()
                && plain(key).contains("name")
                && !is_called_after(key, name)
                && format!("{} {}", edit.id, edit.path).contains(&text) =>
        {
            false
        }
        Some(text) if !text.is_empty() => {
            let is_word = || {
                rendered
                    .split(|it: char| !it.is_alphanumeric())
                    .any(|word| word == text)
            };
            rendered == text
                || text.len() > 3 && rendered.contains(&text)
                || is_word()
                    && (!mark.original.is_number()
                        || plain(&rendered).contains(&plain(key))
                        || name == "image")
        }
        // An empty value leaves the field out, or to a default.
        _ if name == "image" => IMAGE_PARTS.contains(&key),
        _ => {
            is_called_after(key, name)
                && edit
                    .wanted()
                    .is_none_or(|it| !it.is_array() && !it.is_object())
        }
    }
}

fn may_be_text_of(value: &Value, edit: &Edit) -> bool {
    let rendered = edit
        .path
        .find(&edit.rendered)
        .and_then(Value::as_str)
        .unwrap_or_default();
    value.as_str().filter(|it| is_file(it)).is_some_and(|text| {
        text.lines()
            .map(str::trim)
            .any(|line| line.len() > 3 && rendered.contains(line))
    })
}

/// The entry to add, if this map or list may be passed through to a place around the field.
fn entry_for(mark: &Mark, edit: &Edit) -> Option<Value> {
    let (key, mut place) = (mark.keys.last()?, Path::default());
    for step in edit.path.steps() {
        place.push(step.clone());
        let Step::Field(field) = step else { continue };
        let around = place
            .find(&edit.live)
            .or(place.find(&edit.rendered))
            .unwrap_or(&Value::Null);
        let holds_it = mark.original.get(field).is_some() && place == edit.path;
        if !holds_it && !(is_called_after(key, field) && (around.is_object() || around.is_array()))
        {
            continue;
        }
        let (token, value) = (&mark.token, mark.value_token());
        let model = mark.original.get(0).or(around.get(0));
        return match &mark.original {
            Value::Object(_) => Some(json!({token: value})),
            Value::Null if around.is_object() => Some(json!({token: value})),
            Value::Null | Value::Array(_) if model.is_some_and(Value::is_string) => {
                Some(token.as_str().into())
            }
            Value::Null | Value::Array(_) => Some(json!({"name": token, "value": value})),
            _ => None,
        };
    }
    None
}
