//! The plans of install, rollback and uninstall, held against what Helm then does.

use serde_json::json;

use super::kit::{Gadgets, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Report, Sandbox, Verb};

on_both!(
    installs,
    an_install_meets_crds_that_exist,
    rollbacks,
    a_rollback_onto_an_object_that_was_left_behind,
    a_rollback_starts_from_a_failed_or_pending_revision,
    uninstalls,
);

const NO_BLOCKERS: [&str; 0] = [];

fn annotated(annotation: &str) -> String {
    with_metadata(
        &format!("annotations: {{{annotation}}}"),
        &config_map("a: '1'"),
    )
}

fn hooks(plan: &Report) -> Vec<&str> {
    let hooks = plan
        .objects()
        .iter()
        .filter(|object| object["source"] == "hook");
    hooks.map(|hook| hook["name"].as_str().unwrap()).collect()
}

fn installs(sandbox: &Sandbox) {
    serve_widgets(sandbox);
    let fresh = documents(&[
        ("web", container("ports: [{containerPort: 80}]")),
        ("front", service("type: NodePort, ports: [{port: 80}]")),
        (
            "login",
            secret("stringData: {password: '{{ randAlphaNum 20 }}'}"),
        ),
        ("main", widget("parts: [{name: lid}]")),
        ("first", annotated("helm.sh/hook: pre-install")),
        ("never", annotated("helm.sh/hook: pre-upgrade")),
    ]);
    let plan = sandbox.exact(Verb::Install, &["shop", &sandbox.chart_of(&fresh)]);
    assert_eq!((plan.actions().len(), hooks(&plan)), (5, vec!["first"]));
    let again = sandbox.exact(
        Verb::Install,
        &["shop", &sandbox.chart_of(&named("other", &config_map("")))],
    );
    assert_eq!(again.blocker_reasons(), ["flags Release/shop"]);

    let parts = |value: u8| {
        [
            ("made", config_map(&format!("a: '{value}'"))),
            ("made", widget(&format!("size: {value}"))),
        ]
    };
    parts(1)
        .iter()
        .for_each(|(name, it)| drop(sandbox.api.create("kubectl-create", yaml(&named(name, it)))));
    let chart = sandbox.chart_of(&documents(&parts(2)));
    let plan = sandbox.exact(Verb::Install, &["taker", &chart]);
    assert_eq!(
        plan.blocker_reasons(),
        ["not-owned ConfigMap/made", "not-owned Widget/made"]
    );
    let force: &[&str] = if sandbox.helm == Helm::V4_2 {
        &["--force-conflicts"]
    } else {
        &[]
    };
    let plan = sandbox.exact(
        Verb::Install,
        &[&["taker", &chart, "--take-ownership"], force].concat(),
    );
    assert_eq!(
        plan.actions(),
        ["adopt ConfigMap/made", "adopt Widget/made"]
    );

    let invalid = documents(&[
        ("fine", config_map("")),
        ("bad", deployment("replicas: -1", "", "")),
    ]);
    let plan = sandbox.exact(Verb::Install, &["broken", &sandbox.chart_of(&invalid)]);
    assert_eq!(plan.blocker_reasons(), ["invalid Deployment/bad"]);
}

/// Helm 3 skips such a CRD. Helm 4 applies it, which can lose data or conflict.
fn an_install_meets_crds_that_exist(sandbox: &Sandbox) {
    let is_helm_4 = sandbox.helm == Helm::V4_2;
    let [own, foreign] = ["own", "foreign"].map(|label| Gadgets::new(sandbox, label));
    let chart = |gadgets: &Gadgets, fields: &[&str]| {
        sandbox.chart(&[("crds/all.yaml", &gadgets.text(fields))])
    };
    sandbox.exact(Verb::Install, &["first", &chart(&own, &["a", "b"])]);
    sandbox
        .api
        .create("kubectl-create", own.object(json!({"b": "1"})));
    let plan = sandbox.exact(Verb::Install, &["second", &chart(&own, &["a"])]);
    assert_eq!(
        (plan.risk_reasons().len(), own.fields().unwrap().len()),
        if is_helm_4 { (1, 1) } else { (0, 2) }
    );

    sandbox
        .api
        .create("kubectl-create", foreign.definition(&["a"]));
    let newer = chart(&foreign, &["a", "b"]);
    sandbox
        .drift(&["install", "skips", &newer, "--crds", "skip", "--yes"])
        .succeeds();
    assert_eq!(
        sandbox
            .exact(Verb::Install, &["third", &newer])
            .blockers()
            .len(),
        usize::from(is_helm_4)
    );
    assert_eq!(foreign.fields().unwrap(), ["a"]);
}

