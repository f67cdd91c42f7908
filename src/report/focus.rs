//! Whose details are shown. The summary, the verdict and the exit code never depend on it.

use crate::findings::ObjectReport;
use crate::k8s::api::{Catalog, ObjectPattern};

#[derive(Debug, Clone, Default)]
pub struct Focus {
    pub is_summary_only: bool,
    pub only: Vec<ObjectPattern>,
    pub skip: Vec<ObjectPattern>,
    /// For the plurals and the short names of kinds.
    pub catalog: Catalog,
}

impl Focus {
    pub fn shows(&self, object: &ObjectReport) -> bool {
        let is_among =
            |patterns: &[ObjectPattern]| patterns.iter().any(|it| self.matches(it, object));
        !self.is_summary_only
            && (self.only.is_empty() || is_among(&self.only))
            && !is_among(&self.skip)
    }

    pub fn matches(&self, pattern: &ObjectPattern, object: &ObjectReport) -> bool {
        pattern.matches(&object.id(), &self.catalog)
    }
}
