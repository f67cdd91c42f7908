//! The warning for a change to a release that Flux will take back.

use super::{Session, Stored};
use crate::config::WarningReason;
use crate::findings::{Operation, Subject, Warning, advice};
use crate::k8s::api::Resource;
use crate::repair::flux_owner;
use crate::util::text::shell_word;

impl Session {
    /// The labels on the stored objects decide, unless the HelmRelease is seen to be suspended.
    pub(super) async fn managed_elsewhere(&self, stored: &Stored) -> Option<Warning> {
        let record = stored.baseline.as_ref()?;
        let owner = flux_owner(record)?;
        let (namespace, name) = owner.split_once('/')?;
        let helm_releases = Resource::new(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "helmreleases",
            true,
        );
        let found = self
            .cluster
            .get(&helm_releases.named(namespace, name))
            .await;
        if found.is_ok_and(|it| it.is_some_and(|it| it["spec"]["suspend"] == true)) {
            return None;
        }
        let (undoing, change) = match stored.operation {
            Operation::Uninstall => ("install it again", "Remove the HelmRelease"),
            _ => ("undo this", "Change the HelmRelease, or its values,"),
        };
        Some(Warning::new(
            WarningReason::ManagedElsewhere,
            Subject::release(record.name()),
            format!("Flux manages this release (HelmRelease {owner}), and will {undoing}"),
            format!(
                "{change} at its source, or first run `flux suspend helmrelease {}{}`.",
                shell_word(name),
                advice::whereabouts(Some(namespace), self.cluster.context())
            ),
        ))
    }
}
