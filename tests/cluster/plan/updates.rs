//! Which patch Helm sends for which kind of object, and what that does to a live edit.

use serde_json::json;

use super::fixtures::*;
use super::table::*;
use crate::support::{Helm, Kubernetes, Lab, Sandbox, Verb};

on_routes!(live_edits, |route| run(
    route,
    &[],
    [built_in(), custom(), versions()]
        .into_iter()
        .flatten()
        .collect()
));

on_routes!(
    forced_conflicts,
    |route| run(route, &["--force-conflicts"], contested()),
    helm_4_0 Helm4_0ServerSide,
    helm_4_1 Helm4_1ServerSide,
    server_side Helm4ServerSide,
    migration Migration
);

fn built_in() -> Vec<Case> {
    let image = format!("{CONTAINER}/image");
    let pull_policy = format!("{CONTAINER}/imagePullPolicy");
    vec![
        case("unchanged", container("")).always(action("none")),
        case("chart-change", config_map("a: '1', b: '1'"))
            .becomes(config_map("a: '2', c: '1'"))
            .always(
                action("update")
                    .with("chart", "/data/a")
                    .with("chart", "/data/b")
                    .with("chart", "/data/c"),
            ),
        added("new", container("")).always(action("create")),
        added(
            "new-service",
            service("type: NodePort, ports: [{port: 80}]"),
        )
        .always(action("create")),
        added("new-job", job("shop/migrate:1")).always(action("create")),
        case("edited", config_map("a: '1'"))
            .edited("data: {a: '2'}")
            .client_side(
                action("update")
                    .with("reverted", "/data/a")
                    .leaves("/data/a", "'1'"),
            )
            .server_side(blocked("conflict")),
        case("hotfix", config_map("a: '1'"))
            .edited("data: {a: '2'}")
            .becomes(config_map("a: '3'"))
            .client_side(
                action("update")
                    .with("reverted", "/data/a")
                    .leaves("/data/a", "'3'"),
            )
            .server_side(blocked("conflict")),
        case("hotfix-adopted-by-chart", config_map("a: '1'"))
            .edited("data: {a: '2'}")
            .becomes(config_map("a: '2'"))
            .always(action("none")),
        case("field-added", config_map("a: '1'"))
            .edited("data: {b: '2'}")
            .always(
                action("none")
                    .with("kept", "/data/b")
                    .leaves("/data/b", "'2'"),
            ),
        case("field-removed", config_map("a: '1', b: '1'"))
            .edited("data: {b: null}")
            .always(
                action("update")
                    .with("reverted", "/data/b")
                    .leaves("/data/b", "'1'"),
            ),
        case("object-removed", config_map("a: '1'"))
            .deleted_by_hand()
            .always(action("create")),
        case("taken-by-another-release", config_map("a: '1'"))
            .edited("metadata: {annotations: {meta.helm.sh/release-name: other}}")
            .client_side(action("update").risk("take-ownership"))
            .server_side(blocked("conflict")),
        case("latest-tag", container(""))
            .becomes(container("image: 'shop/web:latest'"))
            .client_side(
                action("update")
                    .with("chart", &image)
                    .leaves(&pull_policy, "IfNotPresent"),
            )
            .server_side(
                action("update")
                    .with("chart", &image)
                    .leaves(&pull_policy, "IfNotPresent"),
            )
            .migration(
                action("update")
                    .with("chart", &image)
                    .leaves(&pull_policy, "Always"),
            ),
        case("node-port", service("type: NodePort, ports: [{port: 80}]"))
            .becomes(service(
                "type: NodePort, ports: [{port: 80, targetPort: 8080}]",
            ))
            .always(action("update").with("chart", "/spec/ports/0/targetPort")),
        case("becomes-node-port", service("ports: [{port: 80}]"))
            .becomes(service("type: NodePort, ports: [{port: 80}]"))
            .always(action("update").with("chart", "/spec/type")),
        case("claim-template", stateful_set("8Gi", ""))
            .becomes(stateful_set("20Gi", ""))
            .always(blocked("immutable")),
        case("selector", container(""))
            .becomes(container("").replace("app: NAME", "app: other"))
            .always(blocked("immutable")),
        case("job-template", job("shop/migrate:1"))
            .becomes(job("shop/migrate:2"))
            .always(blocked("immutable")),
        case("frozen", config_map("a: '1'") + "immutable: true\n")
            .becomes(config_map("a: '2'") + "immutable: true\n")
            .always(blocked("immutable")),
        case("secret-type", secret("type: Opaque"))
            .becomes(secret("type: example.com/token"))
            .always(blocked("immutable")),
        case("bad-value", container(""))
            .becomes(deployment("replicas: -1", "", ""))
            .always(blocked("invalid")),
        added("bad-creation", service("ports: [{port: 99999}]")).always(blocked("invalid")),
    ]
}

