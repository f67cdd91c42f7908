//! `--force` puts the chart's object in place of the live one.

use super::fixtures::*;
use super::table::*;

on_routes!(
    replacement,
    |route| run(route, &["--force"], cases()),
    helm_3_17 Helm3_17,
    helm_3_19 Helm3_19,
    helm_4_0 Helm4_0ClientSide,
    helm_4_1 Helm4_1ClientSide,
    client_side Helm4ClientSide
);

fn cases() -> Vec<Case> {
    let loses = |path: &str| {
        action("replace")
            .risk("replace")
            .with("reverted", path)
            .leaves(path, "null")
    };
    vec![
        case("annotation", config_map("a: '1'"))
            .edited("metadata: {annotations: {oncall: payments}}")
            .client_side(loses("/metadata/annotations/oncall")),
        case("data-key", config_map("a: '1'"))
            .edited("data: {b: '2'}")
            .client_side(loses("/data/b")),
        case("finalizer", config_map("a: '1'"))
            .edited("metadata: {finalizers: [example.com/hold]}")
            .client_side(loses("/metadata/finalizers")),
        case("widget", widget("size: 1"))
            .edited("spec: {size: 2, colour: red}")
            .client_side(loses("/spec/colour").with("reverted", "/spec/size")),
        case("account", object("v1", "ServiceAccount", ""))
            .edited("{secrets: [{name: token}], imagePullSecrets: [{name: registry}]}")
            .client_side(loses("/imagePullSecrets").with("reverted", "/secrets")),
        case("replicas", container(""))
            .edited("spec: {replicas: 3}")
            .client_side(
                action("replace")
                    .risk("replace")
                    .with("reverted", "/spec/replicas")
                    .leaves("/spec/replicas", "1"),
            ),
        case("addresses", service("type: NodePort, ports: [{port: 80}]"))
            .edited("metadata: {labels: {by: hand}}")
            .client_side(loses("/metadata/labels/by")),
        added("new", config_map("a: '1'")).client_side(action("create")),
        case("bound-claim", claim()).client_side(blocked("immutable")),
        case("job", job("shop/migrate:1")).client_side(blocked("immutable")),
        case("claim-template", stateful_set("8Gi", ""))
            .becomes(stateful_set("20Gi", ""))
            .client_side(blocked("immutable")),
        case("selector", container(""))
            .becomes(container("").replace("app: NAME", "app: other"))
            .client_side(blocked("immutable")),
        case("unknown-field", container(""))
            .becomes(deployment("unheardOf: 1", "", ""))
            .on(&[Route::Helm4ClientSide], blocked("invalid")),
    ]
}
