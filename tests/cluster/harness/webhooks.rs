//! The admission webhooks.

use serde_json::json;

use crate::support::{Helm, Sandbox, Webhook};

#[test]
fn a_webhook_is_in_force_in_its_own_namespace_for_exactly_as_long_as_it_lives() {
    let (sandbox, neighbour) = (Sandbox::new(Helm::V3_19), Sandbox::new(Helm::V3_19));
    let create = |sandbox: &Sandbox, name: &str| {
        sandbox.kubectl(&["create", "secret", "generic", name, "-o", "json"])
    };
    let stamp = json!([{"op": "add", "path": "/metadata/labels", "value": {"stamped": "yes"}}]);
    let mutating = Webhook::mutating(&sandbox, &["secrets"], move |_| stamp.clone());
    assert_eq!(
        create(&sandbox, "first").succeeds().json()["metadata"]["labels"]["stamped"],
        "yes"
    );

    let validating = Webhook::validating(&sandbox, &["secrets"], |review| {
        Err(format!("no {}", review.name))
    });
    create(&sandbox, "second")
        .exits(1)
        .says("denied the request: no second");
    create(&neighbour, "second")
        .succeeds()
        .never_says("stamped");
    assert_eq!(validating.reviews().len(), 1);
    drop(validating);

    mutating.die();
    create(&sandbox, "second")
        .exits(1)
        .says("failed calling webhook");
    drop(mutating);
    create(&sandbox, "second").succeeds().never_says("stamped");
}
