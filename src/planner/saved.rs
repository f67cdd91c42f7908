//! Finds out whether a saved plan has been carried out already.

use super::{Preview, Session};
use crate::findings::{Anchor, Operation, word};
use crate::plan::saved::SavedPlan;
use crate::release::Status;
use crate::util::error::Result;

impl Session {
    /// The revision that `saved` has made, if that is still the deployed one, and `preview` is of
    /// the same command and has nothing of ours left to do.
    pub async fn applied_as(&self, saved: &SavedPlan, preview: &Preview) -> Result<Option<u64>> {
        let findings = &preview.findings;
        let has_work = preview
            .steps
            .iter()
            .any(|it| !it.converged.is_empty() || it.is_applied_before_helm && it.changes_object());
        if findings.revision != saved.revision + 1
            || findings.status != Some(Status::Deployed)
            || has_work
        {
            return Ok(None);
        }
        let Some(history) = self.history(&findings.name).await? else {
            return Ok(None);
        };
        if saved.is_for_cluster(&self.anchor(None).await) == Some(false) {
            return Ok(None);
        }
        let record = self.store.load(history.last()).await?;
        let anchor = history
            .revision(saved.revision)
            .map(|it| Anchor::Record(it.uid.clone()));
        Ok(saved
            .has_made(&record, &preview.pins, anchor.as_ref())
            .then(|| record.revision()))
    }

    /// Whether `saved` is an uninstall in this very cluster, and its release is gone.
    pub async fn is_uninstalled(&self, saved: &SavedPlan) -> Result<bool> {
        if saved.operation != word(Operation::Uninstall)
            || saved.is_for_cluster(&self.anchor(None).await) != Some(true)
        {
            return Ok(false);
        }
        Ok(self
            .history(&saved.name)
            .await?
            .is_none_or(|it| saved.keeps_history() && it.last().status == Status::Uninstalled))
    }
}
