//! Data and ownership that a run would lose: each is a risk, and what loses nothing is none.

use serde_json::{Value, json};

use super::kit::{Gadgets, document, hook, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Id, Rights, Sandbox, Verb, Webhook, wait_until};

on_both!(
    a_retention_policy_takes_the_claims_of_the_pods_that_go,
    the_garbage_collector_takes_what_a_deleted_object_owns,
    a_blocker_does_not_take_its_objects_risks_away,
    a_failed_atomic_run_deletes_what_it_adopted,
    recreating_needs_both_the_delete_and_the_create,
);

fn database(replicas: u8, policy: &str) -> String {
    let spec = format!(
        "replicas: {replicas}, podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {{{policy}}}"
    );
    documents(&[("db", stateful_set("1Gi", "").replace("replicas: 0", &spec))])
}

fn claim_named(sandbox: &Sandbox, name: &str) -> Id {
    sandbox.id("v1", "PersistentVolumeClaim", name)
}

fn await_claims(sandbox: &Sandbox, names: &[&str]) {
    wait_until(&format!("the claims to be {names:?}"), || {
        sandbox
            .api
            .list("v1", "PersistentVolumeClaim")
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap())
            .eq(names.iter().copied())
    });
}

fn risks(sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    sandbox
        .drift(&[arguments, &["--dry-run", "-o", "json"]].concat())
        .report()
        .risk_reasons()
}

fn a_retention_policy_takes_the_claims_of_the_pods_that_go(sandbox: &Sandbox) {
    let deleting = |replicas| {
        sandbox.chart_of(&database(
            replicas,
            "whenScaled: Delete, whenDeleted: Delete",
        ))
    };
    sandbox.install(&["shop", &deleting(1), "--wait"]);
    sandbox
        .drift(&["upgrade", "shop", &deleting(3), "--wait", "--yes"])
        .succeeds();
    let lost = "PersistentVolumeClaim/data-db-1 and PersistentVolumeClaim/data-db-2";
    sandbox
        .refuses(4, &["upgrade", "shop", &deleting(1), "--yes"])
        .says(lost)
        .never_says("data-db-0");
    sandbox
        .refuses(4, &["rollback", "shop", "--yes"])
        .says(lost);
    sandbox
        .refuses(4, &["upgrade", "shop", &sandbox.chart_of(""), "--yes"])
        .says("data-db-0");
    sandbox
        .refuses(4, &["uninstall", "shop", "--yes"])
        .says("data-db-0")
        .says("--cascade orphan");
    let grown = sandbox.chart_of(&database(1, "whenScaled: Delete").replace("1Gi", "2Gi"));
    sandbox
        .refuses(
            4,
            &[
                "upgrade",
                "shop",
                &grown,
                "--recreate",
                "--allow",
                "recreate",
            ],
        )
        .says(lost);
    assert_eq!(
        risks(
            sandbox,
            &[
                "upgrade",
                "shop",
                &sandbox.chart_of(&database(1, "whenScaled: Retain"))
            ]
        ),
        [""; 0]
    );

    let without_claims = json!([{"apiGroups": ["", "apps"], "resources": ["secrets", "statefulsets"], "verbs": ["*"]}]);
    let blind = sandbox.as_user(Rights::InNamespace(without_claims));
    blind
        .refuses(4, &["upgrade", "shop", &deleting(1), "--yes"])
        .says(lost)
        .says("could not be checked");

    sandbox
        .drift(&["upgrade", "shop", &deleting(2), "--allow", "delete-data"])
        .succeeds();
    await_claims(sandbox, &["data-db-0", "data-db-1"]);
    sandbox
        .kubectl(&["scale", "statefulset/db", "--replicas=3"])
        .succeeds();
    await_claims(sandbox, &["data-db-0", "data-db-1", "data-db-2"]);
    sandbox
        .refuses(4, &["revert", "shop", "--yes"])
        .says("data-db-2")
        .says("--allow delete-data");

    let file = sandbox.write("db.yaml", &database(3, "whenDeleted: Delete"));
    let hooked = sandbox
        .hooked()
        .with_variable("HELM_DRIFT_ALLOW", "recreate");
    hooked
        .kubectl(&["replace", "--force", "-f", &file])
        .exits(4)
        .says("data-db-0")
        .says("=delete-data");

    sandbox
        .drift(&["uninstall", "shop", "--cascade", "orphan", "--yes"])
        .succeeds();
    wait_until("the set to go", || {
        sandbox
            .api
            .find(&sandbox.id("apps/v1", "StatefulSet", "db"))
            .is_none()
    });
    assert_eq!(
        sandbox.api.get(&claim_named(sandbox, "data-db-0"))["metadata"].get("ownerReferences"),
        None
    );
}

fn own(sandbox: &Sandbox, manifest: &str, name: &str, owners: &[&Value]) -> Value {
    let reference = |it: &&Value| json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": it["metadata"]["name"], "uid": it["metadata"]["uid"]});
    let mut object = yaml(&named(name, manifest));
    object["metadata"]["ownerReferences"] = owners.iter().map(reference).collect();
    sandbox.api.create("an-operator", object)
}

