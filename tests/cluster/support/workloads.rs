//! Stands in for the kubelet, a volume provisioner and a load balancer, so that hooks finish and
//! `--wait` ends.
//!
//! Nothing is executed: only status and volumes are written, as a user whom the audit log leaves
//! out.
//!
//! | A pod with | `restartPolicy: Always` | Any other |
//! |---|---|---|
//! | "slow" in an image's name | stays Pending | stays Pending |
//! | "broken" in an image's name | runs, and is never Ready | fails |
//! | neither | becomes Ready | succeeds |
//!
//! A pod also stays Pending while it lacks a ConfigMap, Secret, key or bound claim that it
//! requires. It gets no address, so the API server never dials one, and no node, so it goes as soon
//! as it is deleted and holds no claim back. A claim is bound unless its storage class has "slow"
//! in its name.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::report::{items, text};
use super::{Api, Sandbox, wait_until};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Stops when dropped, once the API server has closed its watches.
pub(super) struct Workloads {
    stopped: Arc<AtomicBool>,
}

impl Workloads {
    pub fn start(api: &Api) -> Workloads {
        let workloads = Workloads {
            stopped: Arc::default(),
        };
        let (pods, pending) = mpsc::channel();
        workloads.follow(
            api,
            "pods?fieldSelector=status.phase%3DPending&",
            move |_, pod| drop(pods.send(pod)),
        );
        workloads.follow(api, "persistentvolumeclaims?", provision);
        workloads.follow(api, "services?", balance);
        let api = api.clone();
        thread::spawn(move || run_pods(&api, &pending));
        workloads
    }

    /// A watch begins with every object that exists, so a restart of the server loses none.
    fn follow(&self, api: &Api, query: &str, react: impl Fn(&Api, Value) + Send + 'static) {
        let (api, path, stopped) = (
            api.clone(),
            format!("/api/v1/{query}watch=true&resourceVersion=0"),
            self.stopped.clone(),
        );
        thread::spawn(move || {
            while !stopped.load(Ordering::SeqCst) {
                let present = api
                    .watch(&path)
                    .filter(|event| event["type"] == "ADDED" || event["type"] == "MODIFIED");
                present.for_each(|mut event| react(&api, event["object"].take()));
                thread::sleep(10 * SHORTEST_PAUSE);
            }
        });
    }
}

impl Drop for Workloads {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
    }
}

impl Sandbox {
    /// Waits until each claim in this namespace that will be bound is. Binding writes to its spec
    /// and annotations.
    pub fn await_bound_claims(&self) {
        let is_binding = |claim: &Value| {
            let own_volume = claim["spec"]["volumeName"] == volume_name(claim);
            (needs_volume(claim) || own_volume) && claim["status"]["phase"] == "Pending"
        };
        wait_until("the claims to be bound", || {
            !self
                .api
                .list("v1", "PersistentVolumeClaim")
                .iter()
                .any(is_binding)
        });
    }
}

fn run_pods(api: &Api, pending: &mpsc::Receiver<Value>) {
    // By path, each pod with the time of its next try and the pause before it. Tests leave some
    // that never start.
    let mut waiting = HashMap::<String, (Value, Instant, Duration)>::new();
    loop {
        match pending.recv_timeout(SHORTEST_PAUSE) {
            Ok(pod) if has_image(&pod, "slow") => drop(waiting.remove(&path("pods", &pod))),
            Ok(pod) => {
                drop(waiting.insert(path("pods", &pod), (pod, Instant::now(), SHORTEST_PAUSE)))
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        }
        waiting.retain(|path, (pod, due, pause)| {
            if *due > Instant::now() {
                return true;
            }
            (*due, *pause) = (Instant::now() + *pause, LONGEST_PAUSE.min(*pause * 2));
            if requirements(pod)
                .iter()
                .all(|requirement| requirement.is_met(api, pod))
            {
                !set_status(api, "pods", pod, started(pod))
            } else {
                !matches!(api.attempt("GET", path, None), Ok((404, _)))
            }
        });
    }
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["containers"])
        .iter()
        .chain(items(&pod["spec"]["initContainers"]))
}

fn has_image(pod: &Value, word: &str) -> bool {
    containers(pod).any(|container| text(&container["image"]).contains(word))
}

/// Whether only a change to the pod, or to what it requires, could make it Ready.
pub(super) fn never_becomes_ready(api: &Api, pod: &Value) -> bool {
    let is_lacking = |requirement: &Requirement| {
        requirement
            .find(api, pod)
            .is_none_or(|found| is_slow_claim(&found))
    };
    has_image(pod, "slow")
        || has_image(pod, "broken")
        || (pod["status"]["phase"] == "Pending" && requirements(pod).iter().any(is_lacking))
}

/// An object that a pod cannot start without, and the keys that it must have.
struct Requirement<'a> {
    plural: &'static str,
    name: String,
    keys: Vec<&'a str>,
}

impl Requirement<'_> {
    fn is_met(&self, api: &Api, pod: &Value) -> bool {
        self.find(api, pod)
            .is_some_and(|found| found["status"]["phase"] != "Pending")
    }

    fn find(&self, api: &Api, pod: &Value) -> Option<Value> {
        let path = format!(
            "/api/v1/namespaces/{}/{}/{}",
            text(&pod["metadata"]["namespace"]),
            self.plural,
            self.name
        );
        let Ok((200, found)) = api.attempt("GET", &path, None) else {
            return None;
        };
        let has = |key: &&str| {
            found["data"]
                .get(key)
                .or(found["binaryData"].get(key))
                .is_some()
        };
        self.keys.iter().all(has).then_some(found)
    }
}

