//! Each of the oracle's checks can fail. A plan is made wrong by running another command, or by
//! editing it.

use serde_json::{Value, json};

use crate::plan::fixtures::*;
use crate::support::{Helm, Id, Sandbox, Verb, wait_until};

const NOTHING: [&str; 0] = [];

/// What the oracle says of a plan made with `planned` and edited, when Helm is run with `run`.
fn verdict(
    sandbox: &Sandbox,
    verb: Verb,
    planned: &[&str],
    run: &[&str],
    edit: impl Fn(&mut Value),
) -> Vec<String> {
    let mut prediction = sandbox.predict(verb, planned);
    edit(&mut prediction.plan.json);
    let mut wrong = prediction.mismatches(&sandbox.helm(&[&[verb.word()], run].concat()));
    wrong.sort();
    wrong
}

fn unedited(_: &mut Value) {}

fn losses(sandbox: &Sandbox, verb: Verb, arguments: &[&str]) -> Vec<String> {
    let wrong = verdict(sandbox, verb, arguments, arguments, |plan| {
        plan["risks"] = json!([])
    });
    wrong
        .iter()
        .map(|line| line.replace(": deleted without a delete-data risk", ""))
        .collect()
}

fn owned_by(owner: &Value, name: &str, manifest: &str) -> Value {
    let mut object = yaml(&named(name, manifest));
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}]);
    object
}

#[test]
fn a_hook_that_is_planned_must_run_and_one_that_runs_must_be_planned() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let events = "post-install,post-upgrade,post-rollback,post-delete";
        let chart = sandbox.chart_of(&named(
            "after",
            &as_hook(events, "hook-succeeded", &config_map("")),
        ));
        let commands: [(Verb, &[&str], &str); 4] = [
            (Verb::Install, &[&chart], "post-install"),
            (Verb::Upgrade, &[&chart], "post-upgrade"),
            (Verb::Rollback, &["1"], "post-rollback"),
            (Verb::Uninstall, &[], "post-delete"),
        ];
        for (verb, arguments, event) in commands {
            let [hidden, skipped] =
                ["hidden", "skipped"].map(|release| [&[release], arguments].concat());
            let [planned, run] =
                [&hidden, &skipped].map(|arguments| [&arguments[..], &["--no-hooks"]].concat());
            let wrong = verdict(&sandbox, verb, &planned, &hidden, unedited);
            assert_eq!(wrong, ["hook ConfigMap/after: ran, and is not in the plan"]);
            let wrong = verdict(&sandbox, verb, &skipped, &run, unedited);
            assert_eq!(
                wrong,
                [format!(
                    "hook ConfigMap/after: planned for [{event:?}], but it did not run"
                )]
            );
        }
    }
}

#[test]
fn a_hook_must_have_its_events_its_content_and_its_refusal() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let manifest = as_hook(
        "pre-install,post-install,pre-upgrade",
        "",
        &config_map("a: '{{ .Values.a }}'"),
    );
    let chart = sandbox.chart_of(&named("both", &manifest));
    let install = ["shop", &chart];
    let wrong = verdict(&sandbox, Verb::Install, &install, &install, |plan| {
        plan["objects"][0]["events"] = json!(["pre-install"]);
    });
    assert_eq!(
        wrong,
        [
            r#"hook ConfigMap/both: planned for ["pre-install"], but it is for ["pre-install", "post-install"]"#
        ]
    );

    let prediction = sandbox.predict(Verb::Upgrade, &["shop", &chart, "--set", "a=planned"]);
    sandbox
        .helm(&["upgrade", "shop", &chart, "--set", "a=run"])
        .succeeds();
    assert_eq!(
        prediction.hook_object_mismatches(),
        [r#"hook ConfigMap/both: /data/a: planned "planned", got "run""#]
    );

    let refused = sandbox.chart_of(&named(
        "port",
        &as_hook("pre-upgrade", "", &service("ports: [{port: 99999}]")),
    ));
    let upgrade = ["shop", &refused];
    let wrong = verdict(&sandbox, Verb::Upgrade, &upgrade, &upgrade, |plan| {
        plan["objects"][0]["action"] = "create".into();
    });
    assert_eq!(
        wrong,
        [r#"hook Service/port: planned "create", but the server refused it"#]
    );
}

#[test]
fn what_happens_to_crds_must_be_planned() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let crd = definition(&format!("{}.example.com", sandbox.namespace), "Gear");
    let chart = sandbox.chart(&[("crds/gears.yaml", &crd.to_string())]);
    let wrong = verdict(
        &sandbox,
        Verb::Install,
        &["first", &chart],
        &["first", &chart, "--skip-crds"],
        unedited,
    );
    assert!(
        wrong.len() == 1 && wrong[0].starts_with(&format!("{}: planned create", Id::of(&crd, ""))),
        "{wrong:?}"
    );
    let install = ["second", &chart];
    let wrong = verdict(&sandbox, Verb::Install, &install, &install, |plan| {
        plan["objects"] = json!([])
    });
    assert_eq!(wrong, [format!("{}: not in the plan", Id::of(&crd, ""))]);
}

