//! Warnings, judged by the cluster: each harmful upgrade really does its harm, and a harmless twin
//! raises nothing.

mod config;
mod failing;
mod pods;
mod services;
mod values;
mod why;

use serde_json::Value;

use crate::plan::fixtures::{documents, workload};
use crate::support::{Report, Sandbox, wait_until};

/// A Deployment that makes pods.
fn running(spec: &str, pod: &str, container: &str) -> String {
    workload("Deployment", spec, pod, container)
}

impl Sandbox {
    fn chart_with(&self, parts: &[(&str, String)]) -> String {
        self.chart_of(&documents(parts))
    }

    #[track_caller]
    fn install_ready(&self, chart: &str) {
        self.install(&["shop", chart]);
        for deployment in self.api.list("apps/v1", "Deployment") {
            self.await_rollout(deployment["metadata"]["name"].as_str().unwrap());
        }
    }

    /// The plan of an upgrade of `shop`, which Helm would carry out.
    #[track_caller]
    fn plan_of(&self, chart: &str, flags: &[&str]) -> Report {
        let arguments = [&["diff", "shop", chart, "-o", "json"], flags].concat();
        self.drift(&arguments).succeeds().report()
    }

    fn deployment(&self, name: &str) -> Value {
        self.api.get(&self.id("apps/v1", "Deployment", name))
    }

    fn await_rollout(&self, name: &str) {
        wait_until(&format!("{name} to roll out"), || {
            let deployment = self.deployment(name);
            let (wanted, status) = (&deployment["spec"]["replicas"], &deployment["status"]);
            status["observedGeneration"] == deployment["metadata"]["generation"]
                && ["replicas", "updatedReplicas", "readyReplicas"]
                    .iter()
                    .all(|count| status[count] == *wanted)
        });
    }

    fn pods_of(&self, name: &str) -> Vec<Value> {
        let mut pods = self.api.list("v1", "Pod");
        pods.retain(|pod| pod["metadata"]["labels"]["app"] == name);
        pods
    }
}

impl Report {
    /// The message and the remedy of the warning about `Kind/name`.
    #[track_caller]
    fn warning(&self, object: &str) -> String {
        let warnings = self.json["warnings"].as_array().unwrap();
        let is_its =
            |it: &&Value| format!("{}/{}", it["kind"], it["name"]).replace('"', "") == object;
        let texts: Vec<_> = warnings
            .iter()
            .filter(is_its)
            .map(|it| format!("{}. {}", it["message"], it["remedy"]))
            .collect();
        assert!(
            !texts.is_empty(),
            "no warning about {object} in {warnings:#?}"
        );
        texts.join("\n")
    }

    #[track_caller]
    fn warns(&self, object: &str, text: &str) {
        let warning = self.warning(object);
        assert!(warning.contains(text), "{warning}");
    }

    #[track_caller]
    fn is_quiet(&self) {
        assert_eq!(self.json["warnings"], Value::Array(Vec::new()));
        assert_eq!(self.json["unchecked"], Value::Null);
    }
}
