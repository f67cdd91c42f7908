//! `helm drift revert`.

use serde_json::{Value, json};

use crate::guard::kit::{Gadgets, Mishap, document, on_both};
use crate::plan::fixtures::*;
use crate::support::{Fault, Helm, Relay, Requests, Rights, Sandbox, Verb};

on_both!(
    every_kind_of_drift_is_undone_and_the_next_upgrade_changes_those_fields,
    what_is_ignored_or_autoscaled_stays,
    a_fault_at_any_write_is_finished_by_a_rerun,
    a_deleted_crd_comes_back_before_its_objects,
);

const EDIT: &str = "kubectl-edit";

fn settings(sandbox: &Sandbox) -> String {
    let chart = sandbox.chart_of(&documents(&[
        ("one", config_map("a: '1'")),
        ("two", config_map("a: '1'")),
    ]));
    sandbox.install(&["shop", &chart]);
    chart
}

fn edit(sandbox: &Sandbox, name: &str, data: Value) {
    sandbox
        .api
        .patch(EDIT, &sandbox.config_map(name), json!({"data": data}));
}

fn data(sandbox: &Sandbox, name: &str) -> Value {
    sandbox.api.get(&sandbox.config_map(name))["data"].take()
}

fn every_kind_of_drift_is_undone_and_the_next_upgrade_changes_those_fields(sandbox: &Sandbox) {
    serve_widgets(sandbox);
    let chart = |number: u8, extra: &str| {
        let env = format!(
            "env: [{{name: A, value: '{number}'}}, {{name: B, value: b}}, {{name: C, value: '{number}'}}]"
        );
        let fields = format!(
            "image: 'shop/web:{number}', {env}, resources: {{limits: {{cpu: {number}000m}}}}"
        );
        sandbox.chart_of(&documents(&[
            ("web", deployment(&format!("replicas: {number}, strategy: {{type: Recreate}}"), "", &fields)),
            ("settings", config_map(&format!("edited: '{number}', removed: '{number}', {extra}"))),
            ("gone", config_map(&format!("a: '{number}', {extra}"))),
            ("login", secret(&format!("stringData: {{password: first-secret-{number}}}"))),
            (
                "front",
                service(&format!("ports: [{{name: http, port: 80, targetPort: 8{number}}}, {{name: tls, port: 443}}]")),
            ),
            ("main", widget(&format!("size: {number}, parts: [{{name: lid, size: {number}}}]"))),
            ("untouched", config_map("a: '1'")),
        ]))
    };
    let installed = chart(1, "dropped: x");
    sandbox.install(&["shop", &installed]);
    let (web, login) = (
        sandbox.id("apps/v1", "Deployment", "web"),
        sandbox.id("v1", "Secret", "login"),
    );
    let (front, main) = (
        sandbox.id("v1", "Service", "front"),
        sandbox.id(WIDGETS, "Widget", "main"),
    );
    let ids = [
        &web,
        &login,
        &front,
        &main,
        &sandbox.config_map("settings"),
        &sandbox.config_map("gone"),
    ];
    let substance = || {
        ids.map(|id| {
            let object = sandbox.api.get(id);
            json!([
                object["spec"],
                object["data"],
                object["metadata"]["labels"],
                object["metadata"]["annotations"]["oncall"]
            ])
        })
    };
    let (original, uid) = (substance(), sandbox.uid(&web));

    let from_field =
        json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let container = json!({"name": "web", "image": "shop/web:hotfix", "resources": {"limits": {"cpu": "4"}},
        "env": [{"name": "B", "value": "b"}, from_field, {"name": "DEBUG", "value": "1"}]});
    let pod = json!({"containers": [container, {"name": "debug", "image": "busybox"}], "nodeSelector": {"disk": "ssd"}});
    sandbox.api.patch(
        EDIT,
        &web,
        json!({"spec": {"strategy": {"type": "RollingUpdate"}, "template": {"spec": pod}}}),
    );
    sandbox.api.patch(
        "kubectl-annotate",
        &web,
        json!({"metadata": {"annotations": {"oncall": "payments"}}}),
    );
    sandbox
        .api
        .patch_subresource("kubectl", &web, "scale", json!({"spec": {"replicas": 5}}));
    edit(
        sandbox,
        "settings",
        json!({"edited": "9", "removed": null, "added": "9", "dropped": "9"}),
    );
    sandbox.api.patch(
        EDIT,
        &login,
        json!({"stringData": {"password": "second-secret", "token": "third-secret"}}),
    );
    sandbox.api.patch(
        EDIT,
        &front,
        json!({"spec": {"type": "NodePort", "ports": [{"name": "tls", "port": 443}]}}),
    );
    sandbox.api.patch(
        EDIT,
        &main,
        json!({"spec": {"size": 9, "colour": "red", "parts": [{"name": "knob"}]}}),
    );
    sandbox.api.delete(&sandbox.config_map("gone"));

    let plan = sandbox
        .refuses(
            2,
            &[
                "revert",
                "shop",
                "--dry-run",
                "-o",
                "json",
                "--detailed-exitcode",
            ],
        )
        .report();
    let updated = [
        "ConfigMap/settings",
        "Deployment/web",
        "Secret/login",
        "Service/front",
        "Widget/main",
    ];
    let expected = ["create ConfigMap/gone".to_owned()]
        .into_iter()
        .chain(updated.map(|it| format!("update {it}")));
    assert_eq!(plan.actions(), expected.collect::<Vec<_>>());
    let fields = ["added", "dropped", "edited", "removed"];
    assert_eq!(
        plan.causes("ConfigMap/settings"),
        fields.map(|it| format!("reverted /data/{it}"))
    );
    assert_eq!(
        plan.change("Deployment/web", "/spec/replicas")["manager"],
        "kubectl"
    );
    assert!(
        plan.objects()
            .iter()
            .all(|object| object["verified"] == true)
    );

    sandbox
        .drift(&["revert", "shop", "--yes"])
        .succeeds()
        .never_says("-secret")
        .never_says("c2Vjb25k");
    assert_eq!(substance(), original);
    assert_eq!((sandbox.uid(&web), sandbox.records("shop").len()), (uid, 1));
    sandbox
        .drift(&["diff", "shop", "--detailed-exitcode"])
        .succeeds();
    sandbox.refuses(0, &["revert", "shop"]);

    assert_eq!(
        sandbox
            .exact(Verb::Upgrade, &["shop", &chart(2, "")])
            .blocker_reasons(),
        [""; 0]
    );
    assert_eq!(
        data(sandbox, "settings"),
        json!({"edited": "2", "removed": "2"})
    );
    assert_eq!(data(sandbox, "gone"), json!({"a": "2"}));
}

