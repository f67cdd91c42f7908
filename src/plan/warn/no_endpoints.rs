//! A Service that has pods behind it today has none afterwards, or loses a named port.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Harm, MOST_NAMED, Scene};
use crate::config::Selector;
use crate::k8s::api::Resource;
use crate::k8s::object::{ObjectId, items, label};
use crate::k8s::workload::{Workload, selector_of};
use crate::plan::PredictedStep;
use crate::util::text::some_of;

/// A StatefulSet adds these to its template's labels.
const CONTROLLERS_LABELS: [&str; 2] = [
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// A Service that is there before and after the run, with a selector.
pub(super) struct Service<'a> {
    id: ObjectId,
    before: &'a Value,
    after: &'a Value,
}

type Backend<'a> = (&'a PredictedStep, Workload<'a>);

pub(super) fn check(scene: &Scene<'_>) -> Vec<Harm> {
    let losing = scene.manifest().filter(|step| loses_labels_or_ports(step));
    let namespaces: BTreeSet<_> = losing
        .filter_map(|step| step.id.namespace.as_deref())
        .collect();
    let beside = namespaces
        .into_iter()
        .filter_map(|it| scene.neighbours.list(Resource::services(), it, ""))
        .flatten();
    let beside = beside
        .filter_map(|it| Service::new(ObjectId::of(it), it, it))
        .filter(|it| scene.step(&it.id).is_none());
    let services = Service::of_release(scene).chain(beside);
    services
        .filter_map(|service| match &service.backends_after(scene)[..] {
            [] => service.without_pods(scene),
            backends => service.without_ports(scene, backends),
        })
        .collect()
}

fn loses_labels_or_ports(step: &PredictedStep) -> bool {
    let Some(live) = step
        .live
        .as_deref()
        .and_then(Workload::of)
        .filter(|it| it.is_long_running())
    else {
        return false;
    };
    step.remaining().and_then(Workload::of).is_none_or(|after| {
        !selects(live.pod_labels(), after.pod_labels())
            || !port_names(live).is_subset(&port_names(after))
    })
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let mut wanted = selector.as_object().into_iter().flatten();
    wanted.all(|(key, value)| {
        labels[key] == *value || labels[key].is_null() && CONTROLLERS_LABELS.contains(&key.as_str())
    })
}

fn port_names(workload: Workload<'_>) -> BTreeSet<&str> {
    let ports = workload.containers().flat_map(|it| items(&it["ports"]));
    ports.filter_map(|port| port["name"].as_str()).collect()
}

impl<'a> Service<'a> {
    fn new(id: ObjectId, before: &'a Value, after: &'a Value) -> Option<Self> {
        let has_selector = |it: &Value| {
            it["spec"]["type"] != "ExternalName"
                && it["spec"]["selector"]
                    .as_object()
                    .is_some_and(|it| !it.is_empty())
        };
        (has_selector(before) && has_selector(after)).then_some(Self { id, before, after })
    }

