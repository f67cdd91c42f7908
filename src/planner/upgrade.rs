//! Plans an upgrade, an install, a rollback or an uninstall.

use std::collections::BTreeSet;

use futures::future::{OptionFuture, join_all};
use serde_json::Value;

use super::inputs::Inputs;
use super::objects::LiveReader;
use super::predict::Predictor;
use super::{Preview, Session, Stored, garbage, records, values};
use crate::clients::helm::{Args, Helm, Verb, Workspace};
use crate::config::Settings;
use crate::drift::leftover::{self, Search};
use crate::findings::{Blocker, BlockerReason, Findings, Operation, Source};
use crate::k8s::api::Resource;
use crate::k8s::object::{ObjectId, compare};
use crate::os::background::in_background;
use crate::os::terminal::Progress;
use crate::plan::digest::Pins;
use crate::plan::run::pairing::{self, Manifests};
use crate::plan::run::quota::Ledger;
use crate::plan::run::{addresses, sequence};
use crate::plan::{Flags, PredictedStep, Step, Strategy, crd, explain, remedy, unchanged};
use crate::release::Record;
use crate::util::error::Result;

/// A Helm command to plan. `args` have been through `workspace`.
pub struct PlanRequest<'a> {
    pub helm: &'a Helm,
    pub args: &'a Args,
    pub workspace: &'a Workspace,
    pub release: &'a str,
    pub flags: Flags,
    pub settings: Settings,
    /// Revisions as they will be once `--fix-apis` has repaired them.
    pub repaired: &'a [Record],
}

impl PlanRequest<'_> {
    pub(super) fn has_chart(&self) -> bool {
        matches!(self.args.verb(), Verb::Upgrade | Verb::Install)
    }
}

/// What an operation will do to one release.
pub struct Prediction {
    pub findings: Findings,
    /// What the findings were drawn from, for carrying the plan out and checking it afterwards.
    pub steps: Vec<PredictedStep>,
    pub strategy: Strategy,
}

impl From<Prediction> for Preview {
    fn from(
        Prediction {
            findings,
            steps,
            strategy,
        }: Prediction,
    ) -> Self {
        // A rollback on failure would fail in turn on an object that was recreated.
        let is_forbidden =
            strategy.flags.rolls_back && steps.iter().any(|step| step.is_recreated_by_us());
        Self {
            findings,
            is_forbidden,
            steps,
            pins: Pins::of(&strategy),
            settings: strategy.settings,
            flags: strategy.flags,
        }
    }
}