fn what_is_ignored_or_autoscaled_stays(sandbox: &Sandbox) {
    let parts = [
        ("web", deployment("replicas: 1", "", "")),
        ("one", config_map("a: '1', b: '1'")),
        ("two", config_map("")),
    ];
    sandbox.install(&["shop", &sandbox.chart_of(&documents(&parts))]);
    let web = sandbox.id("apps/v1", "Deployment", "web");
    sandbox.api.patch_subresource(
        "kube-controller-manager",
        &web,
        "scale",
        json!({"spec": {"replicas": 3}}),
    );
    let pod = json!({"nodeSelector": {"zone": "a", "disk": "ssd"}, "containers": [{"name": "web", "image": "hotfix"}]});
    sandbox
        .api
        .strategic_patch(EDIT, &web, json!({"spec": {"template": {"spec": pod}}}));
    sandbox.api.patch(
        "some-operator",
        &web,
        json!({"metadata": {"annotations": {"injected": "yes"}}}),
    );
    edit(sandbox, "one", json!({"a": "2", "b": "2"}));
    sandbox.api.delete(&sandbox.config_map("two"));
    let rules = "[{paths: [/data/a, /spec/template/spec/nodeSelector/zone]}, {paths: [''], target: {name: two}}]";
    sandbox.write(".helm-drift.yaml", &format!("ignore: {rules}"));

    sandbox
        .refuses(1, &["revert", "shop", "Deployment/nope", "--yes"])
        .says("has no Deployment/nope");
    let output = sandbox
        .drift(&["revert", "shop", "deployment.apps/web", "--yes"])
        .succeeds();
    assert_eq!(
        output.text().contains("an upgrade conflicts"),
        sandbox.helm == Helm::V4_2,
        "{output}"
    );
    assert_eq!(data(sandbox, "one"), json!({"a": "2", "b": "2"}));
    let live = sandbox.api.get(&web);
    assert_eq!(
        (
            &live["spec"]["replicas"],
            &live["metadata"]["annotations"]["injected"]
        ),
        (&json!(3), &json!("yes"))
    );
    assert_eq!(
        live["spec"]["template"]["spec"]["nodeSelector"],
        json!({"zone": "a"})
    );
    assert_eq!(
        live.pointer(&format!("{CONTAINER}/image")).unwrap(),
        "shop/web:1"
    );

    sandbox
        .drift(&["revert", "shop", "--yes"])
        .succeeds()
        .says("hidden by ignore rules");
    assert_eq!(data(sandbox, "one"), json!({"a": "2", "b": "1"}));
    assert_eq!(sandbox.api.find(&sandbox.config_map("two")), None);
}

