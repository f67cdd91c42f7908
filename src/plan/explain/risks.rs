//! What an operation destroys or takes, in words that say exactly what is lost.

use serde_json::Value;

use crate::config::RiskReason;
use crate::findings::{
    BlockerReason, Change, Method, ObjectReport, Operation, Risk, Source, advice,
};
use crate::k8s::object::{ObjectId, annotation, text_at};
use crate::plan::crd::{self, schema};
use crate::plan::helm::request;
use crate::plan::run::garbage;
use crate::plan::{Intent, PredictedStep, Strategy, remedy};
use crate::release::ownership::RESOURCE_POLICY;
use crate::util::text::{count, some_of};

/// How many fields a message names before it counts the rest.
const MOST_NAMED: usize = 8;

/// What the risks of one step depend on in the rest of the plan.
#[derive(Debug, Clone, Copy)]
pub struct Run<'a> {
    pub steps: &'a [PredictedStep],
    pub has_first_hooks: bool,
    /// There is a blocker that Helm meets only once it has begun to write.
    pub fails_midway: bool,
}

/// `report` is the step's, before ignore rules: they never hide a risk. Nor does a blocker, since a
/// hook may clear it and a flag may pass it.
pub fn of(
    step: &PredictedStep,
    report: &ObjectReport,
    strategy: &Strategy,
    run: Run<'_>,
) -> Vec<Risk> {
    let Some(live) = &step.live else {
        return Vec::new();
    };
    let is_replaced = step.source == Source::Manifest
        && step.writes()
        && !step.creates()
        && strategy.method() == Method::Replace;
    let found = [
        (
            RiskReason::Replace,
            is_replaced.then(|| replacement(step, report)),
        ),
        (
            RiskReason::Recreate,
            step.is_recreated_by_us()
                .then(|| remedy::recreation(step, run.has_first_hooks)),
        ),
        (RiskReason::TakeOwnership, taking(step, live, strategy)),
        (RiskReason::DeleteData, lost_data(step, live, strategy, run)),
        (RiskReason::CrdDataLoss, schema_change(step, live)),
    ];
    found
        .into_iter()
        .filter_map(|(reason, message)| {
            let risk = Risk::new(reason, &step.id, message?);
            Some(Risk {
                remedy: lossless_way(reason, step, live, strategy, run),
                ..risk
            })
        })
        .collect()
}

fn taking(step: &PredictedStep, live: &Value, strategy: &Strategy) -> Option<String> {
    let owner = strategy.owner();
    let joins = step.source == Source::Manifest
        && step.writes()
        && !step.has_problem(BlockerReason::NotOwned);
    let taking = match owner.rival(live) {
        Some(rival) if joins => {
            format!("takes it from {rival}, which will still delete it when it drops the object or is uninstalled")
        }
        Some(rival) if garbage::deletes_live(step, strategy) && !step.is_recreated_by_us() => {
            format!("deletes an object that now belongs to {rival}")
        }
        None if joins && step.stored.is_none() && !owner.owns(live) => {
            "takes over an object that was made outside Helm; from now on it is deleted with the release".to_owned()
        }
        _ => return None,
    };
    Some(match loss_on_failure(step, strategy) {
        Some(loss) => format!("{taking}; {loss}"),
        None => taking,
    })
}

/// Helm undoes a failed `--atomic` run by deleting whatever the last good revision lacks, even if
/// it was there before.
pub fn loss_on_failure(step: &PredictedStep, strategy: &Strategy) -> Option<String> {
    let live = step
        .live
        .as_deref()
        .filter(|_| strategy.flags.rolls_back && step.intent == Intent::Adopt)?;
    let (is_kept, undoing) = match strategy.operation() {
        Operation::Install => (
            annotation(step.new.as_deref()?, RESOURCE_POLICY).is_some(),
            "uninstall",
        ),
        _ => (
            annotation(step.after.as_deref().unwrap_or(live), RESOURCE_POLICY) == Some("keep"),
            "rollback",
        ),
    };
    let data = if step.id.holds_data() {
        ", and its data"
    } else {
        ""
    };
    (!is_kept && !step.has_problem(BlockerReason::NotOwned))
        .then(|| format!("if Helm fails, its automatic {undoing} deletes this object{data}"))
}

