//! `--expect` runs the plan that was reviewed, on the cluster that it was reviewed for.

use serde_json::json;

use super::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Id, Relay, Rights, Sandbox, wait_until};

on_both!(
    flags_count_if_they_change_what_is_written,
    the_chart_and_the_values_count_whatever_is_volatile
);

fn digest(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let plan = sandbox
        .drift(&[arguments, &["--dry-run", "-o", "json"]].concat())
        .succeeds()
        .report();
    plan.json["digest"].as_str().unwrap().to_owned()
}

fn expecting<'a>(digest: &'a str, arguments: &[&'a str]) -> Vec<&'a str> {
    [arguments, &["--yes", "--expect", digest]].concat()
}

/// A namespace that is made again under the same name is as like another cluster as anything can
/// be.
#[test]
fn a_digest_names_its_cluster_by_what_every_account_sees() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (chart, namespace) = (
        sandbox.chart_of(&named("settings", &config_map("a: '1'"))),
        format!("{}-twin", sandbox.namespace),
    );
    let install = [
        "install",
        "shop",
        &chart,
        "-n",
        &namespace,
        "--create-namespace",
    ];
    let upgrade = ["upgrade", "shop", &chart, "-n", &namespace];
    sandbox
        .drift(&[&install[..], &["--dry-run"]].concat())
        .succeeds()
        .says("not pinned to this cluster");
    sandbox
        .kubectl(&["create", "namespace", &namespace])
        .succeeds();
    // The reviewer may only read, and comes in at another address.
    let relay = Relay::start(&sandbox.read_only());
    let first = digest(relay.sandbox(), &install);
    sandbox
        .drift(&expecting(&first, &install))
        .succeeds()
        .never_says("not pinned");
    let second = digest(relay.sandbox(), &upgrade);
    assert_eq!(second, digest(&sandbox, &upgrade));

    sandbox
        .kubectl(&["delete", "namespace", &namespace, "--wait=false"])
        .succeeds();
    wait_until("the namespace to go", || {
        sandbox
            .api
            .find(&Id::new("v1", "Namespace", "", &namespace))
            .is_none()
    });
    sandbox
        .refuses(4, &expecting(&first, &install))
        .says("another cluster");
    sandbox
        .kubectl(&["create", "namespace", &namespace])
        .succeeds();
    sandbox
        .refuses(4, &expecting(&first, &install))
        .says("another cluster");
    sandbox.helm(&install).succeeds();
    sandbox
        .refuses(4, &expecting(&second, &upgrade))
        .says("Review it again");
}

#[test]
fn a_deployer_who_cannot_read_the_namespace_is_told_that_the_digest_is_not_pinned() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let install = [
        "install",
        "shop",
        &sandbox.chart_of(&named("settings", &config_map(""))),
    ];
    let rules =
        json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["*"]}]);
    let deployer = sandbox.as_user(Rights::InNamespace(rules));
    deployer
        .drift(&expecting(&digest(&sandbox, &install), &install))
        .succeeds()
        .says("not pinned");
}

fn flags_count_if_they_change_what_is_written(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(&named("web", &container("")));
    sandbox.install(&["shop", &chart]);
    let (upgrade, uninstall) = (["upgrade", "shop", &chart], ["uninstall", "shop"]);
    let reviewed = digest(sandbox, &upgrade);
    for flag in [
        "--history-max=1",
        "--labels=team=a",
        "--no-hooks",
        "--take-ownership",
        "--set=unused=1",
    ] {
        sandbox.refuses(4, &expecting(&reviewed, &[&upgrade[..], &[flag]].concat()));
    }
    let harmless = [
        "--atomic",
        "--timeout=1m",
        "--history-max=10",
        "--no-hooks=false",
        "--install",
        "--include-tests",
        "--allow=replace",
    ];
    assert_eq!(
        digest(sandbox, &[&upgrade[..], &harmless].concat()),
        reviewed
    );

    let reviewed = digest(
        sandbox,
        &[&uninstall[..], &["--cascade", "orphan", "--keep-history"]].concat(),
    );
    for flag in ["--cascade=orphan", "--keep-history"] {
        sandbox.refuses(
            4,
            &expecting(&reviewed, &[&uninstall[..], &[flag]].concat()),
        );
    }
    sandbox
        .drift(&expecting(
            &reviewed,
            &[
                &uninstall[..],
                &["--keep-history", "--cascade=orphan", "--wait"],
            ]
            .concat(),
        ))
        .succeeds();
}

fn the_chart_and_the_values_count_whatever_is_volatile(sandbox: &Sandbox) {
    let chart = |scheme: &str| {
        let url = secret(&format!(
            "stringData: {{url: '{scheme}://{{{{ .Values.host }}}}?t={{{{ randAlphaNum 8 }}}}'}}"
        ));
        sandbox.chart(&[
            (
                "charts/db/Chart.yaml",
                "apiVersion: v2\nname: db\nversion: 1.0.0\n",
            ),
            ("charts/db/templates/url.yaml", &named("url", &url)),
        ])
    };
    let folder = chart("pg");
    sandbox.install(&["shop", &folder]);
    let reviewed = digest(
        sandbox,
        &["upgrade", "shop", &folder, "--set", "db.host=one"],
    );
    sandbox.refuses(
        4,
        &expecting(
            &reviewed,
            &["upgrade", "shop", &folder, "--set", "db.host=other"],
        ),
    );
    sandbox.refuses(
        4,
        &expecting(
            &reviewed,
            &["upgrade", "shop", &chart("mysql"), "--set", "db.host=one"],
        ),
    );

    sandbox.write(
        format!("{folder}/plan.md"),
        "A report that a job left in the chart's folder.",
    );
    sandbox.helm(&["package", &folder]).succeeds();
    let values = sandbox.write("values.yaml", "db: {host: one}");
    sandbox
        .drift(&expecting(
            &reviewed,
            &["upgrade", "shop", "./sample-1.0.0.tgz", "-f", &values],
        ))
        .succeeds();
}
