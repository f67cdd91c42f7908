//! All that a release holds, whatever is reported of it. The mask learns its secrets from this.

use std::sync::Arc;

use serde_json::Value;

use crate::redact::Secrets;

#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// Stored, new and live objects that the report may leave out.
    pub objects: Vec<Arc<Value>>,
    /// What was learnt from whole revisions, which would be too large to keep for every release of
    /// a cluster.
    pub secrets: Secrets,
}

impl Contents {
    pub fn add_objects(&mut self, objects: impl IntoIterator<Item = Arc<Value>>) {
        self.objects.extend(objects);
    }
}
