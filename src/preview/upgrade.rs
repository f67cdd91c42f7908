//! Plans an upgrade, an install, a rollback or an uninstall.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

use super::inputs::Inputs;
use super::objects::Reading;
use super::predict::Predictor;
use super::{Session, Stored};
use crate::background::in_background;
use crate::config::Settings;
use crate::error::Result;
use crate::helm::{Args, Helm, Verb, Workspace};
use crate::object::{ObjectId, compare};
use crate::plan::pairing::{self, Manifests};
use crate::plan::{self, Approach, Blocker, BlockerReason, Findings, Flags, Operation, Step, Unread, crd};
use crate::release::Record;
use crate::terminal::Progress;

/// A Helm command to plan. `args` have been through `workspace`.
pub struct Order<'a> {
    pub helm: &'a Helm,
    pub args: &'a Args,
    pub workspace: &'a Workspace,
    pub release: &'a str,
    pub flags: Flags,
    pub settings: Settings,
    /// Revisions as they will be once `--fix-apis` has repaired them.
    pub repaired: &'a [Record],
}

impl Order<'_> {
    pub(super) fn has_chart(&self) -> bool {
        matches!(self.args.verb(), Verb::Upgrade | Verb::Install)
    }
}

pub struct Plan {
    pub findings: Findings,
    /// What the findings were drawn from, for carrying the plan out and checking it afterwards.
    pub steps: Vec<Step>,
    pub approach: Approach,
}

impl Plan {
    fn concluded(findings: Findings, steps: Vec<Step>, approach: Approach) -> Self {
        Self { findings: plan::conclude(findings, &steps, &approach), steps, approach }
    }
}

/// The two sides of an upgrade or an install, as records.
pub struct Revisions {
    /// See [`Stored::upgraded`].
    pub stored: Vec<Record>,
    pub rendered: Record,
}

impl Session {
    /// The plan, and for a command that renders a chart, the revisions that it was made from.
    pub async fn plan(&self, order: Order<'_>, progress: &Progress) -> Result<(Plan, Option<Revisions>)> {
        let Inputs { stored, next, approach, manifests, reading } = self.inputs(&order, progress).await?;
        let rendered = next.clone().filter(|_| order.has_chart());
        let upgraded = stored.upgraded().into_iter().cloned().collect();
        let revisions = rendered.clone().map(|rendered| Revisions { stored: upgraded, rendered });
        let oversize = in_background(move || rendered.map_or(Ok(None), |record| record.oversize()));
        let records: Vec<Record> = [&stored.last, &stored.baseline, &next].into_iter().flatten().cloned().collect();
        let mut findings = self.heading(stored, next.as_ref(), &approach);
        let stored_objects: Vec<_> =
            manifests.stored.iter().filter(|it| !ObjectId::of(it).is_crd()).cloned().map(Arc::new).collect();
        progress.set("Asking the API server");
        let records: Vec<_> = records.iter().collect();
        let (steps, permission, contents) = futures::join!(
            self.predict_all(&mut findings, manifests, reading, &approach),
            self.storage_blocker(&approach),
            self.contents(&records)
        );
        findings.contents = contents;
        findings.contents.add_objects(stored_objects);
        findings.blockers.extend(oversize.await?.map(|size| plan::remedy::oversized(order.release, size)));
        findings.blockers.extend(permission);
        Ok((Plan::concluded(findings, steps, approach), revisions))
    }

    /// Plans `manifests`, and adds the result to `findings`.
    pub async fn plan_manifests(&self, mut findings: Findings, manifests: Manifests, approach: Approach) -> Plan {
        let steps = self.predict_all(&mut findings, manifests, Reading::default(), &approach).await;
        Plan::concluded(findings, steps, approach)
    }

