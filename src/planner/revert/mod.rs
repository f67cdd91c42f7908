//! Plans the undoing of a release's drift.

mod request;

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

pub use self::request::{RevertRequest, Scope};
use super::objects::LiveReader;
use super::predict::{NO_PERMISSION, Predictor, unanswered};
use super::writes::Write;
use super::{Basis, Plan, Prediction, Session, records};

use crate::config::CrdPolicy;
use crate::drift::choice::Choice;
use crate::drift::ignore::Ignoring;
use crate::drift::undo;
use crate::findings::{
    Action, Blocker, BlockerReason, Cause, Change, Findings, Method, ObjectReport, Operation,
    Unread, Warning, advice,
};

use crate::k8s::object::{ObjectId, is_being_deleted};
use crate::k8s::patch::Managers;
use crate::os::terminal::Progress;
use crate::plan::run::pairing::{self, Manifests, Rendered};
use crate::plan::run::quota::Ledger;
use crate::plan::server::rejection::Rejection;
use crate::plan::{
    Behaviour, Flags, Foreseen, Intent, PredictedStep, Problem, ReleaseState, Step, Strategy,
    explain, remedy, revert,
};
use crate::release::History;
use crate::util::error::Result;

/// How often planning starts over because an object changed under it.
const ATTEMPTS: usize = 10;

impl Session {
    pub async fn plan_revert(&self, request: &RevertRequest<'_>) -> Result<Plan> {
        let progress = Progress::start("Reading the release");
        let release = request.release;
        for _ in 0..ATTEMPTS {
            let history = self.installed(release).await?;
            let Some(prediction) = self.predict_revert(request, &history, &progress).await? else {
                continue;
            };
            let reverts = prediction.steps.iter().zip(&prediction.findings.objects);
            let writes = reverts
                .filter_map(|(step, report)| Write::revert(step, report, &prediction.strategy))
                .collect();
            return Ok(Plan::new(
                &self.cluster,
                Basis::Previews(vec![prediction.into()]),
                writes,
            ));
        }
        Err(revert::keeps_changing())
    }

    /// A step that writes has what its object is to become in `original`. `None` if an object
    /// changed meanwhile.
    async fn predict_revert(
        &self,
        request: &RevertRequest<'_>,
        history: &History,
        progress: &Progress,
    ) -> Result<Option<Prediction>> {
        let (mut findings, (stored, reading, target_namespace), version, server_minor) = futures::try_join!(
            self.drift_of(history, progress),
            self.read_objects(history),
            request.helm.version(),
            self.cluster.version()
        )?;
        let state = ReleaseState {
            release: history.name.clone(),
            namespace: history.namespace.clone(),
            storage_namespace: history.namespace.clone(),
            target_namespace,
            context: self.cluster.context().to_owned(),
            operation: Operation::Revert,
            baseline_is_server_side: findings.method == Method::ServerSide,
            history_is_clean: records::is_clean(history),
            server_minor,
            ..ReleaseState::default()
        };
        // A missing CRD comes back before its objects, and each missing object by a plain create.
        let flags = Flags {
            crds: Some(CrdPolicy::Create),
            will_write: request.will_write,
            ..Flags::default()
        };
        let settings = self.settings(&history.name);
        let strategy = Strategy {
            helm: Behaviour::of(version),
            flags,
            state,
            settings,
        };

        let choice = request.choice(&stored, &findings, &self.cluster.discovered())?;
        let leftovers = request.leftovers(&mut findings, &choice, &self.cluster.discovered());
        let (mut steps, mut drift) =
            chosen_steps(&mut findings, stored, &reading, &strategy, &choice);
        for step in &mut steps {
            request.hand_back(step, &mut findings, &choice, &strategy);
        }
        for (step, report) in leftovers {
            steps.push(step);
            drift.push(report);
        }
        let drifted = steps
            .iter()
            .filter(|step| step.writes())
            .filter_map(|step| step.target.as_ref());
        let crds = reading.crds(&self.cluster, drifted).await;
        for step in steps.iter_mut().filter(|step| step.live.is_some()) {
            step.crd = step
                .target
                .as_ref()
                .and_then(|target| crds.get(&target.resource))
                .cloned();
        }

        progress.set("Asking the API server");
        let (predictor, quotas) = (
            Predictor::new(&self.cluster, &strategy, &steps),
            self.quotas(&steps, &strategy),
        );
        let trials = steps
            .into_iter()
            .zip(drift)
            .map(async |(step, drift)| (try_reverting(step, &drift, &predictor).await, drift));
        let (trials, quotas) = futures::join!(join_all(trials), quotas);
        let (mut steps, mut drift) = (Vec::new(), Vec::new());
        for (trial, report) in trials {
            match trial {
                Ok(Some(step)) => {
                    steps.push(step);
                    drift.push(report);
                }
                Ok(None) => return Ok(None),
                Err(unread) => findings.unread.push(unread),
            }
        }

        self.settle(&mut findings, &mut steps, Ledger::new(&quotas), &strategy)
            .await;
        findings
            .blockers
            .extend(unfinished_operation(history, self.cluster.context()));
        let mut prediction = Prediction {
            findings: conclude(findings, &steps, &drift, &strategy, &request.scope),
            steps,
            strategy,
        };
        self.add_warnings(&mut prediction, None).await;
        Ok(Some(prediction))
    }

