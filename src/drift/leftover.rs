//! What failed revisions left in the cluster. Helm goes by one revision's manifest, and never looks
//! at those again.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::ignore::Ignoring;
use crate::config::{Rule, WarningReason};
use crate::findings::{
    Action, Cause, Change, Findings, ObjectReport, Operation, Source, Warning, advice,
};
use crate::k8s::api::Live;
use crate::k8s::object::compare::{self, Difference};
use crate::k8s::object::{
    ObjectId, Path, Shape, annotation, default_values, is_being_deleted, normalize,
};
use crate::k8s::patch::Managers;
use crate::release::ownership::{Owner, RESOURCE_POLICY};
use crate::util::text::some_of;

/// A revision that has written to the cluster, and whose manifest Helm does not go by.
#[derive(Debug, Clone)]
pub struct Abandoned {
    pub revision: u64,
    /// Otherwise it is the deployed one, and Helm goes by a later one that failed.
    pub has_failed: bool,
    /// A later revision has been deployed since.
    pub is_outlived: bool,
    pub objects: Vec<Value>,
}

/// Where to look for leftovers.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// The latest first.
    pub abandoned: &'a [Abandoned],
    pub live: &'a Live,
    pub owner: Owner<'a>,
    pub rules: &'a [Rule],
}

/// Adds the fields and the objects that stay, each with a warning. The reports need their `stated`
/// and `before`.
pub fn add(findings: &mut Findings, search: Search<'_>) {
    let mut known: HashSet<_> = findings
        .objects
        .iter()
        .map(|report| report.id().without_version())
        .collect();
    for abandoned in search.abandoned {
        for stated in &abandoned.objects {
            let Some(target) = search
                .live
                .catalog
                .target(&ObjectId::of(stated), search.owner.namespace)
            else {
                continue;
            };
            let id = target.id();
            if !known.insert(id.without_version()) {
                add_fields(findings, &id, stated, abandoned, search.rules);
            } else if let Some(live) = search.live.objects.get(&target) {
                add_object(findings, &id, live, abandoned, search);
            }
        }
    }
}

impl Abandoned {
    fn message(&self, what: &str) -> String {
        match self.has_failed {
            true => format!(
                "revision {} failed and left {what} behind, unmanaged",
                self.revision
            ),
            false => format!(
                "{what} stays from revision {}, unmanaged: Helm goes by a later one, which failed",
                self.revision
            ),
        }
    }
}

fn add_object(
    findings: &mut Findings,
    id: &ObjectId,
    live: &Arc<Value>,
    abandoned: &Abandoned,
    search: Search<'_>,
) {
    // A revision that was deployed since may have kept it on purpose.
    let is_kept = abandoned.is_outlived && annotation(live, RESOURCE_POLICY).is_some();
    if !search.owner.owns(live)
        || is_kept
        || is_being_deleted(live)
        || Ignoring::new(search.rules, id, live).hides_object()
    {
        return;
    }
    let caution = if id.holds_data() {
        "If its data is not needed"
    } else {
        "If it is not needed"
    };
    let remedy = format!(
        "{caution}, remove it with `{}`.",
        advice::kubectl("delete", id, &findings.context)
    );
    findings.warnings.push(Warning::new(
        WarningReason::Leftover,
        id,
        abandoned.message("it"),
        remedy,
    ));
    findings.objects.push(ObjectReport {
        before: Some(live.clone()),
        after: (findings.operation != Operation::Drift).then(|| live.clone()),
        is_leftover: true,
        ..ObjectReport::new(id, Source::Manifest, Action::Keep)
    });
}

fn add_fields(
    findings: &mut Findings,
    id: &ObjectId,
    failed: &Value,
    abandoned: &Abandoned,
    rules: &[Rule],
) {
    let is_drift = findings.operation == Operation::Drift;
    let stays = |it: &&mut ObjectReport| {
        matches!(
            it.action,
            Action::None | Action::Drifted | Action::Update | Action::Adopt
        )
    };
    let mut reports = findings
        .objects
        .iter_mut()
        .filter(|it| it.source == Source::Manifest)
        .filter(stays);
    let Some(report) = reports.find(|it| it.id() == *id) else {
        return;
    };
    let (Some(stated), Some(object)) = (
        report.stated.clone(),
        report.after.clone().or(report.before.clone()),
    ) else {
        return;
    };
    let (ignoring, mut names) = (Ignoring::new(rules, id, &object), Vec::new());
    for (path, value) in fields(Shape::of(id), failed, &stated, &object) {
        let change = Change {
            after: (!is_drift).then(|| value.clone()),
            live: Some(value),
            manager: Some("helm".into()),
            ..Change::new(path, if is_drift { Cause::Added } else { Cause::Kept })
        };
        if ignoring.hides(&change) {
            report.hidden += 1;
        } else if !report
            .changes
            .iter()
            .any(|known| change.path.is_within(&known.path))
        {
            names.push(change.path.to_string());
            report.changes.push(change);
        }
    }
    if names.is_empty() {
        return;
    }
    if is_drift {
        report.action = Action::Drifted;
    }
    let (when, command) = (
        if is_drift { "Run" } else { "Afterwards, run" },
        advice::drift("revert", findings, &advice::qualified_name(id)),
    );
    let remedy = format!("{when} `{command}` to remove that, or state it in the chart.");
    findings.warnings.push(Warning::new(
        WarningReason::Leftover,
        id,
        abandoned.message(&some_of(&names, 3)),
        remedy,
    ));
}

/// The parts of `object` that Helm wrote from `failed`, and that `stated` lacks.
fn fields(shape: Shape<'_>, failed: &Value, stated: &Value, object: &Value) -> Vec<(Path, Value)> {
    let (failed, stated, held) = (normalize(failed), normalize(stated), normalize(object));
    let additions = compare::by_meaning(shape, &stated, &held)
        .into_iter()
        .filter(Difference::is_unstated);
    let mut pending: Vec<_> = additions
        .filter_map(|it| Some((it.path, it.shape, it.right?)))
        .rev()
        .collect();
    let (managers, mut found) = (Managers::of(object), Vec::new());
    while let Some((path, shape, value)) = pending.pop() {
        let Some(sent) = path
            .find(&failed)
            .filter(|sent| !compare::is_void(shape, sent))
        else {
            continue;
        };
        let mut writers = managers.contributors(&path).peekable();
        let is_helms = writers.peek().is_some() && writers.all(|it| it.is_helm());
        if !is_helms
            || !compare::by_meaning(shape, sent, value)
                .iter()
                .all(Difference::is_unstated)
        {
            let children = compare::children(shape, value).into_iter().rev();
            pending.extend(children.map(|(step, shape, child)| (path.child(step), shape, child)));
        } else if !default_values::may_be_default(shape, &path, &held) {
            found.push((path, value.clone()));
        }
    }
    found
}
