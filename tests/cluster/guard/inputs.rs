//! What was approved is what runs.

use serde_json::json;

use super::kit::{on_both, serve};
use crate::plan::fixtures::*;
use crate::support::{Fault, Helm, Relay, Requests, Run, Sandbox, Terminal};

on_both!(
    piped_values_reach_the_plan_and_helm,
    a_remote_chart_is_resolved_once,
    a_reviewers_digest_admits_only_the_reviewed_plan,
);

fn piped_values_reach_the_plan_and_helm(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(&named(
        "settings",
        &config_map("a: '{{ .Values.a }}', b: '{{ .Values.b }}'"),
    ));
    let data = || sandbox.api.get(&sandbox.config_map("settings"))["data"].take();
    let install = [
        "drift", "install", "shop", &chart, "-f", "-", "--yes", "--wait", "-o", "json",
    ];
    let output = sandbox
        .command("helm", &install)
        .run_with_input("a: piped")
        .succeeds();
    assert_eq!(
        output.json()["config"],
        json!({"a": "piped"}),
        "stdout is Helm's alone"
    );
    assert!(output.stderr.contains("a: piped"), "{output}");

    let line =
        format!("helm drift upgrade shop {chart} -f <(echo 'a: first') -f <(echo 'b: second')");
    let mut terminal = Terminal::start(sandbox.command("bash", &["-c", &line]));
    terminal
        .expect("piped → first")
        .expect("[y/N]")
        .send("y\r")
        .finish()
        .succeeds();
    assert_eq!(data(), json!({"a": "first", "b": "second"}));
    assert_eq!(std::fs::read_dir(sandbox.temporary()).unwrap().count(), 0);
}

fn a_remote_chart_is_resolved_once(sandbox: &Sandbox) {
    let address = serve(sandbox.folder().join("repository"));
    let publish = |version: &str| {
        let chart = sandbox.chart_of(&named(
            "settings",
            &config_map("version: 'v{{ .Chart.Version }}'"),
        ));
        sandbox
            .helm(&[
                "package",
                &chart,
                "--version",
                version,
                "--destination",
                "repository",
            ])
            .succeeds();
        sandbox
            .helm(&["repo", "index", "repository", "--url", &address])
            .succeeds();
    };
    publish("1.0.0");
    let mut terminal =
        sandbox.at_terminal(&["upgrade", "--install", "shop", "sample", "--repo", &address]);
    terminal.expect("v1.0.0").expect("[y/N]");
    publish("2.0.0");
    terminal.send("y\r").finish().succeeds().never_says("2.0.0");
    assert_eq!(
        sandbox.api.get(&sandbox.config_map("settings"))["data"]["version"],
        "v1.0.0"
    );
    sandbox
        .refuses(4, &["upgrade", "shop", "sample", "--repo", &address])
        .says("v1.0.0 → v2.0.0");
}

fn a_reviewers_digest_admits_only_the_reviewed_plan(sandbox: &Sandbox) {
    let parts = [
        (
            "web",
            container(
                "image: 'shop/web:{{ .Values.tag }}', ports: [{containerPort: 8{{ .Values.tag }} }]",
            ),
        ),
        (
            "login",
            secret("stringData: {password: '{{ randAlphaNum 20 }}'}"),
        ),
        ("front-{{ .Values.tag }}", service("ports: [{port: 80}]")),
    ];
    let chart = sandbox.chart_of(&documents(&parts));
    sandbox.install(&["shop", &chart, "--set", "tag=1"]);
    let reviewed = sandbox
        .read_only()
        .drift(&["diff", "shop", &chart, "--set", "tag=2", "-o", "json"])
        .succeeds()
        .report();
    let digest = reviewed.json["digest"].as_str().unwrap();
    let upgrade = |setting, digest| {
        [
            "upgrade", "shop", &chart, "--set", setting, "--yes", "--expect", digest,
        ]
    };

    sandbox
        .refuses(4, &upgrade("tag=3", digest))
        .says("--expect");
    sandbox.refuses(
        4,
        &[
            "upgrade",
            "shop",
            &chart,
            "--set",
            "tag=2",
            "--yes",
            "--expect=",
        ],
    );
    sandbox
        .drift(&upgrade("tag=2", digest))
        .succeeds()
        .says("The cluster matches the plan.");
    sandbox.refuses(4, &upgrade("tag=2", digest));
}

#[test]
fn a_blocker_can_be_ignored_and_helms_failure_is_passed_on() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    let chart = |image| sandbox.chart_of(&named("migrate", &job(image)));
    sandbox.install(&["shop", &chart("shop/migrate:1")]);
    let upgrade = [
        "upgrade",
        "shop",
        &chart("shop/migrate:2"),
        "--ignore-blockers",
        "--yes",
    ];
    sandbox.refuses(4, &upgrade[..4]);
    sandbox
        .drift(&upgrade)
        .exits(1)
        .says("UPGRADE FAILED")
        .never_says("matches the plan");
    assert_eq!(sandbox.records("shop")[1]["info"]["status"], "failed");
}

#[test]
fn a_cluster_that_ends_up_unlike_the_plan_is_reported() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    let chart = |value| sandbox.chart_of(&named("settings", &config_map(&format!("a: {value}"))));
    sandbox.install(&["shop", &chart("one")]);
    let relay = Relay::start(sandbox);
    let (api, id) = (sandbox.api.clone(), sandbox.config_map("settings"));
    let meddle = move || drop(api.patch("some-operator", &id, json!({"data": {"a": "other"}})));
    relay.inject(
        Requests::with("PUT", "release.v1.shop.v2"),
        Fault::call(meddle),
    );
    let output = relay
        .sandbox()
        .drift(&["upgrade", "shop", &chart("two"), "--yes"])
        .succeeds();
    output.says("ConfigMap/settings differs from the plan at data.a");
}
