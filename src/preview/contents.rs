//! Gathers the parts of a release that may hold a secret and that a report may leave out.

use std::sync::Arc;

use super::Session;
use crate::plan::Contents;
use crate::release::{Record, manifest};

impl Session {
    /// The hooks and values of these revisions. The caller adds the objects of their manifests that it has parsed or
    /// read and does not report.
    pub async fn contents(&self, records: &[&Record]) -> Contents {
        let hooks = records.iter().flat_map(|record| record.hooks());
        let objects = hooks.flat_map(|hook| manifest::objects(&hook.manifest)).flatten().map(Arc::new);
        let values = records.iter().filter_map(|record| serde_json::from_str(record.raw("config")?.get()).ok());
        Contents { objects: objects.collect(), values: values.collect() }
    }
}
