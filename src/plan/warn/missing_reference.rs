//! An object needs another that is not there, or a key that it lacks.

use serde_json::Value;

use super::scene::{entries, has_key};
use super::{Harm, MOST_NAMED, Scene};
use crate::findings::Source;
use crate::k8s::api::{Resource, Target};
use crate::k8s::object::{ObjectId, items};
use crate::k8s::workload::{self, Reference, Workload};
use crate::plan::PredictedStep;
use crate::util::text::some_of;

const RBAC: &str = "rbac.authorization.k8s.io";

/// An object that names others, as it will be.
struct Referrer<'a> {
    id: ObjectId,
    object: &'a Value,
    step: Option<&'a PredictedStep>,
}

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let own = scene.manifest().chain(scene.hooks()).filter_map(|step| {
        Some(Referrer {
            id: step.id.clone(),
            object: step.remaining()?,
            step: Some(step),
        })
    });
    let losses = scene.manifest().filter(|step| takes_from_pods(step));
    let beside = scene
        .workloads_beside(losses.map(|step| &step.id))
        .into_iter();
    let beside = beside.map(|it| Referrer {
        id: it.id,
        object: it.workload.object,
        step: None,
    });
    own.chain(beside)
        .filter_map(|it| harm(scene, &it))
        .collect()
}

/// Whether the step deletes something that a pod could use, or a key of it.
fn takes_from_pods(step: &PredictedStep) -> bool {
    let kinds = [
        "ConfigMap",
        "Secret",
        "PersistentVolumeClaim",
        "ServiceAccount",
    ];
    let Some(live) = step
        .live
        .as_deref()
        .filter(|_| kinds.iter().any(|kind| step.id.is("", kind)))
    else {
        return false;
    };
    step.remaining()
        .is_none_or(|after| entries(live).keys().any(|key| !has_key(after, key)))
}

fn harm(scene: &Scene<'_>, referrer: &Referrer<'_>) -> Option<Harm> {
    let workload = Workload::of(referrer.object);
    let starting = referrer.step.and_then(|step| scene.with_new_pods(step));
    // These make no further pod.
    if workload.is_some_and(|it| {
        it.replicas() == 0
            || starting.is_none() && !it.is_long_running() && it.kind != workload::Kind::CronJob
    }) {
        return None;
    }
    let earlier = referrer
        .step
        .and_then(|step| step.live.as_deref())
        .map(references)
        .unwrap_or_default();
    let (mut lacks, mut is_the_runs_doing) = (Vec::new(), false);
    for reference in references(referrer.object)
        .iter()
        .filter(|it| !it.is_optional && !is_given_by_kubernetes(it))
    {
        let target = reference.resource.named(
            referrer.id.namespace.as_deref().unwrap_or_default(),
            reference.name,
        );
        let is_new = starting.is_some() || workload.is_none() && !earlier.contains(reference);
        let Some((lack, is_taken_away)) = lack(scene, referrer, reference, &target, is_new) else {
            continue;
        };
        if !lacks.contains(&lack) && !may_be_made(scene, &target) {
            lacks.push(lack);
            is_the_runs_doing |= is_taken_away;
        }
    }
    if lacks.is_empty() {
        return None;
    }
    let effect = match referrer.id.kind.as_str() {
        "Ingress" => "its requests will fail",
        "HorizontalPodAutoscaler" => "it will scale nothing",
        "RoleBinding" | "ClusterRoleBinding" => "it will grant nothing",
        _ if starting.is_some() => "its new pods will not start",
        _ => "its next pods will not start",
    };
    let is_too_early = referrer.step.is_some_and(|step| scene.is_first_hook(step));
    let (state, remedy) = match referrer.step {
        None => (
            "which this run removes",
            "It is not part of this run. Change it first, or keep what it needs.",
        ),
        Some(_) if is_the_runs_doing => (
            "which this run removes",
            "Keep that in the chart, or drop the reference.",
        ),
        Some(_) if is_too_early => (
            "which will not be there when this hook runs",
            "Create that first, or make it a hook with a lower weight.",
        ),
        Some(_) => (
            "which will not be there",
            "Create that first, or correct the name.",
        ),
    };
    let message = format!(
        "it needs {}, {state}, so {effect}",
        some_of(&lacks, MOST_NAMED)
    );
    let stalls = referrer
        .step
        .zip(starting)
        .is_some_and(|(step, it)| scene.is_awaited(step, it));
    Some(Harm {
        stalls,
        ..Harm::new(&referrer.id, message, remedy)
    })
}