fn rollbacks(sandbox: &Sandbox) {
    serve_widgets(sandbox);
    let version = |number: u8, extra: &str| {
        let parts = [
            (
                "web",
                container(&format!("image: 'shop/web:{number}', {extra}")),
            ),
            ("main", widget(&format!("size: {number}, colour: red"))),
            (&format!("only-{number}"), config_map("a: '1'")),
            (
                &format!("hook-{number}"),
                annotated("helm.sh/hook: pre-rollback"),
            ),
        ];
        sandbox.chart_of(&documents(&parts))
    };
    // Under Helm 4, revision 1 is client-side and revision 2 is not, so each rollback changes the
    // method.
    let is_helm_4 = sandbox.helm == Helm::V4_2;
    sandbox
        .with_helm(Helm::V3_19)
        .install(&["shop", &version(1, "")]);
    let flags: &[&str] = if is_helm_4 {
        &["--server-side=true"]
    } else {
        &[]
    };
    sandbox
        .helm(
            &[
                &["upgrade", "shop", &version(2, "env: [{name: A, value: a}]")],
                flags,
            ]
            .concat(),
        )
        .succeeds();
    let (web, main) = (
        sandbox.id("apps/v1", "Deployment", "web"),
        sandbox.id(WIDGETS, "Widget", "main"),
    );
    sandbox.api.patch(
        "kubectl-annotate",
        &web,
        json!({"metadata": {"annotations": {"oncall": "payments"}}}),
    );
    sandbox
        .api
        .patch("kubectl-edit", &main, json!({"spec": {"colour": "blue"}}));

    let plan = sandbox.exact(Verb::Rollback, &["shop"]);
    assert_eq!(
        (plan.json["method"].as_str().unwrap(), hooks(&plan)),
        ("client-side", vec!["hook-1"])
    );
    assert_eq!(
        [
            plan.action("ConfigMap/only-1"),
            plan.action("ConfigMap/only-2")
        ],
        ["create", "delete"]
    );
    assert_eq!(
        plan.causes("Widget/main"),
        ["chart /spec/size", "ignored /spec/colour"]
    );

    let force = if is_helm_4 {
        "--force-conflicts"
    } else {
        "--force"
    };
    settle(sandbox, &web);
    let plan = sandbox.exact(Verb::Rollback, &["shop", "2", force, "--no-hooks"]);
    assert_eq!(
        plan.json["method"],
        if is_helm_4 { "server-side" } else { "replace" }
    );
    assert_eq!((plan.blocker_reasons(), hooks(&plan)), (vec![], vec![]));
    sandbox
        .refuses(1, &["rollback", "shop", "9", "--yes"])
        .says("no revision 9");
}

fn a_rollback_onto_an_object_that_was_left_behind(sandbox: &Sandbox) {
    let kept = sandbox.chart_of(&named("kept", &annotated("helm.sh/resource-policy: keep")));
    sandbox.with_helm(Helm::V3_19).install(&["shop", &kept]);
    sandbox
        .helm(&[
            "upgrade",
            "shop",
            &sandbox.chart_of(&named("other", &config_map(""))),
        ])
        .succeeds();
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.config_map("kept"),
        json!({"data": {"added": "1"}}),
    );
    let plan = sandbox.exact(Verb::Rollback, &["shop", "1"]);
    if sandbox.helm == Helm::V4_2 {
        assert!(plan.change("ConfigMap/kept", "/data/added")["after"].is_null());
    } else {
        assert_eq!(plan.blocker_reasons(), ["not-owned ConfigMap/kept"]);
    }
}