    pub fn of_release(scene: &Scene<'a>) -> impl Iterator<Item = Self> + use<'a> {
        let services = scene.manifest().filter(|step| step.id.is("", "Service"));
        services
            .filter_map(|step| Self::new(step.id.clone(), step.live.as_deref()?, step.remaining()?))
    }

    /// The release's workloads whose pods it selects today.
    pub fn backends_before(&self, scene: &Scene<'a>) -> Vec<Backend<'a>> {
        let mut backends = self.backends(scene, self.before, |step| step.live.as_deref());
        backends.retain(|(_, workload)| workload.replicas() > 0);
        backends
    }

    pub fn backends_after(&self, scene: &Scene<'a>) -> Vec<Backend<'a>> {
        self.backends(scene, self.after, PredictedStep::remaining)
    }

    fn backends(
        &self,
        scene: &Scene<'a>,
        service: &Value,
        version: impl Fn(&'a PredictedStep) -> Option<&'a Value>,
    ) -> Vec<Backend<'a>> {
        let here = scene
            .manifest()
            .filter(|step| step.id.group() == "apps" && step.id.namespace == self.id.namespace);
        let workloads = here.filter_map(|step| Some((step, Workload::of(version(step)?)?)));
        workloads
            .filter(|(_, it)| {
                it.is_long_running() && selects(&service["spec"]["selector"], it.pod_labels())
            })
            .collect()
    }

    fn pods<'s>(&self, scene: &Scene<'s>, service: &Value) -> Option<&'s [Value]> {
        scene.neighbours.list(
            Resource::pods(),
            self.id.namespace.as_deref()?,
            &selector_of(&service["spec"]["selector"]),
        )
    }

    /// No template of the release matches afterwards. Other pods still may.
    fn without_pods(&self, scene: &Scene<'a>) -> Option<Harm> {
        let (own, selector) = (self.backends_before(scene), &self.after["spec"]["selector"]);
        if own.is_empty() && self.before["spec"]["selector"] == *selector {
            return None;
        }
        let (today, matching) = (self.pods(scene, self.before), self.pods(scene, self.after));
        let (today, matching) = (today?, matching?);
        let stays = |pod: &Value| {
            self.labels_after(scene, pod)
                .is_some_and(|labels| selects(selector, &labels))
        };
        // An operator's pods can get their labels from a custom resource, or from a new operator.
        let may_be_operated = scene.operated().any(|(_, resource)| {
            let (text, mut values) = (
                resource.to_string(),
                selector.as_object().into_iter().flatten(),
            );
            own.is_empty() || values.all(|(_, value)| text.contains(&value.to_string()))
        });
        if own.is_empty() && today.is_empty()
            || today.iter().chain(matching).any(stays)
            || may_be_operated
        {
            return None;
        }
        let message = format!(
            "its selector {} will match no pod, so it will have no endpoints",
            selector_of(selector)
        );
        let remedy = match scene.step(&self.id) {
            Some(_) => "Make the selector and the pods' labels agree.",
            None => "It is not part of this run. Change or remove it, or keep the pods' labels.",
        };
        Some(Harm::new(&self.id, message, remedy))
    }

    /// The labels of this pod, or of the one that takes its place. `None` if it goes for good.
    fn labels_after(&self, scene: &Scene<'a>, pod: &Value) -> Option<Value> {
        let mut labels = pod["metadata"]["labels"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        let owns = |workload: &Workload<'_>| {
            workload.is_long_running()
                && workload
                    .selector()
                    .parse::<Selector>()
                    .is_ok_and(|it| it.matches(|key| label(pod, key)))
        };
        let mut here = scene
            .manifest()
            .filter(|step| step.id.namespace == self.id.namespace && !scene.strategy.flags.orphans);
        if let Some((step, live)) =
            here.find_map(|step| Some((step, Workload::of(step.live.as_deref()?).filter(owns)?)))
        {
            labels.retain(|key, _| live.pod_labels().get(key).is_none());
            labels.extend(
                Workload::of(step.remaining()?)?
                    .pod_labels()
                    .as_object()
                    .cloned()
                    .unwrap_or_default(),
            );
        }
        Some(labels.into())
    }

    fn without_ports(&self, scene: &Scene<'a>, backends: &[Backend<'a>]) -> Option<Harm> {
        let names = |backends: &[Backend<'a>]| {
            backends
                .iter()
                .flat_map(|(_, it)| port_names(*it))
                .collect::<BTreeSet<_>>()
        };
        let own = self.backends_before(scene);
        let (had, has) = (names(&own), names(backends));
        let works_today = |port: &Value| {
            let mut earlier = items(&self.before["spec"]["ports"])
                .iter()
                .filter(|it| it["port"] == port["port"] || it["name"] == port["name"]);
            !own.is_empty()
                && earlier.any(|it| {
                    it["targetPort"]
                        .as_str()
                        .is_none_or(|name| had.contains(name))
                })
        };
        let ports = items(&self.after["spec"]["ports"])
            .iter()
            .filter(|port| works_today(port));
        let mut gone: Vec<_> = ports
            .filter_map(|port| port["targetPort"].as_str())
            .filter(|name| !has.contains(name))
            .collect();
        if gone.iter().any(|name| !had.contains(name)) {
            // A webhook may add a container that has the port.
            let running = self
                .pods(scene, self.before)?
                .iter()
                .filter_map(Workload::of);
            let injected: BTreeSet<_> = running
                .flat_map(port_names)
                .filter(|name| !had.contains(name))
                .collect();
            gone.retain(|name| !injected.contains(name));
        }
        let gone: Vec<_> = gone.into_iter().map(String::from).collect();
        let workloads: Vec<_> = backends
            .iter()
            .map(|(step, _)| step.id.to_string())
            .collect();
        let message = format!(
            "it sends to the port named {}, which the pods of {} will not have, so that port will have no endpoints",
            some_of(&gone, MOST_NAMED),
            some_of(&workloads, MOST_NAMED)
        );
        (!gone.is_empty()).then(|| {
            Harm::new(
                &self.id,
                message,
                "Make the targetPort and the container's port name agree.",
            )
        })
    }
}