/// What is missing, in words, and whether it is there now. What an object has long done without is
/// no news, unless `is_new`.
fn lack(
    scene: &Scene<'_>,
    referrer: &Referrer<'_>,
    reference: &Reference<'_>,
    target: &Target,
    is_new: bool,
) -> Option<(String, bool)> {
    let id = target.id();
    let missing = |object: Option<&Value>| match (object, reference.key) {
        (None, _) => Some(id.to_string()),
        (Some(object), Some(key)) if !has_key(object, key) => {
            Some(format!("the key {key} of {id}"))
        }
        _ => None,
    };
    let (before, after) = match scene.step(&id) {
        Some(step) if step.source == Source::Hook => return None,
        Some(step) if referrer.step.is_some_and(|it| scene.is_first_hook(it)) => {
            (step.live.as_deref(), step.live.as_deref())
        }
        Some(step) => (step.live.as_deref(), step.remaining()),
        None if is_new => scene.neighbours.get(target.clone()).map(|it| (it, it))?,
        None => return None,
    };
    let lack = missing(after)?;
    let is_there_now = missing(before).is_none();
    (is_new || is_there_now).then_some((lack, is_there_now))
}

fn references(object: &Value) -> Vec<Reference<'_>> {
    if let Some(workload) = Workload::of(object) {
        return workload.references();
    }
    let (id, spec) = (ObjectId::of(object), &object["spec"]);
    match (id.group(), id.kind.as_str()) {
        ("networking.k8s.io", "Ingress") => {
            let paths = items(&spec["rules"])
                .iter()
                .flat_map(|rule| items(&rule["http"]["paths"]));
            let backends = paths
                .map(|path| &path["backend"])
                .chain([&spec["defaultBackend"]]);
            // With this port, AWS's controller takes the name for an action in an annotation.
            let services = backends
                .map(|it| &it["service"])
                .filter(|it| it["port"]["name"] != "use-annotation");
            services
                .filter_map(|it| Some(Reference::to(Resource::services(), it["name"].as_str()?)))
                .collect()
        }
        ("autoscaling", "HorizontalPodAutoscaler") => {
            one_of(workload::resources(), &spec["scaleTargetRef"])
        }
        (RBAC, "RoleBinding" | "ClusterRoleBinding") => {
            let version = format!("{RBAC}/v1");
            let roles = [
                Resource::new(&version, "Role", "roles", true),
                Resource::new(&version, "ClusterRole", "clusterroles", false),
            ];
            one_of(roles, &object["roleRef"])
        }
        _ => Vec::new(),
    }
}

/// `named` has a kind and a name, and may have an `apiVersion`.
fn one_of(resources: impl IntoIterator<Item = Resource>, named: &Value) -> Vec<Reference<'_>> {
    let is_named = |it: &Resource| {
        named["kind"] == it.kind
            && named["apiVersion"]
                .as_str()
                .is_none_or(|version| version == it.api_version)
    };
    let resource = resources.into_iter().find(is_named);
    Vec::from_iter(
        resource
            .zip(named["name"].as_str())
            .map(|(resource, name)| Reference::to(resource, name)),
    )
}

/// Every namespace gets these.
fn is_given_by_kubernetes(reference: &Reference<'_>) -> bool {
    matches!(
        (reference.resource.kind.as_str(), reference.name),
        ("ServiceAccount", "default")
            | ("ConfigMap", "kube-root-ca.crt" | "openshift-service-ca.crt")
    )
}

/// Whether a hook's pod, or a controller that acts on one of the release's objects, may create or
/// fill in the target.
fn may_be_made(scene: &Scene<'_>, target: &Target) -> bool {
    let name = target.name.as_str();
    let objects = || scene.steps.iter().filter_map(PredictedStep::remaining);
    let hook_pods = scene
        .hooks()
        .filter_map(|step| Workload::of(step.remaining()?));
    let hook_pods: Vec<_> = hook_pods
        .filter(|hook| {
            hook.references()
                .iter()
                .all(|it| it.name != name || it.resource != target.resource || it.is_optional)
        })
        .collect();
    let lets_write = |rule: &Value| {
        let has = |list: &str, words: &[&str]| {
            items(&rule[list])
                .iter()
                .any(|it| words.iter().any(|word| it == word))
        };
        has("verbs", &["create", "patch", "update", "*"])
            && has("resources", &[&target.resource.plural, "*"])
    };
    let by_hook = hook_pods
        .iter()
        .any(|hook| hook.template()["spec"].to_string().contains(name))
        || !hook_pods.is_empty()
            && objects().any(|role| items(&role["rules"]).iter().any(lets_write));
    // An operator names what it makes after the resource, or after its kind.
    let by_operator = scene.operated().any(|(step, resource)| {
        name.contains(&step.id.name)
            || name.starts_with(&step.id.kind.to_lowercase())
            || resource["spec"].to_string().contains(name)
    });
    // cert-manager and OpenShift make the certificate that an Ingress or an annotation names.
    let by_request = objects().any(|object| {
        let mut annotations = object["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        annotations
            .any(|(key, value)| value == name && key.contains("secret") && !key.contains("reload"))
            || items(&object["spec"]["tls"])
                .iter()
                .any(|it| it["secretName"] == name)
    });
    by_hook || by_operator || by_request
}
