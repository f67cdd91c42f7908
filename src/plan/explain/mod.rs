//! Turns predicted steps into findings: changes, blockers and risks.

pub mod field_changes;
pub mod forced_kubectl;
pub mod hook_changes;
pub mod not_taken;
pub mod risks;

use std::sync::Arc;

use serde_json::Value;

use self::risks::Run;
use super::{Intent, PredictedStep, Strategy, claims, crd, digest, remedy};
use crate::drift::ignore::Ignoring;
use crate::findings::{
    Action, Blocker, BlockerReason, Cause, Findings, Method, ObjectReport, Operation, Source, word,
};
use crate::k8s::object::{Shape, bookkeeping, is_being_deleted};
use crate::util::parallel;

/// Adds the steps to `findings`, which already has the release's heading and its own blockers.
pub fn conclude(mut findings: Findings, steps: &[PredictedStep], strategy: &Strategy) -> Findings {
    let updates_objects = match strategy.operation() {
        Operation::Install => steps.iter().any(|step| step.intent == Intent::Adopt),
        operation => operation != Operation::Uninstall,
    };
    findings.method = strategy.method();
    findings
        .blockers
        .extend(strategy.flag_blockers(updates_objects));
    findings.notes.extend(strategy.helm.caveat());
    let fails_at_once = !findings.blockers.is_empty()
        || steps
            .iter()
            .flat_map(|step| &step.problems)
            .any(|it| it.is_early);
    let has_first_hooks = steps.iter().any(|step| {
        step.hook
            .events
            .iter()
            .any(|event| event == strategy.events()[0])
    });

    let run = Run {
        steps,
        has_first_hooks,
        fails_midway: !fails_at_once && steps.iter().any(|step| !step.problems.is_empty()),
    };
    for (step, report) in steps
        .iter()
        .zip(parallel::map(steps, |step| describe(step, strategy)))
    {
        findings.blockers.extend(blocker(step, strategy, run));
        findings
            .risks
            .extend(risks::of(step, &report, strategy, run));
        let migration = step.migration.as_ref().filter(|_| step.problems.is_empty());
        findings
            .notes
            .extend(migration.map(|it| format!("{}: {}.", step.id, crd::migration::note(it))));
        findings.objects.push(report);
    }

    digest::add(&mut findings, steps, strategy);
    findings.anchor.clone_from(&strategy.state.anchor);
    findings.notes.extend(
        findings
            .anchor
            .as_ref()
            .and_then(|anchor| anchor.caveat(&strategy.state.namespace)),
    );
    if !findings.blockers.is_empty() && !fails_at_once {
        findings.changed_before_failure =
            changed_before_failure(steps, &findings.objects, strategy);
    }
    for (step, report) in steps.iter().zip(&mut findings.objects) {
        if let Some(object) = step.live.as_deref().or(step.new.as_deref()) {
            Ignoring::new(&strategy.settings.ignore, &step.id, object).apply(report);
        }
    }
    findings
        .objects
        .extend(steps.iter().flat_map(claims::reports));
    findings
}

fn describe(step: &PredictedStep, strategy: &Strategy) -> ObjectReport {
    let changes = field_changes::of(step, strategy);
    let is_changed = changes.iter().any(|change| change.is_write());
    let action = match step.intent {
        _ if step.problems.iter().any(|problem| !problem.is_a_race) => Action::Fail,
        Intent::Leave if step.source == Source::Hook => Action::Create,
        Intent::Leave => Action::None,
        Intent::Keep => Action::Keep,
        Intent::Delete => Action::Delete,
        Intent::Recreate => Action::Recreate,
        Intent::Adopt => Action::Adopt,
        Intent::Write if step.live.is_none() => Action::Create,
        Intent::Write
            if step.source == Source::Manifest && strategy.method() == Method::Replace =>
        {
            Action::Replace
        }
        Intent::Write if is_changed || step.source == Source::Hook => Action::Update,
        Intent::Write => Action::None,
    };
    let mut report = ObjectReport {
        verified: step.unverified_reason.is_none(),
        unverified_because: step.unverified_reason.clone(),
        restarts: action != Action::Fail && step.source == Source::Manifest && step.restarts(),
        events: step.hook.events.clone(),
        notes: step.notes.clone(),
        changes,
        after: step.after.clone(),
        before: step.live.clone(),
        stated: step
            .new
            .as_ref()
            .or(step.stored.as_ref())
            .filter(|_| step.source != Source::Crds)
            .cloned(),
        ..ObjectReport::new(&step.id, step.source, action)
    };
    report.notes.extend(remarks(step, &report, strategy));
    let successor = crd::successor(step).or(step.new.as_deref().filter(|_| step.id.is_crd()));
    if let Some((live, new)) = step
        .live
        .as_deref()
        .zip(successor)
        .filter(|_| !report.changes.is_empty())
    {
        report.crd_changes = crd::changes::describe(live, new);
    }
    // An object that the release takes from another has this in its risk.
    report
        .notes
        .extend(risks::loss_on_failure(step, strategy).filter(|_| {
            step.live
                .as_deref()
                .is_some_and(|live| strategy.owner().owns(live))
        }));
    report
}