#[test]
fn whatever_holds_data_needs_a_risk_to_be_deleted() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let (space, group) = (
        format!("{}-more", sandbox.namespace),
        format!("{}.example.com", sandbox.namespace),
    );
    let volume = "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: none, hostPath: {path: /nowhere}}";
    let crd = |kind| serde_yaml::to_string(&definition(&group, kind)).unwrap();
    let chart = sandbox.chart_of(&documents(&[
        ("data", claim()),
        (&space, object("v1", "PersistentVolume", volume)),
        (&space, object("v1", "Namespace", "")),
        ("", crd("Gear")),
        ("", crd("Spare")),
    ]));
    sandbox.install(&["shop", &chart]);
    sandbox.api.create(
        "kubectl-create",
        yaml(&named("one", &object(&format!("{group}/v1"), "Gear", ""))),
    );
    let expected = [
        format!("CustomResourceDefinition/gears.{group}"),
        format!("Namespace/{space}"),
        format!("PersistentVolume/{space}"),
        "PersistentVolumeClaim/data".into(),
    ];
    assert_eq!(losses(&sandbox, Verb::Uninstall, &["shop"]), expected);
}

#[test]
fn a_claim_that_goes_with_its_owners_is_lost_unless_it_is_ephemeral() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let template = "{volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}";
    let web = deployment(
        "",
        &format!("volumes: [{{name: scratch, ephemeral: {template}}}]"),
        "",
    );
    let chart = sandbox.chart_of(&documents(&[
        ("owner", config_map("")),
        ("web", web.replace("paused: true", "replicas: 1")),
    ]));
    for (cascade, expected) in [
        ("background", &["PersistentVolumeClaim/background"][..]),
        ("orphan", &[]),
    ] {
        sandbox.install(&["shop", &chart]);
        wait_until("the pod", || {
            sandbox.api.get(&sandbox.id("apps/v1", "Deployment", "web"))["status"]["readyReplicas"]
                == 1
        });
        let owner = sandbox.api.get(&sandbox.id("v1", "ConfigMap", "owner"));
        let between = sandbox
            .api
            .create("operator", owned_by(&owner, cascade, &config_map("")));
        sandbox
            .api
            .create("operator", owned_by(&between, cascade, &claim()));
        assert_eq!(
            losses(&sandbox, Verb::Uninstall, &["shop", "--cascade", cascade]),
            expected
        );
    }
}

#[test]
fn a_risk_under_a_stateful_set_covers_the_claims_that_it_names() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = |replicas: u8| {
        let spec = format!(
            "replicas: {replicas}, persistentVolumeClaimRetentionPolicy: {{whenScaled: Delete}}"
        );
        sandbox.chart_of(&named(
            "db",
            &stateful_set("1Gi", "").replace("replicas: 0", &spec),
        ))
    };
    sandbox.install(&["shop", &chart(3)]);
    wait_until("the pods", || {
        sandbox.api.get(&sandbox.id("apps/v1", "StatefulSet", "db"))["status"]["readyReplicas"] == 3
    });
    assert_eq!(
        losses(&sandbox, Verb::Upgrade, &["shop", &chart(3)]),
        NOTHING
    );
    let upgrade = ["shop", &chart(1)];
    let wrong = verdict(&sandbox, Verb::Upgrade, &upgrade, &upgrade, |plan| {
        plan["risks"] = json!([{"reason": "delete-data", "kind": "StatefulSet", "name": "db", "message": "deletes data-db-2."},
            {"reason": "replace", "kind": "PersistentVolumeClaim", "name": "data-db-1"}]);
    });
    assert_eq!(
        wrong,
        ["PersistentVolumeClaim/data-db-1: deleted without a delete-data risk"]
    );
}

#[test]
fn what_a_failed_revision_left_behind_must_be_listed() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let failing = documents(&[
        ("leftover", config_map("")),
        ("refused", service("ports: [{port: 99999}]")),
    ]);
    let upgrade = ["shop", &sandbox.chart(&[])];
    sandbox
        .helm(&[&["install"], &upgrade[..]].concat())
        .succeeds();
    sandbox
        .helm(&["upgrade", "shop", &sandbox.chart_of(&failing)])
        .exits(1);
    let wrong = verdict(&sandbox, Verb::Upgrade, &upgrade, &upgrade, |plan| {
        plan["objects"] = json!([])
    });
    assert_eq!(wrong, ["ConfigMap/leftover: not in the plan"]);
}
