//! Whether a rollout fits the namespace's quotas.
//!
//! The dry run of a pod counts it on top of all that run now. A real rollout frees room as it goes,
//! and gets stuck only if its last pod, or the surge that it cannot do without, has none.

use serde_json::Value;

use super::Scene;
use crate::findings::Source;
use crate::k8s::api::Resource;
use crate::k8s::object::{ObjectId, items};
use crate::k8s::workload::{Kind, Workload};
use crate::plan::PredictedStep;
use crate::plan::run::quota::usage::Amounts;
use crate::plan::run::quota::{self, usage};

const RAISE: &str = "Raise the quota, or ask for less.";
const DO_WITHOUT_SURGE: &str =
    "Raise the quota, or let the rollout free room first with maxUnavailable: 1.";

/// A workload that gets new pods.
pub(super) struct Rollout<'a> {
    pub step: &'a PredictedStep,
    pub workload: Workload<'a>,
    /// With the server's defaults, if it was admitted.
    pub pod: Value,
    /// Why a quota has no room for one more such pod now.
    pub refusal: Option<&'a str>,
}

/// Why the rollout gets stuck, and the remedy. `all` are the rollouts of the run.
pub(super) fn excess(
    scene: &Scene<'_>,
    rollout: &Rollout<'_>,
    all: &[Rollout<'_>],
) -> Option<(String, &'static str)> {
    let namespace = rollout.step.id.namespace.as_deref()?;
    // When its pods run, the namespace may hold anything.
    if rollout.workload.kind == Kind::CronJob {
        return None;
    }
    let live = scene.neighbours.list(Resource::quotas(), namespace, "");
    let quotas = in_force(scene, rollout.step, live.unwrap_or_default());
    let counted = (!quotas.is_empty())
        .then(|| growth_of_others(scene, rollout, all).zip(held(scene, rollout.step)))
        .flatten();
    if let Some((others, held)) = &counted {
        let pod = usage_of(&rollout.pod);
        for (name, used, hard) in &quotas {
            for (resource, limit) in hard {
                let of = |amounts: &Amounts| amounts.get(resource).copied().unwrap_or(0);
                let pods: Vec<_> = held.iter().map(of).collect();
                let beside = of(used) + of(others) - pods.iter().sum::<i128>();
                let (settled, peak) = rollout.need(of(&pod), &pods);
                if of(&pod) > 0 && beside + peak > *limit {
                    let [total, allowed] = [beside + peak, *limit].map(|it| spelt(resource, it));
                    let (surge, remedy) = match beside + settled > *limit {
                        true => ("", RAISE),
                        false => ("with the rollout's surge, ", DO_WITHOUT_SURGE),
                    };
                    return Some((
                        format!(
                            "{surge}the namespace needs {total} of {resource}, and the quota {name} allows {allowed}"
                        ),
                        remedy,
                    ));
                }
            }
        }
    }
    // Where nothing could be counted, the server's word holds for a first pod that needs new room.
    let is_counted = |refusal: &&str| {
        counted.is_some()
            && quotas
                .iter()
                .any(|(name, ..)| refusal.contains(&format!("quota: {name},")))
    };
    let may_get_room = rollout.step.restarts() && !rollout.must_surge()
        || scene.alters(|id| {
            id.is("", "ResourceQuota") || id.group() == "apps" && *id != rollout.step.id
        });
    let standing = rollout
        .refusal
        .filter(|it| !is_counted(it) && !may_get_room);
    standing.map(|refusal| (refusal.to_owned(), RAISE))
}

impl Rollout<'_> {
    fn must_surge(&self) -> bool {
        self.step.restarts() && !self.step.creates() && self.workload.max_unavailable() == 0
    }

    /// How many of its pods have to fit at once. A Job's can take turns.
    fn count(&self) -> i128 {
        match self.workload.kind {
            Kind::DaemonSet
                if self.workload.object["status"]["desiredNumberScheduled"] == 0
                    && !self.step.creates() =>
            {
                0
            }
            _ if self.workload.is_long_running() => self.workload.replicas().into(),
            _ => 1,
        }
    }

    /// What its pods take of one resource when it has ended, and at the worst moment.
    fn need(&self, new: i128, old: &[i128]) -> (i128, i128) {
        let settled = new.saturating_mul(self.count());
        let Some(smallest) = old.iter().min().filter(|_| self.must_surge()) else {
            return (settled, settled);
        };
        let first = new + smallest * self.count().min(old.len() as i128);
        (settled, first.max(settled.saturating_add(*smallest)))
    }
}