impl Prediction {
    fn concluded(findings: Findings, steps: Vec<PredictedStep>, strategy: Strategy) -> Self {
        Self {
            findings: explain::conclude(findings, &steps, &strategy),
            steps,
            strategy,
        }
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
    pub async fn predict(
        &self,
        request: PlanRequest<'_>,
        progress: &Progress,
    ) -> Result<(Prediction, Option<Revisions>)> {
        let Inputs {
            stored,
            next,
            strategy,
            manifests,
            mut reading,
            rendering,
        } = self.inputs(&request, progress).await?;
        let rendered = next.clone().filter(|_| request.has_chart());
        let upgraded = stored.upgraded().into_iter().cloned().collect();
        let revisions = rendered.clone().map(|rendered| Revisions {
            stored: upgraded,
            rendered,
        });
        let limited = rendered.filter(|_| self.store.resource().is_some());
        let oversize = in_background(move || limited.map_or(Ok(None), |record| record.oversize()));
        let mut findings = self.heading(&stored, next.as_ref(), &strategy);
        let records: Vec<_> = [&stored.last, &stored.baseline, &next]
            .into_iter()
            .flatten()
            .chain(&stored.abandoned)
            .collect();
        let abandoned = stored
            .history
            .as_ref()
            .map(|it| records::manifests_of(&stored.abandoned, it))
            .unwrap_or_default();
        let ids = abandoned
            .iter()
            .flat_map(|it| &it.objects)
            .map(|it| (ObjectId::of(it), strategy.owner().namespace));
        reading
            .extend(
                &self.cluster,
                &[self.wanted(manifests.objects()), ids.collect()].concat(),
            )
            .await;

        progress.set("Asking the API server");
        let mut steps = self
            .pair(&mut findings, manifests, &reading, &strategy)
            .await;
        pairing::attach_abandoned(&mut steps, &abandoned);
        let quotas = self.quotas(&steps, &strategy);
        let changes = values::changes(&stored, next.as_ref());
        let of_values = OptionFuture::from(
            rendering.map(|it| values::warnings(&request, &stored, &changes, it)),
        );
        let ((mut steps, quotas), recording, contents, of_flux, of_values) = futures::join!(
            futures::future::join(self.predict_all(&mut findings, steps, &strategy), quotas),
            self.try_recording(stored.history.as_ref(), &strategy),
            self.contents(&records),
            self.managed_elsewhere(&stored),
            of_values
        );
        (findings.contents, findings.values) = (contents, changes);
        findings.warnings.extend(of_flux);
        findings.warnings.extend(of_values.unwrap_or_default());
        findings.blockers.extend(
            oversize
                .await?
                .map(|size| remedy::oversized(request.release, size)),
        );
        // A reviewer's lack of permission says nothing of the account that deploys.
        for step in steps
            .iter_mut()
            .filter(|step| step.source == Source::Flag && step.unverified_reason.is_some())
        {
            step.problems
                .retain(|_| strategy.flags.will_write || recording.is_by_deployer);
        }
        let mut ledger = Ledger::new(&quotas);
        recording.settle(&mut ledger, &mut findings, &strategy);
        self.settle(&mut findings, &mut steps, ledger, &strategy)
            .await;

        let mut plan = Prediction::concluded(findings, steps, strategy);
        self.add_warnings(
            &mut plan,
            stored.baseline.as_ref().zip(next.as_ref()).map(Into::into),
        )
        .await;
        if plan.findings.is_sound() && unchanged::is_skipped(&plan.steps, &plan.strategy) {
            let findings = &mut plan.findings;
            (findings.skipped, findings.next_revision) = (true, None);
            findings.risks.clear();
            findings.warnings.clear();
        }
        let (owner, rules) = (plan.strategy.owner(), &plan.strategy.settings.ignore);
        leftover::add(
            &mut plan.findings,
            Search {
                abandoned: &abandoned,
                live: &reading.live,
                owner,
                rules,
            },
        );
        Ok((plan, revisions))
    }

    /// Plans `manifests`, and adds the result to `findings`.
    pub async fn predict_manifests(
        &self,
        mut findings: Findings,
        manifests: Manifests,
        strategy: Strategy,
    ) -> Prediction {
        let mut reading = LiveReader::default();
        reading
            .extend(&self.cluster, &self.wanted(manifests.objects()))
            .await;
        let steps = self
            .pair(&mut findings, manifests, &reading, &strategy)
            .await;
        let mut steps = self.predict_all(&mut findings, steps, &strategy).await;
        self.settle(&mut findings, &mut steps, Ledger::new(&[]), &strategy)
            .await;
        Prediction::concluded(findings, steps, strategy)
    }

    /// The steps, without their outcomes. Objects that could not be read go to `findings` instead.
    async fn pair(
        &self,
        findings: &mut Findings,
        manifests: Manifests,
        reading: &LiveReader,
        strategy: &Strategy,
    ) -> Vec<Step> {
        let mut steps = pairing::steps(manifests, &reading.live, strategy);
        steps.retain(|step| {
            // Helm does not read the Namespace either.
            let unread = reading
                .unread(&step.id, self.cluster.namespace())
                .filter(|_| step.source != Source::Flag);
            let Some(unread) = unread else { return true };
            // A CRD that nothing will write only adds detail.
            if step.source == Source::Crds
                && strategy.flags.crds.is_none()
                && strategy.operation() != Operation::Install
            {
                findings.notes.push(format!(
                    "{} was not compared with crds/: {}",
                    step.id, unread.message
                ));
            } else {
                findings.unread.push(unread);
            }
            false
        });
        self.attach_crds(&mut steps, reading, strategy).await;
        steps
    }

    /// The steps with the outcome of each one alone. Those of which nothing can be known go to
    /// `findings` instead.
    async fn predict_all(
        &self,
        findings: &mut Findings,
        steps: Vec<Step>,
        strategy: &Strategy,
    ) -> Vec<PredictedStep> {
        let predictor = Predictor::new(&self.cluster, strategy, &steps);
        let predictions = join_all(steps.into_iter().map(|step| predictor.predict(step))).await;
        predictions
            .into_iter()
            .filter_map(|step| step.map_err(|unread| findings.unread.push(unread)).ok())
            .collect()
    }

    /// Works out what the steps do to each other, and what they cost beyond their own objects.
    pub(super) async fn settle(
        &self,
        findings: &mut Findings,
        steps: &mut [PredictedStep],
        mut ledger: Ledger<'_>,
        strategy: &Strategy,
    ) {
        addresses::settle(steps, strategy);
        ledger.settle(steps, &sequence::timeline(steps, strategy), strategy);
        let predictor = Predictor::new(&self.cluster, strategy, steps);
        join_all(steps.iter_mut().map(|step| predictor.converge(step))).await;
        join_all(
            steps
                .iter_mut()
                .map(|step| self.check_migration(step, strategy)),
        )
        .await;
        if strategy.flags.expand_claims {
            findings
                .unread
                .extend(self.attach_expansions(steps, &predictor).await);
        }
        join_all(
            steps
                .iter_mut()
                .filter(|step| crd::endangers_objects(step))
                .map(|step| self.list_instances(step)),
        )
        .await;
        findings
            .notes
            .extend(garbage::attach(&self.cluster, steps, strategy).await);
    }

    /// The quotas of the namespaces that the run writes in. They only add detail, so they may be
    /// forbidden.
    pub(super) fn quotas<'a>(
        &'a self,
        steps: &[Step],
        strategy: &Strategy,
    ) -> impl Future<Output = Vec<Value>> + use<'a> {
        let written = steps
            .iter()
            .filter(|step| step.writes())
            .filter_map(|step| step.id.namespace.clone());
        let is_recorded = !matches!(
            strategy.operation(),
            Operation::Uninstall | Operation::Revert
        );
        let namespaces: BTreeSet<_> = written
            .chain(is_recorded.then(|| strategy.state.storage_namespace.clone()))
            .collect();
        async move {
            let quotas = Resource::quotas();
            let lists = join_all(
                namespaces
                    .iter()
                    .map(|namespace| self.cluster.list(&quotas, Some(namespace))),
            )
            .await;
            lists.into_iter().flatten().flatten().collect()
        }
    }

    pub(super) fn wanted<'a>(
        &self,
        objects: impl Iterator<Item = &'a Value>,
    ) -> Vec<(ObjectId, &str)> {
        objects
            .map(|object| (ObjectId::of(object), self.cluster.namespace()))
            .collect()
    }

    fn heading(&self, stored: &Stored, next: Option<&Record>, strategy: &Strategy) -> Findings {
        let revision = stored.last.as_ref().map_or(0, Record::revision);
        let next = next.filter(|_| stored.operation != Operation::Uninstall);
        let mut findings = Findings {
            revision,
            status: stored.history.as_ref().map(|history| history.last().status),
            next_revision: next.map(|_| revision + 1),
            chart_version: stored
                .baseline
                .as_ref()
                .map(|record| record.chart_version().to_owned()),
            next_chart_version: next.map(|record| record.chart_version().to_owned()),
            blockers: stored.blockers.clone(),
            warnings: stored.warnings.clone(),
            notes: stored.notes.clone(),
            ..self.findings(&strategy.state.release, stored.operation)
        };
        let Findings {
            name,
            namespace,
            notes,
            blockers,
            ..
        } = &mut findings;
        notes.extend(stored.target.iter().map(|target| {
            format!(
                "It returns to the manifest of revision {}.",
                target.revision()
            )
        }));
        let elsewhere = stored
            .target_namespace()
            .filter(|it| *it != self.cluster.namespace());
        notes.extend(elsewhere.map(|target| {
        format!("Its record names the namespace {target}, but this Helm command looks for objects that name none in {namespace}.")
    }));
        let reinstalls =
            stored.operation == Operation::Install && strategy.state.via_upgrade && revision > 0;
        if reinstalls && !strategy.helm.upgrade_reinstalls && blockers.is_empty() {
            let message =
                "this Helm's `upgrade --install` does not install over an uninstalled release"
                    .to_owned();
            blockers.push(Blocker::of_release(
                BlockerReason::Flags,
                name,
                message,
                remedy::REINSTALL.into(),
            ));
        }
        findings
    }

    /// Gives a custom resource its schema, where that is needed to merge it or may explain how it
    /// differs from the chart.
    async fn attach_crds(&self, steps: &mut [Step], reading: &LiveReader, strategy: &Strategy) {
        let needs_crd = |step: &Step| {
            let shape = step.shape(strategy.state.server_minor);
            let differs = |(new, live)| {
                compare::by_meaning(shape, new, live)
                    .iter()
                    .any(|it| !it.path.is_under(&["metadata"]) && !it.path.is_under(&["status"]))
            };
            let versions = step.new.as_deref().zip(step.live.as_deref());
            !shape.is_builtin()
                && step.crd.is_none()
                && versions.is_some_and(|both| strategy.migrates() || differs(both))
        };
        let needy: Vec<_> = steps.iter_mut().filter(|step| needs_crd(step)).collect();
        let crds = reading
            .crds(
                &self.cluster,
                needy.iter().filter_map(|step| step.target.as_ref()),
            )
            .await;
        for step in needy {
            step.crd = step
                .target
                .as_ref()
                .and_then(|target| crds.get(&target.resource))
                .cloned();
        }
    }

    async fn list_instances(&self, step: &mut PredictedStep) {
        step.instances = Some(match step.live.as_deref().and_then(Resource::of_crd) {
            Some(resource) => self
                .cluster
                .list(&resource, None)
                .await
                .map_err(|error| error.to_string()),
            None => Err("it serves no version".to_owned()),
        });
    }
}
