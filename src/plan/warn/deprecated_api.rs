//! The chart renders an API that a later Kubernetes removes.

use super::{Harm, Scene};
use crate::findings::Operation;
use crate::plan::PredictedStep;
use crate::repair::removal;

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let target = scene.strategy.flags.target_version;
    let harm = |step: &PredictedStep| {
        let removal = removal(&step.id.api_version, &step.id.kind)
            .filter(|it| target.is_none_or(|target| it.removed_in <= target.minor))?;
        let lacking = target
            .map(|it| format!(", so {it} lacks it"))
            .unwrap_or_default();
        let message = format!(
            "Kubernetes 1.{} removes {}{lacking}",
            removal.removed_in, step.id.api_version
        );
        let remedy = match removal.successor {
            Some(successor) => format!("Have the chart render {successor} before the cluster is upgraded."),
            None => "Nothing takes its place. Take it out of the release before the cluster is upgraded.".to_owned(),
        };
        Some(Harm::new(&step.id, message, remedy))
    };
    // An API that is gone already is a blocker.
    let rendered = scene.steps.iter().filter(|step| {
        step.writes() && step.target.is_some() && scene.strategy.operation() != Operation::Revert
    });
    rendered.filter_map(harm).collect()
}
