//! Upgrades that go wrong under plain Helm, told from the question to the cluster's state
//! afterwards.

use serde_json::json;

use super::kit::{Gadgets, document, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox, wait_until};

on_both!(
    a_hand_added_annotation_stays_without_force_and_goes_with_it,
    force_never_deletes_a_bound_claim,
    a_claim_template_grows_under_a_running_pod,
    an_adopted_custom_resource_takes_the_charts_values,
    the_old_owner_does_not_delete_what_another_release_took,
    a_chart_adds_a_crd_field_and_uses_it,
    a_crd_that_moves_to_crds_is_stopped_before_its_objects_go,
    a_kept_crd_survives_its_move_to_crds,
    a_large_crd_is_created_and_updated,
    removed_apis_are_repaired_first,
);

/// The flags under which this Helm can force a replacement.
fn client_side(sandbox: &Sandbox) -> &'static [&'static str] {
    if sandbox.helm == Helm::V4_2 {
        &["--server-side=false"]
    } else {
        &[]
    }
}

fn a_hand_added_annotation_stays_without_force_and_goes_with_it(sandbox: &Sandbox) {
    let manifest = container("")
        .replace("Deployment", "DaemonSet")
        .replace("paused: true", "minReadySeconds: 1");
    let chart = sandbox.chart_of(&named("agent", &manifest));
    sandbox.install(&["logs", &chart]);
    let agent = sandbox.id("apps/v1", "DaemonSet", "agent");
    sandbox.api.patch(
        "kubectl-annotate",
        &agent,
        json!({"metadata": {"annotations": {"oncall": "payments"}}}),
    );
    let annotation = || sandbox.api.get(&agent)["metadata"]["annotations"]["oncall"].take();

    sandbox
        .answering(&["upgrade", "logs", &chart], "[y/N]", "y")
        .succeeds()
        .says("kept, added by kubectl-annotate");
    assert_eq!(annotation(), "payments");

    let forced = [
        &["upgrade", "logs", &chart, "--force"],
        client_side(sandbox),
    ]
    .concat();
    let declined =
        sandbox.without_writes(|| sandbox.answering(&forced, "Type logs", "no").exits(4));
    declined.says("loses metadata.annotations.oncall; no pod restarts");
    sandbox
        .answering(&forced, "Type logs", "logs")
        .succeeds()
        .says("The cluster matches the plan.");
    assert!(annotation().is_null());
}

fn force_never_deletes_a_bound_claim(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(&named("data", &claim()));
    sandbox.install(&["shop", &chart]);
    sandbox.await_bound_claims();
    let flags = [
        "--force",
        "--recreate",
        "--allow",
        "replace,recreate,delete-data",
    ];
    let refused = sandbox.refuses(
        3,
        &[
            &["upgrade", "shop", &chart],
            &flags[..],
            client_side(sandbox),
        ]
        .concat(),
    );
    refused.says("immutable").says("it holds data");
}