fn lost_data(
    step: &PredictedStep,
    live: &Value,
    strategy: &Strategy,
    run: Run<'_>,
) -> Option<String> {
    let is_deleted = garbage::deletes_live(step, strategy);
    let itself = || deletion(&step.id, live, step.instances.as_ref());
    let reclaims = |volume: &Value| volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete";
    let is_reclaimed = step.id.is("", "PersistentVolume")
        && live["status"]["phase"] == "Released"
        && !reclaims(live)
        && step.after.as_deref().is_some_and(reclaims);
    let losses = [
        is_deleted
            .then(itself)
            .flatten()
            .map(|loss| match step.source {
                Source::Hook => {
                    format!("as a hook, it falls under its hook-delete-policy, which {loss}")
                }
                _ => loss,
            }),
        collection(
            &step.collected,
            is_deleted && !request::orphans_when_recreated(step),
        ),
        is_reclaimed.then(|| {
            "the volume is released, so the reclaim policy Delete deletes it and its data"
                .to_owned()
        }),
        loss_on_failure(step, strategy).filter(|_| run.fails_midway && itself().is_some()),
    ];
    let losses: Vec<_> = losses.into_iter().flatten().collect();
    (!losses.is_empty()).then(|| losses.join("; "))
}

/// What goes along with an object that is deleted, or else with the pods that a StatefulSet gives
/// up.
pub fn collection(collected: &[ObjectId], is_deleted: bool) -> Option<String> {
    let names = named(
        &collected
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
    )?;
    Some(match is_deleted {
        true => format!("deleting it deletes what it owns, data included: {names}"),
        false => format!(
            "it gives up pods under the policy whenScaled: Delete, which deletes {names}, data included"
        ),
    })
}

/// A sentence on how to go on without the loss, if there is a way.
fn lossless_way(
    reason: RiskReason,
    step: &PredictedStep,
    live: &Value,
    strategy: &Strategy,
    run: Run<'_>,
) -> Option<String> {
    let (state, owner) = (&strategy.state, strategy.owner());
    let is_deleted = step.intent == Intent::Delete;
    let forget = || {
        advice::release_fix(&state.release, &state.storage_namespace, &state.context) + " --forget"
    };
    Some(match (reason, owner.rival(live)) {
        (RiskReason::TakeOwnership, Some(rival)) if is_deleted => format!(
            "To leave it to that release, first run `{}`.",
            advice::hand_over(&[&step.id], owner, rival, &state.context)
        ),
        (RiskReason::TakeOwnership, Some(rival)) => remedy::hand_over(rival, run.steps, strategy),
        (RiskReason::DeleteData, _) if is_deleted => match strategy.operation() {
            // An uninstall reads the policy from the stored manifest, and the others from the
            // cluster.
            Operation::Uninstall if step.collected.is_empty() => {
                format!(
                    "To drop the release and keep all its objects, run `{}` instead.",
                    forget()
                )
            }
            Operation::Uninstall => "To keep all that it owns, add --cascade orphan.".to_owned(),
            _ => {
                let annotate = advice::kubectl("annotate --overwrite", &step.id, &state.context);
                let annotate = format!("first run `{annotate} {RESOURCE_POLICY}=keep`");
                match run
                    .steps
                    .iter()
                    .any(|it| it.source == Source::Crds && it.id == step.id)
                {
                    true => format!(
                        "{}, which keeps it, or {annotate}.",
                        remedy::add_our("--crds update", strategy)
                    ),
                    false => format!("To keep it, {annotate}."),
                }
            }
        },
        _ => return None,
    })
}

