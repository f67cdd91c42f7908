//! Changes of ownership, as values: which release's records list an object, and which release its
//! marks name.

pub mod manifests;
mod marks;
pub mod names;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::marks::Marks;

use crate::k8s::object::ObjectId;
use crate::release::{Entry, Record, manifest};

/// What `--move`, `--rename`, `--forget` or their undoing does. Its texts are already masked.
#[derive(Serialize)]
pub struct Ownership {
    pub action: Action,
    pub release: String,
    pub namespace: String,
    /// The new name, or the release that gets the objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// In the order in which they are made.
    pub writes: Vec<Write>,
    pub warnings: Vec<String>,
    /// Why the next write was not made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Move,
    Rename,
    Forget,
    Undo,
}

#[derive(Serialize)]
pub struct Write {
    #[serde(flatten)]
    pub what: What,
    pub written: bool,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum What {
    /// The owners are `namespace/name`, or null for none.
    Mark {
        kind: String,
        namespace: Option<String>,
        name: String,
        from: Option<String>,
        to: Option<String>,
    },
    CreateRecord {
        release: String,
        revision: u64,
    },
    DeleteRecord {
        release: String,
        revision: u64,
    },
    EditRecord {
        release: String,
        revision: u64,
        gains: Vec<String>,
        loses: Vec<String>,
    },
}

/// A release that a change concerns. An undo is refused once it has any other revision.
#[derive(Clone, Serialize, Deserialize)]
pub struct Party {
    pub driver: String,
    pub namespace: String,
    pub name: String,
    pub revisions: Vec<u64>,
}

impl What {
    /// The two are storage objects, marks or null. `mask` hides the secrets in a name.
    pub fn of(before: &Value, after: &Value, mask: impl Fn(&str) -> String) -> Option<Self> {
        if let Some((before, after)) = Marks::read(before).zip(Marks::read(after)) {
            let ObjectId {
                kind,
                namespace,
                name,
                ..
            } = before.target().id();
            return Some(Self::Mark {
                kind,
                namespace,
                name: mask(&name),
                from: before.owner(),
                to: after.owner(),
            });
        }
        let Entry {
            release, revision, ..
        } = Entry::from_metadata(before).or(Entry::from_metadata(after))?;
        let objects = |stored: &Value| -> Vec<String> {
            let record = Record::from_storage(stored).ok();
            let documents = manifest::documents(record.as_ref().map_or("", Record::manifest));
            manifest::readable_objects(documents)
                .map(|it| ObjectId::of(&it).to_string())
                .collect()
        };
        let only_in = |one: &[String], other: &[String]| {
            one.iter()
                .filter(|it| !other.contains(it))
                .map(|it| mask(it))
                .collect()
        };
        Some(match (before, after) {
            (Value::Null, _) => Self::CreateRecord { release, revision },
            (_, Value::Null) => Self::DeleteRecord { release, revision },
            _ => {
                let (old, new) = (objects(before), objects(after));
                Self::EditRecord {
                    release,
                    revision,
                    gains: only_in(&new, &old),
                    loses: only_in(&old, &new),
                }
            }
        })
    }
}

/// A storage object without what ties it to its earlier life.
pub fn creatable(stored: &Value) -> Value {
    let mut object = stored.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|name, _| {
            ["name", "namespace", "labels", "annotations"].contains(&name.as_str())
        });
    }
    object
}