fn custom() -> Vec<Case> {
    let crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
        metadata: {name: gears.SPACE.example.com}\n\
        spec: {group: SPACE.example.com, scope: Namespaced, names: {kind: Gear, plural: gears, categories: [one]},\n  \
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}\n";
    let policy = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        "spec: {failurePolicy: Fail, validations: [{expression: 'true'}], matchConstraints: {resourceRules: \
         [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothings]}]}}",
    );
    vec![
        case("widget-unchanged", widget("size: 1, parts: [{name: a}]")).always(action("none")),
        case("widget-edited", widget("size: 1"))
            .edited("spec: {size: 2}")
            .client_side(
                action("none")
                    .with("ignored", "/spec/size")
                    .leaves("/spec/size", "2"),
            )
            .server_side(blocked("conflict")),
        case("widget-hotfix", widget("size: 1"))
            .edited("spec: {size: 2}")
            .becomes(widget("size: 3"))
            .client_side(
                action("update")
                    .with("reverted", "/spec/size")
                    .leaves("/spec/size", "3"),
            )
            .server_side(blocked("conflict")),
        case("widget-field-removed", widget("size: 1, colour: red"))
            .edited("spec: {colour: null}")
            .client_side(
                action("none")
                    .with("ignored", "/spec/colour")
                    .leaves("/spec/colour", "null"),
            )
            .server_side(action("update").with("reverted", "/spec/colour")),
        case("widget-field-dropped", widget("size: 1, colour: red"))
            .becomes(widget("size: 1"))
            .always(
                action("update")
                    .with("chart", "/spec/colour")
                    .leaves("/spec/colour", "null"),
            ),
        case("widget-list", widget("parts: [{name: a, size: 1}]"))
            .edited("[{op: add, path: /spec/parts/-, value: {name: b}}]")
            .becomes(widget("parts: [{name: a, size: 2}]"))
            .client_side(
                action("update")
                    .with("reverted", "/spec/parts")
                    .leaves("/spec/parts/1", "null"),
            )
            .server_side(
                action("update")
                    .with("kept", "/spec/parts")
                    .leaves("/spec/parts/1/name", "b"),
            ),
        case("definition", crd.into())
            .edited("spec: {names: {categories: [two]}}")
            .client_side(action("update").with("reverted", "/spec/names/categories"))
            .server_side(blocked("conflict")),
        case("newer-than-helm", policy.replace("NAME", "NAME-SPACE"))
            .edited("spec: {failurePolicy: Ignore}")
            .client_side(action("update").with("reverted", "/spec/failurePolicy"))
            .on(
                &[Route::Helm3_14],
                action("none").with("ignored", "/spec/failurePolicy"),
            )
            .server_side(blocked("conflict")),
    ]
}

fn versions() -> Vec<Case> {
    let scaler = |version: &str, rest: &str| {
        let spec = format!(
            "spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: absent}}, {rest}}}"
        );
        object(
            &format!("autoscaling/{version}"),
            "HorizontalPodAutoscaler",
            &spec,
        )
    };
    let metric = "metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]";
    // These delete the object instead, which `helm_versions` tests.
    let deleting = [Route::Helm4_0ClientSide, Route::Helm4_0ServerSide];
    vec![
        case(
            "newer-version",
            scaler("v1", "maxReplicas: 3, targetCPUUtilizationPercentage: 50"),
        )
        .becomes(scaler("v2", &format!("maxReplicas: 4, {metric}")))
        .client_side(action("update").with("chart", "/spec/maxReplicas"))
        .on(
            &[Route::Helm4ServerSide],
            action("update").with("chart", "/spec/maxReplicas"),
        )
        .except_on(&deleting),
        case("widget-newer-version", widget("size: 1"))
            .becomes(widget("size: 2").replace("/v1", "/v2"))
            .client_side(action("update").with("chart", "/spec/size"))
            .on(
                &[Route::Helm4ServerSide],
                action("update").with("chart", "/spec/size"),
            )
            .except_on(&deleting),
        case("widget-other-group", widget("size: 1"))
            .becomes(widget("size: 1").replace("tests.", "moved."))
            .always(action("create")),
    ]
}

