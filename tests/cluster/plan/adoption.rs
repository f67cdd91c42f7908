//! The chart brings an object that already exists.

use super::fixtures::*;
use super::table::*;

on_routes!(ownership_check, |route| run(route, &[], checked()));

on_routes!(
    take_ownership,
    |route| run(route, &["--take-ownership"], taken()),
    helm_3_17 Helm3_17,
    helm_3_19 Helm3_19,
    helm_4_0 Helm4_0ServerSide,
    helm_4_1 Helm4_1ClientSide,
    client_side Helm4ClientSide,
    server_side Helm4ServerSide,
    migration Migration
);

fn owned_by(release: &str, manifest: &str) -> String {
    let annotations =
        format!("{{meta.helm.sh/release-name: {release}, meta.helm.sh/release-namespace: SPACE}}");
    with_metadata(
        &format!("labels: {{app.kubernetes.io/managed-by: Helm}}, annotations: {annotations}"),
        manifest,
    )
}

fn checked() -> Vec<Case> {
    let account = object("v1", "ServiceAccount", "");
    vec![
        added("labelled", config_map("a: '2'"))
            .made_by_hand(owned_by("RELEASE", &config_map("a: '1', b: '1'")))
            .client_side(action("adopt").leaves("/data", "{a: '2', b: '1'}"))
            .server_side(blocked("conflict")),
        added("labelled-alike", config_map("a: '1'"))
            .made_by_hand(owned_by("RELEASE", &config_map("a: '1'")))
            .always(action("adopt")),
        added("labelled-widget", widget("size: 2"))
            .made_by_hand(owned_by("RELEASE", &widget("size: 1")))
            .client_side(
                action("adopt")
                    .with("ignored", "/spec/size")
                    .leaves("/spec/size", "1"),
            )
            .server_side(blocked("conflict")),
        added("unowned", account.clone())
            .made_by_hand(account)
            .always(blocked("not-owned")),
        added("anothers", config_map("a: '2'"))
            .made_by_hand(owned_by("other", &config_map("a: '1'")))
            .always(blocked("not-owned").with("chart", "/data/a")),
    ]
}

fn taken() -> Vec<Case> {
    let taken = || action("adopt").risk("take-ownership");
    let owner = "/metadata/annotations/meta.helm.sh~1release-name";
    vec![
        added("unowned", config_map("a: '2'"))
            .made_by_hand(config_map("a: '1', b: '1'"))
            .client_side(
                taken()
                    .leaves("/data", "{a: '2', b: '1'}")
                    .leaves(owner, "accepted"),
            )
            .server_side(blocked("conflict")),
        added("alike", config_map("a: '1'"))
            .made_by_hand(config_map("a: '1'"))
            .always(taken().leaves(owner, "accepted")),
        added("anothers", config_map("a: '1'"))
            .made_by_hand(owned_by("other", &config_map("a: '1'")))
            .client_side(taken().leaves(owner, "accepted"))
            .server_side(blocked("conflict")),
        added("widget", widget("size: 2"))
            .made_by_hand(widget("size: 1"))
            .client_side(
                taken()
                    .with("ignored", "/spec/size")
                    .leaves("/spec/size", "1")
                    .leaves(owner, "null"),
            )
            .server_side(blocked("conflict")),
    ]
}
