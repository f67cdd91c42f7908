//! Whether each object of the manifest, of `crds/` and of `--create-namespace` became what the plan
//! said.

use serde_json::Value;

use super::{Prediction, Progress, Verb};
use crate::support::Id;
use crate::support::compare::{differences, is_newly_allocated, is_respelled, settled};
use crate::support::records::manifest_ids;

impl Prediction {
    /// Fields that really changed and that no entry of `changes` mentions. People read those, not
    /// `after`.
    pub fn unlisted_changes(&self) -> Vec<String> {
        let mut unlisted = Vec::new();
        for entry in self
            .plan
            .objects()
            .iter()
            .filter(|entry| entry["source"] == "manifest")
        {
            let id = self.id_of(entry);
            let (Some(old), Some(new)) = (&self.before[&id], self.sandbox.api.find(&id)) else {
                continue;
            };
            if self.has_namesake(entry, "hook") {
                continue;
            }
            let listed: Vec<_> = entry["changes"].as_array().into_iter().flatten().collect();
            let is_listed = |path: &str| {
                listed
                    .iter()
                    .any(|change| overlap(change["path"].as_str().unwrap(), path))
            };
            // A local merge, which the plan marks as such, cannot know the defaults that the server
            // will add.
            let is_unknowable = |path: &str| {
                entry["verified"] != true
                    && old.pointer(path).or(entry["after"].pointer(path)).is_none()
            };
            let changed =
                differences(&settled(old, false), &settled(&new, false), false).into_iter();
            let changed = changed.filter(|difference| !is_unknowable(&difference.path));
            unlisted.extend(
                changed
                    .filter(|it| !is_listed(&it.path))
                    .map(|it| format!("{id}: {} changed unannounced", it.path)),
            );
        }
        unlisted
    }

    pub(super) fn object_mismatches(&self, progress: Progress) -> Vec<String> {
        let mut wrong = Vec::new();
        // An object that the server names cannot be looked up.
        for entry in self
            .plan
            .objects()
            .iter()
            .filter(|entry| entry["source"] != "hook" && entry["name"] != "")
        {
            // Helm writes these before it checks the manifest or stores a record.
            let comes_first = entry["source"] != "manifest";
            let progress = if comes_first && progress != Progress::Everything {
                Progress::Stopped
            } else {
                progress
            };
            let id = self.id_of(entry);
            let (old, new) = (self.before[&id].as_ref(), self.sandbox.api.find(&id));
            if self.has_namesake(entry, "hook") {
                // The hook decides what is left. Only a deletion still shows, in that the old
                // object is gone.
                let survives = old
                    .zip(new.as_ref())
                    .is_some_and(|(old, new)| is_still(old, new));
                if progress == Progress::Everything && entry["action"] == "delete" && survives {
                    wrong.push(format!("{id}: planned delete, but it is still there"));
                }
                continue;
            }
            let untouched = same(old, new.as_ref());
            let must_be_untouched = progress == Progress::Nothing
                || entry["action"] == "fail"
                || (progress == Progress::AllButDeletions && entry["action"] == "delete");
            let problems = match (must_be_untouched, untouched) {
                (true, false) => vec![format!(
                    "planned {}, and it changed although Helm refused",
                    entry["action"]
                )],
                (true, true) => vec![],
                (false, true) if progress == Progress::Stopped => vec![],
                (false, _) => outcome_mismatches(entry, old, new.as_ref()),
            };
            wrong.extend(problems.iter().map(|problem| format!("{id}: {problem}")));
        }
        wrong
    }

    /// Objects that belong to the release before or after, or that changed, and that the plan does
    /// not list.
    pub(super) fn omissions(&self, records: &[Value]) -> Vec<String> {
        let deployed = [self.records.last(), records.last()].into_iter().flatten();
        let members = deployed
            .filter(|record| record["info"]["status"] == "deployed")
            .flat_map(manifest_ids);
        let listed = |id: &Id| {
            self.plan
                .objects()
                .iter()
                .any(|it| it["kind"] == id.kind && it["name"] == id.name)
        };
        let changed = self.before.iter().filter(|(id, old)| {
            !listed(id) && !same(old.as_ref(), self.sandbox.api.find(id).as_ref())
        });
        let missing = members
            .chain(self.leftovers())
            .filter(|id| !listed(id))
            .chain(changed.map(|(id, _)| id.clone()));
        missing.map(|id| format!("{id}: not in the plan")).collect()
    }

