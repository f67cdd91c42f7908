//! Ingresses, endpoint slices and cert-manager's certificates.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Notes, each, is_empty, put, shift, take};

pub fn ingress(ingress: &mut Value) {
    let Some(spec) = ingress.get_mut("spec") else {
        return;
    };
    shift(spec, "backend", &["defaultBackend"]);
    spec.get_mut("defaultBackend").into_iter().for_each(backend);
    for path in each(spec, "/rules").flat_map(|rule| each(rule, "/http/paths")) {
        if is_empty(&path["pathType"]) {
            path["pathType"] = "ImplementationSpecific".into();
        }
        path.get_mut("backend").into_iter().for_each(backend);
    }
}

fn backend(backend: &mut Value) {
    shift(backend, "serviceName", &["service", "name"]);
    let field = if backend["servicePort"].is_string() {
        "name"
    } else {
        "number"
    };
    shift(backend, "servicePort", &["service", "port", field]);
}

pub fn endpoint_slice(slice: &mut Value, notes: &mut Notes) {
    let (mut lost, mut has_named_nodes) = (BTreeSet::new(), false);
    for endpoint in each(slice, "/endpoints") {
        let Some(Value::Object(topology)) = take(endpoint, "topology") else {
            continue;
        };
        for (key, value) in topology {
            match key.as_str() {
                "topology.kubernetes.io/zone" => endpoint["zone"] = value,
                "kubernetes.io/hostname" if endpoint["nodeName"] == value => {}
                "kubernetes.io/hostname" if endpoint["nodeName"].is_null() => {
                    endpoint["nodeName"] = value;
                    has_named_nodes = true;
                }
                _ => {
                    lost.insert(key);
                }
            }
        }
    }
    if has_named_nodes {
        notes.push(
            "v1 cannot write the topology's hostname, so it is taken for the nodeName.".to_owned(),
        );
    }
    if !lost.is_empty() {
        notes.push(format!(
            "v1 cannot write these topology keys, so they go: {}.",
            Vec::from_iter(lost).join(", ")
        ));
    }
}

pub fn certificate(certificate: &mut Value) {
    let Some(spec) = certificate.get_mut("spec") else {
        return;
    };
    for (old, new) in [("keyAlgorithm", "algorithm"), ("keyEncoding", "encoding")] {
        if let Some(value) = take(spec, old) {
            put(
                spec,
                &["privateKey", new],
                value
                    .as_str()
                    .map(str::to_uppercase)
                    .map_or(value.clone(), Value::from),
            );
        }
    }
    shift(spec, "keySize", &["privateKey", "size"]);
    shift(spec, "organization", &["subject", "organizations"]);
    shift(spec, "emailSANs", &["emailAddresses"]);
    shift(spec, "uriSANs", &["uris"]);
}