fn contested() -> Vec<Case> {
    let selector = "/spec/template/spec/nodeSelector";
    vec![
        case("edited", deployment("replicas: 2", "", ""))
            .edited("spec: {replicas: 5}")
            .server_side(
                action("update")
                    .with("reverted", "/spec/replicas")
                    .leaves("/spec/replicas", "2"),
            ),
        case("widget", widget("size: 1"))
            .edited("spec: {size: 2, colour: red}")
            .server_side(
                action("update")
                    .with("reverted", "/spec/size")
                    .with("kept", "/spec/colour"),
            ),
        case("empty-selector", deployment("", "nodeSelector: {}", ""))
            .edited("spec: {template: {spec: {nodeSelector: {disk: ssd}}}}")
            .server_side(
                action("update")
                    .with("reverted", selector)
                    .leaves(selector, "null"),
            ),
        case("null-replicas", deployment("replicas: null", "", ""))
            .edited("spec: {replicas: 3}")
            .server_side(action("update").leaves("/spec/replicas", "1")),
    ]
}

#[test]
fn a_conflict_names_its_field_and_manager_and_can_come_from_an_equal_value() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let chart = |value: &str| {
        let parts = [
            ("web", deployment("replicas: 2", "", "")),
            ("shared", config_map(&format!("a: '{value}'"))),
        ];
        sandbox.chart_of(&documents(&parts))
    };
    sandbox.install(&["shop", &chart("1")]);
    sandbox.api.patch(
        "kubectl-edit",
        &sandbox.id("v1", "ConfigMap", "shared"),
        json!({"data": {"a": "2"}}),
    );
    assert_eq!(
        sandbox
            .exact(Verb::Upgrade, &["shop", &chart("2")])
            .blocker_reasons(),
        [""; 0]
    );

    sandbox
        .kubectl(&["scale", "deployment/web", "--replicas=5"])
        .succeeds();
    let plan = sandbox.exact(Verb::Upgrade, &["shop", &chart("3")]);
    assert_eq!(
        plan.blocker_reasons(),
        ["conflict ConfigMap/shared", "conflict Deployment/web"]
    );
    let blocker = plan
        .blockers()
        .iter()
        .find(|blocker| blocker["name"] == "web")
        .unwrap();
    let message = blocker["message"].as_str().unwrap();
    assert!(
        message.contains("replicas") && message.contains("kubectl"),
        "{blocker}"
    );
    assert!(
        blocker["remedy"]
            .as_str()
            .unwrap()
            .contains("--force-conflicts"),
        "{blocker}"
    );
}

/// An APIService that nothing serves spoils discovery for everyone, hence the private cluster.
#[test]
fn an_api_service_is_patched_like_a_custom_resource() {
    let lab = Lab::private(Kubernetes::V1_34);
    let spec = "spec: {group: SPACE.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10}";
    for route in [
        Route::Helm3_17,
        Route::Helm3_19,
        Route::Helm4ClientSide,
        Route::Helm4ServerSide,
    ] {
        let manifest = object("apiregistration.k8s.io/v1", "APIService", spec)
            .replace("NAME", "v1.SPACE.example.com");
        let edited = case("api-service", manifest)
            .edited("spec: {versionPriority: 20}")
            .client_side(action("none").with("ignored", "/spec/versionPriority"))
            .server_side(blocked("conflict"));
        run_in(&Sandbox::on(&lab, route.helm()), route, &[], vec![edited]);
    }
}
