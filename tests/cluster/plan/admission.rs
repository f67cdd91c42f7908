//! Plans and drift behind real admission webhooks.

use serde_json::{Value, json};

use super::fixtures::*;
use super::table::{Route, on_routes};
use crate::support::{Helm, Kubernetes, Lab, Review, Sandbox, Verb, Webhook};

const NOTHING: [&str; 0] = [];

on_routes!(denied_writes, a_denied_write_is_a_blocker_if_helm_sends_it,
    helm_3_19 Helm3_19, client_side Helm4ClientSide, server_side Helm4ServerSide, migration Migration);
on_routes!(denied_deletions, a_denied_deletion_is_a_blocker_if_helm_minds,
    helm_3_19 Helm3_19, helm_4_0 Helm4_0ServerSide, helm_4_1 Helm4_1ClientSide, server_side Helm4ServerSide);
on_routes!(mutations, a_mutation_is_predicted_and_is_no_drift,
    helm_3_19 Helm3_19, client_side Helm4ClientSide, server_side Helm4ServerSide, migration Migration);
on_routes!(dead_webhook, a_dead_webhook_blocks_what_it_covers, helm_3_19 Helm3_19, server_side Helm4ServerSide);

/// Denies this operation on the ConfigMap `guarded`.
fn guard(sandbox: &Sandbox, operation: &'static str) -> Webhook {
    Webhook::validating(sandbox, &["configmaps"], move |review| {
        let is_denied = review.operation == operation && review.name == "guarded";
        if is_denied {
            Err("ask the platform team".into())
        } else {
            Ok(())
        }
    })
}

/// ConfigMaps of these names, each with one value.
fn chart(sandbox: &Sandbox, values: &[(&str, u8)]) -> String {
    let parts: Vec<_> = values
        .iter()
        .map(|(name, value)| (*name, config_map(&format!("a: '{value}'"))))
        .collect();
    sandbox.chart_of(&documents(&parts))
}

fn upgrade_blockers(sandbox: &Sandbox, route: Route, values: &[(&str, u8)]) -> Vec<String> {
    let chart = chart(sandbox, values);
    sandbox
        .exact(
            Verb::Upgrade,
            &[&["shop", &chart], route.upgrade_flags()].concat(),
        )
        .blocker_reasons()
}

fn a_denied_write_is_a_blocker_if_helm_sends_it(route: Route) {
    let sandbox = &Sandbox::new(route.helm());
    let denied = ["denied ConfigMap/guarded"];
    let webhook = guard(sandbox, "CREATE");
    let plan = sandbox.exact(
        Verb::Install,
        &["other", &chart(sandbox, &[("guarded", 1)])],
    );
    assert_eq!(plan.blocker_reasons(), denied);
    assert!(
        plan.blockers()[0]["message"]
            .as_str()
            .unwrap()
            .contains("ask the platform team")
    );
    route.install(sandbox, "shop", &chart(sandbox, &[("free", 1)]));
    assert_eq!(
        upgrade_blockers(sandbox, route, &[("free", 2), ("guarded", 1)]),
        denied
    );
    drop(webhook);

    assert_eq!(
        upgrade_blockers(sandbox, route, &[("free", 2), ("guarded", 1)]),
        NOTHING
    );
    let _webhook = guard(sandbox, "UPDATE");
    // An unchanged object is still applied, but never patched.
    let expected: &[&str] = if route.is_server_side() { &denied } else { &[] };
    assert_eq!(
        upgrade_blockers(sandbox, route, &[("free", 3), ("guarded", 1)]),
        expected
    );
    assert_eq!(
        upgrade_blockers(sandbox, route, &[("free", 4), ("guarded", 2)]),
        denied
    );
}

fn a_denied_deletion_is_a_blocker_if_helm_minds(route: Route) {
    let sandbox = &Sandbox::new(route.helm());
    let denied = ["denied ConfigMap/guarded"];
    let _webhook = guard(sandbox, "DELETE");
    route.install(
        sandbox,
        "shop",
        &chart(sandbox, &[("guarded", 1), ("free", 1)]),
    );
    assert_eq!(
        sandbox.exact(Verb::Uninstall, &["shop"]).blocker_reasons(),
        denied
    );

    let sandbox = &Sandbox::new(route.helm());
    let _webhook = guard(sandbox, "DELETE");
    route.install(
        sandbox,
        "shop",
        &chart(sandbox, &[("guarded", 1), ("free", 1), ("other", 1)]),
    );
    let expected: &[&str] = if route.helm() >= Helm::V4_0 {
        &denied
    } else {
        &[]
    };
    assert_eq!(upgrade_blockers(sandbox, route, &[("other", 2)]), expected);
    assert!(
        sandbox
            .api
            .find(&sandbox.id("v1", "ConfigMap", "guarded"))
            .is_some()
    );
}

