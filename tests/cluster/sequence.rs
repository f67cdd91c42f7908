//! Verdicts that depend on more than one request: the release's record, its namespace, and a run's
//! earlier steps.

use serde_json::{Value, json};

use crate::guard::kit::{hook, on_both};
use crate::plan::fixtures::*;
use crate::support::{Helm, Rights, Sandbox, Verb, Webhook, wait_until};

on_both!(
    the_record_has_to_be_admitted_too,
    the_namespace_of_the_flag_is_a_step,
    a_step_meets_the_objects_of_the_earlier_ones,
    a_quota_is_filled_and_freed_in_order,
    node_ports_are_taken_and_freed_in_order,
    upgrade_install_takes_the_last_record_by_name,
);

fn install(sandbox: &Sandbox, parts: &[(&str, String)]) {
    sandbox.install(&["shop", &sandbox.chart_of(&documents(parts))]);
}

/// The blockers of an upgrade that is then held against Helm.
#[track_caller]
fn upgrade(sandbox: &Sandbox, parts: &[(&str, String)]) -> Vec<String> {
    sandbox
        .exact(
            Verb::Upgrade,
            &["shop", &sandbox.chart_of(&documents(parts))],
        )
        .blocker_reasons()
}

fn planned(sandbox: &Sandbox, parts: &[(&str, String)]) -> Vec<String> {
    sandbox
        .predict(
            Verb::Upgrade,
            &["shop", &sandbox.chart_of(&documents(parts))],
        )
        .plan
        .blocker_reasons()
}

/// Sets the namespace's quota, and waits until it is in force with `used` in use.
fn limit(sandbox: &Sandbox, resource: &str, used: u8, hard: u8) {
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "room"}, "spec": {"hard": {resource: hard.to_string()}}});
    sandbox.api.apply("test-setup", quota);
    let status =
        json!({"hard": {resource: hard.to_string()}, "used": {resource: used.to_string()}});
    wait_until("the quota", || {
        sandbox.api.get(&sandbox.id("v1", "ResourceQuota", "room"))["status"] == status
    });
}

fn the_record_has_to_be_admitted_too(sandbox: &Sandbox) {
    install(sandbox, &[]);
    limit(sandbox, "secrets", 1, 1);
    assert_eq!(planned(&sandbox.read_only(), &[]), ["denied Release/shop"]);
    assert_eq!(upgrade(sandbox, &[]), ["denied Release/shop"]);
    limit(sandbox, "secrets", 1, 2);
    assert_eq!(
        upgrade(sandbox, &[("login", secret(""))]),
        ["denied Secret/login"]
    );
    limit(sandbox, "secrets", 2, 20);

    let chart = sandbox.chart_of("");
    let refusing = |operation: &'static str| {
        Webhook::validating(sandbox, &["secrets"], move |review| {
            if review.operation == operation && review.name.starts_with("sh.helm") {
                Err("no records".into())
            } else {
                Ok(())
            }
        })
    };
    let cases: [(_, _, &[&str]); 5] = [
        ("CREATE", Verb::Rollback, &["shop", "1"]),
        ("CREATE", Verb::Install, &["other", &chart]),
        (
            "DELETE",
            Verb::Upgrade,
            &["shop", &chart, "--history-max", "2"],
        ),
        ("UPDATE", Verb::Upgrade, &["shop", &chart]),
        ("DELETE", Verb::Uninstall, &["shop"]),
    ];
    for (operation, verb, arguments) in cases {
        let _policy = refusing(operation);
        assert!(
            sandbox.exact(verb, arguments).blockers()[0]["message"]
                .to_string()
                .contains("no records")
        );
    }
}

