//! A run's objects before and after it, among their neighbours.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::Neighbours;
use crate::findings::{ObjectReport, Source};
use crate::k8s::object::{ObjectId, Shape, group_of, items, secret};
use crate::k8s::workload::{self, Kind, Workload};
use crate::plan::{PredictedStep, Strategy};
use crate::release::Record;

/// The groups, and the kinds, of custom resources that configure something and make no object.
const PASSIVE: &str = "gateway.networking.k8s.io networking.istio.io security.istio.io \
    autoscaling.k8s.io cilium.io traefik.io route.openshift.io cloud.google.com networking.gke.io \
    ServiceMonitor PodMonitor PrometheusRule Probe ScrapeConfig AlertmanagerConfig";

pub struct Scene<'a> {
    pub(super) steps: &'a [PredictedStep],
    /// In the order of the steps.
    pub(super) reports: &'a [ObjectReport],
    pub(super) strategy: &'a Strategy,
    /// The revision that Helm starts from, and the one that it will record.
    pub(super) revisions: Option<[&'a Record; 2]>,
    pub(super) neighbours: &'a Neighbours,
    by_name: HashMap<(&'a str, Option<&'a str>, &'a str), &'a PredictedStep>,
}

/// A workload that is there after the run, in the release or beside it.
pub(super) struct Resident<'a> {
    pub id: ObjectId,
    pub workload: Workload<'a>,
    pub step: Option<&'a PredictedStep>,
}

impl<'a> Scene<'a> {
    pub fn new(
        steps: &'a [PredictedStep],
        reports: &'a [ObjectReport],
        strategy: &'a Strategy,
        revisions: Option<[&'a Record; 2]>,
        neighbours: &'a Neighbours,
    ) -> Self {
        let mut by_name = HashMap::new();
        for step in steps
            .iter()
            .filter(|it| it.source != Source::Hook || it.writes())
        {
            let key = (
                step.id.kind.as_str(),
                step.id.namespace.as_deref(),
                step.id.name.as_str(),
            );
            // Of a hook and a deleted object of one name, the hook decides what is there.
            if step.writes() || !by_name.contains_key(&key) {
                by_name.insert(key, step);
            }
        }
        Self {
            steps,
            reports,
            strategy,
            revisions,
            neighbours,
            by_name,
        }
    }

    pub(super) fn step(&self, id: &ObjectId) -> Option<&'a PredictedStep> {
        let key = (id.kind.as_str(), id.namespace.as_deref(), id.name.as_str());
        self.by_name
            .get(&key)
            .copied()
            .filter(|step| step.id.group() == id.group())
    }

    pub(super) fn manifest(&self) -> impl Iterator<Item = &'a PredictedStep> + use<'a> {
        self.steps
            .iter()
            .filter(|step| step.source == Source::Manifest)
    }

    pub(super) fn hooks(&self) -> impl Iterator<Item = &'a PredictedStep> + use<'a> {
        self.steps
            .iter()
            .filter(|step| step.source == Source::Hook && step.writes())
    }

    /// Whether it is a hook that runs before Helm writes the manifest.
    pub(super) fn is_first_hook(&self, step: &PredictedStep) -> bool {
        step.hook
            .events
            .iter()
            .any(|event| event == self.strategy.events()[0])
    }

    /// Whether the run creates, changes or deletes an object that `is_wanted` picks.
    pub(super) fn alters(&self, is_wanted: impl Fn(&ObjectId) -> bool) -> bool {
        let mut wanted = self.steps.iter().filter(|step| is_wanted(&step.id));
        wanted.any(PredictedStep::changes_object)
    }

