//! Where one Helm acts otherwise than the next. Each test has the versions on both sides of each
//! change.

use serde_json::json;

use super::fixtures::*;
use crate::support::{Helm, Sandbox, Verb};

#[test]
fn helm_4_0_deletes_an_object_whose_api_version_changes() {
    for (helm, survives) in [
        (Helm::V3_19, true),
        (Helm::V4_0, false),
        (Helm::V4_1_1, true),
    ] {
        let sandbox = Sandbox::new(helm);
        serve_widgets(&sandbox);
        let chart = |version: &str| {
            sandbox.chart_of(&named("main", &widget("size: 1").replace("/v1", version)))
        };
        sandbox.install(&["shop", &chart("/v1")]);
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart("/v2")]);
        assert_eq!(
            plan.actions().contains(&"delete Widget/main".into()),
            !survives,
            "{helm:?}"
        );
        assert_eq!(
            sandbox
                .api
                .find(&sandbox.id(WIDGETS, "Widget", "main"))
                .is_some(),
            survives,
            "{helm:?}"
        );
    }
}

#[test]
fn helm_4_0_installs_server_side_when_an_upgrade_is_told_not_to() {
    for (helm, method, recorded) in [
        (Helm::V4_0, "server-side", "ssa"),
        (Helm::V4_1_1, "client-side", "csa"),
    ] {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(&named("settings", &config_map("a: '1'")));
        let plan = sandbox.exact(
            Verb::Upgrade,
            &["shop", &chart, "--install", "--server-side=false"],
        );
        assert_eq!(
            [
                &plan.json["method"],
                &sandbox.records("shop")[0]["apply_method"]
            ],
            [method, recorded]
        );
    }
}

#[test]
fn helm_4_2_rolls_back_onto_an_object_that_was_left_behind() {
    for (helm, blockers) in [
        (Helm::V4_0, 1),
        (Helm::V4_1_1, 1),
        (Helm::V4_1, 1),
        (Helm::V4_2, 0),
    ] {
        let sandbox = Sandbox::new(helm);
        let kept = with_metadata(
            "annotations: {helm.sh/resource-policy: keep}",
            &config_map("a: '1'"),
        );
        sandbox.install(&["shop", &sandbox.chart_of(&named("kept", &kept))]);
        sandbox
            .helm(&[
                "upgrade",
                "shop",
                &sandbox.chart_of(&named("other", &config_map(""))),
            ])
            .succeeds();
        assert_eq!(
            sandbox
                .exact(Verb::Rollback, &["shop", "1"])
                .blockers()
                .len(),
            blockers,
            "{helm:?}"
        );
    }
}

#[test]
fn helm_3_rounds_a_large_number_in_a_custom_resources_patch() {
    const ODD: u64 = (1 << 53) + 1;
    for (helm, size) in [(Helm::V3_19, ODD - 1), (Helm::V4_0, ODD), (Helm::V4_1, ODD)] {
        let sandbox = Sandbox::new(helm);
        serve_widgets(&sandbox);
        let chart = |size: u64| sandbox.chart_of(&named("main", &widget(&format!("size: {size}"))));
        sandbox.with_helm(Helm::V3_19).install(&["shop", &chart(1)]);
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart(ODD)]);
        assert_eq!(
            plan.object("Widget/main")["after"]["spec"]["size"],
            json!(size),
            "{helm:?}"
        );
    }
}

#[test]
fn helm_4_0_cannot_adopt_an_object_as_it_moves_to_server_side_apply() {
    for (helm, blockers) in [(Helm::V4_0, 1), (Helm::V4_1_1, 0)] {
        let sandbox = Sandbox::new(helm);
        sandbox
            .with_helm(Helm::V3_19)
            .helm(&["install", "upgraded", &sandbox.chart(&[])])
            .succeeds();
        for (verb, release) in [(Verb::Install, "installed"), (Verb::Upgrade, "upgraded")] {
            let manifest = named(release, &config_map("a: '1'"));
            sandbox.api.create("kubectl-create", yaml(&manifest));
            let plan = sandbox.exact(
                verb,
                &[
                    release,
                    &sandbox.chart_of(&manifest),
                    "--take-ownership",
                    "--server-side=true",
                ],
            );
            assert_eq!(plan.blockers().len(), blockers, "{helm:?} {verb:?}");
        }
    }
}
