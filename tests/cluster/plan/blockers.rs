//! Reasons for failure that lie outside one object's patch, and dry runs that cannot be made.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Helm, Rights, Sandbox, Verb, wait_until};

const HELMS: [Helm; 2] = [Helm::V3_19, Helm::V4_2];
const NOTHING: [&str; 0] = [];

fn budget(version: &str) -> String {
    object(
        &format!("policy/{version}"),
        "PodDisruptionBudget",
        "spec: {minAvailable: 1, selector: {matchLabels: {a: b}}}",
    )
}

fn gear(group: &str) -> String {
    object(&format!("{group}/v1"), "Gear", "spec: {teeth: 12}")
}

#[test]
fn every_blocker_is_listed_at_once_with_a_remedy() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let old = [
            ("db", stateful_set("8Gi", "")),
            ("settings", config_map("a: '1'")),
        ];
        sandbox.install(&["shop", &sandbox.chart_of(&documents(&old))]);
        let account = object("v1", "ServiceAccount", "");
        sandbox
            .api
            .create("kubectl-create", yaml(&named("stray", &account)));
        let new = sandbox.chart_of(&documents(&[
            ("db", stateful_set("20Gi", "")),
            ("settings", config_map("a: '2'")),
            ("stray", account),
            ("gear", gear("absent.example.com")),
            ("budget", budget("v1beta1")),
            ("port", service("ports: [{port: 99999}]")),
        ]));
        sandbox
            .drift(&["diff", "shop", &new])
            .exits(3)
            .says("8Gi")
            .says("20Gi")
            .says("--take-ownership");
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &new]);
        let expected = [
            "immutable StatefulSet/db",
            "invalid Service/port",
            "missing-crd Gear/gear",
            "not-owned ServiceAccount/stray",
            "removed-api PodDisruptionBudget/budget",
        ];
        assert_eq!(plan.blocker_reasons(), expected);
        for blocker in plan.blockers() {
            assert!(
                ["message", "remedy"]
                    .iter()
                    .all(|key| blocker[key].as_str().is_some_and(|it| !it.is_empty())),
                "{blocker}"
            );
        }
        assert_eq!(plan.causes("ConfigMap/settings"), ["chart /data/a"]);
        assert_eq!(plan.object("Gear/gear")["verified"], false);
    }
}

#[test]
fn a_removed_api_in_the_stored_manifest_points_to_the_repair() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let chart = sandbox.chart_of(&named("budget", &budget("v1")));
        sandbox.install(&["shop", &chart]);
        sandbox.rewrite_record("shop", 1, |record| {
            record["manifest"] = record["manifest"]
                .as_str()
                .unwrap()
                .replace("policy/v1", "policy/v1beta1")
                .into();
        });
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart]);
        assert_eq!(
            plan.blocker_reasons(),
            ["removed-api PodDisruptionBudget/budget"]
        );
        let remedy = plan.blockers()[0]["remedy"].as_str().unwrap();
        assert!(
            remedy.contains("release-fix") || remedy.contains("--fix-apis"),
            "{remedy}"
        );
    }
}

#[test]
fn a_new_crd_with_its_object_fails_an_upgrade_but_not_an_install() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let group = format!("{}.example.com", sandbox.namespace);
        let (crd, object) = (
            definition(&group, "Gear").to_string(),
            named("gear", &gear(&group)),
        );
        sandbox
            .helm(&["install", "shop", &sandbox.chart(&[])])
            .succeeds();
        for folder in ["templates", "crds"] {
            let chart = sandbox.chart(&[
                (&format!("{folder}/crd.yaml"), &crd),
                ("templates/gear.yaml", &object),
            ]);
            assert_eq!(
                sandbox
                    .exact(Verb::Upgrade, &["shop", &chart])
                    .blocker_reasons(),
                ["missing-crd Gear/gear"]
            );
        }
        let chart = sandbox.chart(&[("crds/crd.yaml", &crd), ("templates/gear.yaml", &object)]);
        let plan = sandbox
            .predict(Verb::Upgrade, &["fresh", &chart, "--install"])
            .plan;
        assert_eq!(plan.blocker_reasons(), NOTHING);
        assert_eq!(
            plan.actions(),
            [
                format!("create CustomResourceDefinition/gears.{group}"),
                "create Gear/gear".into()
            ]
        );
        assert_eq!(plan.object("Gear/gear")["verified"], false);
    }
}

#[test]
fn objects_that_need_another_new_object_are_unverified_not_refused() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        sandbox
            .helm(&["install", "shop", &sandbox.chart(&[])])
            .succeeds();
        let space = format!("{}-more", sandbox.namespace);
        let chart = sandbox.chart_of(&documents(&[
            (&space, object("v1", "Namespace", "")),
            (
                "elsewhere",
                with_metadata(&format!("namespace: {space}"), &config_map("a: '1'")),
            ),
            ("runner", object("v1", "ServiceAccount", "")),
            (
                "once",
                object(
                    "v1",
                    "Pod",
                    "spec: {serviceAccountName: runner, containers: [{name: a, image: 'a:1'}]}",
                ),
            ),
        ]));
        let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart]);
        assert_eq!(plan.blocker_reasons(), NOTHING);
        for object in ["ConfigMap/elsewhere", "Pod/once"] {
            assert_eq!(
                (plan.action(object), &plan.object(object)["verified"]),
                ("create", &json!(false))
            );
        }
    }
}

