//! `--recreate`.

use serde_json::json;

use super::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox, Verb};

on_both!(
    only_what_is_blocked_and_otherwise_valid_is_recreated,
    the_old_objects_come_back_when_helm_fails_first
);

const ALLOWED: [&str; 3] = ["--recreate", "--allow", "recreate"];

fn upgrade<'a>(chart: &'a str, flags: &[&'a str]) -> Vec<&'a str> {
    [&["upgrade", "shop", chart], &ALLOWED[..], flags].concat()
}

/// Objects that an immutable field blocks when `number` changes, and one that it does not.
fn manifest(number: u8) -> String {
    let address = if number == 1 { "" } else { "clusterIP: None, " };
    documents(&[
        (
            "web",
            container("").replace("app: NAME", &format!("app: v{number}")),
        ),
        ("migrate", job(&format!("shop/migrate:{number}"))),
        ("front", service(&format!("{address}ports: [{{port: 80}}]"))),
        (
            "login",
            secret(&format!(
                "immutable: true\nstringData: {{password: hunter-{number}-secret}}"
            )),
        ),
        ("settings", config_map(&format!("a: '{number}'"))),
    ])
}

fn only_what_is_blocked_and_otherwise_valid_is_recreated(sandbox: &Sandbox) {
    let database = documents(&[("db", stateful_set("1Gi", ""))]);
    sandbox.install(&["shop", &sandbox.chart_of(&(manifest(1) + &database))]);
    let next = sandbox.chart_of(&(manifest(2) + &database));
    let rollback = if sandbox.helm == Helm::V4_2 {
        "--rollback-on-failure"
    } else {
        "--atomic"
    };
    sandbox
        .refuses(3, &upgrade(&next, &[rollback]))
        .says("the rollback would meet the same immutable field");
    sandbox.refuses(
        3,
        &upgrade(&next, &["--atomic", "--ignore-blockers", "--timeout", "1s"]),
    );
    let misspelt = ["rollback", "shop", "1", "--fix-apis", "--yes", "--dryrun"];
    sandbox
        .refuses(1, &misspelt)
        .says("Helm refuses the command line");

    let broken = manifest(2).replace("paused: true", "replicas: -1")
        + &database.replace("app: db", "app: other");
    let plan = sandbox
        .refuses(
            3,
            &upgrade(&sandbox.chart_of(&broken), &["--dry-run", "-o", "json"]),
        )
        .report();
    assert_eq!(
        plan.blocker_reasons(),
        ["immutable StatefulSet/db", "invalid Deployment/web"]
    );

    let prediction = sandbox.predict(Verb::Upgrade, &["shop", &next, "--recreate"]);
    let recreated = [
        "Deployment/web",
        "Job/migrate",
        "Secret/login",
        "Service/front",
    ]
    .map(|it| format!("recreate {it}"));
    assert_eq!(prediction.plan.risk_reasons(), recreated);
    let output = sandbox
        .drift(&upgrade(&next, &[]))
        .succeeds()
        .never_says("hunter");
    assert_eq!(prediction.mismatches(&output), [""; 0]);
    output
        .says("all its pods go away at once")
        .says("loses its cluster address")
        .says("The cluster matches the plan.");

    sandbox
        .refuses(3, &["rollback", "shop", "--yes"])
        .says("--recreate");
    sandbox
        .drift(&[&["rollback", "shop"], &ALLOWED[..]].concat())
        .succeeds()
        .says("The cluster matches the plan.");
}

fn the_old_objects_come_back_when_helm_fails_first(sandbox: &Sandbox) {
    let installed = sandbox.chart_of(&manifest(1));
    sandbox.install(&["shop", &installed]);
    let web = sandbox.id("apps/v1", "Deployment", "web");
    sandbox.api.patch(
        "kubectl-annotate",
        &web,
        json!({"metadata": {"annotations": {"oncall": "payments"}}}),
    );
    let front = sandbox.id("v1", "Service", "front");
    let old = [&web, &front].map(|id| sandbox.api.get(id)["spec"].take());

    // The Job is suspended, so the hook times out.
    let hook = with_metadata(
        "annotations: {helm.sh/hook: pre-upgrade}",
        &job("shop/backup:1"),
    );
    let next = sandbox.chart_of(&(manifest(2) + &documents(&[("backup", hook)])));
    let output = sandbox
        .drift(&upgrade(&next, &["--timeout", "1s"]))
        .exits(1)
        .says("the pre-upgrade hooks have run");
    assert_eq!(output.text().matches("Put the old").count(), 4, "{output}");
    assert_eq!(
        [&web, &front].map(|id| sandbox.api.get(id)["spec"].take()),
        old
    );

    let drift = sandbox
        .drift(&["diff", "shop", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(drift.actions(), ["drifted Deployment/web"]);
    assert_eq!(
        drift.change("Deployment/web", "/metadata/annotations/oncall")["manager"],
        "kubectl-annotate"
    );
    sandbox
        .helm(&[
            "upgrade",
            "shop",
            &sandbox.chart_of(&manifest(1).replace("shop/web:1", "shop/web:2")),
        ])
        .succeeds();
}
