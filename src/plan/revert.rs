//! Undoing drift: what a drifted object has to become, and the requests that make it so.
//!
//! One conditional write changes all of an object, so that its pods restart once and it is never
//! half reverted. Only an apply can make Helm's server-side manager own a field, and an apply
//! cannot remove what others added. So in a server-side release that write is made under
//! [`MANAGER`], and a second one hands its fields to Helm.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{PredictedStep, Step, Strategy, converge};
use crate::findings::{BlockerReason, ObjectReport, advice};
use crate::k8s::api::{PatchKind, Request, Target, Verb};
use crate::k8s::object::{Path, annotation};
use crate::k8s::patch::{apply, hand_back, handover};
use crate::release::ownership::RESOURCE_POLICY;
use crate::util::error::Error;
use crate::util::text::some_of;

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

/// What Helm is to own of an object after a revert.
#[derive(Serialize)]
pub struct Handover {
    pub stated: Arc<Value>,
    /// Besides the fields that the revert writes, these, from these managers.
    pub fields: Vec<(Path, String)>,
    pub is_server_side: bool,
}

/// The write that gives Helm those fields in `live`, if it lacks any.
pub fn handover(target: &Target, live: &Value, wanted: &Handover) -> Option<Request> {
    let reverted = handover::to_helm(live, MANAGER, &wanted.stated);
    let mut object = live.clone();
    reverted
        .iter()
        .for_each(|entries| object["metadata"]["managedFields"] = entries.clone());
    let is_wanted = |manager: &str, path: &Path| {
        wanted
            .fields
            .iter()
            .any(|it| it.0 == *path && it.1 == manager)
    };
    let handed_back =
        hand_back::to_helm(&object, &wanted.stated, wanted.is_server_side, &is_wanted);
    let entries = handed_back.map(|it| it.entries).or(reverted)?;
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
pub fn remarks(step: &PredictedStep, drift: &ObjectReport) -> Vec<String> {
    let (Some(after), true) = (&step.after, step.problems.is_empty()) else {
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
    remarks
}

/// The fields on which a server-side upgrade still conflicts after the step.
pub fn lasting_conflicts(step: &PredictedStep, strategy: &Strategy) -> Vec<String> {
    let is_relevant =
        strategy.state.baseline_is_server_side && step.problems.is_empty() && step.live.is_some();
    let (Some(after), Some(stated), true) = (&step.after, &step.new, is_relevant) else {
        return Vec::new();
    };
    let conflicts = apply::conflicts(
        step.shape(strategy.state.server_minor),
        after,
        stated,
        false,
    );
    let others = conflicts
        .into_iter()
        .filter(|(_, manager)| manager.name != MANAGER);
    others
        .map(|(path, manager)| {
            format!(
                "{path} stays with {}, so an upgrade conflicts while the chart states it",
                manager.name
            )
        })
        .collect()
}

pub fn handing_back(step: &Step) -> Option<String> {
    let fields: Vec<_> = step
        .handed_back
        .iter()
        .map(|(path, manager)| format!("{path} from {manager}"))
        .collect();
    (!fields.is_empty()).then(|| {
        format!(
            "Helm takes back {}, and no value changes there",
            some_of(&fields, 5)
        )
    })
}