/// The name, use and limits of each quota without scopes, as they are when the step's pods come.
fn in_force(
    scene: &Scene<'_>,
    step: &PredictedStep,
    live: &[Value],
) -> Vec<(String, Amounts, Amounts)> {
    let is_here =
        |it: &&PredictedStep| it.id.is("", "ResourceQuota") && it.id.namespace == step.id.namespace;
    let own: Vec<_> = scene
        .manifest()
        .filter(is_here)
        .filter(|_| !scene.is_first_hook(step))
        .collect();
    let untouched = live
        .iter()
        .filter(|quota| own.iter().all(|it| quota["metadata"]["name"] != it.id.name));
    let quotas = untouched.chain(own.iter().filter_map(|it| it.remaining()));
    let read = |quota: &Value| {
        (
            ObjectId::of(quota).name,
            usage::amounts(&quota["status"]["used"]),
            usage::amounts(&quota["spec"]["hard"]),
        )
    };
    quotas
        .filter(|it| !quota::has_scopes(it))
        .map(read)
        .collect()
}

/// What each of the live workload's pods takes.
fn held(scene: &Scene<'_>, step: &PredictedStep) -> Option<Vec<Amounts>> {
    let Some(live) = step.live.as_deref().and_then(Workload::of) else {
        return Some(Vec::new());
    };
    let pods = scene.neighbours.list(
        Resource::pods(),
        step.id.namespace.as_deref()?,
        &live.selector(),
    )?;
    let usages = pods.iter().map(|pod| usage::of(&Resource::pods(), pod));
    Some(usages.filter(|usage| usage.contains_key("pods")).collect())
}

/// How much more the run's other workloads in the namespace take once they have settled.
fn growth_of_others(
    scene: &Scene<'_>,
    rollout: &Rollout<'_>,
    all: &[Rollout<'_>],
) -> Option<Amounts> {
    let (mut growth, mut is_known) = (Amounts::new(), true);
    let others = scene.steps.iter().filter(|it| {
        it.source == Source::Manifest
            && it.id.group() == "apps"
            && it.id.namespace == rollout.step.id.namespace
            && it.id != rollout.step.id
    });
    for step in others.filter(|_| !scene.is_first_hook(rollout.step)) {
        let replicas =
            |object: Option<&Value>| object.and_then(Workload::of).map_or(0, Workload::replicas);
        let (before, after) = (replicas(step.live.as_deref()), replicas(step.remaining()));
        let rolling = all.iter().find(|it| it.step.id == step.id);
        if rolling.is_none() && after >= before {
            continue;
        }
        let held = held(scene, step);
        is_known &= held.is_some();
        let staying = if rolling.is_some() { 0 } else { after as usize };
        held.iter()
            .flatten()
            .skip(staying)
            .for_each(|pod| usage::add(&mut growth, pod, -1));
        rolling
            .into_iter()
            .for_each(|it| usage::add(&mut growth, &usage_of(&it.pod), it.count()));
    }
    is_known.then_some(growth)
}

/// In a pod, unlike in a template, a limit without a request is the request too.
fn usage_of(pod: &Value) -> Amounts {
    let mut pod = pod.clone();
    for list in ["containers", "initContainers"] {
        for index in 0..items(&pod["spec"][list]).len() {
            let Some(Value::Object(resources)) = pod["spec"][list][index].get_mut("resources")
            else {
                continue;
            };
            let mut requests = resources
                .get("limits")
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default();
            requests.extend(
                resources
                    .get("requests")
                    .and_then(Value::as_object)
                    .cloned()
                    .unwrap_or_default(),
            );
            resources.insert("requests".into(), requests.into());
        }
    }
    usage::of(&Resource::pods(), &pod)
}

/// An amount in billionths, as a quota would state it.
fn spelt(resource: &str, nanos: i128) -> String {
    let units = nanos as f64 / 1e9;
    match resource.contains("memory") || resource.contains("storage") {
        true => format!("{}Mi", (units / f64::from(1 << 20)).ceil()),
        false => units.to_string(),
    }
}