/// Every forced replacement is a risk, since it also drops whatever is added between the plan and
/// the write.
fn replacement(step: &PredictedStep, report: &ObjectReport) -> String {
    let is_lost = |change: &&Change| {
        change.is_write()
            && change.live.is_some()
            && (change.after.is_none() || change.manager.is_some())
    };
    let described =
        report
            .changes
            .iter()
            .filter(is_lost)
            .map(|change| match (&change.live, &change.after) {
                (Some(Value::Number(live)), Some(after))
                    if change.path.last_field() == Some("replicas") =>
                {
                    format!("its {live} replicas (reset to {after})")
                }
                (Some(Value::Array(names)), _)
                    if change.path.last_field() == Some("finalizers") =>
                {
                    format!(
                        "the finalizers {}",
                        names
                            .iter()
                            .filter_map(Value::as_str)
                            .collect::<Vec<_>>()
                            .join(", ")
                    )
                }
                _ => change.path.to_string(),
            });
    let lost = named(&described.collect::<Vec<_>>());
    let restart = if step.restarts() {
        "; its pods restart"
    } else {
        "; no pod restarts"
    };
    let pods = if remedy::has_pods(&report.id()) {
        restart
    } else {
        ""
    };
    match lost {
        Some(lost) => format!("is replaced whole, and loses {lost}{pods}"),
        None => format!("is replaced whole, but has no added field to lose{pods}"),
    }
}

/// What goes with a deleted object. `instances` are a CRD's objects, or why they could not be
/// listed.
pub fn deletion(
    id: &ObjectId,
    live: &Value,
    instances: Option<&Result<Vec<Value>, String>>,
) -> Option<String> {
    let lost = match (id.kind.as_str(), instances) {
        _ if !id.holds_data() => return None,
        ("PersistentVolumeClaim", _) => {
            let size = text_at(live, "/spec/resources/requests/storage")
                .map(|size| format!(" ({size})"))
                .unwrap_or_default();
            format!(
                "deletes the claim{size}, and its volume's data unless the volume is set to Retain"
            )
        }
        ("PersistentVolume", _) => {
            "deletes the volume, and its data unless it is set to Retain".to_owned()
        }
        ("Namespace", _) => {
            "deletes the namespace and everything in it, pods and claims included".to_owned()
        }
        (_, Some(Ok(objects))) if objects.is_empty() => return None,
        (_, Some(Ok(objects))) => {
            format!(
                "deletes the CRD and with it {}, in every namespace",
                count(objects.len(), "object")
            )
        }
        _ => "deletes the CRD and all its objects, which could not be counted".to_owned(),
    };
    Some(lost)
}

/// A change of schema is a risk only where there are objects that it can hurt.
fn schema_change(step: &PredictedStep, live: &Value) -> Option<String> {
    let losses = schema::losses(live, crd::successor(step)?).into_iter();
    let mut described: Vec<_> = match &step.instances {
        // They are listed at one version, and a webhook may give them other fields at another.
        Some(Ok(objects))
            if objects.is_empty() || live["spec"]["conversion"]["strategy"] != "Webhook" =>
        {
            let counted = losses.map(|loss| {
                (
                    objects.iter().filter(|object| loss.affects(object)).count(),
                    loss,
                )
            });
            let harmful = counted.filter(|(affected, _)| *affected > 0);
            harmful
                .map(|(affected, loss)| {
                    (
                        affected,
                        format!("{loss} ({} affected)", count(affected, "object")),
                    )
                })
                .collect()
        }
        _ => losses
            .map(|loss| (0, format!("{loss} (its objects could not be counted)")))
            .collect(),
    };
    described.sort_by_key(|(affected, _)| std::cmp::Reverse(*affected));
    named(
        &described
            .into_iter()
            .map(|(_, text)| text)
            .collect::<Vec<_>>(),
    )
    .map(|losses| format!("the new schema {losses}"))
}

fn named(things: &[String]) -> Option<String> {
    (!things.is_empty()).then(|| some_of(things, MOST_NAMED))
}
