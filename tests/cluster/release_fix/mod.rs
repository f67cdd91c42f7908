//! `kubectl release-fix`.

mod cluster_upgrade;
mod faults;
mod records;
mod unlock;

use serde_json::{Value, json};

use crate::support::{Id, Sandbox};

const CRON_JOB: &str = "apiVersion: batch/v1
kind: CronJob
metadata: {name: {{ .Release.Name }}}
spec:
  schedule: '0 0 1 1 *'
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
";

/// Installs a release and makes its records look as if they were from before 1.25. Returns the
/// chart.
fn stale_release(sandbox: &Sandbox, name: &str, revisions: u64) -> String {
    let chart = sandbox.chart_of(CRON_JOB);
    for _ in 0..revisions {
        sandbox
            .helm(&["upgrade", "--install", name, &chart])
            .succeeds();
    }
    (1..=revisions).for_each(|revision| {
        replace_in_manifest(sandbox, name, revision, "batch/v1", "batch/v1beta1")
    });
    chart
}

fn replace_in_manifest(sandbox: &Sandbox, release: &str, revision: u64, old: &str, new: &str) {
    sandbox.rewrite_record(release, revision, |record| {
        record["manifest"] = record["manifest"]
            .as_str()
            .unwrap()
            .replace(old, new)
            .into();
    });
}

fn record_id(sandbox: &Sandbox, release: &str, revision: u64) -> Id {
    sandbox.id(
        "v1",
        "Secret",
        &format!("sh.helm.release.v1.{release}.v{revision}"),
    )
}

fn manifests(sandbox: &Sandbox, release: &str) -> Vec<String> {
    sandbox
        .records(release)
        .iter()
        .map(|record| record["manifest"].as_str().unwrap().to_owned())
        .collect()
}

/// For each revision, whether it still names a beta API.
fn staleness(sandbox: &Sandbox, release: &str) -> Vec<bool> {
    manifests(sandbox, release)
        .iter()
        .map(|manifest| manifest.contains("v1beta1"))
        .collect()
}

/// These fields of each item.
fn columns(items: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| json!(fields.iter().map(|field| &item[field]).collect::<Vec<_>>());
    items.as_array().unwrap().iter().map(row).collect()
}
