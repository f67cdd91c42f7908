//! Holds the writes between showing them and making them, so that a whole cluster's don't have to
//! fit in memory.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::SpooledTempFile;

use crate::k8s::api::{Request, Resource, Verb};
use crate::k8s::object::{ObjectId, text_at};
use crate::release::Entry;
use crate::repair::outcome::Slot;
use crate::repair::ownership::Marks;
use crate::util::error::{Error, Result};

/// Beyond this they go to a temporary file that has no name, so that even a kill leaves nothing
/// behind.
const IN_MEMORY_BYTES: usize = 16 << 20;

/// One storage object, or the ownership marks of a live one, as it was read and as it is to be
/// written. Null stands for a record that is not there. This is a line of the backup too.
#[derive(Serialize, Deserialize)]
pub struct Change {
    pub before: Value,
    pub after: Value,
}

impl Change {
    /// A side that is not null.
    pub fn subject(&self) -> &Value {
        if self.before.is_null() {
            &self.after
        } else {
            &self.before
        }
    }

    /// Whether it can be a line of a backup.
    pub fn is_sound(&self, is_of_ownership: bool) -> bool {
        let sides = [&self.before, &self.after];
        let is_record = |side: &&Value| Entry::from_metadata(side).is_some();
        sides.iter().all(is_record)
            || is_of_ownership
                && (sides.iter().all(|it| Marks::read(it).is_some())
                    || sides.iter().any(is_record) && sides.contains(&&Value::Null))
    }

    /// For a record that is an object of `resource`. It fails if anything has changed that since
    /// it was read.
    pub fn request(&self, resource: &Resource) -> Request {
        let ObjectId {
            namespace, name, ..
        } = ObjectId::of(self.subject());
        let verb = match (&self.before, &self.after) {
            (Value::Null, after) => Verb::Create(after.clone()),
            (before, Value::Null) => Verb::DeleteVersion(
                text_at(before, "/metadata/resourceVersion")
                    .unwrap_or_default()
                    .to_owned(),
            ),
            (_, after) => Verb::Replace(after.clone()),
        };
        Request {
            target: resource.named(&namespace.unwrap_or_default(), &name),
            verb,
            manager: "kubectl-release-fix",
            strict: false,
        }
    }
}

#[derive(Clone)]
pub struct Spool(Arc<Mutex<SpooledTempFile>>);

impl Default for Spool {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(SpooledTempFile::new(IN_MEMORY_BYTES))))
    }
}

impl Spool {
    pub fn keep(&self, change: &Change) -> Result<Slot> {
        let mut line = serde_json::to_vec(change).map_err(std::io::Error::from)?;
        line.push(b'\n');
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(&line).map_err(|error| {
            Error::from(error)
                .context("cannot write a temporary file")
                .hint("Point TMPDIR at a folder with room.")
        })?;
        Ok(Slot {
            offset,
            length: line.len(),
        })
    }

    pub fn line(&self, slot: Slot) -> Result<Vec<u8>> {
        let mut line = vec![0; slot.length];
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(slot.offset))?;
        file.read_exact(&mut line)?;
        Ok(line)
    }

    pub fn change(&self, slot: Slot) -> Result<Change> {
        Ok(serde_json::from_slice(&self.line(slot)?).map_err(std::io::Error::from)?)
    }
}