fn remarks(step: &PredictedStep, report: &ObjectReport, strategy: &Strategy) -> Vec<String> {
    let left = || {
        report
            .changes
            .iter()
            .filter(|change| change.cause == Cause::Ignored || change.chart.is_some())
    };
    let leaves_fields = left().any(|change| !change.is_not_taken);
    let keeps_account = left().any(|change| {
        change.is_not_taken && change.path.last_field() == Some("serviceAccountName")
    });
    let why_left = match Shape::compiled(&step.id, strategy.helm.library) {
        _ if step.source == Source::Crds && strategy.flags.crds.is_some() => {
            "--crds leaves it as it is"
        }
        _ if step.source == Source::Crds => "Helm does not apply crds/ here; --crds update does",
        _ if step.id.is("", "Secret") => {
            "a key that leaves stringData stays in data; --converge removes it"
        }
        None => {
            "Helm patches a custom resource only where the chart changed; --converge sets the rest"
        }
        Some(_) => "Helm's patch confuses list items that share a merge key; --converge sets them",
    };
    let rules = |object: &Option<Arc<Value>>| {
        object
            .as_ref()
            .filter(|it| bookkeeping::is_aggregated(it))
            .map(|it| it["rules"].clone())
    };
    let remarks = [
        (leaves_fields, why_left),
        (
            keeps_account,
            "the server fills serviceAccountName in again from its alias serviceAccount; state another account, such as default",
        ),
        (
            !keeps_account && left().any(|change| change.is_not_taken),
            "Helm sends the chart's change, and the server does not take it",
        ),
        (
            step.is_cleared_by_hook && step.source == Source::Manifest,
            "a hook of the same name deletes it first",
        ),
        (
            step.source == Source::Flag && report.action != Action::None,
            "--create-namespace has Helm write it",
        ),
        (
            !step.converged.is_empty(),
            "--converge sets what Helm leaves different from the chart, after Helm has run",
        ),
        (
            step.is_applied_before_helm
                && report.action != Action::None
                && strategy.operation() != Operation::Crds,
            "--crds applies it before Helm runs",
        ),
        (
            !step.served_until_helm.is_empty(),
            "the stored manifest needs a version that it gives up, so that is served until Helm has run",
        ),
        (
            step.stored.is_some() && report.action == Action::Create,
            "it is missing from the cluster, and is created again",
        ),
        (
            step.writes()
                && step.live.is_some()
                && rules(&step.live) != rules(&step.after)
                && report.action != Action::None,
            "Helm resets its aggregated rules, and a controller fills them in again",
        ),
        (
            step.intent == Intent::Delete && strategy.flags.orphans && step.id.group() == "apps",
            "its pods stay, because of --cascade orphan",
        ),
        (
            step.writes() && !step.creates() && step.live.as_deref().is_some_and(is_being_deleted),
            "it is being deleted, and goes once its finalizers are cleared",
        ),
    ];
    remarks
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, remark)| remark.to_owned())
        .collect()
}

/// One blocker for the object: the first reason that applies, with the others named in its message.
fn blocker(step: &PredictedStep, strategy: &Strategy, run: Run<'_>) -> Option<Blocker> {
    let mut problems: Vec<_> = step.problems.iter().collect();
    problems.sort_by_key(|problem| problem.reason);
    let first = problems.first()?;
    let messages = problems.iter().map(|problem| match problem.reason {
        reason if reason == first.reason => problem.message.clone(),
        reason => format!("also {}: {}", word(reason), problem.message),
    });
    let message = messages.collect::<Vec<_>>().join("; ");
    let remedy = first
        .remedy
        .clone()
        .unwrap_or_else(|| remedy::for_reason(first.reason, step, strategy));
    let rival = step
        .live
        .as_deref()
        .and_then(|live| strategy.owner().rival(live));
    let remedy = match rival.filter(|_| first.reason == BlockerReason::NotOwned) {
        Some(rival) => format!("{} {remedy}", remedy::hand_over(rival, run.steps, strategy)),
        None => remedy,
    };
    Some(Blocker {
        follows_hooks: run.has_first_hooks
            && step.source == Source::Manifest
            && problems.iter().all(|it| !it.is_early),
        ..Blocker::new(first.reason, &step.id, message, remedy)
    })
}

/// Helm carries on past a refused update, stops at any other refusal, and deletes only if all went
/// well.
fn changed_before_failure(
    steps: &[PredictedStep],
    reports: &[ObjectReport],
    strategy: &Strategy,
) -> Vec<String> {
    let (mut changed, mut has_failed) = (Vec::new(), false);
    // An install creates, and an uninstall deletes, everything that it can.
    let tries_all = matches!(
        strategy.operation(),
        Operation::Install | Operation::Uninstall
    );
    for (step, report) in steps.iter().zip(reports) {
        match report.action {
            Action::Fail
                if step.source == Source::Manifest
                    && (tries_all
                        || !step.creates() && !step.has_problem(BlockerReason::NotOwned)) =>
            {
                has_failed = true
            }
            Action::Fail => break,
            _ if step.source == Source::Hook => {}
            Action::Delete if has_failed && !tries_all => {}
            Action::Create | Action::Delete | Action::Recreate => changed.push(step.id.to_string()),
            _ if report.changes.iter().any(|change| change.is_write()) => {
                changed.push(step.id.to_string())
            }
            _ => {}
        }
    }
    changed
}
