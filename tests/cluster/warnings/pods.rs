//! Pods that are refused, or cannot start.

use serde_json::json;

use super::running;
use crate::plan::fixtures::*;
use crate::support::{Helm, Rights, Sandbox, wait_until};

const NEW_IMAGE: &str = "image: 'shop/web:2'";

fn create(sandbox: &Sandbox, name: &str, manifest: &str) {
    sandbox
        .api
        .create("test-setup", yaml(&named(name, manifest)));
}

fn await_refusal(sandbox: &Sandbox, name: &str) {
    wait_until(&format!("the pods of {name} to be refused"), || {
        sandbox.deployment(name)["status"]["conditions"]
            .to_string()
            .contains("FailedCreate")
    });
}

#[test]
fn admission_is_asked_about_each_new_pod() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let labels =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
    sandbox.api.patch(
        "test-setup",
        &sandbox.id("v1", "Namespace", &sandbox.namespace),
        labels,
    );
    create(
        &sandbox,
        "limits",
        &object(
            "v1",
            "LimitRange",
            "spec: {limits: [{type: Container, max: {cpu: 1}}]}",
        ),
    );
    let names = ["privileged", "large", "accountless", "classless"];
    sandbox.install_ready(&sandbox.chart_with(&names.map(|name| (name, running("", "", "")))));
    let chart = |privileged: bool, cpu: u8, account: &str, class: &str| {
        let security = format!("securityContext: {{privileged: {privileged}}}");
        sandbox.chart_with(&[
            ("own", object("v1", "ServiceAccount", "")),
            (
                &sandbox.namespace,
                object("scheduling.k8s.io/v1", "PriorityClass", "value: 1"),
            ),
            (
                "privileged",
                running("", "serviceAccountName: own", &security),
            ),
            (
                "large",
                running("", "", &format!("resources: {{limits: {{cpu: {cpu}}}}}")),
            ),
            (
                "accountless",
                running("", &format!("serviceAccountName: {account}"), ""),
            ),
            (
                "classless",
                running("", &format!("priorityClassName: {class}"), ""),
            ),
        ])
    };
    let (harmless, harmful) = (
        chart(false, 1, "own", &sandbox.namespace),
        chart(true, 2, "nobody", "unknown"),
    );
    sandbox.plan_of(&harmless, &[]).is_quiet();

    let plan = sandbox.without_writes(|| sandbox.plan_of(&harmful, &[]));
    assert_eq!(
        plan.warning_reasons(),
        [
            "missing-reference Deployment/accountless",
            "pods-refused Deployment/accountless",
            "pods-refused Deployment/classless",
            "pods-refused Deployment/large",
            "pods-refused Deployment/privileged",
        ]
    );
    plan.warns("Deployment/privileged", "violates PodSecurity");
    sandbox
        .drift(&["diff", "shop", &harmful])
        .succeeds()
        .never_says("time out");
    sandbox
        .drift(&["diff", "shop", &harmful, "--wait"])
        .succeeds()
        .says("Helm is likely to time out");
    let unverified = sandbox.read_only().plan_of(&harmful, &[]);
    assert_eq!(
        unverified.warning_reasons(),
        ["missing-reference Deployment/accountless"]
    );
    assert_eq!(
        unverified.json["unchecked"],
        "pods-refused could not be fully checked, since this account could not create pods in a dry run"
    );

    sandbox.helm(&["upgrade", "shop", &harmful]).succeeds();
    names.iter().for_each(|name| await_refusal(&sandbox, name));
    sandbox.helm(&["upgrade", "shop", &harmless]).succeeds();
    names.iter().for_each(|name| sandbox.await_rollout(name));
    let rollback = sandbox
        .drift(&["rollback", "shop", "2", "--dry-run", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(rollback.warning_reasons(), plan.warning_reasons());
}

#[test]
fn a_quota_counts_only_the_surge_that_a_rollout_cannot_do_without() {
    let sandbox = Sandbox::new(Helm::V3_19);
    create(
        &sandbox,
        "compute",
        &object("v1", "ResourceQuota", "spec: {hard: {requests.cpu: 1}}"),
    );
    let await_use = |cpu: &str| {
        let quota = sandbox.id("v1", "ResourceQuota", "compute");
        wait_until("the quota to be counted", || {
            sandbox.api.get(&quota)["status"]["used"]["requests.cpu"] == cpu
        });
    };
    let chart = |spec: &str, version: u8| {
        let container =
            format!("image: 'shop/web:{version}', resources: {{limits: {{cpu: 500m}}}}");
        sandbox.chart_with(&[("web", running(spec, "", &container))])
    };
    await_use("0");
    sandbox.install_ready(&chart("replicas: 2", 1));
    await_use("1");

    let frees_first = "strategy: {rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}";
    sandbox
        .plan_of(&chart(&format!("replicas: 2, {frees_first}"), 2), &[])
        .is_quiet();
    sandbox
        .plan_of(
            &chart(
                "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 1}}",
                2,
            ),
            &[],
        )
        .is_quiet();
    let larger = sandbox.plan_of(&chart(&format!("replicas: 3, {frees_first}"), 2), &[]);
    larger.warns(
        "Deployment/web",
        "refused: the namespace needs 1.5 of requests.cpu, and the quota compute allows 1",
    );
    let surging = chart("replicas: 2", 2);
    sandbox
        .plan_of(&surging, &[])
        .warns("Deployment/web", "with the rollout's surge");
    sandbox
        .read_only()
        .plan_of(&surging, &[])
        .warns("Deployment/web", "with the rollout's surge");

    sandbox.helm(&["upgrade", "shop", &surging]).succeeds();
    await_refusal(&sandbox, "web");
    sandbox
        .helm(&[
            "upgrade",
            "shop",
            &chart(&format!("replicas: 2, {frees_first}"), 3),
        ])
        .succeeds();
    sandbox.await_rollout("web");
}

#[test]
fn what_an_object_needs_has_to_be_there_afterwards() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let reading = |name: &str, key: &str, optional: bool| {
        let source =
            format!("{{configMapKeyRef: {{name: {name}, key: {key}, optional: {optional}}}}}");
        running("", "", &format!("env: [{{name: A, valueFrom: {source}}}]"))
    };
    let mounting = |name: &str| {
        running(
            "",
            &format!("volumes: [{{name: v, secret: {{secretName: {name}}}}}]"),
            "volumeMounts: [{name: v, mountPath: /v}]",
        )
    };
    let ingress = |service: &str| {
        object(
            "networking.k8s.io/v1",
            "Ingress",
            &format!(
                "spec: {{defaultBackend: {{service: {{name: {service}, port: {{number: 80}}}}}}}}"
            ),
        )
    };
    let autoscaler = |name: &str| {
        object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            &format!(
                "spec: {{maxReplicas: 2, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {name}}}}}"
            ),
        )
    };
    let binding = |role: &str| {
        object(
            "rbac.authorization.k8s.io/v1",
            "RoleBinding",
            &format!(
                "roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {role}}}"
            ),
        )
    };
    let hook = |uses: &str| {
        as_hook(
            "pre-upgrade",
            "",
            &running_job("shop/migrate").replace("name: main", &format!("name: main, {uses}")),
        )
    };
    let shared = ("shared", config_map("a: '1'"));
    create(&sandbox, "external", &secret(""));
    sandbox.install_ready(&sandbox.chart_with(&[
        shared.clone(),
        ("settings", config_map("a: '1'")),
        ("keyed", reading("settings", "a", false)),
    ]));
    create(&sandbox, "neighbour", &reading("shared", "a", false));
    sandbox.await_rollout("neighbour");

    let harmless = sandbox.chart_with(&[
        shared,
        ("settings", config_map("b: '1'")),
        ("keyed", reading("settings", "b", false)),
        ("optional", reading("nothing", "a", true)),
        ("mounted", mounting("external")),
        ("awaiting", mounting("made-by-hook")),
        ("maker", hook("args: [--secret-name=made-by-hook]")),
        ("web", service("ports: [{port: 80}]")),
        ("front", ingress("web")),
        ("scaler", autoscaler("keyed")),
        ("viewer", binding("view")),
    ]);
    sandbox.plan_of(&harmless, &[]).is_quiet();

    let parts = [
        ("settings", config_map("b: '1'")),
        (
            "keyed",
            reading("settings", "a", false).replace("image: 'shop/web:1'", NEW_IMAGE),
        ),
        ("mounted", mounting("misspelt")),
        ("front", ingress("web")),
        ("scaler", autoscaler("gone")),
        ("viewer", binding("no-such-role")),
    ];
    let harmful = sandbox.chart_with(&parts);
    let plan = sandbox.plan_of(&harmful, &[]);
    let subjects = [
        "Deployment/keyed",
        "Deployment/mounted",
        "Deployment/neighbour",
        "HorizontalPodAutoscaler/scaler",
        "Ingress/front",
        "RoleBinding/viewer",
    ];
    assert_eq!(
        plan.warning_reasons(),
        subjects.map(|it| format!("missing-reference {it}"))
    );
    plan.warns(
        "Deployment/keyed",
        "the key a of ConfigMap/settings, which this run removes",
    );

    let too_early = [
        ("fresh", config_map("")),
        ("migrate", hook("envFrom: [{configMapRef: {name: fresh}}]")),
    ];
    sandbox
        .drift(&["diff", "shop", &sandbox.chart_with(&too_early)])
        .succeeds()
        .says("ConfigMap/fresh, which will not be there when this hook runs")
        .says("likely to time out, waiting for the pods of Job/migrate");
    let uninstall = sandbox
        .drift(&["uninstall", "shop", "--dry-run", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(
        uninstall.warning_reasons(),
        ["missing-reference Deployment/neighbour"]
    );
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}, {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]}]);
    sandbox
        .as_user(Rights::InNamespace(rules))
        .drift(&["uninstall", "shop", "--dry-run"])
        .succeeds()
        .says("missing-reference and no-endpoints could not be fully checked, since this account");

    sandbox.helm(&["upgrade", "shop", &harmful]).succeeds();
    sandbox
        .kubectl(&["rollout", "restart", "deployment/neighbour"])
        .succeeds();
    // Once a later pod has started, the others have had their turn.
    let waiting = |name: &str| {
        sandbox
            .pods_of(name)
            .iter()
            .any(|pod| pod["status"]["phase"] == "Pending")
    };
    wait_until("the new pods", || {
        ["keyed", "mounted", "neighbour"].into_iter().all(waiting)
    });
    create(&sandbox, "later", &running("", "", ""));
    sandbox.await_rollout("later");
    assert!(["keyed", "mounted", "neighbour"].into_iter().all(waiting));
}
