//! What a warning does to a command, and the choice of what is shown.

use super::running;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox};

fn scaled_down(sandbox: &Sandbox) -> String {
    let chart = |replicas: u8| {
        let workload = running(&format!("paused: true, replicas: {replicas}"), "", "");
        sandbox.chart_with(&[
            ("web", workload),
            ("settings", config_map(&format!("size: '{replicas}'"))),
        ])
    };
    sandbox.install(&["shop", &chart(3)]);
    chart(1)
}

#[test]
fn a_warning_stops_only_whoever_asks_for_that() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = scaled_down(&sandbox);
    let diff = |sandbox: &Sandbox, flags: &[&str]| {
        sandbox.drift(&[&["diff", "shop", &chart], flags].concat())
    };
    diff(&sandbox, &["--fail-on", "no-effect", "--detailed-exitcode"]).exits(2);
    diff(
        &sandbox,
        &["--fail-on", "no-effect,downtime", "--skip", "deploy"],
    )
    .exits(3)
    .says("shop has downtime");
    diff(&sandbox, &["--fail-on", "dowtime"])
        .exits(1)
        .says("choose from pods-refused");
    sandbox.refuses(
        3,
        &[
            "upgrade",
            "shop",
            &chart,
            "--yes",
            "--ignore-blockers",
            "--fail-on",
            "all",
        ],
    );

    let strict = sandbox.with_variable("HELM_DRIFT_FAIL_ON", "all");
    diff(&strict, &[]).exits(3);
    diff(&strict, &["--fail-on", "none"]).succeeds();
    strict.without_writes(|| strict.hooked().helm(&["upgrade", "shop", &chart]).exits(3));
    sandbox.drift(&["hook", "helm-diff"]).succeeds();
    strict.helm(&["diff", "upgrade", "shop", &chart]).exits(3);
    sandbox
        .helm(&["diff", "upgrade", "shop", &chart])
        .succeeds()
        .says("downtime: Deployment/web");
    let config = sandbox.write("strict.yaml", "failOn: [downtime]");
    diff(&sandbox, &["--config", &config])
        .exits(3)
        .says("the config's failOn");

    sandbox
        .answering(
            &["upgrade", "shop", &chart],
            "The plan warns of downtime. Upgrade shop",
            "y",
        )
        .succeeds();
}

#[test]
fn the_summary_is_the_same_whichever_details_are_shown() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = scaled_down(&sandbox);
    let diff = |flags: &[&str]| {
        sandbox
            .drift(&[&["diff", "shop", &chart], flags].concat())
            .succeeds()
    };
    let summary = diff(&["--summary"])
        .says("Warnings  downtime")
        .never_says("~ ")
        .stdout;
    for (flags, shown, left_out) in [
        (
            ["--only", "deployments.apps/w*"],
            "~ Deployment/web",
            "~ ConfigMap/",
        ),
        (
            ["--skip", "deploy"],
            "~ ConfigMap/settings",
            "~ Deployment/",
        ),
        (
            ["--only", "cm,svc"],
            "~ ConfigMap/settings",
            "~ Deployment/",
        ),
    ] {
        let output = diff(&flags).says(shown).never_says(left_out);
        assert!(output.stdout.ends_with(&summary), "{output}");
    }
    diff(&["--only", "deploy/wbe"]).says("--only deploy/wbe matches no object");
    sandbox.drift(&["run", "shop", "--skip", "deploy"]).exits(1);
}
