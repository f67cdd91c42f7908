//! What an operation destroys or takes, in words that say exactly what is lost.

use std::sync::Arc;

use serde_json::Value;

use super::ownership::RESOURCE_POLICY;
use super::{Action, Approach, Change, Intent, Method, ObjectReport, Risk, Source, Step, crd_schema, remedy};
use crate::config::RiskReason;
use crate::object::{ObjectId, text_at};
use crate::text::{count, some_of};

/// How many fields a message names before it counts the rest.
const MOST_NAMED: usize = 8;

/// `report` is the step's, before ignore rules: they never hide a risk.
pub fn of(step: &Step, report: &ObjectReport, approach: &Approach, waits_for_hooks: bool) -> Vec<Risk> {
    let Some(live) = &step.live else { return Vec::new() };
    let owner = approach.owner();
    let (rival, in_manifest) = (owner.rival(live), step.source == Source::Manifest);
    let is_deleted = step.intent == Intent::Delete || step.intent == Intent::Recreate;
    let is_replaced = in_manifest && step.writes() && !step.creates() && approach.method() == Method::Replace;

    let taking = match rival {
        _ if !in_manifest => None,
        Some(rival) if step.intent == Intent::Delete => Some(format!("deletes an object that now belongs to {rival}")),
        Some(rival) if step.writes() && report.action != Action::Fail => Some(format!(
            "takes it from {rival}, which will still delete it when it drops the object or is uninstalled"
        )),
        None if step.intent == Intent::Adopt && approach.flags.take_ownership && !owner.owns(live) => Some(
            "takes over an object that was made outside Helm; from now on it is deleted with the release".to_owned(),
        ),
        _ => None,
    };
    let found = [
        (RiskReason::Replace, is_replaced.then(|| replacement(report)).flatten()),
        (
            RiskReason::Recreate,
            (in_manifest && step.intent == Intent::Recreate).then(|| recreation(step, waits_for_hooks)),
        ),
        (RiskReason::TakeOwnership, taking),
        (RiskReason::DeleteData, is_deleted.then(|| deletion(&step.id, live, step.instances.as_ref())).flatten()),
        (RiskReason::CrdDataLoss, schema_change(step, live)),
    ];
    found.into_iter().filter_map(|(reason, message)| Some(Risk::new(reason, &step.id, message?))).collect()
}

