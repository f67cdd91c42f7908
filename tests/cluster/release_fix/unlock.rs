//! Operations that died.

use std::process::Stdio;

use serde_json::json;

use super::{CRON_JOB, columns, record_id, replace_in_manifest, stale_release};
use crate::support::{Helm, Sandbox, wait_until};

/// Its image keeps it pending, so `--wait` waits.
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: waits}, spec: {containers: [{name: a, image: slow}]}}";

#[test]
fn one_run_mends_a_killed_upgrade_on_removed_apis() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (chart, slow) = (
        sandbox.chart_of(CRON_JOB),
        sandbox.chart_of(&format!("{CRON_JOB}---\n{POD}")),
    );
    sandbox.install(&["shop", &chart]);
    wait_until("the service account", || {
        sandbox
            .api
            .find(&sandbox.id("v1", "ServiceAccount", "default"))
            .is_some()
    });
    let mut helm = sandbox
        .command("helm", &["upgrade", "shop", &slow, "--wait"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the pod", || {
        sandbox
            .api
            .find(&sandbox.id("v1", "Pod", "waits"))
            .is_some()
    });
    helm.kill().unwrap();
    helm.wait().unwrap();
    (1..=2).for_each(|revision| {
        replace_in_manifest(&sandbox, "shop", revision, "batch/v1", "batch/v1beta1")
    });
    sandbox
        .helm(&["upgrade", "shop", &chart])
        .exits(1)
        .says("another operation");

    let mark = sandbox.mark();
    sandbox
        .release_fix(&["shop", "--dry-run"])
        .succeeds()
        .says("Revision 2 is pending-upgrade")
        .says("--unlock");
    sandbox
        .release_fix(&["shop", "--unlock", "--yes"])
        .exits(1)
        .says("--older-than");
    assert_eq!(sandbox.writes_since(mark), [""; 0]);

    let unlock = [
        "shop",
        "--unlock",
        "--older-than",
        "0s",
        "--yes",
        "-o",
        "json",
    ];
    let report = sandbox.release_fix(&unlock).succeeds().json();
    assert_eq!(
        columns(
            &report["releases"][0]["stuck"]["leftovers"],
            &["kind", "name"]
        ),
        json!([["Pod", "waits"]])
    );
    let label =
        || sandbox.api.get(&record_id(&sandbox, "shop", 2))["metadata"]["labels"]["status"].clone();
    assert_eq!(label(), "failed");
    sandbox
        .release_fix(&["--undo", report["backup"].as_str().unwrap(), "--yes"])
        .succeeds();
    assert_eq!(label(), "pending-upgrade");
    sandbox.release_fix(&unlock).succeeds();
    sandbox.helm(&["upgrade", "shop", &chart]).succeeds();
}

#[test]
fn an_uninstall_that_stuck_is_aged_from_its_own_start() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = stale_release(&sandbox, "shop", 1);
    sandbox.helm(&["uninstall", "shop"]).exits(1);
    sandbox
        .release_fix(&["shop", "--unlock", "--yes"])
        .exits(1)
        .says("is uninstalling");
    sandbox.rewrite_record("shop", 1, |record| {
        record["info"]["deleted"] = "2020-01-02T03:04:05Z".into()
    });
    sandbox
        .release_fix(&["shop", "--unlock", "--yes"])
        .succeeds()
        .says("uninstalling → failed");
    sandbox.helm(&["upgrade", "shop", &chart]).succeeds();
}
