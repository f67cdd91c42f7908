//! Which revisions a release has, as told by the labels of its storage objects.
//!
//! See `Deployed` and `Last` in Helm's `pkg/storage/storage.go`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::Status;
use crate::k8s::object::{label, text_at};

/// The `kind` of a storage object that stands for a row of the SQL driver.
pub const SQL_ROW: &str = "SQLRow";
/// The labels that Helm puts on every record, as opposed to those of `--labels`.
pub const SYSTEM_LABELS: [&str; 6] = [
    "name",
    "owner",
    "status",
    "version",
    "createdAt",
    "modifiedAt",
];

/// The name of a revision's storage object.
pub fn record_name(release: &str, revision: u64) -> String {
    format!("sh.helm.release.v1.{release}.v{revision}")
}

/// One stored revision, without its body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub namespace: String,
    pub release: String,
    pub revision: u64,
    /// The label's. Helm finds the deployed revision by it, but checks for a pending one in the
    /// body.
    pub status: Status,
    pub object_name: String,
    pub uid: String,
    pub is_in_database: bool,
    /// By the server's clock.
    pub created: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
}

impl Entry {
    /// Reads a storage object, or just its metadata. `None` for an object that isn't one of Helm's
    /// records.
    pub fn from_metadata(object: &Value) -> Option<Self> {
        if label(object, "owner")? != "helm" {
            return None;
        }
        let labels = object["metadata"]["labels"].as_object()?;
        Some(Self {
            namespace: text_at(object, "/metadata/namespace")?.to_owned(),
            release: label(object, "name")?.to_owned(),
            revision: label(object, "version")?.parse().ok()?,
            status: Status::from_name(label(object, "status").unwrap_or_default()),
            object_name: text_at(object, "/metadata/name")?.to_owned(),
            uid: text_at(object, "/metadata/uid")
                .unwrap_or_default()
                .to_owned(),
            is_in_database: object["kind"] == SQL_ROW,
            created: text_at(object, "/metadata/creationTimestamp")
                .and_then(|time| time.parse().ok()),
            labels: labels
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
                .collect(),
        })
    }
}

/// The stored revisions of one release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct History {
    pub namespace: String,
    pub name: String,
    /// Ascending, and never empty.
    pub entries: Vec<Entry>,
}

impl History {
    /// One history for each release, ordered by namespace and name.
    pub fn group(mut entries: Vec<Entry>) -> Vec<Self> {
        entries.sort_by(|a, b| {
            (&a.namespace, &a.release, a.revision).cmp(&(&b.namespace, &b.release, b.revision))
        });
        let mut histories: Vec<Self> = Vec::new();
        for entry in entries {
            match histories.last_mut() {
                Some(history)
                    if history.namespace == entry.namespace && history.name == entry.release =>
                {
                    history.entries.push(entry);
                }
                _ => histories.push(Self {
                    namespace: entry.namespace.clone(),
                    name: entry.release.clone(),
                    entries: vec![entry],
                }),
            }
        }
        histories
    }

    pub fn last(&self) -> &Entry {
        self.entries.last().expect("a history is never empty")
    }

    /// The record that `upgrade --install` takes for the last. The API server lists by name, so
    /// v9 comes after v10. A database has no such order.
    pub fn last_by_name(&self) -> &Entry {
        if self.last().is_in_database {
            return self.last();
        }
        self.entries
            .iter()
            .max_by_key(|entry| &entry.object_name)
            .expect("a history is never empty")
    }

    /// The highest deployed revision.
    pub fn deployed(&self) -> Option<&Entry> {
        self.entries
            .iter()
            .rfind(|entry| entry.status == Status::Deployed)
    }

    pub fn revision(&self, revision: u64) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.revision == revision)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(namespace: &str, revision: &str, owner: &str, status: &str) -> Option<Entry> {
        let labels = json!({"owner": owner, "name": "shop", "version": revision, "status": status});
        Entry::from_metadata(
            &json!({"metadata": {"name": "record", "namespace": namespace, "labels": labels}}),
        )
    }

    #[test]
    fn revisions_are_ordered_as_numbers_within_each_namespace() {
        let entries = [
            ("b", "1", "failed"),
            ("a", "10", "failed"),
            ("a", "9", "deployed"),
            ("a", "2", "deployed"),
        ];
        let entries = entries.map(|(namespace, revision, status)| {
            entry(namespace, revision, "helm", status).unwrap()
        });
        let histories = History::group(entries.to_vec());
        assert_eq!(histories.len(), 2);
        assert_eq!(histories[0].last().revision, 10);
        assert_eq!(histories[0].deployed().unwrap().revision, 9);
        assert_eq!(histories[1].deployed(), None);
    }

    #[test]
    fn other_objects_are_not_entries() {
        assert_eq!(entry("a", "1", "TILLER", "deployed"), None);
        assert_eq!(entry("a", "one", "helm", "deployed"), None);
    }
}