    /// The steps with their outcomes. Those of which nothing can be known go to `findings` instead.
    async fn predict_all(
        &self,
        findings: &mut Findings,
        manifests: Manifests,
        mut reading: Reading,
        approach: &Approach,
    ) -> Vec<Step> {
        reading.extend(&self.cluster, &self.wanted(manifests.objects())).await;
        let mut steps = pairing::steps(manifests, &reading.live, approach);
        steps.retain(|step| {
            let Some(unread) = reading.unread(&step.id, self.cluster.namespace()) else { return true };
            // A CRD that nothing will write only adds detail.
            if step.source == plan::Source::Crds
                && approach.flags.crds.is_none()
                && approach.operation() != Operation::Install
            {
                findings.notes.push(format!("{} was not compared with crds/: {}", step.id, unread.message));
            } else {
                findings.unread.push(unread);
            }
            false
        });
        self.attach_crds(&mut steps, &reading, approach).await;

        let predictor = Predictor::new(&self.cluster, approach, &steps);
        let mut predictions = join_all(steps.iter_mut().map(|step| predictor.predict(step))).await.into_iter();
        steps.retain(|step| {
            let Some(Err(why)) = predictions.next() else { return true };
            findings.unread.push(Unread::new(&step.id, format!("its dry run got no answer: {why}")));
            false
        });
        join_all(steps.iter_mut().filter(|step| crd::endangers_objects(step)).map(|step| self.list_instances(step)))
            .await;
        steps
    }

    pub(super) fn wanted<'a>(&self, objects: impl Iterator<Item = &'a Value>) -> Vec<(ObjectId, &str)> {
        objects.map(|object| (ObjectId::of(object), self.cluster.namespace())).collect()
    }

    fn heading(&self, mut stored: Stored, next: Option<&Record>, approach: &Approach) -> Findings {
        let revision = stored.last.as_ref().map_or(0, Record::revision);
        let next = next.filter(|_| stored.operation != Operation::Uninstall);
        stored.notes.extend(
            stored.target.map(|target| format!("It returns to the manifest of revision {}.", target.revision())),
        );
        Findings {
            revision,
            next_revision: next.map(|_| revision + 1),
            chart_version: stored.baseline.map(|record| record.chart_version().to_owned()),
            next_chart_version: next.map(|record| record.chart_version().to_owned()),
            blockers: stored.blockers,
            notes: stored.notes,
            ..self.findings(&approach.situation.release, stored.operation)
        }
    }

    /// Gives a custom resource its schema, where that is needed to merge it or may explain how it differs from the chart.
    async fn attach_crds(&self, steps: &mut [Step], reading: &Reading, approach: &Approach) {
        let needs_crd = |step: &Step| {
            let shape = step.shape(approach.situation.server_minor);
            let differs = |(new, live)| {
                compare::by_meaning(shape, new, live)
                    .iter()
                    .any(|it| !it.path.is_under(&["metadata"]) && !it.path.is_under(&["status"]))
            };
            let versions = step.new.as_deref().zip(step.live.as_deref());
            !shape.is_builtin()
                && step.crd.is_none()
                && versions.is_some_and(|both| approach.migrates() || differs(both))
        };
        let needy: Vec<_> = steps.iter_mut().filter(|step| needs_crd(step)).collect();
        let crds = reading.crds(&self.cluster, needy.iter().filter_map(|step| step.target.as_ref())).await;
        for step in needy {
            step.crd = step.target.as_ref().and_then(|target| crds.get(&target.resource)).cloned();
        }
    }

    pub(super) async fn list_instances(&self, step: &mut Step) {
        step.instances = Some(match step.live.as_deref().and_then(crd::resource) {
            Some(resource) => self.cluster.list(&resource, None).await.map_err(|error| error.to_string()),
            None => Err("it serves no version".to_owned()),
        });
    }

    /// Helm has to record the operation, whatever else it may write.
    async fn storage_blocker(&self, approach: &Approach) -> Option<Blocker> {
        if !approach.flags.will_write {
            return None;
        }
        let records = self.store.resource().named(self.cluster.namespace(), "");
        let verbs =
            if approach.operation() == Operation::Uninstall { ["update", "delete"] } else { ["create", "update"] };
        let answers = join_all(verbs.map(|verb| self.cluster.may(verb, &records))).await;
        let (verb, _) = verbs.into_iter().zip(answers).find(|(_, answer)| *answer == Ok(false))?;
        let message =
            format!("this account may not {verb} the {} that hold the release's records", records.resource.plural);
        Some(Blocker::of_release(
            BlockerReason::Denied,
            &approach.situation.release,
            message,
            plan::remedy::USE_ANOTHER_ACCOUNT.into(),
        ))
    }
}
