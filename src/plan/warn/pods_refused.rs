//! Admission refuses a workload's new pods. The server is asked, with a dry run of one such pod.

use serde_json::{Value, json};

use super::pod_quota::{self, Rollout};
use super::{Answer, Harm, Question, Scene};
use crate::findings::Source;
use crate::k8s::object::ObjectId;
use crate::k8s::workload::{Kind, Workload};
use crate::plan::PredictedStep;
use crate::plan::run::quota;

/// The fields of a pod that name an object which admission looks up, with the object's API and
/// kind, and the word that a refusal about the field has.
const LOOKED_UP: [(&[&str], &str, &str, &str); 3] = [
    (
        &["serviceAccountName", "serviceAccount"],
        "v1",
        "ServiceAccount",
        "account",
    ),
    (
        &["priorityClassName"],
        "scheduling.k8s.io/v1",
        "PriorityClass",
        "priority",
    ),
    (
        &["runtimeClassName"],
        "node.k8s.io/v1",
        "RuntimeClass",
        "runtime",
    ),
];

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let (mut harms, mut rollouts) = (Vec::new(), Vec::new());
    for step in scene.steps {
        // A bare pod has had its own dry run.
        let Some(workload) = scene.with_new_pods(step).filter(|it| it.kind != Kind::Pod) else {
            continue;
        };
        let mut pod = pod_of(&step.id, workload);
        let left_out = leave_out_arriving(scene, step, &mut pod);
        let namespace = step.id.namespace.clone().unwrap_or_default();
        let mut rollout = Rollout {
            step,
            workload,
            pod: pod.clone(),
            refusal: None,
        };
        match scene.neighbours.ask(Question::TryPod { namespace, pod }) {
            Some(Answer::Refused(message)) if quota::is_exceeded(message) => {
                rollout.refusal = Some(without_pod_name(message))
            }
            Some(Answer::Refused(message)) if !will_pass(scene, step, message, &left_out) => {
                harms.push(refused(
                    scene,
                    &rollout,
                    without_pod_name(message),
                    remedy(message),
                ));
                continue;
            }
            Some(Answer::Objects(admitted)) => {
                rollout.pod = admitted.first().cloned().unwrap_or(rollout.pod)
            }
            _ => {}
        }
        rollouts.push(rollout);
    }
    for rollout in &rollouts {
        let excess = pod_quota::excess(scene, rollout, &rollouts);
        harms.extend(excess.map(|(why, remedy)| refused(scene, rollout, &why, remedy)));
    }
    harms
}

fn refused(scene: &Scene<'_>, rollout: &Rollout<'_>, why: &str, remedy: &str) -> Harm {
    let message = format!(
        "its new pods will be refused: {}",
        why.trim_end_matches('.')
    );
    Harm {
        stalls: scene.is_awaited(rollout.step, rollout.workload),
        ..Harm::new(&rollout.step.id, message, remedy)
    }
}

/// The pod that the controller would make. See `GetPodFromTemplate` in Kubernetes'
/// `pkg/controller/controller_utils.go`, and `updateStorage` in `statefulset/stateful_set_utils.go`.
fn pod_of(id: &ObjectId, workload: Workload<'_>) -> Value {
    let template = workload.template();
    let (api_version, kind) = match workload.kind {
        Kind::Deployment => ("apps/v1", "ReplicaSet"),
        Kind::CronJob => ("batch/v1", "Job"),
        _ => (id.api_version.as_str(), id.kind.as_str()),
    };
    let name = Some(id.name.as_str())
        .filter(|it| !it.is_empty())
        .unwrap_or("hook");
    // A policy may tell a controller's pods from bare ones by their owner.
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true, "uid": "00000000-0000-0000-0000-000000000000"});
    let mut spec = template["spec"].as_object().cloned().unwrap_or_default();
    for claim in workload.claim_templates() {
        let volume = &claim["metadata"]["name"];
        let claim = format!("{}-{name}-0", volume.as_str().unwrap_or_default());
        if let Value::Array(volumes) = spec.entry("volumes").or_insert(json!([])) {
            volumes.retain(|it| it["name"] != *volume);
            volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
        }
    }
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": format!("{name}-"),
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [owner],
        },
        "spec": spec,
    })
}

/// Takes out the fields that name what the run is yet to create, so that admission gets as far as
/// its other checks. Returns the words by which a refusal for their absence is known.
fn leave_out_arriving(
    scene: &Scene<'_>,
    step: &PredictedStep,
    pod: &mut Value,
) -> Vec<&'static str> {
    let mut words = Vec::new();
    for (fields, api_version, kind, word) in LOOKED_UP {
        let Some(name) = fields.iter().find_map(|it| pod["spec"][it].as_str()) else {
            continue;
        };
        let namespace = step.id.namespace.clone().filter(|_| api_version == "v1");
        let id = ObjectId {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace,
            name: name.into(),
        };
        let comes_in_time = |it: &PredictedStep| {
            it.creates() && (it.source == Source::Hook || !scene.is_first_hook(step))
        };
        if scene.step(&id).is_some_and(comes_in_time)
            && let Some(spec) = pod["spec"].as_object_mut()
        {
            spec.retain(|field, _| !fields.contains(&field.as_str()));
            words.push(word);
        }
    }
    words
}

/// Whether the refusal is about something that is another when the pods are made.
fn will_pass(scene: &Scene<'_>, step: &PredictedStep, message: &str, left_out: &[&str]) -> bool {
    let says = |phrases: &[&str]| phrases.iter().any(|it| message.contains(it));
    // Kubernetes gives a new namespace this account within moments.
    if says(&["serviceaccount \"default\" not found"])
        || left_out
            .iter()
            .any(|word| message.to_lowercase().contains(word) && !says(&["PodSecurity"]))
    {
        return true;
    }
    let is_cause = |id: &ObjectId| match id.kind.as_str() {
        "Namespace" => Some(&id.name) == step.id.namespace.as_ref(),
        "LimitRange" => says(&[
            "usage per",
            "ratio per",
            "must specify",
            "must be less than",
        ]),
        "ResourceQuota" => says(&["failed quota"]),
        _ if id.group() == "admissionregistration.k8s.io" => says(&["webhook", "AdmissionPolicy"]),
        // A policy engine's refusal names its rule, which is a custom resource.
        _ => {
            id.group().contains('.')
                && id.kind != step.id.kind
                && says(&["denied"])
                && says(&[&id.name])
        }
    };
    !scene.is_first_hook(step) && scene.alters(is_cause)
}

/// The server starts with the name that it made up for the pod.
fn without_pod_name(message: &str) -> &str {
    [" is forbidden: ", " is invalid: "]
        .iter()
        .find_map(|it| message.split_once(it))
        .map_or(message, |(_, why)| why)
}

fn remedy(message: &str) -> &'static str {
    let remedies = [
        (
            "PodSecurity",
            "Give the pods a securityContext that the namespace's Pod Security level allows.",
        ),
        (
            "must specify",
            "Give each container the requests and limits that the quota asks for.",
        ),
        (
            " per Container",
            "Keep the pods' resources within the namespace's LimitRange.",
        ),
        (
            " per Pod",
            "Keep the pods' resources within the namespace's LimitRange.",
        ),
        ("not found", "Create it first, or name one that exists."),
        ("was found", "Create it first, or name one that exists."),
    ];
    let known = remedies
        .into_iter()
        .find(|(phrase, _)| message.contains(phrase));
    known.map_or(
        "Change the pod template, or the policy that refuses it.",
        |(_, remedy)| remedy,
    )
}
