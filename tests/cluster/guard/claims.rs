//! `--expand-claims`, and consent for one claim alone.

use serde_json::json;

use super::kit::{Mishap, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Relay, Requests, Sandbox};

on_both!(claims_grow_where_their_class_allows);

fn claims_grow_where_their_class_allows(sandbox: &Sandbox) {
    let chart = |size| sandbox.chart_of(&named("db", &stateful_set(size, "")));
    sandbox.install(&["shop", &chart("1Gi")]);
    let claims = [
        ("data-db-0", true),
        ("data-db-1", true),
        ("data-db-2", false),
        ("data-db-backup", true),
    ];
    for (name, grows) in claims {
        let class = format!("{}-{grows}", sandbox.namespace);
        sandbox.api.apply("test-setup", json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
            "metadata": {"name": class}, "provisioner": "example.com/none", "allowVolumeExpansion": grows}));
        let mut claim = yaml(&named(name, &claim()));
        claim["spec"]["storageClassName"] = class.into();
        sandbox.api.create("test-setup", claim);
    }
    sandbox.await_bound_claims();
    let sizes = || {
        claims.map(|(name, _)| {
            let claim = sandbox
                .api
                .get(&sandbox.id("v1", "PersistentVolumeClaim", name));
            claim["spec"]["resources"]["requests"]["storage"]
                .as_str()
                .unwrap()
                .to_owned()
        })
    };

    let larger = chart("2Gi");
    sandbox
        .refuses(1, &["diff", "shop", &larger, "--expand-claims"])
        .says("needs --recreate");
    let flags = ["shop", &larger, "--recreate", "--expand-claims"];
    let plans = [sandbox, &sandbox.read_only()].map(|it| {
        it.refuses(0, &[&["diff", "-o", "json"], &flags[..]].concat())
            .report()
    });
    for plan in &plans {
        assert_eq!(
            plan.actions(),
            [
                "recreate StatefulSet/db",
                "update PersistentVolumeClaim/data-db-0",
                "update PersistentVolumeClaim/data-db-1"
            ]
        );
        assert_eq!(plan.warning_reasons(), ["no-effect StatefulSet/db"]);
        assert_eq!(plan.json["digest"], plans[0].json["digest"]);
    }
    sandbox
        .refuses(4, &[&["upgrade", "--yes"], &flags[..]].concat())
        .says("cannot be undone")
        .says("--allow recreate=sts/db");

    let upgrade = [&["upgrade", "--allow", "recreate=sts/db"], &flags[..]].concat();
    Mishap::Killed.strike(&Relay::start(sandbox), Requests::writes(), 2, &upgrade);
    assert_eq!(sizes(), ["2Gi", "1Gi", "1Gi", "1Gi"]);
    sandbox
        .drift(&upgrade)
        .succeeds()
        .says("The cluster matches the plan");
    assert_eq!(sizes(), ["2Gi", "2Gi", "1Gi", "1Gi"]);
}

#[test]
fn consent_to_lose_one_claim_is_none_to_lose_another() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    sandbox
        .helm(&[
            "install",
            "shop",
            &sandbox.chart_of(&documents(&[("cache", claim()), ("orders", claim())])),
        ])
        .succeeds();
    let empty = sandbox.chart_of(&named("settings", &config_map("")));
    let upgrade = [
        "upgrade",
        "shop",
        &empty,
        "--allow",
        "delete-data=pvc/cache",
    ];
    let refusal = sandbox.refuses(4, &upgrade);
    let last_lines: Vec<_> = refusal
        .stderr
        .lines()
        .skip_while(|it| !it.starts_with("Nothing was changed"))
        .collect();
    assert!(
        last_lines[1].starts_with(
            "To keep it, first run `kubectl annotate --overwrite persistentvolumeclaim/orders"
        ),
        "{refusal}"
    );
    assert_eq!(
        last_lines[2],
        "To go ahead, give --allow delete-data=pvc/orders."
    );
    sandbox.follow(&refusal, "kubectl annotate").succeeds();
    sandbox.drift(&upgrade).succeeds();
    assert!(sandbox.api.get(&sandbox.id("v1", "PersistentVolumeClaim", "orders"))["metadata"]["deletionTimestamp"].is_null());
}
