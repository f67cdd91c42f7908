//! What earlier revisions do to an upgrade: its baseline, its method and whether it may start.

use serde_json::json;

use super::fixtures::*;
use super::table::{Route, on_routes};
use crate::support::{Fault, Helm, Relay, Requests, Sandbox, Verb};

const NOTHING: [&str; 0] = [];

fn refused_service() -> (&'static str, String) {
    ("refused", service("ports: [{port: 99999}]"))
}

on_routes!(
    after_a_failed_upgrade,
    |route: Route| {
        let sandbox = Sandbox::new(route.helm());
        let chart = |parts: &[(&str, String)]| sandbox.chart_of(&documents(parts));
        route.install(&sandbox, "shop", &chart(&[("settings", config_map("a: '1'")), ("old", config_map(""))]));
        let failing = [("settings", config_map("a: '1', b: '2'")), ("orphan", config_map("")), refused_service()];
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart(&failing)]);
        assert_eq!(plan.blocker_reasons(), ["invalid Service/refused"]);

        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart(&[("settings", config_map("a: '3'"))])]);
        assert_eq!(plan.action("ConfigMap/old"), "delete");
        assert!(plan.find("ConfigMap/orphan").is_none_or(|entry| entry["action"] != "delete"));
        let lingers = plan.object("ConfigMap/settings")["after"]["data"].get("b").is_some();
        assert_eq!(lingers, !route.is_server_side());
    },
    helm_3_17 Helm3_17,
    helm_3_19 Helm3_19,
    helm_4_0 Helm4_0ServerSide,
    helm_4_1 Helm4_1ClientSide,
    server_side Helm4ServerSide
);

#[test]
fn a_failed_install_is_the_baseline_when_nothing_was_ever_deployed() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let stage = ("stage", config_map("upgrade: '{{ .Release.IsUpgrade }}'"));
        let failing = documents(&[stage.clone(), ("old", config_map("")), refused_service()]);
        sandbox
            .helm(&["install", "shop", &sandbox.chart_of(&failing)])
            .exits(1);
        let plan = sandbox.exact(
            Verb::Upgrade,
            &["shop", &sandbox.chart_of(&documents(&[stage]))],
        );
        assert_eq!(
            plan.actions(),
            ["delete ConfigMap/old", "update ConfigMap/stage"]
        );
    }
}

#[test]
fn a_pending_release_is_a_blocker_and_the_plan_is_still_shown() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let chart = |value: &str| {
            sandbox.chart_of(&named("settings", &config_map(&format!("a: '{value}'"))))
        };
        sandbox.install(&["shop", &chart("1")]);
        sandbox.helm(&["upgrade", "shop", &chart("1")]).succeeds();
        sandbox.rewrite_record("shop", 1, |record| {
            record["info"]["status"] = "deployed".into()
        });
        sandbox.rewrite_record("shop", 2, |record| {
            record["info"]["status"] = "pending-upgrade".into()
        });
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart("2")]);
        assert_eq!(plan.blocker_reasons(), ["pending Release/shop"]);
        assert!(
            plan.blockers()[0]["remedy"]
                .as_str()
                .unwrap()
                .contains("release-fix"),
            "{:?}",
            plan.blockers()
        );
        assert_eq!(plan.causes("ConfigMap/settings"), ["chart /data/a"]);
    }
}

#[test]
fn the_deployed_record_comes_with_the_index_and_is_used_only_if_helm_would() {
    let relay = Relay::start(&Sandbox::new(Helm::V3_19));
    let sandbox = relay.sandbox();
    let [first, second] = ["a", "b"].map(|name| sandbox.chart_of(&named(name, &config_map(""))));
    sandbox.install(&["shop", &first]);
    sandbox.helm(&["upgrade", "shop", &second]).succeeds();
    let records_read_singly = || {
        let plan = sandbox
            .drift(&["diff", "shop", &first, "-o", "json"])
            .succeeds()
            .report();
        assert_eq!(plan.actions(), ["create ConfigMap/a", "delete ConfigMap/b"]);
        let count = relay.count(&Requests::reads("/secrets/"));
        relay.reset();
        count
    };
    relay.reset();
    assert_eq!(records_read_singly(), 0);

    relay.inject(Requests::reads("deployed"), Fault::Status(403));
    assert_eq!(records_read_singly(), 1);

    sandbox.rewrite_record("shop", 1, |record| {
        record["info"]["status"] = "deployed".into()
    });
    assert_eq!(records_read_singly(), 1);
}

