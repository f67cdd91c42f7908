//! The chart changes something that will not come about.

use serde_json::{Value, json};

use super::{Harm, MOST_NAMED, Scene};
use crate::findings::{ObjectReport, Operation, Source};
use crate::k8s::object::{Path, Shape, compare, quantity};
use crate::k8s::workload::Workload;
use crate::plan::{Intent, PredictedStep, remedy};
use crate::util::text::some_of;

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let steps = scene.steps.iter().zip(scene.reports);
    let written = steps.filter(|(step, _)| {
        step.source == Source::Manifest && step.writes() && step.problems.is_empty()
    });
    written
        .flat_map(|(step, report)| {
            [
                unresized_claims(step, scene),
                refused_expansions(step),
                dropped_fields(scene, step, report),
            ]
        })
        .flatten()
        .collect()
}

/// A claim template counts only for the claims that are yet to be made.
fn unresized_claims(step: &PredictedStep, scene: &Scene<'_>) -> Option<Harm> {
    let live = Workload::of(step.live.as_deref()?).filter(|it| it.replicas() > 0)?;
    let mut can_expand = false;
    let stale = Workload::of(step.remaining()?)?
        .claim_templates()
        .iter()
        .filter_map(|new| {
            let name = new["metadata"]["name"].as_str()?;
            let old = live
                .claim_templates()
                .iter()
                .find(|it| it["metadata"]["name"] == name)?;
            let [had, has] = [old, new].map(|it| &it["spec"]["resources"]["requests"]["storage"]);
            let class = &old["spec"]["storageClassName"];
            let grows = quantity::nanos(had) < quantity::nanos(has);
            can_expand |= grows && !scene.strategy.flags.expand_claims;
            let state =
                if !(quantity::equal(had, has) || grows && scene.strategy.flags.expand_claims) {
                    format!("at {}", had.as_str()?)
                } else if *class != new["spec"]["storageClassName"] {
                    format!(
                        "in {}",
                        class
                            .as_str()
                            .map_or("their class".to_owned(), |it| format!("the class {it}"))
                    )
                } else {
                    return None;
                };
            Some(format!("{name}-{}-* stay {state}", step.id.name))
        });
    let stale: Vec<_> = stale.collect();
    let message = format!(
        "a claim template counts only for new claims, so the claims {}",
        some_of(&stale, MOST_NAMED)
    );
    let remedy = match can_expand {
        true => format!(
            "{}, which grows them if their storage class allows that.",
            remedy::add_our(
                if scene.strategy.flags.is_plain_helm {
                    "--recreate --expand-claims"
                } else {
                    "--expand-claims"
                },
                scene.strategy
            )
        ),
        false => {
            "Change each claim itself afterwards, if its storage class allows that.".to_owned()
        }
    };
    (!stale.is_empty()).then(|| Harm::new(&step.id, message, remedy))
}

fn refused_expansions(step: &PredictedStep) -> Option<Harm> {
    let refused = || step.expansions.iter().filter(|it| it.refusal.is_some());
    let names: Vec<_> = refused().map(|it| it.claim.name.clone()).collect();
    let message = format!(
        "--expand-claims cannot grow {}: {}",
        some_of(&names, MOST_NAMED),
        refused().next()?.refusal.as_ref()?
    );
    Some(Harm::new(
        &step.id,
        message,
        "A claim grows only if it is bound, and its storage class has allowVolumeExpansion.",
    ))
}

fn dropped_fields(scene: &Scene<'_>, step: &PredictedStep, report: &ObjectReport) -> Option<Harm> {
    let is_custom = !Shape::of(&step.id).is_builtin();
    let paths: Vec<_> = match (&step.new, &step.after) {
        _ if scene.strategy.operation() == Operation::Revert => return None,
        (Some(new), Some(after)) if is_custom && report.verified => pruned(step, new, after),
        _ => report
            .changes
            .iter()
            .filter(|it| it.is_not_taken && !it.is_write())
            .map(|it| it.path.clone())
            .collect(),
    };
    if paths.is_empty() {
        return None;
    }
    let fields = some_of(
        &paths.iter().map(ToString::to_string).collect::<Vec<_>>(),
        MOST_NAMED,
    );
    let is_its_stale_crd = |(crd, report): (&PredictedStep, &ObjectReport)| {
        let defines_it = |crd: &Value| {
            crd["spec"]["group"] == step.id.group() && crd["spec"]["names"]["kind"] == step.id.kind
        };
        crd.source == Source::Crds
            && crd.intent == Intent::Leave
            && !report.changes.is_empty()
            && crd.new.as_deref().is_some_and(defines_it)
    };
    let (message, remedy) = if scene.steps.iter().zip(scene.reports).any(is_its_stale_crd) {
        let remedy = match scene.strategy.flags.is_plain_helm {
            true => "Update the CRDs first, with `helm drift crds`.",
            false => "Try --crds update.",
        };
        (
            format!("its CRD stays stale, so the server drops {fields}"),
            remedy,
        )
    } else {
        let remedy = match is_custom {
            true => "Check the field's spelling, and that the cluster's CRD is recent enough.",
            false => {
                "Check that this version of Kubernetes has the field. To unset one, state another value."
            }
        };
        (
            format!("the server does not take the chart's change to {fields}"),
            remedy,
        )
    };
    Some(Harm::new(&step.id, message, remedy))
}

/// The fields that the chart adds to a custom resource or changes, and that its schema lacks. Even
/// `false` counts, since an operator's default may be another.
fn pruned(step: &PredictedStep, new: &Value, after: &Value) -> Vec<Path> {
    let stored = step.stored.as_deref().unwrap_or(&Value::Null);
    let is_empty = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
    let lost = compare::exactly(Shape::of(&step.id), new, after)
        .into_iter()
        .filter(|it| {
            let is_content = !it.path.is_under(&["metadata"]) && !it.path.is_under(&["status"]);
            is_content
                && it.right.is_none()
                && !it.left.is_none_or(is_empty)
                && it.path.find(stored) != it.left
        });
    lost.map(|it| it.path).collect()
}