fn a_claim_template_grows_under_a_running_pod(sandbox: &Sandbox) {
    let chart = |size| {
        sandbox.chart_of(&named(
            "db",
            &stateful_set(size, "").replace("replicas: 0", "replicas: 1"),
        ))
    };
    sandbox.install(&["shop", &chart("8Gi")]);
    let (set, pod) = (
        sandbox.id("apps/v1", "StatefulSet", "db"),
        sandbox.id("v1", "Pod", "db-0"),
    );
    let claim = sandbox.id("v1", "PersistentVolumeClaim", "data-db-0");
    wait_until("the pod to be ready", || {
        sandbox.api.get(&set)["status"]["availableReplicas"] == 1
    });
    let (old, kept) = (sandbox.uid(&set), [sandbox.uid(&pod), sandbox.uid(&claim)]);

    let upgrade = ["upgrade", "shop", &chart("20Gi"), "--recreate"];
    sandbox
        .refuses(3, &upgrade[..3])
        .says("8Gi → 20Gi")
        .says("Try --recreate");
    let declined = sandbox.without_writes(|| sandbox.answering(&upgrade, "Type shop", "").exits(4));
    declined.says("it keeps the pods and claims");
    sandbox
        .answering(&upgrade, "Type shop", "shop")
        .succeeds()
        .says("The cluster matches the plan.");

    let new = sandbox.api.get(&set);
    assert_ne!(new["metadata"]["uid"], old);
    assert_eq!(
        new["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
        "20Gi"
    );
    wait_until("the pod's adoption", || {
        sandbox.api.get(&pod)["metadata"]["ownerReferences"][0]["uid"] == new["metadata"]["uid"]
    });
    assert_eq!([sandbox.uid(&pod), sandbox.uid(&claim)], kept);
}

fn an_adopted_custom_resource_takes_the_charts_values(sandbox: &Sandbox) {
    serve_widgets(sandbox);
    let settings = ("settings", config_map("a: '1'"));
    sandbox.install(&[
        "shop",
        &sandbox.chart_of(&documents(std::slice::from_ref(&settings))),
    ]);
    let main = sandbox.id(WIDGETS, "Widget", "main");
    sandbox
        .api
        .create("kubectl-create", yaml(&named("main", &widget("size: 1"))));
    let (uid, chart) = (
        sandbox.uid(&main),
        sandbox.chart_of(&documents(&[settings, ("main", widget("size: 2"))])),
    );

    sandbox
        .refuses(3, &["upgrade", "shop", &chart, "--yes"])
        .says("not-owned")
        .says("--take-ownership");
    let mut adopt = vec!["upgrade", "shop", &chart, "--take-ownership"];
    if sandbox.helm == Helm::V4_2 {
        sandbox.refuses(3, &adopt).says("--force-conflicts");
        adopt.push("--force-conflicts");
    } else {
        sandbox
            .refuses(4, &adopt)
            .says("live 1, chart 2")
            .says("--converge");
    }
    adopt.push("--converge");
    sandbox
        .without_writes(|| sandbox.answering(&adopt, "Type shop", "y").exits(4))
        .says("take-ownership");
    sandbox
        .answering(&adopt, "Type shop", "shop")
        .succeeds()
        .says("The cluster matches the plan.");

    let live = sandbox.api.get(&main);
    assert_eq!(
        (&live["spec"]["size"], &live["metadata"]["uid"]),
        (&json!(2), &uid)
    );
    assert_eq!(
        live["metadata"]["annotations"]["meta.helm.sh/release-name"],
        "shop"
    );
    assert_eq!(
        live["metadata"]["labels"]["app.kubernetes.io/managed-by"],
        "Helm"
    );
}

fn the_old_owner_does_not_delete_what_another_release_took(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(&documents(&[
        ("shared", config_map("a: '1'")),
        ("stray", config_map("a: '1'")),
    ]));
    let shared = sandbox.chart_of(&named("shared", &config_map("a: '1'")));
    sandbox.install(&["old", &shared]);
    sandbox.api.create(
        "kubectl-create",
        yaml(&named("stray", &config_map("a: '1'"))),
    );
    sandbox
        .refuses(3, &["install", "new", &chart, "--yes"])
        .says("belongs to release old")
        .says("no release owns it");
    sandbox
        .refuses(4, &["install", "new", &chart, "--take-ownership", "--yes"])
        .says("takes it from release old");
    sandbox
        .drift(&[
            "install",
            "new",
            &chart,
            "--take-ownership",
            "--allow",
            "take-ownership",
        ])
        .succeeds();

    let without = sandbox.chart_of(&named("other", &config_map("a: '1'")));
    for command in [
        &["upgrade", "old", &without, "--yes"][..],
        &["uninstall", "old", "--yes"],
    ] {
        sandbox
            .refuses(4, command)
            .says("now belongs to release new");
    }
}

fn a_chart_adds_a_crd_field_and_uses_it(sandbox: &Sandbox) {
    let [grown, fresh] = ["grown", "fresh"].map(|label| Gadgets::new(sandbox, label));
    let chart = |crds: &str, objects: &str| {
        sandbox.chart(&[("crds/all.yaml", crds), ("templates/all.yaml", objects)])
    };
    let first = chart(
        &grown.text(&["size"]),
        &document(&grown.object(json!({"size": "s"}))),
    );
    sandbox
        .drift(&["install", "shop", &first, "--crds", "create", "--yes"])
        .succeeds();

    let spec = json!({"size": "s", "colour": "red"});
    let second = chart(
        &(grown.text(&["colour", "size"]) + &fresh.text(&["size"])),
        &(document(&grown.object(spec.clone())) + &document(&fresh.object(json!({"size": "m"})))),
    );
    let upgrade = ["upgrade", "shop", &second, "--crds", "update"];
    sandbox
        .refuses(3, &upgrade[..3])
        .says("stays different from crds/")
        .says("missing-crd")
        .says("--crds update");
    sandbox.without_writes(|| sandbox.answering(&upgrade, "[y/N]", "n").exits(4));
    sandbox
        .answering(&upgrade, "[y/N]", "y")
        .succeeds()
        .says("The cluster matches the plan.");
    assert_eq!(sandbox.api.get(&grown.id())["spec"], spec);
    assert_eq!(sandbox.api.get(&fresh.id())["spec"]["size"], "m");

    let back = ["upgrade", "shop", &first, "--crds", "update", "--yes"];
    sandbox
        .refuses(4, &back)
        .says("crd-data-loss")
        .says("1 object affected");
    let mut newer = grown.definition(&["colour", "size"]);
    newer["spec"]["versions"][0]["name"] = "v2".into();
    let drops_version = chart(&document(&newer), &named("settings", &config_map("")));
    sandbox
        .refuses(
            3,
            &[
                "upgrade",
                "shop",
                &drops_version,
                "--crds",
                "update",
                "--yes",
            ],
        )
        .says("storedVersions");
}

fn a_crd_that_moves_to_crds_is_stopped_before_its_objects_go(sandbox: &Sandbox) {
    let gadgets = Gadgets::new(sandbox, "moved");
    let (crd, rest) = (gadgets.text(&["size"]), named("settings", &config_map("")));
    sandbox.install(&["shop", &sandbox.chart_of(&crd)]);
    sandbox
        .api
        .create("kubectl-create", gadgets.object(json!({"size": "s"})));
    let upgrade = [
        "upgrade",
        "shop",
        &sandbox.chart(&[("crds/all.yaml", &crd), ("templates/all.yaml", &rest)]),
        "--yes",
    ];
    sandbox
        .refuses(4, &upgrade)
        .says("deletes the CRD and with it 1 object");

    let refused = sandbox.without_writes(|| sandbox.answering(&upgrade, "Type shop", "y").exits(4));
    let advice = refused
        .stdout
        .split('`')
        .find_map(|quoted| quoted.strip_prefix("kubectl "))
        .unwrap();
    sandbox
        .kubectl(&advice.split(' ').collect::<Vec<_>>())
        .succeeds();
    sandbox
        .drift(&upgrade)
        .succeeds()
        .says("left in the cluster");
    assert_eq!(sandbox.api.get(&gadgets.id())["spec"]["size"], "s");
}

fn a_kept_crd_survives_its_move_to_crds(sandbox: &Sandbox) {
    let gadgets = Gadgets::new(sandbox, "kept");
    let mut kept = gadgets.definition(&["size"]);
    kept["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    sandbox.install(&["shop", &sandbox.chart_of(&document(&kept))]);
    sandbox
        .api
        .create("kubectl-create", gadgets.object(json!({"size": "s"})));
    let (crd, rest) = (
        gadgets.text(&["colour", "size"]),
        named("settings", &config_map("")),
    );
    let moved = sandbox.chart(&[("crds/all.yaml", &crd), ("templates/all.yaml", &rest)]);
    let output = sandbox
        .drift(&["upgrade", "shop", &moved, "--crds", "update", "--yes"])
        .succeeds();
    assert_eq!(gadgets.fields().unwrap(), ["colour", "size"]);
    assert_eq!(sandbox.api.get(&gadgets.id())["spec"]["size"], "s");
    output.says("The cluster matches the plan.");
}

fn a_large_crd_is_created_and_updated(sandbox: &Sandbox) {
    let [shipped, templated] = ["shipped", "templated"].map(|label| Gadgets::new(sandbox, label));
    let large = |gadgets: &Gadgets, fields: &[&str]| {
        let mut crd = gadgets.definition(fields);
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] =
            "long".repeat(70_000).into();
        document(&crd)
    };
    for fields in [&["a"][..], &["a", "b"]] {
        let gadget = document(&templated.object(fields.iter().map(|name| (*name, "1")).collect()));
        let files = [large(&shipped, fields), large(&templated, fields) + &gadget];
        let chart = sandbox.chart(&[
            ("crds/all.yaml", &files[0]),
            ("templates/all.yaml", &files[1]),
        ]);
        let output = sandbox
            .drift(&[
                "upgrade",
                "--install",
                "shop",
                &chart,
                "--crds",
                "update",
                "--yes",
            ])
            .succeeds();
        assert!(output.says("The cluster matches the plan.").text().len() < 10_000);
        assert_eq!(
            [shipped.fields().unwrap(), templated.fields().unwrap()],
            [fields, fields]
        );
        assert_eq!(
            sandbox.api.get(&templated.id())["spec"]
                .as_object()
                .unwrap()
                .len(),
            fields.len()
        );
    }
}

fn removed_apis_are_repaired_first(sandbox: &Sandbox) {
    let budget = |least: u8| {
        let spec =
            format!("spec: {{minAvailable: {least}, selector: {{matchLabels: {{app: web}}}}}}");
        sandbox.chart_of(&named(
            "web",
            &object("policy/v1", "PodDisruptionBudget", &spec),
        ))
    };
    sandbox.install(&["shop", &budget(1)]);
    sandbox.rewrite_record("shop", 1, |record| {
        record["manifest"] = record["manifest"]
            .as_str()
            .unwrap()
            .replace("policy/v1", "policy/v1beta1")
            .into();
    });
    let upgrade = ["upgrade", "shop", &budget(2), "--fix-apis"];
    sandbox
        .refuses(3, &upgrade[..3])
        .says("removed-api")
        .says("--fix-apis");
    sandbox
        .without_writes(|| sandbox.answering(&upgrade, "[y/N]", "n").exits(4))
        .says("policy/v1beta1");
    sandbox
        .answering(&upgrade, "[y/N]", "y")
        .succeeds()
        .says("The cluster matches the plan.");
    assert_eq!(
        sandbox
            .api
            .get(&sandbox.id("policy/v1", "PodDisruptionBudget", "web"))["spec"]["minAvailable"],
        2
    );
}
