//! Takes the secrets out of findings. Key names stay.

use std::sync::Arc;

use serde_json::Value;

use crate::config::{Config, Rule};
use crate::object::{ObjectId, Path, pointer_step, secret};
use crate::parallel;
use crate::plan::{Cause, Change, Findings, ObjectReport};
use crate::redact::{HIDDEN, Redactor};
use crate::text::inert;

/// Stands for a hidden value that differs from the old one, so that a diff of two objects still shows a change.
const HIDDEN_AND_CHANGED: &str = "(hidden, changed)";
const LONGEST_MESSAGE: usize = 800;
/// Shorter values of a Secret turn up in other objects by chance.
const SHORTEST_TRACED: usize = 6;
/// Keys of a Secret whose values say who and where, and are expected in other objects.
const PUBLIC_KEYS: [&str; 10] =
    ["user", "username", "host", "hostname", "port", "name", "namespace", "database", "db", "type"];

/// What the user has asked to see.
pub struct Disclosure<'a> {
    pub show_secrets: bool,
    pub show_objects: bool,
    pub config: &'a Config,
    /// Secrets known from elsewhere, such as the command line, which a server's message might quote.
    pub known_secrets: Vec<String>,
}

pub fn release(findings: &mut Findings, disclosure: &Disclosure<'_>) {
    let mut found = Vec::new();
    if !disclosure.show_secrets {
        let rules = disclosure.config.settings(&findings.namespace, &findings.name, &findings.context).mask;
        findings.objects.iter_mut().for_each(|object| hide_in_place(object, &rules, &mut found));
    }
    if !disclosure.show_objects {
        findings.objects.iter_mut().for_each(|object| object.after = None);
    }
    if !disclosure.show_secrets {
        hide_elsewhere(findings, &found, &disclosure.known_secrets);
    }
    // Only now, since a secret that had been cut or rewrapped would not be found.
    findings.blockers.iter_mut().for_each(|blocker| blocker.message = shortened(&blocker.message));
}

fn shortened(message: &str) -> String {
    let one_line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    console::truncate_str(&inert(&one_line), LONGEST_MESSAGE, "…").into_owned()
}

/// A hidden value and the key that it was under.
struct Found {
    key: String,
    value: String,
}

struct Mask<'a> {
    is_secret: bool,
    rules: Vec<&'a Rule>,
    found: &'a mut Vec<Found>,
}

fn hide_in_place(object: &mut ObjectReport, rules: &[Rule], found: &mut Vec<Found>) {
    let id = object.id();
    let versions = || [&object.before, &object.after, &object.stated].into_iter().filter_map(Option::as_deref);
    // A comparison of two releases, or of a renamed object, pairs versions that differ in name and even in kind.
    let own_ids = versions().map(|version| ObjectId { namespace: id.namespace.clone(), ..ObjectId::of(version) });
    let ids: Vec<_> = own_ids.chain([id.clone()]).collect();
    let selects =
        |rule: &&Rule| ids.iter().any(|id| versions().chain([&Value::Null]).any(|version| rule.selects(id, version)));
    let is_secret = ids.iter().any(|id| id.is("", "Secret"));
    let mut mask = Mask { is_secret, rules: rules.iter().filter(selects).collect(), found };
    if !mask.is_secret && mask.rules.is_empty() {
        return;
    }
    for change in &mut object.changes {
        // A list item may be called by its own value.
        if mask.covers(&change.path.pointer()) {
            change.path = change.path.by_position();
        }
        let Change { path, cause, stored, live, after, chart, .. } = change;
        let (old, other) = if *cause == Cause::Edited { (stored, live) } else { (live, stored) };
        mask.versions(path, old.as_mut(), [other, after, chart].map(Option::as_mut));
    }
    let [before, after, stated] =
        [&mut object.before, &mut object.after, &mut object.stated].map(|it| it.as_mut().map(Arc::make_mut));
    mask.versions(&Path::default(), before, [after, stated]);
}