fn the_garbage_collector_takes_what_a_deleted_object_owns(sandbox: &Sandbox) {
    let parts = [("root", config_map("")), ("stays", config_map(""))];
    sandbox.install(&["shop", &sandbox.chart_of(&documents(&parts))]);
    let [root, stays] = ["root", "stays"].map(|name| sandbox.api.get(&sandbox.config_map(name)));
    let next = sandbox.chart_of(&documents(&parts[1..]));
    own(sandbox, &claim(), "shared", &[&root, &stays]);
    assert_eq!(risks(sandbox, &["upgrade", "shop", &next]), [""; 0]);

    own(
        sandbox,
        &claim(),
        "deep",
        &[&own(sandbox, &secret(""), "middle", &[&root])],
    );
    let refusal = sandbox
        .refuses(4, &["upgrade", "shop", &next, "--yes"])
        .says("Claim/deep")
        .never_says("Claim/shared");
    sandbox
        .refuses(4, &["uninstall", "shop", "--yes"])
        .says("Claim/deep")
        .says("Claim/shared");
    let as_hook = sandbox.chart_of(&documents(&[
        ("root", hook("pre-upgrade", "", &config_map(""))),
        parts[1].clone(),
    ]));
    sandbox
        .refuses(4, &["upgrade", "shop", &as_hook, "--yes"])
        .says("Claim/deep");

    sandbox.follow(&refusal, "kubectl annotate").succeeds();
    sandbox
        .drift(&["upgrade", "shop", &next, "--yes"])
        .succeeds();
    sandbox.api.get(&sandbox.config_map("root"));
}

#[test]
fn a_hook_that_is_deleted_on_success_takes_an_existing_claim_with_it() {
    let sandbox = Sandbox::new(Helm::V4_2);
    sandbox.install(&["shop", &sandbox.chart_of("")]);
    let next = sandbox.chart_of(&documents(&[(
        "cache",
        hook("pre-upgrade", "hook-succeeded", &claim()),
    )]));
    assert_eq!(risks(&sandbox, &["upgrade", "shop", &next]), [""; 0]);
    sandbox
        .api
        .create("kubectl-create", yaml(&named("cache", &claim())));
    sandbox
        .refuses(4, &["upgrade", "shop", &next, "--yes"])
        .says("hook-delete-policy");
    sandbox
        .drift(&["upgrade", "shop", &next, "--allow", "delete-data"])
        .succeeds();
    await_claims(&sandbox, &[]);
}

fn a_blocker_does_not_take_its_objects_risks_away(sandbox: &Sandbox) {
    let client_side: &[&str] = if sandbox.helm == Helm::V4_2 {
        &["--server-side=false"]
    } else {
        &[]
    };
    let force = if sandbox.helm == Helm::V4_2 {
        "--force-replace"
    } else {
        "--force"
    };
    let chart = |parts: &[(&str, String)]| sandbox.chart_of(&documents(parts));
    sandbox
        .helm(
            &[
                &["install", "shop", &chart(&[("mine", config_map("a: '1'"))])],
                client_side,
            ]
            .concat(),
        )
        .succeeds();
    sandbox
        .helm(&[
            "install",
            "other",
            &chart(&[("theirs", config_map("a: '1'"))]),
        ])
        .succeeds();
    let _policy = Webhook::validating(sandbox, &["configmaps"], |review| {
        if review.object["data"]["a"] == "2" {
            Err("not yet".into())
        } else {
            Ok(())
        }
    });
    let first = ("first", hook("pre-upgrade", "", &running_job("lift")));
    let next = chart(&[
        ("mine", config_map("a: '2'")),
        ("theirs", config_map("a: '2'")),
        first,
    ]);
    let upgrade = ["upgrade", "shop", &next, force, "--take-ownership"];
    let expected = [
        "replace ConfigMap/mine",
        "replace ConfigMap/theirs",
        "take-ownership ConfigMap/theirs",
    ];
    assert_eq!(risks(sandbox, &upgrade), expected);
    sandbox.refuses(4, &[&upgrade[..], &["--ignore-blockers", "--yes"]].concat());
    let hooked = sandbox.hooked();
    sandbox.without_writes(|| {
        hooked
            .helm(&upgrade)
            .exits(4)
            .says("HELM_DRIFT_ALLOW=replace=cm/mine,replace=cm/theirs,take-ownership=cm/theirs")
    });
}