    /// The stored objects of the revision that drift compares, the live ones, and its target
    /// namespace.
    async fn read_objects(
        &self,
        history: &History,
    ) -> Result<(Vec<Value>, LiveReader, Option<String>)> {
        let record = self
            .store
            .load(history.deployed().unwrap_or(history.last()))
            .await?;
        let target_namespace = records::target_namespace(&record, history);
        let (stored, reading) = self
            .read_old(
                Some(&record),
                target_namespace.unwrap_or(&history.namespace),
            )
            .await?;
        Ok((stored, reading, target_namespace.map(String::from)))
    }
}

/// `None` if the object has changed since its drift was read.
async fn try_reverting(
    mut step: Step,
    drift: &ObjectReport,
    predictor: &Predictor<'_>,
) -> Result<Option<PredictedStep>, Unread> {
    let strategy = predictor.strategy;
    let (Some(live), Some(stated), Some(target), true) =
        (&step.live, &step.new, step.target.clone(), step.writes())
    else {
        let was_missing = step.creates();
        return Ok(
            Some(predictor.predict(step).await?).filter(|step| !was_missing || step.live.is_none())
        );
    };
    let rules = Ignoring::new(&strategy.settings.ignore, &step.id, live);
    let wanted = undo::undone(
        step.shape(strategy.state.server_minor),
        live,
        stated,
        &drift.changes,
        &rules,
    );
    step.original = Some(Arc::new(wanted));
    let mut step = PredictedStep {
        after: step.original.clone(),
        ..step.into()
    };
    let Some(request) = revert::request(&step, &target, strategy) else {
        return Ok(Some(step));
    };
    match predictor.send(&request).await {
        Ok(reply) => step.after = Some(Arc::new(reply.object)),
        Err(Rejection::Refused(problems)) => step.problems = problems,
        Err(Rejection::NoPermission(message)) => {
            step.unverified_reason = Some(NO_PERMISSION.into());
            step.problems
                .extend(remedy::no_permission(message, strategy));
        }
        Err(Rejection::Untestable(why)) => step.unverified_reason = Some(why),
        Err(Rejection::Unanswered(why)) => return Err(unanswered(&step, &why)),
        Err(_) => return Ok(None),
    }
    Ok(Some(step))
}