fn requirements(pod: &Value) -> Vec<Requirement<'_>> {
    const FIELDS: [(&str, &str); 7] = [
        ("configMap", "configmaps"),
        ("configMapRef", "configmaps"),
        ("configMapKeyRef", "configmaps"),
        ("secret", "secrets"),
        ("secretRef", "secrets"),
        ("secretKeyRef", "secrets"),
        ("persistentVolumeClaim", "persistentvolumeclaims"),
    ];
    let volumes = items(&pod["spec"]["volumes"]);
    let projected = volumes
        .iter()
        .flat_map(|volume| items(&volume["projected"]["sources"]));
    let environment = containers(pod).flat_map(|container| {
        items(&container["env"])
            .iter()
            .map(|variable| &variable["valueFrom"])
            .chain(items(&container["envFrom"]))
    });
    let mut required = Vec::new();
    for source in volumes.iter().chain(projected).chain(environment) {
        for (field, plural) in FIELDS {
            let reference = &source[field];
            let name = ["name", "secretName", "claimName"]
                .iter()
                .find_map(|key| reference[key].as_str());
            // Every pod mounts the authority, which a controller publishes in its own time.
            if let Some(name) =
                name.filter(|name| reference["optional"] != true && *name != "kube-root-ca.crt")
            {
                let keyed = items(&reference["items"]).iter().chain([reference]);
                let keys = keyed.filter_map(|item| item["key"].as_str()).collect();
                required.push(Requirement {
                    plural,
                    name: name.into(),
                    keys,
                });
            }
        }
        if source["ephemeral"].is_object() {
            let name = format!(
                "{}-{}",
                text(&pod["metadata"]["name"]),
                text(&source["name"])
            );
            required.push(Requirement {
                plural: "persistentvolumeclaims",
                name,
                keys: vec![],
            });
        }
    }
    required
}

fn started(pod: &Value) -> Value {
    let now = jiff::Timestamp::now()
        .strftime("%Y-%m-%dT%H:%M:%SZ")
        .to_string();
    let (broken, restarts) = (
        has_image(pod, "broken"),
        pod["spec"]["restartPolicy"] == "Always",
    );
    let ready = restarts && !broken;
    let (phase, state) = match (restarts, broken) {
        (true, _) => ("Running", json!({"running": {"startedAt": now}})),
        (false, false) => (
            "Succeeded",
            json!({"terminated": {"exitCode": 0, "finishedAt": now}}),
        ),
        (false, true) => (
            "Failed",
            json!({"terminated": {"exitCode": 1, "finishedAt": now}}),
        ),
    };
    let conditions = ["Ready", "ContainersReady"]
        .map(|kind| json!({"type": kind, "status": if ready { "True" } else { "False" }, "lastTransitionTime": now}));
    let status = |container: &Value| {
        json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": ready,
            "restartCount": 0, "state": state})
    };
    let statuses: Vec<_> = items(&pod["spec"]["containers"])
        .iter()
        .map(status)
        .collect();
    json!({"phase": phase, "startTime": now, "conditions": conditions, "containerStatuses": statuses})
}

fn is_slow_claim(claim: &Value) -> bool {
    text(&claim["spec"]["storageClassName"]).contains("slow")
}

fn needs_volume(claim: &Value) -> bool {
    text(&claim["spec"]["volumeName"]).is_empty()
        && !is_slow_claim(claim)
        && claim["metadata"]["deletionTimestamp"].is_null()
}

fn volume_name(claim: &Value) -> String {
    format!("pvc-{}", text(&claim["metadata"]["uid"]))
}

/// Makes a volume that is reserved for the claim. The control plane binds the two.
fn provision(api: &Api, claim: Value) {
    if needs_volume(&claim) {
        let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
        let volume = json!({"metadata": {"name": volume_name(&claim)}, "spec": {
            "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"], "storageClassName": spec["storageClassName"],
            "hostPath": {"path": "/nowhere"},
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]}}});
        send(
            api,
            "POST",
            "/api/v1/persistentvolumes?fieldManager=provisioner",
            "application/json",
            &volume,
        );
    }
}

fn balance(api: &Api, service: Value) {
    if service["spec"]["type"] == "LoadBalancer"
        && service["status"]["loadBalancer"]["ingress"].is_null()
    {
        set_status(
            api,
            "services",
            &service,
            json!({"loadBalancer": {"ingress": [{"hostname": "balancer.invalid"}]}}),
        );
    }
}

fn path(plural: &str, object: &Value) -> String {
    let metadata = &object["metadata"];
    format!(
        "/api/v1/namespaces/{}/{plural}/{}",
        text(&metadata["namespace"]),
        text(&metadata["name"])
    )
}

/// Writes only to this version of the object. If there is a later one, the watch brings it.
fn set_status(api: &Api, plural: &str, object: &Value, status: Value) -> bool {
    let patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "status": status});
    let path = format!("{}/status?fieldManager=kubelet", path(plural, object));
    send(api, "PATCH", &path, "application/merge-patch+json", &patch)
}

/// Whether the server answered. A conflict is no fault: on a reused lab, another test run may have
/// been first.
fn send(api: &Api, method: &str, path: &str, content_type: &str, body: &Value) -> bool {
    let Ok((status, answer)) = api.attempt(method, path, Some((content_type, body))) else {
        return false;
    };
    if !matches!(status, ..300 | 404 | 409) {
        eprintln!("{method} {path}: {status} {}", answer["message"]);
    }
    true
}
