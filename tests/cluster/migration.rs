//! CRDs that drop a stored version, or move from the templates to `crds/`.

use serde_json::{Value, json};

use crate::guard::kit::{Gadgets, Mishap, document, on_both};
use crate::support::{Helm, Relay, Requests, Sandbox, Webhook};

on_both!(
    a_chart_drops_a_version_that_its_own_release_uses,
    a_crd_that_moves_to_the_crds_folder_is_kept
);

/// The CRD with these versions, each with one field. The last is stored.
fn crd(gadgets: &Gadgets, versions: &[(&str, &str)]) -> Value {
    let mut crd = gadgets.definition(&[]);
    let version = |(name, field): &(&str, &str)| {
        let mut version = gadgets.definition(&[field])["spec"]["versions"][0].take();
        (version["name"], version["storage"]) =
            (json!(name), json!(*name == versions.last().unwrap().0));
        version
    };
    crd["spec"]["versions"] = versions.iter().map(version).collect();
    crd
}

fn gadget(gadgets: &Gadgets, version: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{}/{version}", gadgets.group), "kind": "Gadget", "metadata": {"name": name}, "spec": spec})
}

/// The server cannot read an object that is stored in a version which is gone, so this also shows
/// that each was written again.
#[track_caller]
fn specs_at_v2(sandbox: &Sandbox, gadgets: &Gadgets) -> Vec<Value> {
    let crd = sandbox.api.get(&gadgets.crd());
    assert_eq!(
        (
            &crd["status"]["storedVersions"],
            crd["spec"]["versions"].as_array().unwrap().len()
        ),
        (&json!(["v2"]), 1)
    );
    let objects = sandbox.api.list(&format!("{}/v2", gadgets.group), "Gadget");
    objects
        .into_iter()
        .map(|mut it| it["spec"].take())
        .collect()
}

fn a_chart_drops_a_version_that_its_own_release_uses(sandbox: &Sandbox) {
    std::thread::scope(|scope| {
        for (folder, release) in [("crds", "plain"), ("templates", "templated")] {
            scope.spawn(move || {
                let gadgets = Gadgets::new(sandbox, release);
                let chart = |version: &str, size: &str| {
                    let object =
                        document(&gadget(&gadgets, version, "main", json!({"size": size})));
                    let crd = document(&crd(&gadgets, &[(version, "size")]));
                    sandbox.chart(&[
                        (&format!("{folder}/crd.yaml"), &crd),
                        ("templates/main.yaml", &object),
                    ])
                };
                sandbox
                    .drift(&[
                        "install",
                        release,
                        &chart("v1", "1"),
                        "--crds",
                        "update",
                        "--yes",
                    ])
                    .succeeds();
                sandbox.api.create(
                    "kubectl-create",
                    gadget(&gadgets, "v1", "other", json!({"size": "3"})),
                );
                let next = chart("v2", "2");
                let upgrade = ["upgrade", release, &next, "--crds", "update"];
                sandbox
                    .drift(&upgrade)
                    .exits(3)
                    .says("Add --migrate-storage");
                let upgrade = [
                    &upgrade[..],
                    &["--migrate-storage", "--allow", "crd-data-loss"],
                ]
                .concat();
                let plan = sandbox
                    .drift(&[&upgrade[..], &["--dry-run", "-o", "json"]].concat())
                    .succeeds()
                    .report();
                assert_eq!(plan.action("Gadget/main"), "update");
                sandbox
                    .drift(&upgrade)
                    .succeeds()
                    .says("cannot be undone")
                    .says("drops v1; adds v2")
                    .says("The cluster matches the plan");
                assert_eq!(
                    specs_at_v2(sandbox, &gadgets),
                    [json!({"size": "2"}), json!({"size": "3"})]
                );
                sandbox
                    .drift(&["upgrade", release, &chart("v2", "4"), "--yes"])
                    .succeeds();
            });
        }
    });
}

