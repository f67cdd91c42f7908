//! How Helm will go about an operation, from its version, its flags and the release's records.
//!
//! See `getUpgradeServerSideValue` in Helm's `pkg/action/upgrade.go`.

use std::collections::BTreeMap;

use crate::config::{CrdPolicy, KubeVersion, Settings};
use crate::findings::{Anchor, Blocker, BlockerReason, Method, Operation};
use crate::plan::Behaviour;
use crate::release::Record;
use crate::release::ownership::Owner;

/// The flags that bear on a plan: Helm's, and our workarounds.
#[derive(Debug, Clone, Default)]
pub struct Flags {
    pub force: bool,
    pub force_conflicts: bool,
    /// `None` is Helm's `auto`.
    pub server_side: Option<bool>,
    pub take_ownership: bool,
    pub no_hooks: bool,
    pub skip_crds: bool,
    pub skip_validation: bool,
    pub create_namespace: bool,
    /// `--atomic` or `--rollback-on-failure`.
    pub rolls_back: bool,
    /// Helm waits for the workloads to be ready.
    pub waits: bool,
    pub waits_for_jobs: bool,
    /// The Kubernetes that the chart's APIs are held against.
    pub target_version: Option<KubeVersion>,
    /// `uninstall --cascade orphan`.
    pub orphans: bool,
    pub keep_history: bool,
    /// How many records Helm keeps; 0 for all.
    pub history_max: usize,
    /// `--labels`, which go on the record.
    pub labels: BTreeMap<String, String>,
    /// The other flags that change what is written or deleted, and that only the digest looks at.
    pub others: Vec<String>,
    pub include_tests: bool,
    pub recreate: bool,
    pub converge: bool,
    pub fix_apis: bool,
    pub migrate_storage: bool,
    pub expand_claims: bool,
    pub skip_unchanged: bool,
    pub crds: Option<CrdPolicy>,
    /// The plan is about to be carried out by this account, so a missing permission is a blocker.
    pub will_write: bool,
    /// The command line is Helm's own, as through the shim, and has no room for flags of ours.
    pub is_plain_helm: bool,
    /// No dry run is sent, for whoever does not want admission webhooks called.
    pub merges_locally: bool,
}

/// What the records and the cluster say.
#[derive(Debug, Clone, Default)]
pub struct ReleaseState {
    pub release: String,
    /// That of `-n`.
    pub namespace: String,
    /// Where its records are.
    pub storage_namespace: String,
    /// The namespace that the record names, if it is kept in another, as when Flux has a target
    /// namespace.
    pub target_namespace: Option<String>,
    pub context: String,
    pub operation: Operation,
    /// The install comes from `upgrade --install`.
    pub via_upgrade: bool,
    /// The record that `--server-side=auto` follows was applied server-side.
    pub followed_is_server_side: bool,
    /// The record that holds the old manifest was.
    pub baseline_is_server_side: bool,
    /// No failed or unfinished revision can have written to the objects.
    pub history_is_clean: bool,
    /// `--fix-apis` has something to repair.
    pub is_repaired_first: bool,
    pub server_minor: u32,
    /// What ties the digest to the cluster. A plan without one has no digest.
    pub anchor: Option<Anchor>,
    pub inputs: InputHashes,
    /// The record that Helm will store, then a second render of it, if there is one.
    pub renders: Vec<Record>,
    /// The last revision is deployed, and its record has the same content and labels as the new one.
    pub repeats_last_revision: bool,
}

/// They tell two plans apart even where all that differs is volatile.
#[derive(Debug, Clone, Default)]
pub struct InputHashes {
    /// Of the chart, or of the revision that a rollback returns to.
    pub chart: String,
    pub values: String,
}

#[derive(Debug, Clone)]
pub struct Strategy {
    pub helm: Behaviour,
    pub flags: Flags,
    pub state: ReleaseState,
    pub settings: Settings,
}

impl Strategy {
    pub fn operation(&self) -> Operation {
        self.state.operation
    }