#[test]
fn a_refused_deletion_stays_a_risk_if_a_hook_runs_first() {
    let sandbox = Sandbox::new(Helm::V3_19);
    sandbox.install(&["shop", &sandbox.chart_of(&named("cache", &claim()))]);
    let _policy = Webhook::validating(&sandbox, &["persistentvolumeclaims"], |review| {
        if review.operation == "DELETE" {
            Err("not yet".into())
        } else {
            Ok(())
        }
    });
    assert_eq!(
        risks(&sandbox, &["upgrade", "shop", &sandbox.chart_of("")]),
        [""; 0]
    );
    let next = sandbox.chart_of(&named(
        "first",
        &hook("pre-upgrade", "", &running_job("lift")),
    ));
    assert_eq!(
        risks(&sandbox, &["upgrade", "shop", &next]),
        ["delete-data PersistentVolumeClaim/cache"]
    );
}

fn a_failed_atomic_run_deletes_what_it_adopted(sandbox: &Sandbox) {
    sandbox.install(&[
        "shop",
        &sandbox.chart_of(&named("settings", &config_map(""))),
    ]);
    sandbox
        .api
        .create("kubectl-create", yaml(&named("cache", &claim())));
    let atomic = if sandbox.helm == Helm::V4_2 {
        "--rollback-on-failure"
    } else {
        "--atomic"
    };
    let failing = hook("post-upgrade", "", &running_job("broken"));
    let next = sandbox.chart_of(&documents(&[
        ("settings", config_map("")),
        ("cache", claim()),
        ("check", failing),
    ]));
    let upgrade = ["upgrade", "shop", &next, "--take-ownership"];
    let warning = "if Helm fails, its automatic rollback deletes this object, and its data";
    sandbox.refuses(4, &upgrade).never_says(warning);
    sandbox
        .drift(&[&upgrade[..], &[atomic, "--allow", "take-ownership"]].concat())
        .exits(1)
        .says(warning);
    await_claims(sandbox, &[]);
}

fn recreating_needs_both_the_delete_and_the_create(sandbox: &Sandbox) {
    let frozen = |value: u8| config_map(&format!("a: '{value}'")) + "immutable: true\n";
    sandbox.install(&["shop", &sandbox.chart_of(&named("one", &frozen(1)))]);
    let next = sandbox.chart_of(&named("one", &frozen(2)));
    let upgrade = [
        "upgrade",
        "shop",
        &next,
        "--recreate",
        "--allow",
        "recreate",
    ];
    for (granted, missing) in [("delete", "create"), ("create", "delete")] {
        let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "patch", granted]}]);
        sandbox
            .as_user(Rights::InNamespace(rules))
            .refuses(3, &upgrade)
            .says(&format!("cannot {missing} resource"));
    }
    for operation in ["CREATE", "DELETE"] {
        let _policy = Webhook::validating(sandbox, &["configmaps"], move |review| {
            if review.operation == operation && review.name.starts_with("one") {
                Err("frozen for the sale".into())
            } else {
                Ok(())
            }
        });
        sandbox.refuses(3, &upgrade).says("frozen for the sale");
    }

    sandbox
        .api
        .create("kubectl-create", yaml(&named("two", &frozen(1))));
    let both = sandbox.chart_of(&documents(&[("one", frozen(1)), ("two", frozen(2))]));
    let taking = ["upgrade", "shop", &both, "--take-ownership", "--recreate"];
    assert_eq!(
        risks(sandbox, &taking),
        ["recreate ConfigMap/two", "take-ownership ConfigMap/two"]
    );
    sandbox.refuses(4, &[&taking[..], &["--allow", "recreate"]].concat());
}

#[test]
fn a_schema_that_hurts_no_object_is_no_risk() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let gadgets = Gadgets::new(&sandbox, "unused");
    let version = |fields: &[&str]| sandbox.chart_of(&document(&gadgets.definition(fields)));
    sandbox
        .helm(&["install", "shop", &version(&["a", "b", "c"])])
        .succeeds();
    sandbox.api.create(
        "kubectl-create",
        gadgets.object(json!({"a": "1", "b": "1"})),
    );
    assert!(
        sandbox
            .exact(Verb::Upgrade, &["shop", &version(&["a", "b"])])
            .risk_reasons()
            .is_empty()
    );
    sandbox
        .refuses(4, &["upgrade", "shop", &version(&["a"]), "--yes"])
        .says("removes spec.b (1 object affected)");
}

#[test]
fn several_releases_are_repaired_and_uninstalled_with_a_backup_each() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        "spec: {minAvailable: 1}",
    );
    for name in ["a", "b", "c"] {
        sandbox.install(&[name, &sandbox.chart_of(&named(name, &budget))]);
        sandbox.rewrite_record(name, 1, |record| {
            record["manifest"] = record["manifest"]
                .as_str()
                .unwrap()
                .replace("policy/v1", "policy/v1beta1")
                .into();
        });
    }
    sandbox
        .drift(&["uninstall", "a", "b", "c", "--fix-apis", "--yes"])
        .succeeds();
    assert!(
        sandbox
            .api
            .list("policy/v1", "PodDisruptionBudget")
            .is_empty()
    );
    assert_eq!(
        std::fs::read_dir(sandbox.home().join(".local/state/helm-drift/backups"))
            .unwrap()
            .count(),
        3
    );
}
