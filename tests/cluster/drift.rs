//! `helm drift diff` without a chart: how the cluster differs from what Helm stored.

use serde_json::{Value, json};

use crate::plan::fixtures::*;
use crate::support::{Helm, Id, Kubernetes, Lab, Report, Rights, Sandbox, wait_until};

const HELMS: [Helm; 2] = [Helm::V3_19, Helm::V4_2];
const NOTHING: [&str; 0] = [];

/// The drift of `shop`, read with get and list alone.
#[track_caller]
fn drift(sandbox: &Sandbox, code: i32) -> Report {
    let (reader, mark) = (sandbox.read_only(), sandbox.mark());
    let report = reader
        .drift(&["diff", "shop", "-o", "json", "--detailed-exitcode"])
        .exits(code)
        .report();
    let requests = reader.requests_since(mark);
    let other = requests
        .iter()
        .find(|event| event["verb"] != "get" && event["verb"] != "list");
    assert!(!requests.is_empty() && other.is_none(), "{other:?}");
    report
}

fn autoscaler(target: &str) -> String {
    let spec = format!(
        "spec: {{minReplicas: 3, maxReplicas: 5, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: {target}}}}}"
    );
    object("autoscaling/v2", "HorizontalPodAutoscaler", &spec)
}

#[test]
fn what_the_server_and_controllers_do_is_not_drift() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        serve_widgets(&sandbox);
        let space = &sandbox.namespace;
        let role = |rest: &str| object("rbac.authorization.k8s.io/v1", "ClusterRole", rest);
        let (whole, part) = (format!("{space}-whole"), format!("{space}-part"));
        let zeros = "hostNetwork: false, nodeSelector: {}, tolerations: [], priorityClassName: '', affinity: null";
        let unstored = if helm == Helm::V4_2 {
            ""
        } else {
            "unheardOf: {a: 1}"
        };
        let manifest = documents(&[
            (
                "db",
                stateful_set(
                    "1024Mi",
                    "resources: {requests: {cpu: 1000m, memory: 1000M}, limits: {cpu: 1.5}}",
                ),
            ),
            (
                "zeros",
                deployment(
                    unstored,
                    zeros,
                    "env: [{name: A, value: ''}], args: [], ports: [{containerPort: 80}]",
                ),
            ),
            ("scaled", deployment("replicas: 1", "", "")),
            ("scaled", autoscaler("scaled")),
            ("restarted", container("")),
            ("injected", container("")),
            (
                "login",
                secret("data: {a: b2xk, b: dHdv}\nstringData: {a: one}"),
            ),
            (
                "web",
                service("type: NodePort, clusterIP: '', ports: [{port: 80, nodePort: null}]"),
            ),
            ("migrate", job("shop/migrate:1")),
            ("cache", claim()),
            (
                "odd",
                widget("mode: 0440, enabled: yes, ratio: 1.0, parts: [{name: a}], nothing: null"),
            ),
            (
                "blank",
                with_metadata(
                    "labels: {}, annotations: null, creationTimestamp: null",
                    &config_map("a: null"),
                ),
            ),
            (
                &whole,
                role(&format!(
                    "rules: []\naggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{part: {space}}}}}]}}"
                )),
            ),
            (
                &part,
                with_metadata(
                    &format!("labels: {{part: {space}}}"),
                    &role("rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]"),
                ),
            ),
        ]);
        sandbox.install(&["shop", &sandbox.chart_of(&manifest)]);
        assert_eq!(drift(&sandbox, 0).objects().len(), 14);

        let workload = |name| sandbox.id("apps/v1", "Deployment", name);
        let template = |template: Value| json!({"spec": {"template": template}});
        let restart = json!({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "2026-01-02T03:04:05Z"}}});
        sandbox
            .api
            .patch("kubectl-rollout", &workload("restarted"), template(restart));
        let sidecar = json!({"spec": {"containers": [{"name": "proxy", "image": "proxy:1"}]}});
        sandbox
            .api
            .strategic_patch("mesh-injector", &workload("injected"), template(sidecar));
        // The autoscaler would do this itself, but only at its next round.
        sandbox.api.patch_subresource(
            "kube-controller-manager",
            &workload("scaled"),
            "scale",
            json!({"spec": {"replicas": 3}}),
        );
        let aggregated = sandbox.id("rbac.authorization.k8s.io/v1", "ClusterRole", &whole);
        wait_until("the rules to be aggregated", || {
            sandbox.api.get(&aggregated)["rules"][0].is_object()
        });
        assert_eq!(drift(&sandbox, 0).actions(), NOTHING);

        // None of that hides a person's edit to the same objects.
        let image = format!("{CONTAINER}/image");
        sandbox.api.patch(
            "kubectl-set",
            &workload("scaled"),
            json!([{"op": "replace", "path": image, "value": "shop/web:fix"}]),
        );
        sandbox.api.patch(
            "kubectl-label",
            &aggregated,
            json!({"metadata": {"labels": {"by": "hand"}}}),
        );
        let report = drift(&sandbox, 2);
        assert_eq!(
            report.actions(),
            [
                format!("drifted ClusterRole/{whole}"),
                "drifted Deployment/scaled".into()
            ]
        );
        assert_eq!(
            report.causes("Deployment/scaled"),
            [format!("edited {image}")]
        );
        assert_eq!(
            report.causes(&format!("ClusterRole/{whole}")),
            ["added /metadata/labels/by"]
        );
    }
}