#[test]
fn a_migration_that_is_killed_at_any_write_is_finished_by_the_next() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    // The interim CRD, two objects, the status and the new CRD.
    std::thread::scope(|scope| {
        for turn in 2..=5 {
            scope.spawn(move || {
                let gadgets = Gadgets::new(sandbox, &format!("turn-{turn}"));
                sandbox
                    .api
                    .create("kubectl-create", crd(&gadgets, &[("v1", "size")]));
                for name in ["a", "b"] {
                    sandbox.api.create(
                        "kubectl-create",
                        gadget(&gadgets, "v1", name, json!({"size": name})),
                    );
                }
                let file = sandbox.write(
                    format!("{turn}.yaml"),
                    &document(&crd(&gadgets, &[("v2", "size")])),
                );
                let command = [
                    "crds",
                    &file,
                    "--migrate-storage",
                    "--allow",
                    "crd-data-loss",
                ];
                Mishap::Killed.strike(&Relay::start(sandbox), Requests::writes(), turn, &command);
                assert_eq!(
                    sandbox
                        .api
                        .list(&format!("{}/v1", gadgets.group), "Gadget")
                        .len(),
                    2
                );
                sandbox.drift(&command).succeeds();
                assert_eq!(
                    specs_at_v2(sandbox, &gadgets),
                    [json!({"size": "a"}), json!({"size": "b"})]
                );
            });
        }
    });
}

#[test]
fn only_a_conversion_that_can_be_trusted_is_used() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    let (gadgets, webhook) = (
        Gadgets::new(sandbox, "trust"),
        Webhook::validating(sandbox, &["podtemplates"], |_| Ok(())),
    );
    sandbox
        .api
        .create("kubectl-create", crd(&gadgets, &[("v1", "v1")]));
    sandbox.api.create(
        "kubectl-create",
        gadget(&gadgets, "v1", "a", json!({"v1": "precious"})),
    );
    let mut next = crd(&gadgets, &[("v2", "v2")]);
    let command = [
        "crds",
        "crd.yaml",
        "--migrate-storage",
        "--allow",
        "crd-data-loss",
    ];
    let refused = |next: &Value| {
        sandbox.write("crd.yaml", &document(next));
        sandbox.refuses(3, &command)
    };
    refused(&next).says("nothing converts v1 to v2, which removes spec.v1 (1 object affected)");
    next["spec"]["conversion"] = webhook.conversion();
    refused(&next).says("none that is known to do it is running");

    let mut both = crd(&gadgets, &[("v2", "v2"), ("v1", "v1")]);
    both["spec"]["conversion"] = webhook.conversion();
    both["spec"]["conversion"]["webhook"]["clientConfig"]["caBundle"] = Value::Null;
    sandbox.api.patch(
        "kubectl-edit",
        &gadgets.crd(),
        json!({"spec": both["spec"]}),
    );
    refused(&next).says("cannot be listed");
    sandbox.api.patch(
        "kubectl-edit",
        &gadgets.crd(),
        json!({"spec": {"conversion": webhook.conversion()}}),
    );
    sandbox.drift(&command).succeeds().says("Migrated 1 object");
    webhook.die();
    assert_eq!(specs_at_v2(sandbox, &gadgets), [json!({"v2": "precious"})]);
}

fn a_crd_that_moves_to_the_crds_folder_is_kept(sandbox: &Sandbox) {
    for (policy, fields) in [("update", &["a", "b"][..]), ("create", &["a"])] {
        let gadgets = Gadgets::new(sandbox, policy);
        sandbox
            .helm(&["install", policy, &sandbox.chart_of(&gadgets.text(&["a"]))])
            .succeeds();
        sandbox
            .api
            .await_definition(&sandbox.api.get(&gadgets.crd()));
        sandbox
            .api
            .create("kubectl-create", gadgets.object(json!({"a": "1"})));
        let moved = sandbox.chart(&[("crds/crd.yaml", &gadgets.text(&["a", "b"]))]);
        sandbox
            .refuses(4, &["upgrade", policy, &moved, "--yes"])
            .says("Add --crds update, which keeps it")
            .says("in crds/, v1 gains spec.b");
        sandbox
            .drift(&["upgrade", policy, &moved, "--yes", "--crds", policy])
            .succeeds()
            .says("The cluster matches the plan");
        assert_eq!(gadgets.fields().unwrap(), fields);
        assert!(sandbox.api.get(&gadgets.crd())["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(sandbox.api.get(&gadgets.id())["spec"]["a"], "1");
    }
}
