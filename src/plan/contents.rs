//! All that a release holds, whatever is reported of it. The mask learns its secrets from this.

use std::sync::Arc;

use serde_json::Value;

#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// Stored, new and live objects, hooks included, that the report may leave out.
    pub objects: Vec<Arc<Value>>,
    /// The values of each revision.
    pub values: Vec<Value>,
}

impl Contents {
    pub fn add_objects(&mut self, objects: impl IntoIterator<Item = Arc<Value>>) {
        self.objects.extend(objects);
    }
}
