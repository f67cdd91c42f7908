//! Tells the generated parts of a hook's values from the templates in its record, by the text that
//! leads up to them.
//!
//! A record holds no subchart, and a helper can build a value in many ways. What is not recognised
//! stays a change.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{differences, parse};
use crate::findings::Change;
use crate::k8s::yaml::Allowance;
use crate::release::{Hook, Record};

/// An action that prints the revision or something volatile, and the end of the text before it.
static GENERATOR: LazyLock<Regex> = LazyLock::new(|| {
    let generators = r"(\.Revision\b)|\b(?:rand[A-Z]\w*|uuidv4|now|htpasswd|bcrypt)\b";
    Regex::new(&format!(
        r"([^\n{{}}]{{1,32}})\{{\{{[^}}]*?(?:{generators})"
    ))
    .expect("the pattern is valid")
});

pub(super) fn discard_generated(versions: [(&Record, &Hook); 2], changes: &mut Vec<Change>) {
    let [old, new] = versions.map(|(record, hook)| {
        parse(&blanked(record, hook), &mut Allowance::default())
            .ok()
            .flatten()
    });
    let (Some(old), Some(new)) = (old, new) else {
        return;
    };
    let real = differences(&old, &new);
    let [old_name, new_name] =
        versions.map(|(record, hook)| hook.name.strip_suffix(&rendered_revision(record)));
    let is_numbered = |change: &Change| {
        change.path.is_under(&["metadata", "name"]) && old_name.is_some() && old_name == new_name
    };
    changes.retain(|change| {
        !is_numbered(change) && real.iter().any(|it| it.path.overlaps(&change.path))
    });
}

/// The revision that the record's manifests were rendered for. A rollback copies them.
fn rendered_revision(record: &Record) -> String {
    record
        .description()
        .strip_prefix("Rollback to ")
        .map_or_else(|| record.revision().to_string(), String::from)
}

/// The hook's manifest, with a 0 for each value that its template generated.
fn blanked(record: &Record, hook: &Hook) -> String {
    let is_relevant = |name: &str| {
        hook.path
            .split_once('/')
            .is_some_and(|(_, path)| path == name)
            || name.contains("/_")
    };
    let templates = record
        .templates()
        .into_iter()
        .filter(|(name, _)| is_relevant(name));
    let templates: String = templates.map(|(_, text)| text).collect();
    let given = format!("{templates}{}{}", record.default_values(), record.values());
    let (mut text, revision) = (hook.manifest.clone(), rendered_revision(record));
    for action in GENERATOR
        .captures_iter(&templates)
        .filter(|action| !action[1].trim().is_empty())
    {
        let value = if action.get(2).is_some() {
            format!(r#"["']?{revision}\b"#)
        } else {
            r#""[^"\n]*"|[^\s"',\]}]+"#.to_owned()
        };
        let Ok(place) = Regex::new(&format!(
            "({})({value})",
            regex::escape(action[1].trim_start())
        )) else {
            continue;
        };
        let blank = |found: &Captures<'_>| match action.get(2) {
            Some(_) => format!("{}{}", &found[1], found[2].replace(&revision, "0")),
            // The same words may lead up to a value that somebody chose.
            None if given.contains(found[2].trim_matches('"')) => found[0].to_owned(),
            None => format!("{}0", &found[1]),
        };
        text = place.replace_all(&text, blank).into_owned();
    }
    text
}
