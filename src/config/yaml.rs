//! Reads config and mapping files: any common encoding, within limits, with errors that name the
//! line.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use granit_parser::{ErrorKind, Event, Parser};
use serde::de::DeserializeOwned;

use super::merge_keys;
use crate::util::error::{Error, Result};

const MAX_BYTES: usize = 4 << 20;
const MAX_DEPTH: usize = 32;
/// Bytes of text plus one for each value, with every alias written out.
const MAX_EXPANDED: usize = MAX_BYTES;

/// Reads UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::from(error).context(format!("cannot read {name}")))?;
    check_size(bytes.len(), &name)?;
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(&bytes);
    if had_errors {
        let line = text
            .lines()
            .take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER))
            .count()
            + 1;
        return Err(at(&name, line, "this is not UTF-8").hint("Save the file as UTF-8."));
    }
    Ok(text.into_owned())
}

/// Reads one YAML document. An empty one is an empty map. `source_name` is what errors call the
/// text.
pub fn parse_yaml<Shape: DeserializeOwned>(text: &str, source_name: &str) -> Result<Shape> {
    check_size(text.len(), source_name)?;
    let text = text.trim_start_matches('\u{feff}');
    let document = survey(text).map_err(|(line, fault)| at(source_name, line, &fault))?;
    let merged = document
        .filter(|_| text.contains("<<"))
        .and_then(|it| merge_keys::written_out(text, it));
    let (text, document) = merged
        .as_deref()
        .map_or((text, document), |merged| (merged, Some(0)));
    match document.and_then(|position| serde_yaml::Deserializer::from_str(text).nth(position)) {
        Some(document) => Shape::deserialize(document),
        None => serde_yaml::from_str(""),
    }
    .map_err(|error| explain(&error, source_name))
}

pub fn check_size(bytes: usize, name: &str) -> Result<()> {
    if bytes > MAX_BYTES {
        return Err(Error::input(format!(
            "{name} is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        ))
        .hint("Check that this is the file you mean."));
    }
    Ok(())
}

fn at(source_name: &str, line: usize, fault: &str) -> Error {
    Error::input(format!("{source_name}, line {line}: {fault}"))
}

fn too_deep() -> String {
    format!("this is nested deeper than the limit of {MAX_DEPTH} levels")
}

/// A map or list whose end is still to come.
struct Open {
    anchor: usize,
    size_before: usize,
    /// `None` in a list.
    keys: Option<HashSet<String>>,
    children: usize,
}

/// Checks what serde_yaml does not: the limits, and keys given twice. Returns the position of the
/// one document that is not empty, or a line and its fault.
fn survey(text: &str) -> Result<Option<usize>, (usize, String)> {
    let mut open: Vec<Open> = Vec::new();
    let mut anchored_sizes = HashMap::new();
    let (mut size, mut documents, mut filled) = (0, 0, None);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let is_too_deep = matches!(error.kind(), ErrorKind::RecursionLimitExceeded);
            (
                error.marker().line(),
                if is_too_deep {
                    too_deep()
                } else {
                    error.info()
                },
            )
        })?;
        let fault = |fault: String| Err((span.start.line(), fault));
        let (weight, anchor) = match &event {
            Event::Scalar(value, _, anchor, _) => (1 + value.len(), *anchor),
            Event::MappingStart(_, anchor, _) | Event::SequenceStart(_, anchor, _) => (1, *anchor),
            // An alias within its own anchor has no end.
            Event::Alias(anchor) => (
                anchored_sizes.get(anchor).copied().unwrap_or(MAX_EXPANDED),
                0,
            ),
            Event::MappingEnd | Event::SequenceEnd => {
                anchored_sizes.extend(
                    open.pop()
                        .map(|ended| (ended.anchor, size - ended.size_before)),
                );
                continue;
            }
            _ => continue,
        };
        if let Some(parent) = open.last_mut() {
            if let (Some(keys), Event::Scalar(key, ..)) = (&mut parent.keys, &event)
                && parent.children % 2 == 0
                && !keys.insert(key.to_string())
            {
                return fault(format!("the key {key:?} is given twice"));
            }
            parent.children += 1;
        } else {
            let is_empty =
                matches!(&event, Event::Scalar(value, ..) if matches!(&**value, "" | "~" | "null"));
            if !is_empty && filled.replace(documents).is_some() {
                return fault(
                    "a second document starts here, and there may be only one".to_owned(),
                );
            }
            documents += 1;
        }
        match event {
            Event::MappingStart(..) => open.push(Open {
                anchor,
                size_before: size,
                keys: Some(HashSet::new()),
                children: 0,
            }),
            Event::SequenceStart(..) => open.push(Open {
                anchor,
                size_before: size,
                keys: None,
                children: 0,
            }),
            _ => {
                anchored_sizes.insert(anchor, weight);
            }
        }
        size += weight;
        if size > MAX_EXPANDED {
            return fault(format!(
                "aliases expand beyond the limit of {} MiB",
                MAX_EXPANDED >> 20
            ));
        }
        if open.len() > MAX_DEPTH {
            return fault(too_deep());
        }
    }
    Ok(filled)
}

/// Puts the line first, and turns serde's list of all valid words into the nearest one.
fn explain(error: &serde_yaml::Error, source_name: &str) -> Error {
    let message = error.to_string();
    let (line, column) = error
        .location()
        .map_or((1, 1), |location| (location.line(), location.column()));
    let message = message.replacen(&format!(" at line {line} column {column}"), "", 1);
    let unknown = [("unknown field `", "key"), ("unknown variant `", "value")]
        .into_iter()
        .find_map(|(lead, what)| {
            let (place, rest) = message.split_once(lead)?;
            Some((place, what, rest.rsplit_once("`, expected ")?))
        });
    let Some((place, what, (word, expected))) = unknown else {
        return at(
            source_name,
            line,
            &message.replace("missing field", "missing key"),
        );
    };
    let valid = expected.split('`').skip(1).step_by(2);
    let likeness = |valid: &&str| strsim::jaro_winkler(&valid.to_lowercase(), &word.to_lowercase());
    let error = at(
        source_name,
        line,
        &format!("{place}unknown {what} {word:?}"),
    );
    match valid.max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        _ if word == "<<" => error.hint("A merge key takes a map, or a list of maps."),
        Some(nearest) => error.hint(format!("The nearest valid {what} is {nearest:?}.")),
        None => error,
    }
}