fn the_namespace_of_the_flag_is_a_step(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(&named("settings", &config_map("")));
    let (arguments, own) = (
        ["shop", &chart, "--install", "--create-namespace"],
        format!("Namespace/{}", sandbox.namespace),
    );
    let admin = sandbox.as_user(Rights::InNamespace(
        json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["*"]}]),
    ));
    let refused = admin.exact(Verb::Upgrade, &arguments);
    assert_eq!(refused.blocker_reasons(), [format!("denied {own}")]);
    assert!(
        refused.blockers()[0]["remedy"]
            .to_string()
            .contains("Drop --create-namespace")
    );
    assert_eq!(
        sandbox
            .read_only()
            .predict(Verb::Upgrade, &arguments)
            .plan
            .blocker_reasons(),
        [""; 0]
    );
    admin
        .drift(&["install", "first", &sandbox.chart_of(""), "--yes"])
        .succeeds();

    sandbox
        .kubectl(&["label", "namespace", &sandbox.namespace, "name=another"])
        .succeeds();
    let conflicts = Vec::from_iter((sandbox.helm == Helm::V4_2).then(|| format!("conflict {own}")));
    assert_eq!(
        sandbox.exact(Verb::Upgrade, &arguments).blocker_reasons(),
        conflicts
    );

    let fresh = format!("{}-new", sandbox.namespace);
    let plan = sandbox
        .drift(&[&["diff"], &arguments[..], &["-n", &fresh, "-o", "json"]].concat())
        .succeeds()
        .report();
    assert_eq!(plan.action(&format!("Namespace/{fresh}")), "create");
    sandbox
        .drift(&[
            "install",
            "empty",
            &sandbox.chart_of(""),
            "-n",
            &fresh,
            "--yes",
        ])
        .exits(3)
        .says("Add --create-namespace.");
    let own_namespace = sandbox.chart_of(&named(&fresh, &object("v1", "Namespace", "")));
    let words = [
        "install",
        "shop",
        &own_namespace,
        "-n",
        &fresh,
        "--create-namespace",
    ];
    let is_refused = sandbox.drift(&[&words[..], &["--dry-run"]].concat()).code == Some(3);
    assert_eq!(
        [is_refused, sandbox.helm(&words).code == Some(1)],
        [sandbox.helm == Helm::V3_19; 2]
    );
}

fn a_step_meets_the_objects_of_the_earlier_ones(sandbox: &Sandbox) {
    let on_helm_3 =
        |blocker: &str| Vec::from_iter((sandbox.helm == Helm::V3_19).then(|| blocker.to_owned()));
    install(
        sandbox,
        &[
            ("moved", config_map("")),
            ("account", object("v1", "ServiceAccount", "")),
        ],
    );
    let pod = object(
        "v1",
        "Pod",
        "spec: {serviceAccountName: account, restartPolicy: Never, containers: [{name: c, image: c}]}",
    );
    // It is deleted with the old manifest before it is created as a hook.
    let moved = [
        (
            "moved",
            hook("post-upgrade", "hook-failed", &config_map("")),
        ),
        ("account", object("v1", "ServiceAccount", "")),
    ];
    assert_eq!(planned(sandbox, &moved), [""; 0]);
    sandbox
        .helm(&["upgrade", "shop", &sandbox.chart_of(&documents(&moved))])
        .succeeds();
    assert_eq!(
        upgrade(sandbox, &[("last", hook("post-upgrade", "", &pod))]),
        ["denied Pod/last"]
    );

    let twice = |name, policy| {
        upgrade(
            sandbox,
            &[(
                name,
                hook("pre-upgrade,post-upgrade", policy, &config_map("")),
            )],
        )
    };
    assert_eq!(twice("cleared", "hook-succeeded"), [""; 0]);
    assert_eq!(
        twice("twice", "hook-failed"),
        on_helm_3("conflict ConfigMap/twice")
    );
    let both = [
        ("both", hook("pre-upgrade", "", &config_map(""))),
        ("both", config_map("")),
    ];
    assert_eq!(
        planned(sandbox, &both),
        on_helm_3("conflict ConfigMap/both")
    );
    let code = sandbox
        .helm(&["upgrade", "shop", &sandbox.chart_of(&documents(&both))])
        .code;
    assert_eq!(code == Some(1), sandbox.helm == Helm::V3_19);
}

