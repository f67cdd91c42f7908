//! Turns predicted steps into findings.

use std::sync::Arc;

use serde_json::Value;

use super::drift::Ignoring;
use super::{
    Action, Approach, Blocker, Cause, Findings, Intent, Method, ObjectReport, Operation, Source, Step, changes, digest,
    essence, remedy, risks, word,
};
use crate::config::RiskReason;
use crate::object::{Shape, is_being_deleted};
use crate::parallel;

/// Adds the steps to `findings`, which already has the release's heading and its own blockers.
pub fn conclude(mut findings: Findings, steps: &[Step], approach: &Approach) -> Findings {
    let updates_objects = match approach.operation() {
        Operation::Install => steps.iter().any(|step| step.intent == Intent::Adopt),
        operation => operation != Operation::Uninstall,
    };
    findings.method = approach.method();
    findings.blockers.extend(approach.flag_blockers(updates_objects));
    findings.notes.extend(approach.helm.caveat());
    let fails_at_once =
        !findings.blockers.is_empty() || steps.iter().flat_map(|step| &step.problems).any(|it| it.is_early);
    let has_first_hooks = steps.iter().any(|step| step.events.iter().any(|event| event == approach.events()[0]));

    for (step, report) in steps.iter().zip(parallel::map(steps, |step| describe(step, approach))) {
        findings.blockers.extend(blocker(step, approach, has_first_hooks));
        for mut risk in risks::of(step, &report, approach, has_first_hooks) {
            let can_be_kept = step.intent == Intent::Delete && approach.operation() != Operation::Uninstall;
            if can_be_kept && matches!(risk.reason, RiskReason::DeleteData | RiskReason::TakeOwnership) {
                risk.message =
                    format!("{}. {}", risk.message, risks::how_to_keep(&step.id, &approach.situation.context));
            }
            findings.risks.push(risk);
        }
        findings.objects.push(report);
    }
    findings.digest = Some(digest::of(&findings, steps));
    if !findings.blockers.is_empty() && !fails_at_once {
        findings.changed_before_failure = changed_before_failure(steps, &findings.objects, approach);
    }
    for (step, report) in steps.iter().zip(&mut findings.objects) {
        if let Some(object) = step.live.as_deref().or(step.new.as_deref()) {
            Ignoring::new(&approach.settings.ignore, &step.id, object).apply(report);
        }
    }
    findings
}

fn describe(step: &Step, approach: &Approach) -> ObjectReport {
    let changes = changes::of(step, approach);
    let is_changed = changes.iter().any(|change| change.is_write());
    let action = match step.intent {
        _ if !step.problems.is_empty() => Action::Fail,
        Intent::Leave if step.source == Source::Hook => Action::Create,
        Intent::Leave => Action::None,
        Intent::Keep => Action::Keep,
        Intent::Delete => Action::Delete,
        Intent::Recreate => Action::Recreate,
        Intent::Adopt => Action::Adopt,
        Intent::Write if step.live.is_none() => Action::Create,
        Intent::Write if step.source == Source::Manifest && approach.method() == Method::Replace => Action::Replace,
        Intent::Write if is_changed || step.source == Source::Hook => Action::Update,
        Intent::Write => Action::None,
    };
    let mut report = ObjectReport {
        verified: step.doubt.is_none(),
        unverified_because: step.doubt.clone(),
        restarts: action != Action::Fail && step.source == Source::Manifest && restarts(step),
        events: step.events.clone(),
        notes: step.notes.clone(),
        changes,
        after: step.after.clone(),
        before: step.live.clone(),
        stated: step.new.as_ref().or(step.stored.as_ref()).filter(|_| step.source != Source::Crds).cloned(),
        ..ObjectReport::new(&step.id, step.source, action)
    };
    report.notes.extend(remarks(step, &report, approach));
    report
}