/// Every forced replacement is a risk, since it also drops whatever is added between the plan and the write.
fn replacement(report: &ObjectReport) -> Option<String> {
    let is_lost = |change: &&Change| {
        change.is_write() && change.live.is_some() && (change.after.is_none() || change.manager.is_some())
    };
    let described = report.changes.iter().filter(is_lost).map(|change| match (&change.live, &change.after) {
        (Some(Value::Number(live)), Some(after)) if change.path.last_field() == Some("replicas") => {
            format!("its {live} replicas (reset to {after})")
        }
        (Some(Value::Array(names)), _) if change.path.last_field() == Some("finalizers") => {
            format!("the finalizers {}", names.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "))
        }
        _ => change.path.to_string(),
    });
    let lost = named(&described.collect::<Vec<_>>());
    let restart = if report.restarts { "; its pods restart" } else { "; no pod restarts" };
    let pods = if has_pods(&report.id()) { restart } else { "" };
    (report.action != Action::Fail).then(|| match lost {
        Some(lost) => format!("is replaced whole, and loses {lost}{pods}"),
        None => format!("is replaced whole; it has nothing now that the chart lacks{pods}"),
    })
}

/// What deleting the object and creating it again costs.
pub fn recreation(step: &Step, waits_for_hooks: bool) -> String {
    let gap = if waits_for_hooks {
        "the pre-upgrade hooks have run and Helm has created it again"
    } else {
        "Helm has created it again (within seconds)"
    };
    let spec = |object: &Option<Arc<Value>>, name: &str| {
        object.as_ref().map(|it| it["spec"][name].clone()).unwrap_or_default()
    };
    match step.id.kind.as_str() {
        "StatefulSet" if step.id.group() == "apps" => {
            let rolls = if spec(&step.live, "template") == spec(&step.after, "template") {
                ""
            } else {
                ", then restarts the pods one by one"
            };
            format!(
                "it keeps the pods and claims{rolls}. Existing claims stay as they are; only new ones follow the new template"
            )
        }
        "Job" if step.id.group() == "batch" => "its pods and their logs go, and the Job runs again".to_owned(),
        "Service" if step.id.group().is_empty() => {
            let (old, new) = (spec(&step.live, "clusterIP"), spec(&step.new, "clusterIP"));
            let address = match old.as_str() {
                _ if old == new => "keeps its cluster address".to_owned(),
                Some(old) if old != "None" => format!("loses its cluster address {old}"),
                _ => "gets a new cluster address".to_owned(),
            };
            let is_exposed = ["NodePort", "LoadBalancer"].iter().any(|it| spec(&step.live, "type") == *it);
            let outside = if is_exposed {
                "; node ports and a load balancer's address that the chart does not pin change"
            } else {
                ""
            };
            format!("it routes nothing until {gap}, and {address}{outside}")
        }
        _ if has_pods(&step.id) => {
            format!("all its pods go away at once, and none serves until {gap} and the new ones are ready")
        }
        _ => format!("it is absent until {gap}, and whatever was added to it by hand is lost"),
    }
}

fn has_pods(id: &ObjectId) -> bool {
    id.group() == "apps" && id.kind != "ControllerRevision" || id.is("", "Pod") || id.is("", "ReplicationController")
}

/// What goes with a deleted object. `instances` are a CRD's objects, or why they could not be listed.
pub fn deletion(id: &ObjectId, live: &Value, instances: Option<&Result<Vec<Value>, String>>) -> Option<String> {
    let lost = match (id.kind.as_str(), instances) {
        _ if !remedy::holds_data(id) => return None,
        ("PersistentVolumeClaim", _) => {
            let size =
                text_at(live, "/spec/resources/requests/storage").map(|size| format!(" ({size})")).unwrap_or_default();
            format!("deletes the claim{size}, and its volume's data unless the volume is set to Retain")
        }
        ("PersistentVolume", _) => "deletes the volume, and its data unless it is set to Retain".to_owned(),
        ("Namespace", _) => "deletes the namespace and everything in it, pods and claims included".to_owned(),
        (_, Some(Ok(objects))) if objects.is_empty() => return None,
        (_, Some(Ok(objects))) => {
            format!("deletes the CRD and with it {}, in every namespace", count(objects.len(), "object"))
        }
        _ => "deletes the CRD and all its objects, which could not be counted".to_owned(),
    };
    Some(lost)
}

/// How to save an object from an upgrade or a rollback, which read the policy from the cluster.
pub fn how_to_keep(id: &ObjectId, context: &str) -> String {
    format!("To keep it, first run `{} {RESOURCE_POLICY}=keep`", remedy::kubectl("annotate", id, context))
}

fn schema_change(step: &Step, live: &Value) -> Option<String> {
    let after = step.after.as_deref().filter(|_| step.id.is_crd() && step.problems.is_empty())?;
    let described = crd_schema::losses(live, after).into_iter().map(|loss| match &step.instances {
        Some(Ok(objects)) => {
            let affected = objects.iter().filter(|object| loss.affects(object)).count();
            (affected, format!("{loss} ({} affected)", count(affected, "object")))
        }
        _ => (0, format!("{loss} (its objects could not be counted)")),
    });
    let mut described: Vec<_> = described.collect();
    described.sort_by_key(|(affected, _)| std::cmp::Reverse(*affected));
    named(&described.into_iter().map(|(_, text)| text).collect::<Vec<_>>())
        .map(|losses| format!("the new schema {losses}"))
}

fn named(things: &[String]) -> Option<String> {
    (!things.is_empty()).then(|| some_of(things, MOST_NAMED))
}
