//! The stand-ins for the kubelet, a volume provisioner and a load balancer.

use serde_json::{Value, json};

use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox, wait_until};

fn create(sandbox: &Sandbox, name: &str, manifest: &str) {
    sandbox
        .api
        .create("test-setup", yaml(&named(name, manifest)));
}

fn status(sandbox: &Sandbox, kind: &str, name: &str) -> Value {
    sandbox.api.get(&sandbox.id("v1", kind, name))["status"].take()
}

#[test]
fn hooks_end_as_their_images_say_and_wait_returns() {
    for helm in [Helm::V3_19, Helm::V4_2] {
        let sandbox = Sandbox::new(helm);
        let chart = |image: &str| {
            let hook = with_metadata(
                "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}",
                &running_job(image),
            );
            sandbox.chart_of(&documents(&[
                ("migrate", hook),
                ("web", container("").replace("paused: true", "replicas: 2")),
                ("front", service("type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]")),
                ("data", claim()),
            ]))
        };
        let mark = sandbox.mark();
        sandbox.install(&["shop", &chart("shop/migrate:1"), "--wait"]);
        assert_eq!(
            sandbox.api.get(&sandbox.id("apps/v1", "Deployment", "web"))["status"]["readyReplicas"],
            2
        );
        assert_eq!(
            status(&sandbox, "PersistentVolumeClaim", "data")["phase"],
            "Bound"
        );
        assert!(
            status(&sandbox, "Service", "front")["loadBalancer"]["ingress"][0]["hostname"]
                .is_string()
        );
        assert!(
            sandbox
                .api
                .list("v1", "Pod")
                .iter()
                .all(|pod| pod["status"]["podIP"].is_null())
        );
        let writes = sandbox.writes_since(mark);
        assert!(
            !writes
                .iter()
                .any(|it| it.ends_with("/status") || it.ends_with("/persistentvolumes")),
            "{writes:?}"
        );

        sandbox
            .helm(&["upgrade", "shop", &chart("shop/broken:1")])
            .exits(1)
            .says("pre-upgrade hooks failed");
        assert_eq!(
            sandbox.api.get(&sandbox.id("batch/v1", "Job", "migrate"))["status"]["failed"],
            1
        );
    }
}

#[test]
fn a_pod_starts_once_it_has_what_it_requires_unless_it_is_slow() {
    let sandbox = Sandbox::new(Helm::V3_19);
    wait_until("the service account", || {
        sandbox
            .api
            .find(&sandbox.id("v1", "ServiceAccount", "default"))
            .is_some()
    });
    let pod = |name: &str, container: &str, volume: &str| {
        let spec = format!(
            "spec: {{containers: [{{name: main, {container}}}], volumes: [{{name: v, {volume}}}]}}"
        );
        create(&sandbox, name, &object("v1", "Pod", &spec));
    };
    create(&sandbox, "settings", &config_map("a: '1'"));
    create(
        &sandbox,
        "unbound",
        &claim().replace("spec: {", "spec: {storageClassName: slow, "),
    );
    pod(
        "key",
        "image: a, env: [{name: B, valueFrom: {configMapKeyRef: {name: settings, key: b}}}]",
        "emptyDir: {}",
    );
    pod("secret", "image: a", "secret: {secretName: login}");
    pod(
        "claim",
        "image: a",
        "persistentVolumeClaim: {claimName: data}",
    );
    pod(
        "unbound",
        "image: a",
        "persistentVolumeClaim: {claimName: unbound}",
    );
    pod("slow", "image: slow", "emptyDir: {}");
    pod(
        "broken",
        "image: broken",
        "secret: {secretName: absent, optional: true}",
    );
    let phase = |name: &str| status(&sandbox, "Pod", name)["phase"].take();

    // Pods are tried in the order of their creation, so the others have had their turn.
    wait_until("the last pod", || phase("broken") == "Running");
    assert_eq!(
        status(&sandbox, "Pod", "broken")["containerStatuses"][0]["ready"],
        false
    );
    assert_eq!(["key", "secret", "claim"].map(phase), ["Pending"; 3]);

    sandbox.api.patch(
        "test-setup",
        &sandbox.id("v1", "ConfigMap", "settings"),
        json!({"data": {"b": "2"}}),
    );
    create(&sandbox, "login", &secret(""));
    create(&sandbox, "data", &claim());
    wait_until("the pods", || {
        ["key", "secret", "claim"].map(phase) == ["Running"; 3]
    });
    assert_eq!(["unbound", "slow"].map(phase), ["Pending"; 2]);
}

#[test]
fn a_stateful_set_scales_and_its_claims_go_with_it() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let policy = "replicas: 3, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}";
    create(
        &sandbox,
        "db",
        &stateful_set("1Gi", "").replace("replicas: 0", policy),
    );
    let set = sandbox.id("apps/v1", "StatefulSet", "db");
    let counts = || ["Pod", "PersistentVolumeClaim"].map(|kind| sandbox.api.list("v1", kind).len());
    wait_until("three replicas", || {
        sandbox.api.get(&set)["status"]["readyReplicas"] == 3
    });
    assert_eq!(counts(), [3, 3]);
    sandbox
        .api
        .patch("kubectl-scale", &set, json!({"spec": {"replicas": 1}}));
    wait_until("two pods and their claims to go", || counts() == [1, 1]);
    sandbox.api.delete(&set);
    wait_until("the last pod and its claim to go", || counts() == [0, 0]);
}