    /// The custom resources for which an operator may make objects.
    pub(super) fn operated(
        &self,
    ) -> impl Iterator<Item = (&'a PredictedStep, &'a Value)> + use<'a> {
        let is_passive = |id: &ObjectId| {
            PASSIVE
                .split_whitespace()
                .any(|it| it == id.group() || it == id.kind)
        };
        let custom = self.steps.iter().filter(move |step| {
            !Shape::of(&step.id).is_builtin() && !step.id.is_crd() && !is_passive(&step.id)
        });
        custom.filter_map(|step| Some((step, step.remaining()?)))
    }

    /// The workload as it will be, if the run has new pods made from it.
    pub(super) fn with_new_pods(&self, step: &'a PredictedStep) -> Option<Workload<'a>> {
        let after = Workload::of(step.remaining().filter(|_| step.writes())?)?;
        let is_news = |live: Workload<'_>| match after.kind {
            Kind::CronJob => live.template() != after.template() || live.is_paused(),
            _ => step.restarts() || live.replicas() < after.replicas() || live.is_paused(),
        };
        let makes_pods = step.creates()
            || step
                .live
                .as_deref()
                .and_then(Workload::of)
                .is_some_and(is_news);
        (makes_pods && after.replicas() > 0 && !after.is_paused()).then_some(after)
    }

    /// Whether Helm waits for this workload's pods.
    pub(super) fn is_awaited(&self, step: &PredictedStep, workload: Workload<'_>) -> bool {
        let flags = &self.strategy.flags;
        match (step.source, workload.kind) {
            (Source::Hook, kind) => matches!(kind, Kind::Job | Kind::Pod),
            (_, Kind::CronJob) => false,
            (_, Kind::Job) => flags.waits && flags.waits_for_jobs,
            _ => flags.waits,
        }
    }

    /// The run's own workloads as they will be, hooks included.
    pub(super) fn own_workloads(&self) -> impl Iterator<Item = Resident<'a>> + use<'a> {
        let steps = self.manifest().chain(self.hooks());
        steps.filter_map(|step| {
            Some(Resident {
                id: step.id.clone(),
                workload: Workload::of(step.remaining()?)?,
                step: Some(step),
            })
        })
    }

    /// The other workloads in the namespaces of these objects. One whose owner is in the run is
    /// left to its operator.
    pub(super) fn workloads_beside<'id>(
        &self,
        ids: impl Iterator<Item = &'id ObjectId>,
    ) -> Vec<Resident<'a>> {
        let namespaces: BTreeSet<_> = ids.filter_map(|id| id.namespace.as_deref()).collect();
        let lists = namespaces.into_iter().flat_map(|namespace| {
            workload::resources().map(|it| self.neighbours.list(it, namespace, ""))
        });
        let residents = lists.flatten().flatten().filter_map(|object| {
            Some(Resident {
                id: ObjectId::of(object),
                workload: Workload::of(object)?,
                step: None,
            })
        });
        let is_operated = |resident: &Resident<'_>| {
            items(&resident.workload.object["metadata"]["ownerReferences"])
                .iter()
                .any(|owner| {
                    self.steps.iter().any(|step| {
                        let group = owner["apiVersion"].as_str().map(group_of);
                        group == Some(step.id.group())
                            && owner["kind"] == step.id.kind
                            && owner["name"] == step.id.name
                    })
                })
        };
        residents
            .filter(|it| self.step(&it.id).is_none() && !is_operated(it))
            .collect()
    }
}

impl Resident<'_> {
    pub fn restarts(&self) -> bool {
        self.step.is_some_and(PredictedStep::restarts)
    }

    /// Whether it asks Reloader, Wave or the like to restart it when its config changes.
    pub fn has_reloader(&self) -> bool {
        let annotations = [self.workload.object, self.workload.template()]
            .map(|it| &it["metadata"]["annotations"]);
        let mut annotations = annotations
            .into_iter()
            .filter_map(Value::as_object)
            .flatten();
        annotations.any(|(key, value)| {
            (key.contains("reload") || key.starts_with("wave.pusher.com/")) && value != "false"
        })
    }

    /// Whether it has pods before the run, and after it.
    pub fn keeps_running(&self) -> bool {
        let ran = |step: &PredictedStep| {
            step.live
                .as_deref()
                .and_then(Workload::of)
                .is_some_and(|it| it.replicas() > 0)
        };
        self.workload.is_long_running() && self.workload.replicas() > 0 && self.step.is_none_or(ran)
    }
}

const ENTRY_MAPS: [&str; 3] = ["data", "binaryData", "stringData"];

pub(super) fn has_key(object: &Value, key: &str) -> bool {
    ENTRY_MAPS.iter().any(|map| object[map].get(key).is_some())
}

/// The entries of a ConfigMap or a Secret, by key, as the server stores them.
pub(super) fn entries(object: &Value) -> HashMap<&str, Cow<'_, Value>> {
    let entries = ENTRY_MAPS.iter().flat_map(|map| {
        let stored = move |value| {
            if *map == "stringData" {
                Cow::Owned(secret::encoded(value))
            } else {
                Cow::Borrowed(value)
            }
        };
        object[map]
            .as_object()
            .into_iter()
            .flatten()
            .map(move |(key, value)| (key.as_str(), stored(value)))
    });
    entries.collect()
}

/// The keys of a ConfigMap or a Secret that come, go or change, in order.
pub(super) fn changed_keys(old: &Value, new: &Value) -> Vec<String> {
    let (old, new) = (entries(old), entries(new));
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    keys.into_iter()
        .filter(|key| old.get(*key) != new.get(*key))
        .map(|key| (*key).to_owned())
        .collect()
}