fn a_rollback_starts_from_a_failed_or_pending_revision(sandbox: &Sandbox) {
    let version = |number: u8| {
        let parts = [
            ("migrate", job(&format!("shop/migrate:{number}"))),
            (&format!("only-{number}"), config_map("")),
        ];
        sandbox.chart_of(&documents(&parts))
    };
    sandbox.install(&["shop", &version(1)]);
    sandbox.helm(&["upgrade", "shop", &version(2)]).exits(1);
    sandbox.api.delete(&sandbox.config_map("only-1"));
    let plan = sandbox.exact(Verb::Rollback, &["shop", "1"]);
    assert_eq!(
        plan.actions(),
        ["create ConfigMap/only-1", "delete ConfigMap/only-2"]
    );

    sandbox.rewrite_record("shop", 3, |record| {
        record["info"]["status"] = "pending-rollback".into()
    });
    assert_eq!(
        sandbox
            .exact(Verb::Rollback, &["shop", "1"])
            .blocker_reasons(),
        NO_BLOCKERS
    );
    assert_eq!(
        sandbox
            .exact(Verb::Rollback, &["shop", "2"])
            .blocker_reasons(),
        ["immutable Job/migrate"]
    );
}

fn uninstalls(sandbox: &Sandbox) {
    let gadgets = Gadgets::new(sandbox, "uninstall");
    let manifest = documents(&[
        ("plain", config_map("")),
        ("both", annotated("helm.sh/resource-policy: keep")),
        ("live-only", config_map("")),
        ("manifest-only", annotated("helm.sh/resource-policy: keep")),
        ("any-value", annotated("helm.sh/resource-policy: Keep")),
        ("anothers", config_map("")),
        ("gone", config_map("")),
        ("data", claim()),
        ("last", annotated("helm.sh/hook: pre-delete")),
    ]);
    sandbox
        .helm(&[
            "install",
            "shop",
            &sandbox.chart_of(&(manifest + &gadgets.text(&["a"]))),
        ])
        .succeeds();
    sandbox
        .api
        .create("kubectl-create", gadgets.object(json!({})));
    for (name, annotations) in [
        ("live-only", json!({"helm.sh/resource-policy": "keep"})),
        ("manifest-only", json!({"helm.sh/resource-policy": null})),
        ("anothers", json!({"meta.helm.sh/release-name": "other"})),
    ] {
        sandbox.api.patch(
            "kubectl-annotate",
            &sandbox.config_map(name),
            json!({"metadata": {"annotations": annotations}}),
        );
    }
    sandbox.api.delete(&sandbox.config_map("gone"));

    let plan = sandbox.exact(Verb::Uninstall, &["shop", "--keep-history"]);
    let names = [
        "plain",
        "both",
        "live-only",
        "manifest-only",
        "any-value",
        "anothers",
        "gone",
    ];
    let fates = names.map(|name| plan.action(&format!("ConfigMap/{name}")).to_owned());
    assert_eq!(
        fates,
        ["delete", "keep", "delete", "keep", "keep", "delete", "none"]
    );
    let crd = format!("delete-data {}", gadgets.crd());
    assert_eq!(
        plan.risk_reasons(),
        [
            &crd,
            "delete-data PersistentVolumeClaim/data",
            "take-ownership ConfigMap/anothers"
        ]
    );
    assert_eq!(hooks(&plan), ["last"]);
    assert_eq!(sandbox.exact(Verb::Uninstall, &["shop"]).actions(), [""; 0]);
    sandbox
        .drift(&["uninstall", "shop", "--yes"])
        .exits(1)
        .says("there is no release");
    sandbox
        .drift(&["uninstall", "shop", "--yes", "--ignore-not-found"])
        .succeeds();
}