#[test]
fn edits_with_real_kubectl_are_reported_with_their_author() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        serve_widgets(&sandbox);
        let manifest = documents(&[
            (
                "web",
                deployment("replicas: 2", "", "env: [{name: A, value: '1'}]"),
            ),
            ("settings", config_map("a: '1', b: '1', size: 1000m")),
            ("gadget", widget("size: 1")),
            ("gone", config_map("")),
            ("calm", config_map("a: '1'")),
        ]);
        sandbox.install(&["shop", &sandbox.chart_of(&manifest)]);
        sandbox
            .kubectl(&["set", "env", "deployment/web", "DEBUG=1"])
            .succeeds();
        sandbox
            .kubectl(&["scale", "deployment/web", "--replicas=5"])
            .succeeds();
        sandbox
            .kubectl(&[
                "patch",
                "configmap/settings",
                "-p",
                r#"{"data": {"b": null, "size": "1"}}"#,
            ])
            .succeeds();
        sandbox.api.patch(
            "k9s",
            &sandbox.id(WIDGETS, "Widget", "gadget"),
            json!({"spec": {"size": 2, "colour": "red"}}),
        );
        sandbox.api.delete(&sandbox.id("v1", "ConfigMap", "gone"));

        let report = drift(&sandbox, 2);
        let drifted = [
            "drifted ConfigMap/settings",
            "drifted Deployment/web",
            "drifted Widget/gadget",
            "missing ConfigMap/gone",
        ];
        assert_eq!(report.actions(), drifted);
        assert_eq!(report.action("ConfigMap/calm"), "none");
        let variable = format!("{CONTAINER}/env/1");
        assert_eq!(
            report.causes("Deployment/web"),
            [format!("added {variable}"), "edited /spec/replicas".into()]
        );
        assert_eq!(
            report.causes("ConfigMap/settings"),
            ["edited /data/size", "removed /data/b"]
        );
        assert_eq!(
            report.causes("Widget/gadget"),
            ["added /spec/colour", "edited /spec/size"]
        );

        let added = report.change("Deployment/web", &variable);
        assert!(
            added["manager"] == "kubectl-set"
                && added["time"].is_string()
                && added["live"]["name"] == "DEBUG",
            "{added}"
        );
        let scaled = report.change("Deployment/web", "/spec/replicas");
        assert_eq!(
            json!([
                scaled["stored"],
                scaled["live"],
                scaled["manager"],
                scaled["time"]
            ]),
            json!([2, 5, "kubectl", null])
        );
        sandbox
            .drift(&["diff", "shop"])
            .exits(0)
            .says("env[DEBUG]")
            .says("kubectl-set")
            .says("ConfigMap/gone");
    }
}

#[test]
fn what_a_failed_upgrade_left_behind_does_not_hide_the_deployed_revision() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let settings = ("settings", config_map("a: '1'"));
    sandbox.install(&[
        "shop",
        &sandbox.chart_of(&documents(std::slice::from_ref(&settings))),
    ]);
    let failing = documents(&[settings, ("refused", service("ports: [{port: 99999}]"))]);
    sandbox
        .helm(&["upgrade", "shop", &sandbox.chart_of(&failing)])
        .exits(1);
    let report = drift(&sandbox, 0);
    assert_eq!(
        (&report.json["revision"], report.objects().len()),
        (&json!(1), 1)
    );
}

fn install_settings(sandbox: &Sandbox, release: &str) -> Id {
    sandbox.install(&[
        release,
        &sandbox.chart_of(&named(release, &config_map("a: '1'"))),
    ]);
    sandbox.id("v1", "ConfigMap", release)
}

