//! All of a workload's pods go at once, or its replicas fall to none, or to one from several.

use super::no_endpoints::Service;
use super::{Harm, Scene};
use crate::k8s::workload::{Kind, Workload};
use crate::plan::{Intent, PredictedStep};

const PLAN_FOR_IT: &str = "Run this when a pause in its service does no harm.";

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let mut harms: Vec<_> = scene.manifest().filter_map(in_place).collect();
    for harm in Service::of_release(scene).filter_map(|service| renamed(scene, &service)) {
        if harms.iter().all(|known| known.subject != harm.subject) {
            harms.push(harm);
        }
    }
    harms
}

fn in_place(step: &PredictedStep) -> Option<Harm> {
    let live =
        Workload::of(step.live.as_deref()?).filter(|it| it.is_long_running() && step.writes())?;
    let after = Workload::of(step.remaining()?)?;
    let (had, has) = (live.replicas(), after.replicas());
    let (message, remedy) = if after.kind != Kind::DaemonSet && has < had && has <= 1 {
        let states_none = step
            .new
            .as_deref()
            .is_some_and(|new| new["spec"]["replicas"].is_null());
        let remedy = match states_none {
            true => {
                "The chart no longer states replicas, so the server's default applies. Scale it up again afterwards."
            }
            false => "If that is not meant, state the replicas that it needs in the values.",
        };
        (format!("its replicas fall from {had} to {has}"), remedy)
    } else if !step.restarts() {
        return None;
    } else if step.intent == Intent::Recreate && after.kind != Kind::StatefulSet {
        (
            "it is deleted and created again, so all of its pods stop at once".to_owned(),
            PLAN_FOR_IT,
        )
    } else if after.spec()["strategy"]["type"] == "Recreate" {
        (
            "its strategy is Recreate, so all of its pods stop before a new one starts".to_owned(),
            PLAN_FOR_IT,
        )
    } else if takes_all_down(after) {
        (
            "its maxUnavailable lets all of its pods stop before a new one is ready".to_owned(),
            "Lower maxUnavailable, or run this when a pause does no harm.",
        )
    } else {
        return None;
    };
    Some(Harm::new(&step.id, message, remedy))
}

/// A StatefulSet of one, or a DaemonSet on one node, has no other way to restart. That is no news.
fn takes_all_down(workload: Workload<'_>) -> bool {
    let is_whole = workload.spec()["updateStrategy"]["rollingUpdate"]["maxUnavailable"] == "100%";
    workload.max_unavailable() >= workload.replicas()
        && (workload.kind == Kind::Deployment || workload.replicas() > 1 || is_whole)
}

/// Helm deletes the old workload without waiting for the new one's pods.
fn renamed<'a>(scene: &Scene<'a>, service: &Service<'a>) -> Option<Harm> {
    let (before, after) = (
        service.backends_before(scene),
        service.backends_after(scene),
    );
    let ((old, _), (new, _)) = before.first().zip(after.first())?;
    let is_swap = before.iter().all(|(step, _)| step.intent == Intent::Delete)
        && after.iter().all(|(step, _)| step.live.is_none());
    let message = format!(
        "it is deleted as soon as {} is created in its place, so no pod serves until the new ones are ready",
        new.id
    );
    is_swap.then(|| {
        Harm::new(
            &old.id,
            message,
            "Keep its name, or run this when a pause does no harm.",
        )
    })
}
