//! Undoing drift: what a drifted object has to become, and the requests that make it so.
//!
//! One conditional write changes all of an object, so that its pods restart once and it is never
//! half reverted. Only an apply can make Helm's server-side manager own a field, and an apply
//! cannot remove what others added. So in a server-side release that write is made under
//! [`MANAGER`], and a second one hands its fields to Helm.

use serde_json::{Value, json};

use super::{PredictedStep, Step, Strategy, converge};
use crate::findings::{BlockerReason, ObjectReport, advice};
use crate::k8s::api::{PatchKind, Request, Target, Verb};
use crate::k8s::object::annotation;
use crate::k8s::patch::{apply, handover};
use crate::release::ownership::RESOURCE_POLICY;
use crate::util::error::Error;

/// Its entry in `managedFields` outlives a revert only if that was interrupted, which is how the
/// next one knows.
pub const MANAGER: &str = "helm-drift-revert";

/// The write for a step whose `original` is what it has to become. It fails if the object has
/// changed, or appeared.
pub fn request(step: &Step, target: &Target, strategy: &Strategy) -> Option<Request> {
    let verb = match &step.live {
        Some(live) => converge::patch(live, step.original.as_deref()?),
        None => Verb::Create(step.new.as_deref()?.clone()),
    };
    let request = Request::as_helm(target, verb);
    Some(if strategy.state.baseline_is_server_side {
        Request {
            manager: MANAGER,
            ..request
        }
    } else {
        request
    })
}

/// The write that gives Helm the fields that a revert owns in `live`, if it owns any.
pub fn handover(target: &Target, live: &Value, stated: &Value) -> Option<Request> {
    let entries = handover::to_helm(live, MANAGER, stated)?;
    let patch = json!({"metadata": {"managedFields": entries, "resourceVersion": live["metadata"]["resourceVersion"]}});
    Some(Request::as_helm(
        target,
        Verb::Patch(PatchKind::Merge, patch),
    ))
}

pub fn keeps_changing() -> Error {
    Error::cluster("the release's objects keep changing")
        .hint("wait until they have settled, or name the others")
}

/// The way past an object that the server refuses to revert.
pub fn remedy(reason: BlockerReason, step: &Step, context: &str) -> String {
    let way = match reason {
        BlockerReason::Immutable if step.id.holds_data() => {
            "Give the chart the live value".to_owned()
        }
        BlockerReason::Immutable => {
            format!(
                "Give the chart the live value, or run `{}` and revert again",
                advice::kubectl("delete", &step.id, context)
            )
        }
        BlockerReason::MissingCrd => {
            "Install its CRD first, for example with `helm drift crds CHART`".to_owned()
        }
        _ => "Remove the cause, or give the chart what the cluster accepts".to_owned(),
    };
    format!("{way}. To revert the rest, name the other objects or add an ignore rule.")
}

/// What to know about a step, besides its changes. `drift` is the object's report of drift.
pub fn remarks(step: &PredictedStep, drift: &ObjectReport, strategy: &Strategy) -> Vec<String> {
    let (Some(after), Some(stated), true) = (&step.after, &step.new, step.problems.is_empty())
    else {
        return Vec::new();
    };
    let Some(live) = &step.live else {
        let remark = match step.id.kind.as_str() {
            "Job" if step.id.group() == "batch" => Some("the Job runs again"),
            _ if step.id.holds_data() => Some("what the old one held does not come back with it"),
            _ => None,
        };
        return remark.into_iter().map(String::from).collect();
    };
    let stuck = drift
        .changes
        .iter()
        .filter(|change| change.path.find(after) == change.path.find(live));
    let mut remarks: Vec<_> = stuck
        .map(|change| format!("the server keeps {} as it is", change.path))
        .collect();
    let policy = |object| annotation(object, RESOURCE_POLICY);
    if policy(live) == Some("keep") && policy(after).is_none() {
        remarks
            .push("without its resource policy, Helm deletes it if the chart drops it".to_owned());
    }
    if strategy.state.baseline_is_server_side {
        let conflicts = apply::conflicts(
            step.shape(strategy.state.server_minor),
            after,
            stated,
            false,
        );
        let others = conflicts
            .into_iter()
            .filter(|(_, manager)| manager.name != MANAGER);
        remarks.extend(others.map(|(path, manager)| {
            format!(
                "{path} stays with {}, so an upgrade conflicts while the chart states it",
                manager.name
            )
        }));
    }
    remarks
}