    pub fn owner(&self) -> Owner<'_> {
        let ReleaseState {
            release,
            namespace,
            target_namespace,
            ..
        } = &self.state;
        Owner {
            release,
            namespace: target_namespace.as_ref().unwrap_or(namespace),
        }
    }

    /// Where an object that names no namespace goes. Helm itself goes by `-n`, whatever the record
    /// says.
    pub fn default_namespace(&self) -> &str {
        if self.operation() == Operation::Revert {
            self.owner().namespace
        } else {
            &self.state.namespace
        }
    }

    /// Whether this Helm ignores `--server-side` and `--force-conflicts` here.
    pub fn drops_apply_flags(&self) -> bool {
        self.operation() == Operation::Install
            && self.state.via_upgrade
            && self.helm.upgrade_drops_apply_flags
    }

    pub fn forces_conflicts(&self) -> bool {
        self.flags.force_conflicts && !self.drops_apply_flags()
    }

    pub fn creates_namespace(&self) -> bool {
        self.flags.create_namespace && self.operation() == Operation::Install
    }

    /// `--force`, as this Helm spells it.
    pub fn force_flag(&self) -> &'static str {
        if self.helm.has_server_side_apply {
            "force-replace"
        } else {
            "force"
        }
    }

    pub fn is_server_side(&self) -> bool {
        let chosen = match self.operation() {
            _ if self.drops_apply_flags() => true,
            Operation::Install => self.flags.server_side.unwrap_or(true),
            // Only its hooks are applied, and always server-side.
            Operation::Uninstall => true,
            _ => self
                .flags
                .server_side
                .unwrap_or(self.state.followed_is_server_side),
        };
        chosen && self.helm.has_server_side_apply
    }

    pub fn method(&self) -> Method {
        match (self.is_server_side(), self.flags.force) {
            (true, _) => Method::ServerSide,
            (false, true) => Method::Replace,
            (false, false) => Method::ClientSide,
        }
    }

    /// Whether Helm folds its client-side field manager into its server-side one before it applies.
    pub fn migrates(&self) -> bool {
        self.is_server_side()
            && !(self.operation() == Operation::Upgrade && self.state.baseline_is_server_side)
    }

    /// The hook events before and after the objects are written.
    pub fn events(&self) -> [&'static str; 2] {
        match self.operation() {
            Operation::Install => ["pre-install", "post-install"],
            Operation::Rollback => ["pre-rollback", "post-rollback"],
            Operation::Uninstall => ["pre-delete", "post-delete"],
            _ => ["pre-upgrade", "post-upgrade"],
        }
    }

    /// Flags that contradict each other or the release. An install that adopts nothing never looks
    /// at most of them.
    pub fn flag_blockers(&self, updates_objects: bool) -> Vec<Blocker> {
        let Flags {
            force,
            recreate,
            rolls_back,
            ..
        } = self.flags;
        let (server_side, force_conflicts) = (self.is_server_side(), self.forces_conflicts());
        let clashes = [
            (
                force && force_conflicts,
                "Helm refuses --force-replace together with --force-conflicts",
                "Give only one of them.",
            ),
            (
                force && !force_conflicts && server_side && updates_objects,
                "Helm cannot force a replacement while it applies server-side",
                if self.drops_apply_flags() {
                    "Run it as an install with --server-side=false, which this Helm's `upgrade --install` ignores."
                } else {
                    "Use --force-conflicts instead, or add --server-side=false."
                },
            ),
            (
                force_conflicts && !force && !server_side && updates_objects,
                "--force-conflicts needs server-side apply, and this release is applied client-side",
                "Drop --force-conflicts, or add --server-side=true.",
            ),
            (
                recreate && rolls_back,
                "--recreate cannot be rolled back on failure: the rollback would meet the same immutable field",
                "Drop --atomic and --rollback-on-failure, or --recreate.",
            ),
        ];
        let blocker = |(_, message, remedy): (bool, &str, &str)| {
            Blocker::of_release(
                BlockerReason::Flags,
                &self.state.release,
                message.into(),
                remedy.into(),
            )
        };
        clashes
            .into_iter()
            .filter(|(applies, ..)| *applies)
            .map(blocker)
            .collect()
    }
}
