//! Whether an object is ready, and if not, why: from its status, its pods and their events.
//!
//! See `ReadyChecker` in Helm's `pkg/kube/ready.go`.

use serde_json::Value;

use crate::findings::{PodTrouble, Unhealthy};
use crate::k8s::object::{ObjectId, is_being_deleted, items};
use crate::k8s::workload::{Kind, Workload};
use crate::util::text::count;

/// Whether Helm's `--wait` looks at this kind under every version of Helm.
pub fn is_awaited(id: &ObjectId) -> bool {
    id.group() == "apps"
        || id.is("batch", "Job")
        || ["Pod", "PersistentVolumeClaim", "Service"]
            .iter()
            .any(|kind| id.is("", kind))
}

/// What the object's own status lacks. `None` if it is ready.
pub fn unreadiness(object: &Value) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    match (Workload::of(object), object["kind"].as_str()?) {
        (Some(workload), _) => of_workload(workload),
        (_, "PersistentVolumeClaim") => {
            (status["phase"] != "Bound").then(|| "it is not bound to a volume".to_owned())
        }
        (_, "Service") => {
            let has_address = [&status["loadBalancer"]["ingress"], &spec["externalIPs"]]
                .iter()
                .any(|it| !items(it).is_empty());
            (spec["type"] == "LoadBalancer" && !has_address)
                .then(|| "its load balancer has no address".to_owned())
        }
        _ => condition(object, "Ready", "False")
            .map(|it| with_detail("it is not ready", &it["message"])),
    }
}

/// `pods` are the object's own, and `events` the warnings of its namespace.
pub fn explain(object: &Value, mut message: String, pods: &[Value], events: &[Value]) -> Unhealthy {
    let mut pods: Vec<_> = pods
        .iter()
        .filter(|it| !is_being_deleted(it))
        .filter_map(|it| of_pod(it, events))
        .collect();
    pods.sort_by(|one, other| one.name.cmp(&other.name));
    // An event outlives its cause, so it is quoted only where no pod has a better answer.
    let own_event = latest_event(object, events).filter(|_| pods.is_empty());
    if let Some(cause) = condition(object, "ReplicaFailure", "True").or(own_event) {
        message = with_detail(&message, &cause["message"]);
    }
    Unhealthy {
        subject: (&ObjectId::of(object)).into(),
        message,
        pods,
    }
}

fn of_workload(workload: Workload<'_>) -> Option<String> {
    let (object, spec, status) = (workload.object, workload.spec(), &workload.object["status"]);
    let number = |field: &str| status[field].as_u64().unwrap_or(0);
    let (wanted, updated, ready) = match workload.kind {
        Kind::CronJob => return None,
        Kind::Pod => return of_pod(object, &[]).map(|_| "it is not ready".to_owned()),
        Kind::Job => {
            let is_running =
                condition(object, "Complete", "True").is_none() && !workload.is_paused();
            let failure = condition(object, "Failed", "True")
                .map(|it| with_detail("it has failed", &it["message"]));
            return failure.or(is_running.then(|| "it has not finished".to_owned()));
        }
        Kind::DaemonSet => (
            number("desiredNumberScheduled"),
            number("updatedNumberScheduled"),
            number("numberReady"),
        ),
        Kind::ReplicaSet => (
            workload.replicas(),
            workload.replicas(),
            number("readyReplicas"),
        ),
        Kind::Deployment | Kind::StatefulSet => (
            workload.replicas(),
            number("updatedReplicas"),
            number("readyReplicas"),
        ),
    };
    let strategy = &spec["updateStrategy"];
    let rolls = !workload.is_paused()
        && strategy["type"] != "OnDelete"
        && strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0) == 0;
    let pods = count(wanted as usize, "pod");
    if rolls && (updated < wanted || number("replicas") > updated.max(wanted)) && ready > 0 {
        Some(format!(
            "its rollout to {pods} has not finished, with {updated} made and {ready} old or new ones ready"
        ))
    } else {
        (ready < wanted).then(|| format!("{ready} of {pods} ready"))
    }
}