    /// What the revisions that failed since the last deployed one made, and an upgrade leaves in
    /// the cluster.
    fn leftovers(&self) -> impl Iterator<Item = Id> {
        let is_skipped = |record: &&Value| {
            self.operation() == Verb::Upgrade && record["info"]["status"] == "failed"
        };
        let is_the_releases = |id: &Id| {
            let owner = |object: &Value| {
                object["metadata"]["annotations"]["meta.helm.sh/release-name"].clone()
            };
            self.before[id]
                .as_ref()
                .is_some_and(|object| owner(object) == self.plan.json["name"])
        };
        self.records
            .iter()
            .rev()
            .take_while(is_skipped)
            .flat_map(manifest_ids)
            .filter(is_the_releases)
    }
}

/// Whether one pointer lies within the other. List positions shift, so any index matches any other.
fn overlap(one: &str, other: &str) -> bool {
    let is_index = |step: &str| step.parse::<usize>().is_ok();
    one.split('/')
        .zip(other.split('/'))
        .all(|(ours, theirs)| ours == theirs || (is_index(ours) && is_index(theirs)))
}

fn is_still(old: &Value, new: &Value) -> bool {
    old["metadata"]["uid"] == new["metadata"]["uid"]
        && new["metadata"]["deletionTimestamp"].is_null()
}

fn same(old: Option<&Value>, new: Option<&Value>) -> bool {
    let essence = |object: &Value| (object["metadata"]["uid"].clone(), settled(object, false));
    old.map(essence) == new.map(essence)
}

/// Compares one entry's action and predicted object with what became of it.
fn outcome_mismatches(entry: &Value, old: Option<&Value>, new: Option<&Value>) -> Vec<String> {
    let action = entry["action"].as_str().unwrap_or_default();
    let new = new.filter(|object| object["metadata"].get("deletionTimestamp").is_none());
    let possible: &[&str] = match (old, new) {
        (Some(_), None) => &["delete"],
        (None, None) => &["delete", "keep", "none"],
        (None, Some(_)) => &["create"],
        (Some(old), Some(new)) if old["metadata"]["uid"] != new["metadata"]["uid"] => &["recreate"],
        _ if same(old, new) => &["none", "keep", "replace", "adopt"],
        _ => &["update", "replace", "adopt"],
    };
    if !possible.contains(&action) {
        let changed = old
            .zip(new)
            .map(|(old, new)| differences(&settled(old, false), &settled(new, false), false));
        let paths: Vec<_> = changed
            .into_iter()
            .flatten()
            .map(|difference| difference.path)
            .collect();
        return vec![format!(
            "planned {action} {}, but it was one of {possible:?}, at {paths:?}",
            entry["changes"]
        )];
    }
    new.filter(|_| action != "keep")
        .map(|new| content_mismatches(entry, old, new))
        .unwrap_or_default()
}

/// Where the predicted object differs from the real one.
pub(super) fn content_mismatches(entry: &Value, old: Option<&Value>, new: &Value) -> Vec<String> {
    let created = old.is_none_or(|old| old["metadata"]["uid"] != new["metadata"]["uid"]);
    let changes = entry["changes"].as_array().into_iter().flatten();
    let volatile: Vec<_> = changes
        .filter(|it| it["volatile"] == true)
        .filter_map(|it| it["path"].as_str())
        .collect();
    let is_volatile = |path: &str| {
        volatile
            .iter()
            .any(|at| !at.is_empty() && format!("{path}/").starts_with(&format!("{at}/")))
    };
    differences(
        &settled(&entry["after"], created),
        &settled(new, created),
        entry["verified"] != true,
    )
    .into_iter()
    .filter(|difference| !is_volatile(&difference.path) && !is_newly_allocated(difference, old))
    .filter(|difference| entry["verified"] == true || !is_respelled(difference))
    .map(|it| {
        format!(
            "{}: planned {:.200}, got {:.200}",
            it.path,
            it.planned.to_string(),
            it.actual.to_string()
        )
    })
    .collect()
}