/// `namespace/name` and the number of drifted objects, for each release of a report.
fn summary(report: &Value) -> Vec<(String, usize)> {
    let line = |release: &Value| {
        let name = format!(
            "{}/{}",
            release["namespace"].as_str().unwrap(),
            release["name"].as_str().unwrap()
        );
        (
            name,
            Report {
                json: release.clone(),
            }
            .actions()
            .len(),
        )
    };
    report["releases"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_namespace_of_many_releases_shares_one_discovery() {
    let sandbox = Sandbox::new(Helm::V3_19);
    assert_eq!(
        summary(
            &sandbox
                .drift(&["diff", "-o", "json", "--detailed-exitcode"])
                .exits(0)
                .json()
        ),
        []
    );
    let ids: Vec<_> = ('a'..='z')
        .map(|letter| install_settings(&sandbox, &format!("app-{letter}")))
        .collect();
    sandbox
        .api
        .patch("kubectl-edit", &ids[1], json!({"data": {"a": "by-hand"}}));
    sandbox
        .helm(&["uninstall", "app-z", "--keep-history"])
        .succeeds();

    let rules = json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get", "list"]}]);
    let (reader, mark) = (sandbox.as_user(Rights::InNamespace(rules)), sandbox.mark());
    let report = reader
        .drift(&["diff", "-o", "json", "--detailed-exitcode"])
        .exits(2)
        .json();
    let expected = ('a'..='y').map(|letter| {
        (
            format!("{}/app-{letter}", sandbox.namespace),
            usize::from(letter == 'b'),
        )
    });
    assert_eq!(summary(&report), expected.collect::<Vec<_>>());
    let discovery = reader
        .requests_since(mark)
        .iter()
        .filter(|event| event.get("objectRef").is_none())
        .count();
    assert!(discovery < 10, "{discovery} discovery requests");

    let text = reader.drift(&["diff"]).succeeds().stdout;
    assert!(
        text.find("app-y").unwrap() < text.find("by-hand").unwrap(),
        "the table comes before the details\n{text}"
    );
    reader.drift(&["diff", "-A"]).exits(1).says("secrets");
}

/// On the oldest supported Kubernetes, and private since `-A` reads every namespace.
#[test]
fn all_namespaces_are_read_despite_a_broken_api_group_and_a_damaged_record() {
    let lab = Lab::private(Kubernetes::V1_21);
    let mut sandboxes = [
        Sandbox::on(&lab, Helm::V3_14),
        Sandbox::on(&lab, Helm::V3_19),
    ];
    sandboxes.sort_by_key(|sandbox| sandbox.namespace.clone());
    let [first, second] = &sandboxes;
    install_settings(first, "shop");
    second.api.patch(
        "kubectl-edit",
        &install_settings(second, "shop"),
        json!({"data": {"a": "by-hand"}}),
    );
    let spec = json!({"group": "metrics.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": first.namespace, "name": "absent"}});
    let broken = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.metrics.example.com"}, "spec": spec});
    first.api.create("test-setup", broken);

    let report = first
        .read_only()
        .drift(&["diff", "-A", "-o", "json", "--detailed-exitcode"])
        .exits(2)
        .json();
    assert_eq!(
        summary(&report),
        [
            (format!("{}/shop", first.namespace), 0),
            (format!("{}/shop", second.namespace), 1)
        ]
    );
    first.drift(&["diff", "--detailed-exitcode"]).exits(0);
    first
        .drift(&[
            "diff",
            "shop",
            "-n",
            &second.namespace,
            "--detailed-exitcode",
        ])
        .exits(2);
    let chart = second.chart_of(&named("shop", &config_map("a: '2'")));
    assert_eq!(
        second
            .exact(crate::support::Verb::Upgrade, &["shop", &chart])
            .causes("ConfigMap/shop"),
        ["reverted /data/a"]
    );

    let record = first.id("v1", "Secret", "sh.helm.release.v1.shop.v1");
    first.api.patch(
        "test-setup",
        &record,
        json!({"data": {"release": "bm90IGEgcmVjb3Jk"}}),
    );
    let output = first
        .drift(&["diff", "-A"])
        .says("sh.helm.release.v1.shop.v1");
    assert!(output.stdout.contains(&second.namespace), "{output}");
}

#[test]
fn objects_that_went_with_their_crd_are_missing() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let group = format!("{}.example.com", sandbox.namespace);
    let crd = sandbox
        .api
        .create("kubectl-create", definition(&group, "Gear"));
    sandbox.api.await_definition(&crd);
    let manifest = documents(&[("gear", object(&format!("{group}/v1"), "Gear", "spec: {}"))]);
    sandbox.install(&["shop", &sandbox.chart_of(&manifest)]);
    sandbox.api.delete(&Id::of(&crd, ""));
    wait_until("the group is gone", || {
        sandbox
            .api
            .request("GET", &format!("/apis/{group}/v1"), None)
            .0
            == 404
    });
    assert_eq!(drift(&sandbox, 2).action("Gear/gear"), "missing");
}

#[test]
fn scaling_is_drift_where_the_chart_states_no_replicas_unless_an_autoscaler_did_it() {
    for helm in HELMS {
        let sandbox = Sandbox::new(helm);
        let parts = [
            ("manual", container("")),
            ("automatic", container("")),
            ("scaler", autoscaler("automatic")),
        ];
        sandbox.install(&["shop", &sandbox.chart_of(&documents(&parts))]);
        sandbox
            .kubectl(&["scale", "deployment/manual", "--replicas=4"])
            .succeeds();
        let automatic = sandbox.id("apps/v1", "Deployment", "automatic");
        wait_until("the autoscaler has acted", || {
            sandbox.api.get(&automatic)["spec"]["replicas"] == 3
        });
        let report = drift(&sandbox, 2);
        assert_eq!(report.causes("Deployment/manual"), ["added /spec/replicas"]);
        assert_eq!(report.causes("Deployment/automatic"), NOTHING);
    }
}
