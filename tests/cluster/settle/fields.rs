//! Single fields in `revert` and in ignore rules, leftovers, and the move to server-side apply.

use serde_json::json;

use crate::guard::kit::on_both;
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox};

on_both!(one_field_is_reverted_and_another_ignored_by_the_reports_spelling);

fn one_field_is_reverted_and_another_ignored_by_the_reports_spelling(sandbox: &Sandbox) {
    sandbox.install_shop(&[]);
    sandbox.edit_container(
        json!({"env": [{"name": "DEBUG", "value": "1"}, {"name": "TRACE", "value": "1"}]}),
    );
    sandbox.edit_spec(json!({"replicas": 5, "minReadySeconds": 9}));
    sandbox
        .refuses(1, &["revert", "shop", "deploy/web:spec.replcas", "--yes"])
        .says("has no deploy/web:spec.replcas");
    sandbox
        .drift(&[
            "revert",
            "shop",
            "deploy/web:containers[web].env[DEBUG]",
            "deployments.apps/w*:/spec/minReadySeconds",
            "--yes",
        ])
        .succeeds();
    let spec = sandbox.api.get(&sandbox.web())["spec"].take();
    assert_eq!(
        (&spec["replicas"], &spec["minReadySeconds"]),
        (&json!(5), &json!(5))
    );
    assert_eq!(
        sandbox.container()["env"],
        json!([{"name": "TRACE", "value": "1"}])
    );

    let rules = |until: &str| {
        let rules = format!(
            "ignore:\n- &web {{paths: ['containers[web].env[TRACE]'], target: {{kind: deployments}}, reason: a test}}\n\
             - {{<<: *web, paths: [spec.replicas], until: {until}}}\n- {{paths: [''], target: {{kind: Deploymnet}}}}\n"
        );
        sandbox.write(".helm-drift.yaml", &rules);
        sandbox.drift(&["diff", "shop", "--detailed-exitcode"])
    };
    rules("2999-01-01")
        .succeeds()
        .says("kind Deploymnet, which this cluster does not know");
    rules("2001-01-01")
        .exits(2)
        .says("(a test) ended on 2001-01-01")
        .never_says("TRACE");
}

#[test]
fn pruning_deletes_what_a_failed_revision_left_and_asks_about_data() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let role = (
        "system:reader",
        object("rbac.authorization.k8s.io/v1", "Role", ""),
    );
    sandbox.install(&[
        "shop",
        &sandbox.chart_of(&documents(std::slice::from_ref(&role))),
    ]);
    let failing = documents(&[
        role,
        ("extra", config_map("")),
        ("data", claim()),
        ("bad", service("type: Nonsense")),
    ]);
    sandbox
        .helm(&["upgrade", "shop", &sandbox.chart_of(&failing)])
        .exits(1);
    sandbox.without_writes(|| {
        sandbox
            .drift(&["revert", "shop", "role/system:reader", "--yes"])
            .succeeds()
    });
    sandbox
        .refuses(4, &["revert", "shop", "--prune", "--yes"])
        .says("delete-data: PersistentVolumeClaim/data");
    sandbox
        .drift(&["revert", "shop", "cm/extra", "--prune", "--yes"])
        .succeeds()
        .says("Deleted ConfigMap/extra");
    let left = sandbox
        .drift(&["diff", "shop", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(
        left.warning_reasons(),
        ["leftover PersistentVolumeClaim/data"]
    );
    sandbox
        .drift(&["revert", "shop", "--prune", "--allow", "delete-data"])
        .succeeds();
    assert_eq!(
        sandbox
            .drift(&["diff", "shop", "-o", "json"])
            .report()
            .warning_reasons(),
        [""; 0]
    );
}

#[test]
fn the_move_to_server_side_apply_is_foreseen_and_needs_no_force() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (chart, helm_4) = (sandbox.install_shop(&[]), sandbox.with_helm(Helm::V4_2));
    let survey = |flags: &[&str]| sandbox.drift(&[&["diff", "--server-side=true"], flags].concat());
    survey(&["--fail-on", "all"]).succeeds().says("No drift");
    sandbox.edit_spec(json!({"replicas": 5, "minReadySeconds": 9}));
    sandbox.edit_spec(json!({"replicas": 2}));
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.id("v1", "Secret", "login"),
        json!({"stringData": {"password": "other"}}),
    );
    assert_eq!(
        survey(&["-o", "json"])
            .succeeds()
            .report()
            .warning_reasons(),
        ["server-side-conflict Deployment/web"]
    );
    let upgrade = |flags: &[&str]| {
        helm_4.helm(&[&["upgrade", "shop", &chart, "--server-side=true"], flags].concat())
    };
    upgrade(&[])
        .exits(1)
        .says("minReadySeconds")
        .never_says(".spec.replicas")
        .never_says("password");

    sandbox.drift(&["revert", "shop", "--yes"]).succeeds();
    upgrade(&[]).succeeds();
    survey(&["--fail-on", "all"])
        .succeeds()
        .says("kubectl-edit owns spec.replicas at the chart's value");
    helm_4
        .drift(&["diff", "shop", &chart, "--set", "replicas=3"])
        .exits(3);
    helm_4.without_writes(|| {
        helm_4
            .drift(&["revert", "shop"])
            .succeeds()
            .says("--hand-back")
    });
    helm_4.refuses(4, &["revert", "shop", "--hand-back"]);
    helm_4
        .drift(&["revert", "shop", "deploy/web:spec.replicas", "--yes"])
        .succeeds()
        .says("Handed 1 field");
    upgrade(&["--set", "replicas=3"]).succeeds();
}
