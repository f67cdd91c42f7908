//! What one object counts for in a quota. See the evaluators in Kubernetes'
//! `pkg/quota/v1/evaluator/core`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::k8s::api::Resource;
use crate::k8s::object::{group_of, quantity, text_at};

/// Amounts by the names that a quota gives them, in billionths.
pub type Amounts = BTreeMap<String, i128>;

const ONE: i128 = 1_000_000_000;
/// The kinds that a quota may also name without `count/`.
const CORE: [&str; 6] = [
    "configmaps",
    "secrets",
    "services",
    "persistentvolumeclaims",
    "replicationcontrollers",
    "resourcequotas",
];

/// Reads a map of quantities.
pub fn amounts(map: &Value) -> Amounts {
    let entries = map.as_object().into_iter().flatten();
    entries
        .filter_map(|(name, amount)| Some((name.clone(), quantity::nanos(amount)?)))
        .collect()
}

pub fn add(total: &mut Amounts, more: &Amounts, sign: i128) {
    for (name, amount) in more {
        let entry = total.entry(name.clone()).or_default();
        *entry = entry.saturating_add(sign.saturating_mul(*amount));
    }
}

/// What the object counts for merely by existing.
pub fn count(resource: &Resource) -> Amounts {
    let (plural, group) = (resource.plural.as_str(), group_of(&resource.api_version));
    let qualified = format!("count/{plural}.{group}")
        .trim_end_matches('.')
        .to_owned();
    let bare = (group.is_empty() && CORE.contains(&plural)).then(|| plural.to_owned());
    bare.into_iter()
        .chain([qualified])
        .map(|name| (name, ONE))
        .collect()
}

pub fn of(resource: &Resource, object: &Value) -> Amounts {
    let mut usage = count(resource);
    let has_ended = ["Succeeded", "Failed"]
        .iter()
        .any(|phase| object["status"]["phase"] == *phase);
    match resource.kind.as_str() {
        _ if resource.api_version != "v1" => {}
        "Service" => usage.extend(of_service(&object["spec"])),
        "PersistentVolumeClaim" => usage.extend(of_claim(object)),
        "Pod" if !has_ended => usage.extend(of_pod(&object["spec"])),
        _ => {}
    }
    usage
}

fn of_service(spec: &Value) -> Amounts {
    let is_balanced = spec["type"] == "LoadBalancer";
    let has_node_port =
        |port: &&Value| match spec["allocateLoadBalancerNodePorts"] == false && is_balanced {
            true => port["nodePort"].as_u64().is_some_and(|port| port != 0),
            false => is_balanced || spec["type"] == "NodePort",
        };
    let node_ports = spec["ports"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(has_node_port)
        .map(|_| ONE)
        .sum();
    [
        ("services.nodeports".into(), node_ports),
        (
            "services.loadbalancers".into(),
            ONE * i128::from(is_balanced),
        ),
    ]
    .into()
}

fn of_claim(claim: &Value) -> Amounts {
    let size =
        quantity::nanos(&claim["spec"]["resources"]["requests"]["storage"]).unwrap_or_default();
    let mut usage = Amounts::from([("requests.storage".into(), size)]);
    if let Some(class) = text_at(claim, "/spec/storageClassName").filter(|class| !class.is_empty())
    {
        let of_class = [("requests.storage", size), ("persistentvolumeclaims", ONE)];
        usage.extend(of_class.map(|(name, amount)| {
            (
                format!("{class}.storageclass.storage.k8s.io/{name}"),
                amount,
            )
        }));
    }
    usage
}

fn of_pod(spec: &Value) -> Amounts {
    let of_container = |container: &Value| {
        let [requests, limits] =
            ["requests", "limits"].map(|part| amounts(&container["resources"][part]));
        let requests = requests
            .into_iter()
            .flat_map(|(name, it)| [(format!("requests.{name}"), it), (name, it)]);
        requests
            .chain(
                limits
                    .into_iter()
                    .map(|(name, it)| (format!("limits.{name}"), it)),
            )
            .collect::<Amounts>()
    };
    let containers = |list: &str| {
        spec[list]
            .as_array()
            .into_iter()
            .flatten()
            .map(of_container)
    };
    let mut usage = Amounts::from([("pods".into(), ONE)]);
    containers("containers").for_each(|container| add(&mut usage, &container, 1));
    // Init containers run one at a time, before the others.
    for (name, amount) in containers("initContainers").flatten() {
        let entry = usage.entry(name).or_default();
        *entry = amount.max(*entry);
    }
    usage
}