#[test]
fn a_namespace_that_nobody_will_create_is_a_blocker() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = sandbox.chart_of(&named("settings", &config_map("a: '1'")));
    let space = format!("{}-new", sandbox.namespace);
    let arguments = ["shop", &chart, "--install", "-n", &space];
    assert_ne!(
        sandbox.exact(Verb::Upgrade, &arguments).blocker_reasons(),
        NOTHING
    );
    let plan = sandbox.exact(
        Verb::Upgrade,
        &[&arguments[..], &["--create-namespace"]].concat(),
    );
    assert_eq!(
        (plan.action("ConfigMap/settings"), plan.blockers().len()),
        ("create", 0)
    );
}

#[test]
fn an_address_that_another_service_has_is_a_blocker() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let holder = sandbox.api.create(
        "kubectl-create",
        yaml(&named(
            "holder",
            &service("type: NodePort, ports: [{port: 80}]"),
        )),
    );
    sandbox
        .helm(&["install", "shop", &sandbox.chart(&[])])
        .succeeds();
    let clash = service(&format!(
        "type: NodePort, ports: [{{port: 80, nodePort: {}}}]",
        holder["spec"]["ports"][0]["nodePort"]
    ));
    let plan = sandbox.exact(
        Verb::Upgrade,
        &["shop", &sandbox.chart_of(&named("clash", &clash))],
    );
    assert_eq!(plan.blocker_reasons(), ["invalid Service/clash"]);
}

/// Has the server refuse, in this namespace, any ConfigMap with the key `banned`.
pub fn ban_config_map_key(sandbox: &Sandbox, message_expression: &str) {
    let name = &sandbox.namespace;
    let admission = |kind: &str, spec: Value| {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        sandbox.api.create("test-setup", object);
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]});
    let scope = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    let check = json!({"expression": "!has(object.data) || !('banned' in object.data)", "messageExpression": message_expression});
    admission(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": scope, "validations": [check]}),
    );
    admission(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": name, "validationActions": ["Deny"]}),
    );
    let (path, probe) = (
        format!("/api/v1/namespaces/{name}/configmaps?dryRun=All"),
        yaml(&named("probe", &config_map("banned: x"))),
    );
    wait_until("the policy to take effect", || {
        sandbox
            .api
            .request("POST", &path, Some(("application/json", &probe)))
            .0
            >= 400
    });
}

#[test]
fn an_admission_policy_denial_is_a_blocker_with_its_message() {
    let sandbox = Sandbox::new(Helm::V3_19);
    ban_config_map_key(&sandbox, "'ask the platform team'");
    for (helm, name) in [(Helm::V3_19, "three"), (Helm::V4_2, "four")] {
        let sandbox = sandbox.with_helm(helm);
        let chart = |data: &str| sandbox.chart_of(&named(name, &config_map(data)));
        sandbox.install(&[name, &chart("a: '1'")]);
        let plan = sandbox.exact(Verb::Upgrade, &[name, &chart("banned: x")]);
        assert_eq!(plan.blocker_reasons(), [format!("denied ConfigMap/{name}")]);
        assert!(
            plan.blockers()[0]["message"]
                .as_str()
                .unwrap()
                .contains("ask the platform team")
        );
    }
}

#[test]
fn a_read_only_account_gets_a_local_plan_that_says_so() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let old = [
            ("web", container("")),
            ("same", config_map("a: '1'")),
            ("old", config_map("")),
        ];
        sandbox.install(&["shop", &sandbox.chart_of(&documents(&old))]);
        let web = sandbox.id("apps/v1", "Deployment", "web");
        sandbox.api.patch(
            "kubectl-annotate",
            &web,
            json!({"metadata": {"annotations": {"oncall": "payments"}}}),
        );
        let new = [
            ("web", container("image: 'shop/web:2'")),
            ("same", config_map("a: '1'")),
            ("new", config_map("")),
        ];
        let chart = sandbox.chart_of(&documents(&new));

        let rules =
            json!([{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["get", "list"]}]);
        let reader = sandbox.as_user(Rights::InNamespace(rules));
        reader
            .drift(&["diff", "shop", &chart])
            .succeeds()
            .says("shop/web:2")
            .says("verif");
        let prediction = reader.predict(Verb::Upgrade, &["shop", &chart]);
        assert_eq!(
            prediction.mismatches(&sandbox.helm(&["upgrade", "shop", &chart])),
            NOTHING
        );
        let plan = prediction.plan;
        assert_eq!(
            plan.actions(),
            [
                "create ConfigMap/new",
                "delete ConfigMap/old",
                "update Deployment/web"
            ]
        );
        assert_eq!(
            plan.causes("Deployment/web"),
            [
                format!("chart {CONTAINER}/image"),
                "kept /metadata/annotations/oncall".into()
            ]
        );
        assert_eq!(plan.object("Deployment/web")["verified"], false);
    }
}

#[test]
fn a_record_that_is_too_large_to_store_is_a_blocker() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let manifest = documents(&[("settings", config_map("a: '1'"))]);
    sandbox.install(&["shop", &sandbox.chart_of(&manifest)]);
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = std::iter::repeat_with(|| random.alphanumeric())
        .take(1_200_000)
        .collect();
    let heavy = sandbox.chart(&[("templates/all.yaml", &manifest), ("noise.txt", &noise)]);
    assert_eq!(
        sandbox
            .exact(Verb::Upgrade, &["shop", &heavy])
            .blocker_reasons(),
        ["invalid Release/shop"]
    );
}
