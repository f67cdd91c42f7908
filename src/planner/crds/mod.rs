//! Plans `helm drift crds`: the CRDs of a chart or of plain manifests, and nothing else.

mod find;
mod manifests;

use futures::future::join_all;
use serde_json::Value;

pub use self::find::Found;
use self::find::crds_of;
use super::writes::Write;
use super::{Basis, Plan, Session, Stored};
use crate::clients::cluster::Snapshot;
use crate::clients::helm::{Args, Helm};
use crate::config::CrdPolicy;
use crate::findings::{Action, BlockerReason, Findings, Operation};
use crate::k8s::api::Resource;
use crate::k8s::object::ObjectId;
use crate::os::terminal::Progress;
use crate::plan::run::pairing::{Manifests, Rendered};
use crate::plan::{Behaviour, Flags, ReleaseState, Strategy};
use crate::release::Record;
use crate::release::ownership::Owner;
use crate::util::error::Result;

pub struct CrdPlanner {
    pub session: Session,
    pub helm: Helm,
    pub snapshot: Snapshot,
    /// Helm's flags for the chart and its values.
    pub args: Args,
    pub flags: Flags,
    pub policy: CrdPolicy,
    /// The release that the chart is rendered for, and that gets to own the templated CRDs.
    pub release: Option<String>,
}

impl CrdPlanner {
    /// The named release's records, as an `upgrade --install` would read them.
    async fn stored(&self) -> Result<Stored> {
        let Some(release) = &self.release else {
            return Ok(Stored::default());
        };
        let mut args = self.args.clone();
        args.push("install", None);
        self.session.stored(release, &args).await
    }

    pub async fn plan(&self, found: &Found) -> Result<Plan> {
        self.snapshot.catch_up();
        let _progress = Progress::start("Asking the API server");
        let (cluster, release) = (&self.session.cluster, self.release.as_deref());
        let (version, server_minor, mut stored) =
            futures::try_join!(self.helm.version(), cluster.version(), self.stored())?;
        let settings = self.session.settings(release.unwrap_or_default());
        let Flags {
            will_write,
            server_side,
            force_conflicts,
            take_ownership,
            migrate_storage,
            ..
        } = self.flags;
        let flags = Flags {
            crds: Some(self.policy),
            will_write,
            server_side,
            force_conflicts,
            take_ownership,
            migrate_storage,
            ..Flags::default()
        };
        let state = ReleaseState {
            release: found.name.clone(),
            namespace: cluster.namespace().to_owned(),
            storage_namespace: cluster.storage_namespace().to_owned(),
            context: cluster.context().to_owned(),
            operation: Operation::Crds,
            // Helm 4 installs a new release server-side.
            followed_is_server_side: stored
                .last
                .as_ref()
                .map_or(release.is_some(), Record::is_server_side),
            baseline_is_server_side: stored.baseline.as_ref().is_some_and(Record::is_server_side),
            history_is_clean: stored.history_is_clean,
            server_minor,
            anchor: Some(self.session.anchor(stored.history.as_ref()).await),
            ..ReleaseState::default()
        };
        stored.blockers.retain(|blocker| {
            blocker.reason == BlockerReason::Pending && !found.templated.is_empty()
        });
        let mut findings = Findings {
            blockers: stored.blockers,
            notes: found.notes.clone(),
            contents: found.contents.clone(),
            ..self.session.findings(&found.name, Operation::Crds)
        };
        let manifests = self
            .manifests(found, stored.baseline.as_ref(), &mut findings)
            .await?;
        let strategy = Strategy {
            helm: Behaviour::of(version),
            flags,
            state,
            settings,
        };
        let mut prediction = self
            .session
            .predict_manifests(findings, manifests, strategy)
            .await;
        // Nothing is written once there is a blocker.
        prediction.findings.changed_before_failure.clear();
        let changes = prediction
            .findings
            .objects
            .iter()
            .any(|object| object.action != Action::None);
        let writes =
            (changes && will_write).then(|| Write::crds(&prediction.steps, &prediction.strategy));
        Ok(Plan::new(
            cluster,
            Basis::Previews(vec![prediction.into()]),
            writes.unwrap_or_default(),
        ))
    }

    async fn manifests(
        &self,
        found: &Found,
        baseline: Option<&Record>,
        findings: &mut Findings,
    ) -> Result<Manifests> {
        let name = |crd: &Value| ObjectId::of(crd).name;
        let all = || found.plain.iter().chain(&found.templated);
        let reads = all().map(async |crd| {
            self.session
                .cluster
                .get(&Resource::crds().named("", &name(crd)))
                .await
        });
        let mut manifests = Manifests::default();
        // The plan reads each CRD again, and reports one that it cannot.
        for (place, (crd, live)) in all().zip(join_all(reads).await).enumerate() {
            let (crd, live) = (crd.clone(), live.ok().flatten());
            let is_written = self.policy == CrdPolicy::Update
                || self.policy == CrdPolicy::Create && live.is_none();
            if place >= found.plain.len() && is_written {
                manifests.new.push(Rendered {
                    object: crd,
                    ..Rendered::default()
                });
                continue;
            }
            if let Some(owner) = live.as_ref().and_then(Owner::of).filter(|_| is_written) {
                let id = ObjectId::of(&crd);
                findings.notes.push(format!(
                    "{id} belongs to {owner}, whose next upgrade puts its own version back."
                ));
            }
            manifests.crds.retain(|earlier| name(earlier) != name(&crd));
            manifests.crds.push(crd);
        }
        // A CRD that only the old manifest has would be planned for deletion.
        manifests.stored = baseline.map(crds_of).transpose()?.unwrap_or_default();
        manifests.stored.retain(|old| {
            manifests
                .new
                .iter()
                .any(|new| name(&new.object) == name(old))
        });
        Ok(manifests)
    }
}