impl Mask<'_> {
    fn versions<const COUNT: usize>(
        &mut self,
        path: &Path,
        old: Option<&mut Value>,
        others: [Option<&mut Value>; COUNT],
    ) {
        for other in others.into_iter().flatten() {
            self.value(&path.pointer(), other, old.as_deref());
        }
        if let Some(old) = old {
            self.value(&path.pointer(), old, None);
        }
    }

    fn value(&mut self, pointer: &str, value: &mut Value, old: Option<&Value>) {
        match value {
            Value::Object(fields) => {
                for (name, value) in fields {
                    let pointer = format!("{pointer}{}", pointer_step(name));
                    self.value(&pointer, value, old.and_then(|old| old.get(name)));
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(&format!("{pointer}/{index}"), item, old.and_then(|old| old.get(index)));
                }
            }
            _ if !value.is_null() && self.covers(pointer) => {
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                let decoded =
                    (self.is_secret && pointer.starts_with("/data/")).then(|| secret::decode(&text)).flatten();
                let key = pointer.rsplit('/').next().unwrap_or_default();
                self.found.extend(
                    [Some(text), decoded].into_iter().flatten().map(|value| Found { key: key.to_owned(), value }),
                );
                *value = if old.is_some_and(|old| old != value) { HIDDEN_AND_CHANGED } else { HIDDEN }.into();
            }
            _ => {}
        }
    }

    fn covers(&self, pointer: &str) -> bool {
        secret::may_be_at(pointer, self.is_secret) || self.rules.iter().any(|rule| rule.covers(pointer))
    }
}

/// Hides the same values where other objects, or the server's messages, repeat them.
fn hide_elsewhere(findings: &mut Findings, found: &[Found], known: &[String]) {
    let (mut in_messages, mut in_values) = (Redactor::default(), Redactor::default());
    let names = findings
        .objects
        .iter()
        .map(|object| object.name.as_str())
        .chain([findings.name.as_str(), findings.namespace.as_str()]);
    let names = names.collect::<Vec<_>>().join(" ");
    // What is part of an object's name is printed anyway.
    let is_private = |value: &str| !names.contains(value);
    known.iter().filter(|value| is_private(value)).for_each(|value| in_messages.add(value));
    for Found { key, value } in found.iter().filter(|found| is_private(&found.value)) {
        in_messages.add(value);
        let last_word = key.rsplit(['-', '_', '.']).next().unwrap_or_default().to_lowercase();
        if value.len() >= SHORTEST_TRACED && !PUBLIC_KEYS.contains(&last_word.as_str()) {
            in_values.add(value);
        }
    }

    // Whole objects are shared, and are copied only if they have to change.
    let whole = findings.objects.iter_mut().flat_map(|it| [&mut it.before, &mut it.after, &mut it.stated]);
    let whole: Vec<_> = whole.flatten().filter(|_| !in_values.is_empty()).collect();
    let tainted = parallel::map(&whole, |object| in_values.finds(object));
    for (object, _) in whole.into_iter().zip(tainted).filter(|(_, is_tainted)| *is_tainted) {
        in_values.scrub_strings(Arc::make_mut(object));
    }

    let mut messages: Vec<&mut String> = findings.notes.iter_mut().collect();
    messages.extend(findings.blockers.iter_mut().map(|blocker| &mut blocker.message));
    messages.extend(findings.risks.iter_mut().map(|risk| &mut risk.message));
    messages.extend(findings.unread.iter_mut().map(|unread| &mut unread.message));
    for object in &mut findings.objects {
        messages.extend(&mut object.notes);
        let changed =
            object.changes.iter_mut().flat_map(|it| [&mut it.stored, &mut it.live, &mut it.after, &mut it.chart]);
        changed.flatten().for_each(|value| in_values.scrub_strings(value));
    }
    messages.into_iter().for_each(|message| *message = in_messages.scrub(message));
}
