//! Endpoints, addresses, pauses in service, and data that is left behind.

use serde_json::json;

use super::running;
use crate::guard::kit::{Gadgets, document};
use crate::plan::fixtures::*;
use crate::support::{Helm, Sandbox, wait_until};

#[test]
fn a_service_keeps_its_pods_its_ports_and_its_address() {
    let sandbox = Sandbox::new(Helm::V4_2);
    let selecting = |labels: &str, port: &str, rest: &str| {
        service(&format!(
            "selector: {{{labels}}}, ports: [{{port: 80, targetPort: {port}}}], {rest}"
        ))
    };
    let web = |port: &str, tier: &str| {
        running(
            "",
            "",
            &format!("ports: [{{name: {port}, containerPort: 80}}]"),
        )
        .replace(
            "labels: {app: NAME}}, spec",
            &format!("labels: {{app: NAME, tier: {tier}}}}}, spec"),
        )
    };
    let balancer = "type: LoadBalancer, allocateLoadBalancerNodePorts: false";
    let chart = |workload: String, app: &str, port: &str, public: &str, kind: &str| {
        sandbox.chart_with(&[
            ("web", workload),
            ("plain", selecting(&format!("app: {app}"), "80", "")),
            ("named", selecting("app: web", port, "")),
            (public, selecting("app: web", "80", balancer)),
            ("typed", selecting("app: web", "80", kind)),
        ])
    };
    sandbox.install_ready(&chart(
        web("http", "front"),
        "web",
        "http",
        "public",
        balancer,
    ));
    sandbox.api.create(
        "test-setup",
        yaml(&named("neighbour", &selecting("tier: front", "80", ""))),
    );
    settle(&sandbox, &sandbox.id("v1", "Service", "public"));
    sandbox
        .plan_of(
            &chart(web("main", "front"), "web", "main", "public", balancer),
            &[],
        )
        .is_quiet();

    let harmful = chart(
        web("main", "back"),
        "wbe",
        "http",
        "renamed",
        "type: ClusterIP",
    );
    let plan = sandbox.plan_of(&harmful, &[]);
    assert_eq!(
        plan.warning_reasons(),
        [
            "lost-address Service/public",
            "lost-address Service/typed",
            "no-endpoints Service/named",
            "no-endpoints Service/neighbour",
            "no-endpoints Service/plain",
        ]
    );
    plan.warns(
        "Service/public",
        "Service/renamed is created, so its load balancer goes, and the address balancer.invalid",
    );
    let uninstall = sandbox
        .drift(&["uninstall", "shop", "--dry-run", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(
        uninstall.warning_reasons(),
        ["no-endpoints Service/neighbour"]
    );

    sandbox.helm(&["upgrade", "shop", &harmful]).succeeds();
    sandbox.await_rollout("web");
    for selector in ["app=wbe", "tier=front"] {
        wait_until("no pod to match", || {
            sandbox
                .kubectl(&["get", "pods", "-o", "name", "-l", selector])
                .succeeds()
                .stdout
                .is_empty()
        });
    }
}

#[test]
fn a_pause_in_service_is_foreseen() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let fronted = running("", "", "").replace(
        "labels: {app: NAME}}, spec",
        "labels: {app: NAME, tier: front}}, spec",
    );
    let chart = |image: &str, replicas: &str, name: &str| {
        let container = format!("image: {image}");
        sandbox.chart_with(&[
            ("rolling", running("replicas: 2", "", &container)),
            (
                "recreated",
                running("strategy: {type: Recreate}", "", &container),
            ),
            ("scaled", running(replicas, "", "")),
            (
                "front",
                service("selector: {tier: front}, ports: [{port: 80}]"),
            ),
            (name, fronted.clone()),
        ])
    };
    sandbox.install_ready(&chart("web", "replicas: 3", "old"));
    sandbox
        .plan_of(&chart("web", "replicas: 2", "old"), &[])
        .is_quiet();
    let harmful = chart("slow", "", "new");
    let plan = sandbox.plan_of(&harmful, &[]);
    assert_eq!(
        plan.warning_reasons(),
        ["old", "recreated", "scaled"].map(|it| format!("downtime Deployment/{it}"))
    );
    plan.warns("Deployment/scaled", "fall from 3 to 1");

    sandbox.helm(&["upgrade", "shop", &harmful]).succeeds();
    let running = |name| {
        sandbox
            .pods_of(name)
            .iter()
            .filter(|pod| pod["status"]["phase"] == "Running")
            .count()
    };
    wait_until("the pods to stop", || {
        ["old", "recreated", "scaled", "rolling"].map(running) == [0, 0, 1, 2]
    });
    sandbox
        .kubectl(&["scale", "deployment/scaled", "--replicas=4"])
        .succeeds();
    sandbox.helm(&["rollback", "shop", "1"]).succeeds();
    sandbox
        .kubectl(&["scale", "deployment/old", "--replicas=2"])
        .succeeds();
    let revert = sandbox
        .drift(&["revert", "shop", "--dry-run", "-o", "json"])
        .succeeds()
        .report();
    assert_eq!(revert.warning_reasons(), ["downtime Deployment/old"]);
}

#[test]
fn a_stateful_set_keeps_its_claims_only_under_its_names() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let chart = |name: &str, template: &str, size: &str| {
        let set = stateful_set(size, "").replace("replicas: 0", "replicas: 1");
        sandbox.chart_with(&[(
            name,
            set.replace("name: data", &format!("name: {template}")),
        )])
    };
    let claim = |name: &str| {
        sandbox
            .api
            .find(&sandbox.id("v1", "PersistentVolumeClaim", name))
    };
    sandbox.install_ready(&chart("db", "data", "1Gi"));
    settle(&sandbox, &sandbox.id("apps/v1", "StatefulSet", "db"));

    let template = sandbox.plan_of(&chart("db", "disk", "1Gi"), &["--recreate"]);
    assert_eq!(template.warning_reasons(), ["empty-volume StatefulSet/db"]);
    let larger = chart("db", "data", "2Gi");
    sandbox
        .plan_of(&larger, &["--recreate"])
        .warns("StatefulSet/db", "data-db-* stay at 1Gi");
    sandbox
        .drift(&[
            "upgrade",
            "shop",
            &larger,
            "--recreate",
            "--allow",
            "recreate",
        ])
        .succeeds();
    assert_eq!(
        claim("data-db-0").unwrap()["spec"]["resources"]["requests"]["storage"],
        "1Gi"
    );

    let renamed = chart("store", "data", "2Gi");
    sandbox.plan_of(&renamed, &[]).warns(
        "StatefulSet/store",
        "empty claim data-store-0, and no longer uses the data in data-db-0",
    );
    sandbox.helm(&["upgrade", "shop", &renamed]).succeeds();
    wait_until("a new claim", || claim("data-store-0").is_some());
    // The way back finds its old claim again.
    sandbox.plan_of(&larger, &[]).is_quiet();
}

#[test]
fn a_stale_crd_drops_a_new_field() {
    let sandbox = Sandbox::new(Helm::V3_19);
    let gadgets = Gadgets::new(&sandbox, "stale");
    let chart = |fields: &[&str], spec| {
        sandbox.chart(&[
            ("crds/gadget.yaml", &gadgets.text(fields)),
            ("templates/all.yaml", &document(&gadgets.object(spec))),
        ])
    };
    sandbox.install_ready(&chart(&["size"], json!({"size": "1"})));
    sandbox
        .plan_of(&chart(&["size", "colour"], json!({"size": "2"})), &[])
        .is_quiet();
    let new = chart(&["size", "colour"], json!({"size": "1", "colour": "red"}));
    sandbox.plan_of(&new, &["--crds", "update"]).is_quiet();
    sandbox.plan_of(&new, &[]).warns(
        "Gadget/main",
        "its CRD stays stale, so the server drops spec.colour",
    );
    sandbox
        .drift(&["upgrade", "shop", &new, "--yes"])
        .succeeds()
        .never_says("live edit");
    assert_eq!(sandbox.api.get(&gadgets.id())["spec"], json!({"size": "1"}));
}
