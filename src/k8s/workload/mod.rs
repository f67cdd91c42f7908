//! The built-in kinds that run pods, seen alike.

mod references;

use serde_json::Value;

pub use self::references::{Reading, Reference};
use super::api::Resource;
use super::object::{group_of, items};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Job,
    CronJob,
    Pod,
}

/// One version of a workload: as a chart states it, or as the server holds it.
#[derive(Debug, Clone, Copy)]
pub struct Workload<'a> {
    pub kind: Kind,
    pub object: &'a Value,
}

/// The kinds to list in order to find a namespace's lasting workloads.
pub fn resources() -> [Resource; 4] {
    [
        Resource::new("apps/v1", "Deployment", "deployments", true),
        Resource::new("apps/v1", "StatefulSet", "statefulsets", true),
        Resource::new("apps/v1", "DaemonSet", "daemonsets", true),
        Resource::new("batch/v1", "CronJob", "cronjobs", true),
    ]
}

/// A map of labels as a selector in text, such as `app=web,tier=front`.
pub fn selector_of(labels: &Value) -> String {
    let pairs = labels.as_object().into_iter().flatten();
    let pairs = pairs.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()));
    pairs.collect::<Vec<_>>().join(",")
}

impl<'a> Workload<'a> {
    pub fn of(object: &'a Value) -> Option<Self> {
        let kind = match (
            group_of(object["apiVersion"].as_str()?),
            object["kind"].as_str()?,
        ) {
            ("apps", "Deployment") => Kind::Deployment,
            ("apps", "StatefulSet") => Kind::StatefulSet,
            ("apps", "DaemonSet") => Kind::DaemonSet,
            ("apps", "ReplicaSet") => Kind::ReplicaSet,
            ("batch", "Job") => Kind::Job,
            ("batch", "CronJob") => Kind::CronJob,
            ("", "Pod") => Kind::Pod,
            _ => return None,
        };
        Some(Self { kind, object })
    }

    pub fn spec(self) -> &'a Value {
        &self.object["spec"]
    }

    /// The `metadata` and `spec` of its pods.
    pub fn template(self) -> &'a Value {
        match self.kind {
            Kind::Pod => self.object,
            Kind::CronJob => &self.spec()["jobTemplate"]["spec"]["template"],
            _ => &self.spec()["template"],
        }
    }

    pub fn pod_labels(self) -> &'a Value {
        &self.template()["metadata"]["labels"]
    }

    pub fn containers(self) -> impl Iterator<Item = &'a Value> {
        let spec = &self.template()["spec"];
        items(&spec["containers"])
            .iter()
            .chain(items(&spec["initContainers"]))
    }

    pub fn claim_templates(self) -> &'a [Value] {
        items(&self.spec()["volumeClaimTemplates"])
    }

    /// Whether its pods are meant to keep running.
    pub fn is_long_running(self) -> bool {
        !matches!(self.kind, Kind::Job | Kind::CronJob | Kind::Pod)
    }

    /// Whether its controller makes no pods from the template for now.
    pub fn is_paused(self) -> bool {
        self.spec()["paused"] == true || self.spec()["suspend"] == true
    }

    /// How many pods it wants at once. A DaemonSet counts as at least one.
    pub fn replicas(self) -> u64 {
        match self.kind {
            Kind::DaemonSet => self.object["status"]["desiredNumberScheduled"]
                .as_u64()
                .map(|nodes| nodes.max(1)),
            Kind::Job => self.spec()["parallelism"].as_u64(),
            _ => self.spec()["replicas"].as_u64(),
        }
        .unwrap_or(1)
    }

    /// How many pods a rollout may take down before a new one is ready. See `ResolveFenceposts` in
    /// Kubernetes' `pkg/controller/deployment/util/deployment_util.go`.
    pub fn max_unavailable(self) -> u64 {
        let replicas = self.replicas();
        let scaled = |limit: &Value, default: u64, rounds_up: bool| {
            let percent = limit
                .as_str()
                .and_then(|it| it.strip_suffix('%')?.parse::<u64>().ok());
            let hundredths = percent.map_or(default, |it| it.saturating_mul(replicas));
            limit.as_u64().unwrap_or(if rounds_up {
                hundredths.div_ceil(100)
            } else {
                hundredths / 100
            })
        };
        match self.kind {
            Kind::Deployment if self.spec()["strategy"]["type"] == "Recreate" => replicas,
            Kind::Deployment => {
                let (limits, quarter) = (
                    &self.spec()["strategy"]["rollingUpdate"],
                    replicas.saturating_mul(25),
                );
                let has_no_surge = scaled(&limits["maxSurge"], quarter, true) == 0;
                scaled(&limits["maxUnavailable"], quarter, false).max(has_no_surge.into())
            }
            _ => scaled(
                &self.spec()["updateStrategy"]["rollingUpdate"]["maxUnavailable"],
                100,
                true,
            ),
        }
    }

    /// The selector of its pods, in text. It is empty if the object states none.
    pub fn selector(self) -> String {
        let selector = &self.spec()["selector"];
        let expressions = items(&selector["matchExpressions"])
            .iter()
            .filter_map(|it| {
                let key = it["key"].as_str()?;
                let values: Vec<_> = items(&it["values"])
                    .iter()
                    .filter_map(Value::as_str)
                    .collect();
                Some(match it["operator"].as_str()? {
                    "Exists" => key.to_owned(),
                    "DoesNotExist" => format!("!{key}"),
                    operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
                })
            });
        let parts = expressions.chain([selector_of(&selector["matchLabels"])]);
        parts
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(",")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollout_takes_down_what_its_strategy_allows() {
        for (replicas, strategy, expected) in [
            (3, json!({}), 0),
            (4, json!({}), 1),
            (3, json!({"type": "Recreate"}), 3),
            (
                3,
                json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "10%"}}),
                1,
            ),
            (3, json!({"rollingUpdate": {"maxUnavailable": "100%"}}), 3),
        ] {
            let spec = json!({"replicas": replicas, "strategy": strategy});
            let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec});
            assert_eq!(
                Workload::of(&object).unwrap().max_unavailable(),
                expected,
                "{object}"
            );
        }
    }

    #[test]
    fn a_selector_has_its_expressions_too() {
        let expressions = json!([{"key": "a", "operator": "NotIn", "values": ["1", "2"]}, {"key": "b", "operator": "DoesNotExist"}]);
        let spec =
            json!({"selector": {"matchLabels": {"app": "web"}, "matchExpressions": expressions}});
        let object = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "spec": spec});
        assert_eq!(
            Workload::of(&object).unwrap().selector(),
            "a notin (1,2),!b,app=web"
        );
    }
}