fn a_fault_at_any_write_is_finished_by_a_rerun(sandbox: &Sandbox) {
    let manifest = documents(&[
        ("one", config_map("a: 'v{{ .Values.a }}'")),
        ("two", config_map("a: 'v{{ .Values.a }}'")),
    ]);
    let (chart, relay, mut number) = (sandbox.chart_of(&manifest), Relay::start(sandbox), 0);
    sandbox.install(&["shop", &chart, "--set", "a=0"]);
    for turn in 1..=if sandbox.helm == Helm::V4_2 { 4 } else { 2 } {
        for mishap in Mishap::ALL {
            edit(sandbox, "one", json!({"a": "edited", "b": "added"}));
            sandbox.api.delete(&sandbox.config_map("two"));
            if let Some(output) = mishap.strike(
                &relay,
                Requests::writes(),
                turn,
                &["revert", "shop", "--yes"],
            ) {
                output.exits(1).says("run the same command again");
            }
            sandbox.drift(&["revert", "shop", "--yes"]).succeeds();
            let expected = json!({"a": format!("v{number}")});
            assert_eq!(
                [data(sandbox, "one"), data(sandbox, "two")],
                [expected.clone(), expected],
                "{mishap:?} {turn}"
            );
            number += 1;
            sandbox
                .helm(&["upgrade", "shop", &chart, "--set", &format!("a={number}")])
                .succeeds();
        }
    }
}

fn a_deleted_crd_comes_back_before_its_objects(sandbox: &Sandbox) {
    let gadgets = Gadgets::new(sandbox, "revert");
    let with_gadget = |size: &str| {
        sandbox.chart_of(
            &(gadgets.text(&["size"]) + &document(&gadgets.object(json!({"size": size})))),
        )
    };
    sandbox
        .drift(&[
            "install",
            "shop",
            &with_gadget("s"),
            "--crds",
            "create",
            "--yes",
        ])
        .succeeds();
    sandbox.api.delete(&gadgets.crd());
    sandbox
        .refuses(3, &["revert", "shop", "Gadget/main", "--yes"])
        .says("missing-crd");
    sandbox.drift(&["revert", "shop", "--yes"]).succeeds();
    assert_eq!(sandbox.api.get(&gadgets.id())["spec"]["size"], "s");
    sandbox
        .helm(&["upgrade", "shop", &with_gadget("m")])
        .succeeds();
}