#[test]
fn a_member_that_becomes_a_hook_on_two_events_ends_as_a_new_object() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let settings = config_map("a: '1'");
    install(&sandbox, &[("moved", settings.clone())]);
    let id = sandbox.config_map("moved");
    sandbox
        .api
        .patch("kubectl-edit", &id, json!({"data": {"by-hand": "1"}}));

    let moved = hook("pre-upgrade,post-upgrade", "hook-failed", &settings);
    let arguments = ["shop", &sandbox.chart_of(&documents(&[("moved", moved)]))];
    let prediction = sandbox.predict(Verb::Upgrade, &arguments);
    let helm = sandbox.helm(&[&["upgrade"], &arguments[..]].concat());
    assert_eq!(prediction.mismatches(&helm), [""; 0]);
    assert_eq!(prediction.hook_object_mismatches(), [""; 0]);
    assert_eq!(sandbox.api.find(&id).unwrap()["data"], json!({"a": "1"}));
}

fn port(number: &str) -> String {
    service(&format!(
        "type: NodePort, ports: [{{port: 80{}}}]",
        if number.is_empty() {
            String::new()
        } else {
            format!(", nodePort: {number}")
        }
    ))
}

fn a_quota_is_filled_and_freed_in_order(sandbox: &Sandbox) {
    let plain = service("ports: [{port: 80}]");
    let probe = ("probe", hook("pre-install,pre-upgrade", "", &plain));
    install(sandbox, &[probe.clone(), ("a", port(""))]);
    limit(sandbox, "services", 2, 2);
    // Helm races the quota's controller here, so only the plan is certain.
    assert_eq!(planned(sandbox, &[probe, ("a", port(""))]), [""; 0]);
    limit(sandbox, "services.nodeports", 1, 1);
    assert_eq!(
        planned(sandbox, &[("a", plain.clone()), ("b", port(""))]),
        [""; 0]
    );
    assert_eq!(
        upgrade(sandbox, &[("b", port("")), ("a", plain.clone())]),
        ["denied Service/b"]
    );

    limit(sandbox, "services", 2, 3);
    let two_more = [("a", port("")), ("b", plain.clone()), ("c", plain.clone())];
    assert_eq!(
        planned(&sandbox.read_only(), &two_more),
        ["denied Service/c"]
    );
    assert_eq!(upgrade(sandbox, &two_more), ["denied Service/c"]);
    limit(sandbox, "services", 3, 4);
    let together = sandbox.chart_of(&documents(&[("one", plain.clone()), ("two", plain)]));
    assert_eq!(
        sandbox
            .exact(Verb::Install, &["other", &together])
            .blocker_reasons(),
        ["denied Service/two"]
    );
}

fn node_ports_are_taken_and_freed_in_order(sandbox: &Sandbox) {
    install(sandbox, &[("a", port("")), ("b", port(""))]);
    let held = |name| {
        sandbox.api.get(&sandbox.id("v1", "Service", name))["spec"]["ports"][0]["nodePort"]
            .to_string()
    };
    let (one, other) = (held("a"), held("b"));
    assert_eq!(
        upgrade(sandbox, &[("a", port(&other)), ("b", port(&one))]),
        ["invalid Service/a", "invalid Service/b"]
    );
    let plain = service("type: ClusterIP, ports: [{port: 80}]");
    assert_eq!(
        upgrade(sandbox, &[("a", plain.clone()), ("b", port(&one))]),
        [""; 0]
    );
    let twins = [
        ("a", plain),
        ("b", port(&one)),
        ("c", port(&other)),
        ("d", port(&other)),
    ];
    assert_eq!(upgrade(sandbox, &twins), ["invalid Service/d"]);
}

fn upgrade_install_takes_the_last_record_by_name(sandbox: &Sandbox) {
    let chart = sandbox.chart_of(&named("settings", &config_map("")));
    for _ in 1..=10 {
        sandbox
            .helm(&["upgrade", "--install", "shop", &chart])
            .succeeds();
    }
    sandbox
        .helm(&["uninstall", "shop", "--keep-history"])
        .succeeds();
    let refused = sandbox.exact(Verb::Upgrade, &["shop", &chart, "--install"]);
    assert!(
        refused.blockers()[0]["remedy"]
            .to_string()
            .contains("helm drift install --replace")
    );
    sandbox
        .drift(&["install", "--replace", "shop", &chart, "--yes"])
        .succeeds();
}

