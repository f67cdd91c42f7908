//! The conversions that no supported API server can confirm. The cluster tests hold the others
//! against a real one.

use super::convert;
use crate::k8s::object::ObjectId;
use crate::k8s::yaml;
use crate::repair::ApiType;

/// Converts `body`, expects `expected`, and returns the notes.
#[track_caller]
fn check(kind: &str, [from, to]: [&str; 2], body: &str, expected: &str) -> String {
    let object = |version, body| {
        yaml::parse(&format!("{{apiVersion: {version}, kind: {kind}, {body}}}")).unwrap()
    };
    let of = |version: &str| ApiType {
        api_version: version.into(),
        kind: kind.into(),
    };
    let mut converted = object(from, body);
    let notes = convert(&mut converted, &of(from), &of(to));
    assert_eq!(
        converted,
        object(to, expected),
        "{}",
        ObjectId::of(&converted)
    );
    notes.join("\n")
}

#[test]
fn a_workload_gets_its_selector_and_no_old_default() {
    let notes = check(
        "DaemonSet",
        ["extensions/v1beta1", "apps/v1"],
        "spec: {templateGeneration: 2, template: {metadata: {labels: {app: a}}}}",
        "spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}}}",
    );
    assert!(notes.contains("updateStrategy (was OnDelete)"), "{notes}");
    let stated =
        "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b, c: d}}}}";
    assert_eq!(
        check("Deployment", ["apps/v1beta2", "apps/v1"], stated, stated),
        ""
    );
}

#[test]
fn an_endpoint_slice_says_what_became_of_its_topology() {
    let notes = check(
        "EndpointSlice",
        ["discovery.k8s.io/v1beta1", "discovery.k8s.io/v1"],
        "endpoints: [{topology: {kubernetes.io/hostname: a, rack: b}}]",
        "endpoints: [{nodeName: a}]",
    );
    assert!(
        notes.contains("nodeName") && notes.contains("they go: rack"),
        "{notes}"
    );
}

#[test]
fn zero_shares_meant_thirty() {
    let group = |version| format!("flowcontrol.apiserver.k8s.io/{version}");
    for (shares, to, expected) in [(7, "v1", 7), (0, "v1", 30), (0, "v1beta3", 0)] {
        check(
            "PriorityLevelConfiguration",
            [&group("v1beta1"), &group(to)],
            &format!("spec: {{limited: {{assuredConcurrencyShares: {shares}}}}}"),
            &format!("spec: {{limited: {{nominalConcurrencyShares: {expected}}}}}"),
        );
    }
}

#[test]
fn webhooks_say_what_was_chosen() {
    let notes = check(
        "MutatingWebhookConfiguration",
        [
            "admissionregistration.k8s.io/v1beta1",
            "admissionregistration.k8s.io/v1",
        ],
        "webhooks: [{name: a.b.c}, {name: a.b.c, sideEffects: None, admissionReviewVersions: [v1]}]",
        "webhooks: [{name: a.b.c, sideEffects: NoneOnDryRun, admissionReviewVersions: [v1beta1]},
                    {name: 2.a.b.c, sideEffects: None, admissionReviewVersions: [v1]}]",
    );
    assert!(
        ["NoneOnDryRun", "unique", "Fail, not Ignore"]
            .iter()
            .all(|word| notes.contains(word)),
        "{notes}"
    );
}

#[test]
fn a_crd_keeps_unknown_fields_at_every_level_unless_it_pruned() {
    let versions = ["apiextensions.k8s.io/v1beta1", "apiextensions.k8s.io/v1"];
    let keep = "x-kubernetes-preserve-unknown-fields: true";
    check(
        "CustomResourceDefinition",
        versions,
        "spec: {version: v1, validation: {openAPIV3Schema: {properties: {metadata: {}, spec: {properties: {
            any: {}, list: {type: array}, port: {anyOf: [{type: integer}, {type: string}]}}}}}}}",
        &format!(
            "spec: {{scope: Namespaced, versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{
                type: object, {keep}, properties: {{metadata: {{type: object}}, spec: {{type: object, {keep}, properties: {{
                any: {{{keep}}}, list: {{type: array, items: {{{keep}}}}},
                port: {{anyOf: [{{type: integer}}, {{type: string}}], x-kubernetes-int-or-string: true}}}}}}}}}}}}}}]}}"
        ),
    );
    check(
        "CustomResourceDefinition",
        versions,
        "spec: {scope: Cluster, preserveUnknownFields: false, versions: [{name: v1, storage: true}],
            validation: {openAPIV3Schema: {type: object}}, conversion: {strategy: Webhook, webhookClientConfig: {url: u}}}",
        "spec: {scope: Cluster, versions: [{name: v1, served: false, storage: true, schema: {openAPIV3Schema: {type: object}}}],
            conversion: {strategy: Webhook, webhook: {clientConfig: {url: u}, conversionReviewVersions: [v1beta1]}}}",
    );
}

#[test]
fn certificates_and_device_claims_move_their_fields() {
    check(
        "Certificate",
        ["cert-manager.io/v1alpha2", "cert-manager.io/v1"],
        "spec: {keyAlgorithm: rsa, keySize: 4096, organization: [a], privateKey: {rotationPolicy: Always}}",
        "spec: {privateKey: {algorithm: RSA, size: 4096, rotationPolicy: Always}, subject: {organizations: [a]}}",
    );
    check(
        "ResourceClaim",
        ["resource.k8s.io/v1beta1", "resource.k8s.io/v1"],
        "spec: {devices: {requests: [{name: a, deviceClassName: gpu, count: 2}]}}",
        "spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, count: 2}}]}}",
    );
}

#[test]
fn a_body_of_the_wrong_shape_is_passed_over() {
    for body in [
        "spec: 1",
        "spec: {rules: [1, {http: {paths: a}}], defaultBackend: []}",
    ] {
        check(
            "Ingress",
            ["extensions/v1beta1", "networking.k8s.io/v1"],
            body,
            body,
        );
    }
}