/// `None` for a pod that is ready, or has succeeded. What a container wrote as it ended is left
/// out, since that may be its log.
fn of_pod(pod: &Value, events: &[Value]) -> Option<PodTrouble> {
    let status = &pod["status"];
    if status["phase"] == "Succeeded" || condition(pod, "Ready", "True").is_some() {
        return None;
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let ending = |container: &Value, state: &str| {
        let ended = Some(&container[state]["terminated"])
            .filter(|it| it.is_object() && it["exitCode"] != 0)?;
        let reason = ended["reason"].as_str().unwrap_or("Error").to_owned();
        Some((
            reason,
            format!(
                "container {} exited with code {}",
                text(&container["name"]),
                ended["exitCode"]
            ),
        ))
    };
    let of_container = |container: &Value| match container["state"]["waiting"]["reason"].as_str() {
        Some("ContainerCreating" | "PodInitializing") | None => ending(container, "state"),
        Some(reason) => {
            let last_end =
                ending(container, "lastState").map(|(why, how)| format!("{how} ({why})"));
            Some((
                reason.to_owned(),
                last_end.unwrap_or_else(|| text(&container["state"]["waiting"]["message"])),
            ))
        }
    };
    let mut containers = items(&status["initContainerStatuses"])
        .iter()
        .chain(items(&status["containerStatuses"]));
    let stated = condition(pod, "PodScheduled", "False")
        .or(Some(status).filter(|it| it["reason"].is_string()));
    let (reason, message) = containers
        .find_map(of_container)
        .or_else(|| {
            stated
                .or(latest_event(pod, events))
                .map(|it| (text(&it["reason"]), text(&it["message"])))
        })
        .unwrap_or_else(|| match status["phase"].as_str() {
            Some("Running") => (
                "NotReady".to_owned(),
                "it runs, and has not passed its readiness check".to_owned(),
            ),
            phase => (phase.unwrap_or("Pending").to_owned(), String::new()),
        });
    Some(PodTrouble {
        name: ObjectId::of(pod).name,
        reason,
        message,
    })
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|it| it["type"] == kind && it["status"] == status)
}

fn latest_event<'a>(object: &Value, events: &'a [Value]) -> Option<&'a Value> {
    let own = events
        .iter()
        .filter(|it| it["involvedObject"]["uid"] == object["metadata"]["uid"]);
    own.max_by_key(|it| it["lastTimestamp"].as_str().or(it["eventTime"].as_str()))
}

fn with_detail(text: &str, detail: &Value) -> String {
    detail
        .as_str()
        .map_or(text.to_owned(), |detail| format!("{text}: {detail}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reason(status: Value, events: &[Value]) -> Option<String> {
        let pod = json!({"metadata": {"name": "web-1", "uid": "1"}, "status": status});
        of_pod(&pod, events).map(|it| format!("{}: {}", it.reason, it.message))
    }

    #[test]
    fn a_pod_is_explained_by_its_containers_its_conditions_or_its_latest_event() {
        let crashing = json!({"name": "web", "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137, "message": "a log"}}});
        assert_eq!(
            reason(json!({"containerStatuses": [crashing]}), &[]).unwrap(),
            "CrashLoopBackOff: container web exited with code 137 (OOMKilled)"
        );
        let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node"});
        assert_eq!(
            reason(json!({"conditions": [unscheduled]}), &[]).unwrap(),
            "Unschedulable: no node"
        );
        let events = [("1", "2"), ("1", "1"), ("other", "3")].map(|(uid, time)| json!({"involvedObject": {"uid": uid}, "lastTimestamp": time, "reason": "FailedMount", "message": time}));
        assert_eq!(
            reason(json!({"phase": "Pending"}), &events).unwrap(),
            "FailedMount: 2"
        );
        assert_eq!(reason(json!({"phase": "Succeeded"}), &events), None);
    }

    #[test]
    fn a_rollout_is_not_done_while_old_pods_stand_in() {
        let deployment = |status| json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 1}, "status": status});
        assert!(
            unreadiness(&deployment(
                json!({"replicas": 2, "updatedReplicas": 1, "readyReplicas": 1})
            ))
            .is_some()
        );
        assert_eq!(
            unreadiness(&deployment(
                json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1})
            )),
            None
        );
    }
}