#[test]
fn generated_names_fail_where_each_helm_fails_on_them() {
    let shared = Sandbox::new(Helm::V3_19);
    let unnamed = |manifest: String| manifest.replace("name: NAME", "generateName: x-");
    let manifests = [
        unnamed(config_map("")),
        with_metadata("generateName: x-", &config_map("")).replace("NAME", "'{{ .Release.Name }}'"),
        unnamed(hook("pre-install", "", &config_map(""))),
        unnamed(hook("pre-install", "hook-failed", &config_map(""))),
    ];
    let setups: [(_, &[&str], _); 4] = [
        (Helm::V3_19, &[], [true, false, true, false]),
        (
            Helm::V4_1_1,
            &["--server-side=false"],
            [true, false, true, false],
        ),
        (
            Helm::V4_1,
            &["--server-side=false"],
            [false, true, true, false],
        ),
        (Helm::V4_2, &[], [true; 4]),
    ];
    for (number, (helm, flags, expected)) in setups.into_iter().enumerate() {
        let sandbox = shared.with_helm(helm);
        for (index, (manifest, is_refused)) in manifests.iter().zip(expected).enumerate() {
            let (name, chart) = (format!("shop-{number}-{index}"), sandbox.chart_of(manifest));
            let words = [&["install", &name, &chart], flags].concat();
            sandbox
                .drift(&[&words[..], &["--dry-run"]].concat())
                .exits(3 * i32::from(is_refused));
            sandbox.helm(&words).exits(is_refused.into());
        }
    }
}

#[test]
fn a_denied_deletion_fails_every_helm_4() {
    for helm in [Helm::V3_19, Helm::V4_0, Helm::V4_1] {
        let sandbox = Sandbox::new(helm);
        install(&sandbox, &[("settings", config_map(""))]);
        let _policy = Webhook::validating(&sandbox, &["configmaps"], |it| {
            if it.operation == "DELETE" {
                Err("no".into())
            } else {
                Ok(())
            }
        });
        assert_eq!(
            upgrade(&sandbox, &[]).len(),
            usize::from(helm != Helm::V3_19)
        );
    }
}

#[test]
fn the_first_helm_4_drops_force_conflicts_from_an_upgrade_that_installs() {
    for helm in [Helm::V4_0, Helm::V4_1] {
        let sandbox = Sandbox::new(helm);
        sandbox.api.create(
            "kubectl-create",
            yaml(&named("settings", &config_map("a: '1'"))),
        );
        let chart = sandbox.chart_of(&named("settings", &config_map("a: '2'")));
        let plan = sandbox.exact(
            Verb::Upgrade,
            &[
                "shop",
                &chart,
                "--install",
                "--take-ownership",
                "--force-conflicts",
            ],
        );
        assert_eq!(plan.blockers().len(), usize::from(helm == Helm::V4_0));
    }
}

#[test]
fn deletions_that_land_in_a_new_list_come_back_in_helms_order() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let web = |ports: &str| {
        container("").replace(
            "containers: [",
            &format!("containers: [{{name: side, image: side, ports: [{ports}]}}, "),
        )
    };
    install(
        &sandbox,
        &[(
            "web",
            web("{containerPort: 81}, {containerPort: 9}, {containerPort: 80}"),
        )],
    );
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.id("apps/v1", "Deployment", "web"),
        json!([{"op": "remove", "path": CONTAINER}]),
    );
    let plan = sandbox.exact(
        Verb::Upgrade,
        &["shop", &sandbox.chart_of(&named("web", &web("")))],
    );
    let ports = plan.object("Deployment/web")["after"]
        .pointer(&format!("{CONTAINER}/ports"))
        .and_then(Value::as_array)
        .unwrap();
    assert_eq!(
        ports
            .iter()
            .map(|port| &port["containerPort"])
            .collect::<Vec<_>>(),
        [80, 81, 9]
    );
}
