//! When an upgrade goes wrong all the same: the wait, and `helm drift why`.

use serde_json::json;

use super::running;
use crate::guard::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox, Terminal};

on_both!(a_failed_wait_is_explained_with_the_way_back);

fn a_failed_wait_is_explained_with_the_way_back(sandbox: &Sandbox) {
    let web = ("web", running("", "", "image: '{{ .Values.image }}'"));
    let chart = sandbox.chart_with(std::slice::from_ref(&web));
    sandbox.install(&["shop", &chart, "--set", "image=good,password=hunter2hunter"]);
    sandbox.await_rollout("web");
    sandbox
        .drift(&["why", "shop", "--detailed-exitcode"])
        .succeeds()
        .says("its workloads are ready")
        .never_says("Way back");

    let next = sandbox.chart_with(&[web, ("extra", config_map(""))]);
    let failed = sandbox.drift(&[
        "upgrade",
        "shop",
        &next,
        "--set",
        "image=broken",
        "--wait",
        "--timeout",
        "5s",
        "--yes",
    ]);
    let failed = failed
        .exits(1)
        .says("State of shop")
        .says("~ image good → broken")
        .says("NotReady")
        .never_says("hunter2");
    assert!(
        failed.stderr.contains("Waiting for Deployment/web") && failed.stdout.is_empty(),
        "{failed}"
    );

    let why = sandbox.without_writes(|| {
        sandbox
            .read_only()
            .drift(&["why", "shop", "-o", "json", "--detailed-exitcode"])
    });
    let why = why.exits(2).report();
    assert_eq!(why.warning_reasons(), ["leftover ConfigMap/extra"]);
    assert_eq!(
        (
            &why.json["lastGoodRevision"],
            &why.json["revisions"][1]["status"]
        ),
        (&json!(1), &json!("failed"))
    );
    assert_eq!(why.json["unhealthy"][0]["pods"][0]["reason"], "NotReady");
    sandbox
        .follow(&failed, "helm drift rollback")
        .exits(4)
        .says("revision 1");
}

#[test]
fn a_hook_that_hangs_is_named_with_its_pods_reason() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let login = ("login", secret("stringData: {password: hunter2hunter}"));
    sandbox.install_ready(&sandbox.chart_with(std::slice::from_ref(&login)));
    let chart = sandbox.chart_with(&[
        login,
        ("migrate", as_hook("pre-upgrade", "", &running_job("slow"))),
    ]);
    let mut terminal: Terminal = sandbox.at_terminal(&["upgrade", "shop", &chart, "--yes"]);
    terminal.expect("Waiting for Job/migrate: it has not finished; Pod/migrate-");

    let pod = sandbox.api.list("v1", "Pod").remove(0);
    let waiting = json!({"reason": "ImagePullBackOff", "message": "no access with hunter2hunter"});
    let status = json!({"containerStatuses": [{"name": "main", "image": "slow", "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting}}]});
    let id = sandbox.id("v1", "Pod", pod["metadata"]["name"].as_str().unwrap());
    sandbox
        .api
        .patch_subresource("kubelet", &id, "status", json!({"status": status}));
    terminal.expect("ImagePullBackOff: no access with (hidden)");
    sandbox
        .drift(&["why", "shop"])
        .succeeds()
        .says("ImagePullBackOff")
        .says("--unlock")
        .never_says("hunter2");

    sandbox.api.patch_subresource(
        "kubelet",
        &id,
        "status",
        json!({"status": {"phase": "Succeeded"}}),
    );
    terminal.finish().succeeds();
}