/// The steps of the chosen objects, each with its report of drift, which is taken out of
/// `findings`.
fn chosen_steps(
    findings: &mut Findings,
    mut stored: Vec<Value>,
    reading: &LiveReader,
    strategy: &Strategy,
    choice: &Choice,
) -> (Vec<Step>, Vec<ObjectReport>) {
    // A leftover field is drift, and is reverted. A leftover object stays.
    let is_object = |it: &Warning| {
        findings
            .objects
            .iter()
            .any(|object| object.is_leftover && object.is(&it.subject))
    };
    findings.warnings.retain(is_object);
    let versions = findings
        .objects
        .iter()
        .flat_map(|report| [report.before.clone(), report.stated.clone()]);
    findings.contents.add_objects(versions.flatten());
    let mut reports: HashMap<_, _> = findings
        .objects
        .drain(..)
        .map(|report| (report.id(), report))
        .collect();
    let new = stored
        .iter()
        .map(|object| Rendered {
            object: object.clone(),
            ..Rendered::default()
        })
        .collect();
    stored.retain(|object| {
        reading
            .live
            .catalog
            .target(&ObjectId::of(object), strategy.default_namespace())
            .is_some()
    });
    let all = pairing::steps(
        Manifests {
            stored,
            new,
            ..Manifests::default()
        },
        &reading.live,
        strategy,
    );

    let (mut steps, mut drift, mut unread): (Vec<Step>, Vec<_>, Vec<_>) = Default::default();
    for mut step in all.into_iter().filter(|step| choice.has_object(&step.id)) {
        let defines_it =
            |other: &Step| other.creates() && other.new.as_deref() == step.crd.as_deref();
        let gets_its_crd = step.target.is_none() && steps.iter().any(defines_it);
        // Drift names an object whose kind is not served as its manifest does, which may be without
        // a namespace.
        let unplaced = ObjectId {
            namespace: None,
            ..step.id.clone()
        };
        let report = reports
            .remove(&step.id)
            .or_else(|| reports.remove(&unplaced));
        let report = report.or_else(|| {
            gets_its_crd.then(|| ObjectReport::new(&step.id, step.source, Action::Missing))
        });
        let Some(mut report) = report else {
            let reason = findings
                .unread
                .iter()
                .find(|it| it.subject.kind == step.id.kind && it.subject.name == step.id.name);
            unread.extend(reason.cloned());
            continue;
        };
        if !choice.has_all_of(&step.id) {
            report.changes = choice.narrow(&step.id, &report.changes);
            report.action = if report.changes.is_empty() {
                Action::None
            } else {
                report.action
            };
        }
        // The revert is of what drift saw, and holds only while that is still so.
        if report.action != Action::None {
            step.live.clone_from(&report.before);
            step.new = report.stated.clone().or(step.new);
        }
        // Taking a finalizer off such an object would complete its deletion.
        let is_going = step.live.as_deref().is_some_and(is_being_deleted);
        if is_going {
            findings.notes.push(format!(
                "{} is being deleted, and is left alone. Revert again once it is gone.",
                step.id
            ));
        }
        step.intent = if report.action == Action::None || is_going {
            Intent::Leave
        } else {
            Intent::Write
        };
        step.foreseen = Foreseen::default();
        if step.writes() && step.target.is_none() && !gets_its_crd {
            step.foreseen
                .problems
                .push(Problem::new(BlockerReason::MissingCrd, "its CRD is gone"));
        }
        step.is_applied_before_helm = false;
        steps.push(step);
        drift.push(report);
    }
    findings.unread = unread;
    (steps, drift)
}

/// Helm may be writing the very objects.
fn unfinished_operation(history: &History, context: &str) -> Option<Blocker> {
    let last = Some(history.last()).filter(|last| last.status.is_unfinished())?;
    let command = advice::release_fix(&history.name, &history.namespace, context);
    Some(Blocker::of_release(
        BlockerReason::Pending,
        &history.name,
        format!("revision {} is {}", last.revision, last.status),
        format!("Wait if that operation is still running. Otherwise run `{command} --unlock`."),
    ))
}

/// The findings of a plan, without what they would say of Helm, which does not run.
fn conclude(
    mut findings: Findings,
    steps: &[PredictedStep],
    drift: &[ObjectReport],
    strategy: &Strategy,
    scope: &Scope<'_>,
) -> Findings {
    let (method, notes) = (findings.method, std::mem::take(&mut findings.notes));
    let mut findings = Findings {
        operation: Operation::Revert,
        method,
        notes,
        changed_before_failure: Vec::new(),
        ..explain::conclude(findings, steps, strategy)
    };
    for ((report, step), drift) in findings.objects.iter_mut().zip(steps).zip(drift) {
        report.changes.retain(Change::is_write);
        report
            .changes
            .iter_mut()
            .for_each(|change| change.cause = Cause::Reverted);
        report.hidden = drift.hidden;
        report.notes = if step.writes() {
            revert::remarks(step, drift)
        } else {
            Vec::new()
        };
        if step.writes() && matches!(scope, Scope::Named { .. }) {
            report
                .notes
                .extend(revert::lasting_conflicts(step, strategy));
        }
        report.notes.extend(revert::handing_back(step));
        if !report.is_reported() {
            findings.notes.extend(
                report
                    .notes
                    .drain(..)
                    .map(|note| format!("{}: {note}.", step.id)),
            );
        }
        if step.live.as_deref().is_some_and(|live| {
            Managers::of(live)
                .iter()
                .any(|it| it.name == revert::MANAGER)
        }) {
            findings.notes.push(format!(
                "An interrupted revert left fields of {} to be handed to Helm.",
                step.id
            ));
        }
        let is_its = |it: &&mut Blocker| report.is(&it.subject);
        // A missing permission brings its own remedy.
        let lacks_permission = |it: &Blocker| {
            it.reason == BlockerReason::Denied && step.problems.iter().any(|it| it.is_of_account)
        };
        for blocker in findings
            .blockers
            .iter_mut()
            .filter(is_its)
            .filter(|it| !lacks_permission(it))
        {
            blocker.remedy = revert::remedy(blocker.reason, step, &strategy.state.context);
        }
    }
    findings
}
