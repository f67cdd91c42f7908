//! What a change to a role or a binding lets somebody do, or no longer do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::sentences::MOST_NAMED;
use crate::findings::{Action, ObjectReport};
use crate::k8s::object::{bookkeeping, items};
use crate::util::text::some_of;

/// A verb, an API group, a resource or a URL, and an object's name or `*`.
type Right<'a> = [&'a str; 4];

/// As in `gains list on pods`. `None` if the object changes nobody's access.
pub fn change(object: &ObjectReport) -> Option<String> {
    let is_written = !matches!(object.action, Action::None | Action::Delete | Action::Keep);
    let new = object
        .stated
        .as_deref()
        .filter(|_| is_written && object.id().group() == "rbac.authorization.k8s.io")?;
    let old = object.before.as_deref().unwrap_or(&Value::Null);
    let parts = if object.kind.ends_with("Binding") {
        let (had, mut has) = (subjects(old), subjects(new));
        has.retain(|it| !had.contains(it) || old["roleRef"]["name"] != new["roleRef"]["name"]);
        let role = new["roleRef"]["name"].as_str()?;
        vec![(!has.is_empty()).then(|| format!("grants {role} to {}", some_of(&has, MOST_NAMED)))]
    } else if bookkeeping::is_aggregated(new) {
        Vec::new()
    } else {
        let (had, has) = (rights(old), rights(new));
        vec![
            beyond(&has, &had).map(|it| format!("gains {it}")),
            beyond(&had, &has).map(|it| format!("loses {it}")),
        ]
    };
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join("; ")).filter(|it| !it.is_empty())
}

fn subjects(binding: &Value) -> Vec<String> {
    let named = |it: &Value| Some(format!("{}/{}", it["kind"].as_str()?, it["name"].as_str()?));
    items(&binding["subjects"])
        .iter()
        .filter_map(named)
        .collect()
}

fn rights(role: &Value) -> BTreeSet<Right<'_>> {
    let mut rights = BTreeSet::new();
    for rule in items(&role["rules"]) {
        let words = |lists: &[&str]| {
            let words: Vec<_> = lists
                .iter()
                .flat_map(|it| items(&rule[it]))
                .filter_map(Value::as_str)
                .collect();
            if words.is_empty() { vec!["*"] } else { words }
        };
        for verb in words(&["verbs"]) {
            for group in words(&["apiGroups"]) {
                for resource in words(&["resources", "nonResourceURLs"]) {
                    rights.extend(
                        words(&["resourceNames"])
                            .into_iter()
                            .map(|name| [verb, group, resource, name]),
                    );
                }
            }
        }
    }
    rights
}

/// In words, the `rights` that `others` do not cover.
fn beyond(rights: &BTreeSet<Right<'_>>, others: &BTreeSet<Right<'_>>) -> Option<String> {
    let wide: Vec<_> = others.iter().filter(|it| it[..3].contains(&"*")).collect();
    let is_covered = |right: &Right<'_>| {
        others.contains(right)
            || others.contains(&[right[0], right[1], right[2], "*"])
            || wide.iter().any(|wide| {
                wide.iter()
                    .zip(right)
                    .all(|(wide, word)| *wide == "*" || wide == word)
            })
    };
    let mut verbs: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for [verb, _, resource, _] in rights.iter().filter(|it| !is_covered(it)) {
        verbs.entry(resource).or_default().insert(verb);
    }
    let mut resources: BTreeMap<Vec<&str>, Vec<String>> = BTreeMap::new();
    for (resource, verbs) in verbs {
        resources
            .entry(Vec::from_iter(verbs))
            .or_default()
            .push(resource.to_owned());
    }
    // What reaches Secrets, or everything, must not be among those that are only counted.
    let is_harmless = |resource: &String| !["*", "secrets"].contains(&resource.as_str());
    let mut groups = Vec::from_iter(resources);
    groups
        .iter_mut()
        .for_each(|(_, resources)| resources.sort_by_key(is_harmless));
    groups.sort_by_key(|(_, resources)| is_harmless(&resources[0]));
    let phrases: Vec<_> = groups
        .iter()
        .map(|(verbs, resources)| {
            format!("{} on {}", verbs.join("/"), some_of(resources, MOST_NAMED))
        })
        .collect();
    (!phrases.is_empty()).then(|| some_of(&phrases, 2))
}