/// Moves the image to a mirror and adds a sidecar, as a policy engine and a service mesh do.
fn mirror_and_inject(review: &Review) -> Value {
    let containers = review.object["spec"]["template"]["spec"]["containers"]
        .as_array()
        .unwrap();
    let mut patch = Vec::new();
    for (index, container) in containers.iter().enumerate() {
        if let Some(image) = container["image"]
            .as_str()
            .filter(|image| image.starts_with("shop/"))
        {
            let path = format!("/spec/template/spec/containers/{index}/image");
            patch.push(json!({"op": "replace", "path": path, "value": format!("mirror/{image}")}));
        }
    }
    if containers
        .iter()
        .all(|container| container["name"] != "proxy")
    {
        let sidecar = json!({"name": "proxy", "image": "proxy:1"});
        patch.push(
            json!({"op": "add", "path": "/spec/template/spec/containers/-", "value": sidecar}),
        );
    }
    patch.into()
}

fn a_mutation_is_predicted_and_is_no_drift(route: Route) {
    let sandbox = &Sandbox::new(route.helm());
    let webhook = Webhook::mutating(sandbox, &["deployments"], mirror_and_inject);
    let web = |version: u8| container(&format!("image: 'shop/web:{version}'"));
    let no_drift = || {
        sandbox
            .drift(&["diff", "shop", "--detailed-exitcode"])
            .succeeds()
    };
    route.install(
        sandbox,
        "shop",
        &sandbox.chart_of(&documents(&[("changed", web(1)), ("same", web(1))])),
    );
    no_drift();

    let next = sandbox.chart_of(&documents(&[
        ("changed", web(2)),
        ("same", web(1)),
        ("new", web(2)),
    ]));
    let arguments = [&["shop", &next], route.upgrade_flags()].concat();
    let earlier = webhook.reviews().len();
    let prediction = sandbox.predict(Verb::Upgrade, &arguments);
    let calls = webhook.reviews().split_off(earlier);
    assert!(
        !calls.is_empty() && calls.iter().all(|review| review.dry_run),
        "{calls:?}"
    );
    let helm = sandbox.helm(&[&["upgrade"], &arguments[..]].concat());
    assert_eq!(
        [prediction.mismatches(&helm), prediction.unlisted_changes()].concat(),
        NOTHING
    );
    assert_eq!(
        prediction.plan.actions(),
        ["create Deployment/new", "update Deployment/changed"]
    );
    for object in ["Deployment/changed", "Deployment/new"] {
        let entry = prediction.plan.object(object);
        let containers = entry["after"]["spec"]["template"]["spec"]["containers"]
            .as_array()
            .unwrap();
        let images: Vec<_> = containers
            .iter()
            .map(|container| &container["image"])
            .collect();
        assert_eq!(
            (json!(images), &entry["verified"]),
            (json!(["mirror/shop/web:2", "proxy:1"]), &json!(true))
        );
    }
    no_drift();

    let image = format!("{CONTAINER}/image");
    let hotfix = json!([{"op": "replace", "path": image, "value": "shop/web:fix"}]);
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.id("apps/v1", "Deployment", "same"),
        hotfix,
    );
    let drift = sandbox
        .drift(&["diff", "shop", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(drift.causes("Deployment/same"), [format!("edited {image}")]);
}

fn a_dead_webhook_blocks_what_it_covers(route: Route) {
    let sandbox = &Sandbox::new(route.helm());
    let webhook = Webhook::validating(sandbox, &["configmaps"], |_| Ok(()));
    route.install(sandbox, "shop", &chart(sandbox, &[("old", 1)]));
    webhook.die();
    assert_eq!(
        upgrade_blockers(sandbox, route, &[("old", 2)]),
        ["denied ConfigMap/old"]
    );
    let uncovered = sandbox.chart_of(&named("front", &service("ports: [{port: 80}]")));
    assert_eq!(
        sandbox
            .exact(Verb::Install, &["uncovered", &uncovered])
            .blocker_reasons(),
        NOTHING
    );
    let plan = sandbox.exact(Verb::Install, &["covered", &chart(sandbox, &[("new", 1)])]);
    assert_eq!(plan.blocker_reasons(), ["denied ConfigMap/new"]);
    assert!(
        plan.blockers()[0]["message"]
            .as_str()
            .unwrap()
            .contains("failed calling webhook")
    );
}

#[test]
fn a_webhook_with_side_effects_is_not_called_and_leaves_its_objects_unverified() {
    let lab = Lab::private(Kubernetes::V1_21);
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = &Sandbox::on(&lab, helm);
        sandbox
            .helm(&[
                "install",
                "shop",
                &chart(sandbox, &[("changed", 1), ("dropped", 1)]),
            ])
            .succeeds();
        let webhook = Webhook::with_side_effects(sandbox, &["configmaps"]);
        let arguments = ["shop", &chart(sandbox, &[("changed", 2), ("new", 1)])];
        let prediction = sandbox.predict(Verb::Upgrade, &arguments);
        let is_the_charts = |review: &Review| review.name != "kube-root-ca.crt";
        assert!(!webhook.reviews().iter().any(is_the_charts));
        assert_eq!(
            prediction.mismatches(
                &sandbox
                    .helm(&[&["upgrade"], &arguments[..]].concat())
                    .succeeds()
            ),
            NOTHING
        );
        assert!(webhook.reviews().iter().any(is_the_charts));
        for object in ["ConfigMap/changed", "ConfigMap/new"] {
            let entry = prediction.plan.object(object);
            assert_eq!(
                entry["unverifiedBecause"], "an admission webhook does not support dry runs",
                "{entry}"
            );
        }
    }
}