#[test]
fn nothing_is_written_without_consent_or_past_a_blocker() {
    let sandbox = &Sandbox::new(Helm::V4_2);
    settings(sandbox);
    edit(sandbox, "one", json!({"a": "2"}));
    sandbox.refuses(4, &["revert", "shop"]).says("--yes");
    sandbox.without_writes(|| sandbox.answering(&["revert", "shop"], "[y/N]", "").exits(4));
    sandbox
        .refuses(1, &["revert", "shop", "--wait"])
        .says("--wait");

    let reader = sandbox.as_user(Rights::ReadOnly);
    reader
        .refuses(3, &["revert", "shop", "--yes"])
        .says("denied");
    let plan = reader
        .refuses(0, &["revert", "shop", "--dry-run", "-o", "json"])
        .report();
    assert_eq!(plan.object("ConfigMap/one")["verified"], false);

    sandbox.api.patch(
        EDIT,
        &sandbox.config_map("two"),
        json!({"immutable": true, "data": {"a": "2"}}),
    );
    let plan = sandbox
        .refuses(3, &["revert", "shop", "--yes", "-o", "json"])
        .report();
    assert_eq!(plan.blocker_reasons(), ["immutable ConfigMap/two"]);

    sandbox.rewrite_record("shop", 1, |record| {
        record["info"]["status"] = "pending-upgrade".into()
    });
    sandbox
        .refuses(3, &["revert", "shop", "ConfigMap/one", "--yes"])
        .says("pending-upgrade");
}

#[test]
fn an_object_that_another_release_took_is_a_risk_and_one_being_deleted_is_left() {
    let sandbox = &Sandbox::new(Helm::V3_19);
    settings(sandbox);
    let two = sandbox.config_map("two");
    sandbox.api.patch(
        EDIT,
        &two,
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    sandbox.api.request("DELETE", &sandbox.api.path(&two), None);
    let other = sandbox.chart_of(&named("one", &config_map("a: '2'")));
    sandbox.install(&["other", &other, "--take-ownership"]);

    sandbox
        .refuses(4, &["revert", "shop", "--yes"])
        .says("--allow take-ownership")
        .says("two is being deleted");
    sandbox
        .answering(&["revert", "shop"], "Type shop", "shop")
        .succeeds();
    let one = sandbox.api.get(&sandbox.config_map("one"));
    assert_eq!(
        (
            &one["data"]["a"],
            &one["metadata"]["annotations"]["meta.helm.sh/release-name"]
        ),
        (&json!("1"), &json!("shop"))
    );
    assert_eq!(
        sandbox.api.get(&two)["metadata"]["finalizers"],
        json!(["example.com/hold"])
    );
}

#[test]
fn only_what_was_shown_is_written() {
    let sandbox = &Sandbox::new(Helm::V4_2);
    settings(sandbox);
    edit(sandbox, "one", json!({"a": "first-edit"}));
    sandbox.without_writes(|| {
        let mut terminal = sandbox.at_terminal(&["revert", "shop"]);
        terminal.expect("first-edit").expect("[y/N]");
        edit(sandbox, "one", json!({"a": "second-edit"}));
        terminal
            .send("y\r")
            .expect("changed meanwhile")
            .expect("second-edit")
            .expect("[y/N]");
        terminal.send("n\r").finish().exits(4);
    });

    // An edit between the last look and the write is asked about too. What a controller adds is
    // not.
    let relay = Relay::start(sandbox);
    for (turn, manager, key) in [(1, "some-operator", "noted"), (2, EDIT, "late")] {
        let (api, id) = (sandbox.api.clone(), sandbox.config_map("one"));
        let change = move || drop(api.patch(manager, &id, json!({"data": {key: "1"}})));
        relay.inject(Requests::writes().nth(turn), Fault::call(change));
    }
    let mut terminal = relay.sandbox().at_terminal(&["revert", "shop"]);
    terminal
        .expect("[y/N]")
        .send("y\r")
        .expect("changed meanwhile")
        .expect("data.late")
        .expect("[y/N]");
    assert_eq!(
        data(sandbox, "one"),
        json!({"a": "second-edit", "noted": "1", "late": "1"})
    );
    terminal.send("y\r").finish().succeeds();
    assert_eq!(data(sandbox, "one"), json!({"a": "1", "noted": "1"}));
}