fn remarks(step: &Step, report: &ObjectReport, approach: &Approach) -> Vec<String> {
    let leaves_fields = report.changes.iter().any(|change| change.cause == Cause::Ignored || change.chart.is_some());
    let why_left = match Shape::compiled(&step.id, approach.helm.library) {
        _ if step.source == Source::Crds && approach.flags.crds.is_some() => "--crds leaves it as it is",
        _ if step.source == Source::Crds => "Helm does not apply crds/ here; --crds update does",
        _ if step.id.is("", "Secret") => "a key that leaves stringData stays in data; --converge removes it",
        None => "Helm patches a custom resource only where the chart changed; --converge sets the rest",
        Some(_) => "Helm's patch confuses list items that share a merge key; --converge sets them",
    };
    let rules = |object: &Option<Arc<Value>>| {
        object.as_ref().filter(|it| essence::is_aggregated(it)).map(|it| it["rules"].clone())
    };
    let remarks = [
        (leaves_fields, why_left),
        (step.converges, "--converge sets what Helm leaves different from the chart, after Helm has run"),
        (
            step.goes_first && report.action != Action::None && approach.operation() != Operation::Crds,
            "--crds applies it before Helm runs",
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
            step.intent == Intent::Delete && approach.flags.orphans && step.id.group() == "apps",
            "its pods stay, because of --cascade orphan",
        ),
        (
            step.writes() && !step.creates() && step.live.as_deref().is_some_and(is_being_deleted),
            "it is being deleted, and goes once its finalizers are cleared",
        ),
    ];
    remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.to_owned()).collect()
}

fn restarts(step: &Step) -> bool {
    let (Some(live), Some(after)) = (&step.live, &step.after) else { return false };
    let is_workload = ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| step.id.is("apps", kind));
    let (old, new) = (&live["spec"], &after["spec"]);
    let rolls =
        new["updateStrategy"]["type"] != "OnDelete" && new["paused"] != true && old["template"] != new["template"];
    let is_torn_down = step.intent == Intent::Recreate && step.id.kind != "StatefulSet";
    is_workload && old["replicas"] != 0 && new["replicas"] != 0 && (rolls || is_torn_down)
}

/// One blocker for the object: the first reason that applies, with the others named in its message.
fn blocker(step: &Step, approach: &Approach, has_first_hooks: bool) -> Option<Blocker> {
    let mut problems: Vec<_> = step.problems.iter().collect();
    problems.sort_by_key(|problem| problem.reason);
    let first = problems.first()?;
    let messages = problems.iter().map(|problem| match problem.reason {
        reason if reason == first.reason => problem.message.clone(),
        reason => format!("also {}: {}", word(reason), problem.message),
    });
    let message = messages.collect::<Vec<_>>().join("; ");
    let remedy = first.remedy.clone().unwrap_or_else(|| remedy::for_reason(first.reason, step, approach));
    Some(Blocker {
        follows_hooks: has_first_hooks && step.source == Source::Manifest && problems.iter().all(|it| !it.is_early),
        ..Blocker::of_object(first.reason, &step.id, message, remedy)
    })
}

/// Helm carries on past a refused update, stops at any other refusal, and deletes only if all went well.
fn changed_before_failure(steps: &[Step], reports: &[ObjectReport], approach: &Approach) -> Vec<String> {
    let (mut changed, mut has_failed) = (Vec::new(), false);
    // An install creates, and an uninstall deletes, everything that it can.
    let tries_all = matches!(approach.operation(), Operation::Install | Operation::Uninstall);
    for (step, report) in steps.iter().zip(reports) {
        match report.action {
            Action::Fail if step.source == Source::Manifest && (tries_all || !step.creates()) => has_failed = true,
            Action::Fail => break,
            _ if step.source == Source::Hook => {}
            Action::Delete if has_failed && !tries_all => {}
            Action::Create | Action::Delete | Action::Recreate => changed.push(step.id.to_string()),
            _ if report.changes.iter().any(|change| change.is_write()) => changed.push(step.id.to_string()),
            _ => {}
        }
    }
    changed
}