#[test]
fn install_plans_a_first_revision_and_one_after_an_uninstall() {
    for helm in [Helm::V3_17, Helm::V3_19, Helm::V4_0, Helm::V4_1, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let stage =
            config_map("revision: '{{ .Release.Revision }}', install: '{{ .Release.IsInstall }}'");
        let chart = sandbox.chart_of(&documents(&[("stage", stage), ("web", container(""))]));
        let created = ["create ConfigMap/stage", "create Deployment/web"];
        assert_eq!(
            sandbox
                .exact(Verb::Upgrade, &["shop", &chart, "--install"])
                .actions(),
            created
        );

        sandbox
            .helm(&["uninstall", "shop", "--keep-history"])
            .succeeds();
        let refusal = sandbox.drift(&["diff", "shop", &chart]).says("--install");
        assert!(matches!(refusal.code, Some(1 | 3)), "{refusal}");
        assert_eq!(
            sandbox
                .exact(Verb::Upgrade, &["shop", &chart, "--install"])
                .actions(),
            created
        );
    }
}

#[test]
fn install_adopts_a_custom_resource_as_each_helm_does() {
    for (helm, flag, size) in [
        (Helm::V3_17, "--wait=false", 1),
        (Helm::V3_19, "--wait=false", 2),
        (Helm::V4_1, "--server-side=false", 2),
        (Helm::V4_1, "--force-conflicts", 2),
        (Helm::V4_2, "--server-side=false", 2),
        (Helm::V4_2, "--force-conflicts", 2),
    ] {
        let sandbox = Sandbox::new(helm);
        serve_widgets(&sandbox);
        sandbox.api.create(
            "kubectl-create",
            yaml(&named("stray", &widget("size: 1, colour: red"))),
        );
        let chart = sandbox.chart_of(&named("stray", &widget("size: 2")));
        let plan = sandbox.exact(
            Verb::Upgrade,
            &["shop", &chart, "--install", "--take-ownership", flag],
        );
        assert_eq!(plan.actions(), ["adopt Widget/stray"]);
        assert_eq!(
            plan.object("Widget/stray")["after"]["spec"],
            json!({"size": size, "colour": "red"}),
            "{helm:?}"
        );
    }
}

#[test]
fn helm_4_takes_its_method_from_the_last_revision() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = |value: u8, more: &[(&str, String)]| {
        sandbox.chart_of(&documents(
            &[&[("settings", config_map(&format!("a: '{value}'")))], more].concat(),
        ))
    };
    let method = |sandbox: &Sandbox, chart: String, flags: &[&str]| {
        let plan = sandbox.exact(Verb::Upgrade, &[&["shop", &chart], flags].concat());
        (
            plan.json["method"].as_str().unwrap().to_owned(),
            plan.blocker_reasons().len(),
        )
    };
    sandbox
        .helm(&["install", "shop", &chart(1, &[])])
        .succeeds();
    assert_eq!(
        method(&sandbox.with_helm(Helm::V3_19), chart(2, &[]), &[]),
        ("client-side".into(), 0)
    );
    assert_eq!(
        method(&sandbox, chart(3, &[]), &[]),
        ("client-side".into(), 0)
    );
    assert_eq!(
        method(
            &sandbox,
            chart(4, &[refused_service()]),
            &["--server-side=true"]
        ),
        ("server-side".into(), 1)
    );
    assert_eq!(
        method(&sandbox, chart(5, &[]), &[]),
        ("server-side".into(), 0)
    );
}

#[test]
fn a_force_flag_for_the_other_method_is_a_blocker() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = |name: &str| sandbox.chart_of(&named(name, &config_map("a: '1'")));
    Route::Helm4ClientSide.install(&sandbox, "client", &chart("client"));
    Route::Helm4ServerSide.install(&sandbox, "server", &chart("server"));
    for (release, flag) in [
        ("client", "--force-conflicts"),
        ("server", "--force-replace"),
    ] {
        let plan = sandbox.exact(Verb::Upgrade, &[release, &chart(release), flag]);
        assert_eq!(plan.blocker_reasons(), [format!("flags Release/{release}")]);
    }
    let both = sandbox.drift(&[
        "diff",
        "server",
        &chart("server"),
        "--force-conflicts",
        "--force-replace",
    ]);
    assert!(matches!(both.code, Some(1 | 3)), "{both}");
}

#[test]
fn the_configmap_driver_is_read_and_the_sql_driver_refused() {
    let sandbox = Sandbox::new(Helm::V3_19).with_variable("HELM_DRIVER", "configmap");
    let chart = |data: &str| sandbox.chart_of(&named("settings", &config_map(data)));
    sandbox.install(&["shop", &chart("a: '1'")]);
    let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart("a: '2'")]);
    assert_eq!(plan.actions(), ["update ConfigMap/settings"]);
    assert_eq!(plan.risk_reasons(), NOTHING);

    // Run directly, since Helm itself would look for a database first.
    let mut direct = sandbox
        .with_variable("HELM_DRIVER", "memory")
        .command("helm-drift", &["diff", "shop"]);
    crate::support::Run::run(&mut direct)
        .exits(1)
        .says("memory");
}
