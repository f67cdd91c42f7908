//! Taking a repair back, part by part, from a record that Helm may have rewritten since.

use serde::Serialize;
use serde_json::Value;

use crate::release::Record;
use crate::util::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Manifest,
    Hooks,
    Status,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Manifest => "manifest",
            Self::Hooks => "hooks",
            Self::Status => "status",
        }
    }

    fn is_same(self, one: &Stored<'_>, other: &Stored<'_>) -> bool {
        match self {
            Self::Manifest => one.record.manifest() == other.record.manifest(),
            Self::Hooks => one.record.hooks() == other.record.hooks(),
            Self::Status => {
                one.record.status() == other.record.status() && one.label() == other.label()
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Undone {
    /// The storage object to write; `None` when there is nothing to restore.
    pub object: Option<Value>,
    pub restored: Vec<Part>,
    /// Changed again since the repair, and so left alone.
    pub refused: Vec<Part>,
}

struct Stored<'a> {
    object: &'a Value,
    record: Record,
}

impl<'a> Stored<'a> {
    fn read(object: &'a Value) -> Result<Self> {
        Ok(Self {
            object,
            record: Record::from_storage(object)?,
        })
    }

    fn label(&self) -> &Value {
        &self.object["metadata"]["labels"]["status"]
    }
}

/// Takes the storage object as it was before the repair, as the repair wrote it, and as it is now.
pub fn undo(original: &Value, repaired: &Value, current: &Value) -> Result<Undone> {
    if current["metadata"]["uid"] != original["metadata"]["uid"] {
        return Err(Error::input("this is not the record that was repaired")
            .hint("The release has been installed anew since, or this is another cluster."));
    }
    let (original, repaired, current) = (
        Stored::read(original)?,
        Stored::read(repaired)?,
        Stored::read(current)?,
    );
    let mut undone = Undone::default();
    let mut record = current.record.clone();
    for part in [Part::Manifest, Part::Hooks, Part::Status] {
        if part.is_same(&original, &repaired) || part.is_same(&original, &current) {
            continue;
        }
        if !part.is_same(&repaired, &current) {
            undone.refused.push(part);
            continue;
        }
        undone.restored.push(part);
        match part {
            Part::Manifest => record.set_manifest(original.record.manifest().to_owned()),
            Part::Hooks => record.restore_hooks(&original.record),
            Part::Status => {
                record.set_status(original.record.status(), &original.record.description())
            }
        }
    }
    if undone.restored.is_empty() {
        return Ok(undone);
    }
    let mut object = current.object.clone();
    if current.object["data"]["release"] == repaired.object["data"]["release"]
        && undone.refused.is_empty()
    {
        object["data"]["release"] = original.object["data"]["release"].clone();
    } else {
        object = record.to_storage(&object)?;
    }
    if undone.restored.contains(&Part::Status) {
        object["metadata"]["labels"]["status"] = original.label().clone();
    }
    Ok(Undone {
        object: Some(object),
        ..undone
    })
}
