//! What the server's defaulting does to a locally merged object, as far as the live object shows
//! it.
//!
//! Without this, every default that a merge drops and the server brings back would be reported as a
//! change. See `SetDefaults_*` in Kubernetes' `pkg/apis/core/v1/defaults.go` and
//! `pkg/apis/apps/v1/defaults.go`.

use serde_json::{Value, json};

use crate::k8s::object::compare::{self, Difference};
use crate::k8s::object::{Path, Shape, default_values, normalize};
use crate::k8s::patch::Managers;
use crate::plan::Step;

/// What a Service keeps when a replacement does not state it.
const ALLOCATED: [&str; 6] = [
    "clusterIP",
    "clusterIPs",
    "ipFamilies",
    "ipFamilyPolicy",
    "nodePort",
    "healthCheckNodePort",
];

pub fn imitate(step: &Step, shape: Shape<'_>, merged: &mut Value, live: &Value) {
    let server = Server {
        step,
        merged,
        live,
        managers: Managers::of(live),
        stored: step.stored.as_deref().map(normalize),
    };
    let differences = compare::exactly(shape, live, merged)
        .into_iter()
        .filter(|difference| !difference.is_reorder);
    let settled: Vec<_> = differences
        .map(|difference| (server.stores(&difference), difference.path))
        .collect();
    for (value, path) in settled {
        path.assign(merged, value);
    }
    if step.id.is("", "Service") {
        drop_what_the_type_excludes(merged, step.new.as_deref().unwrap_or(&Value::Null));
    }
}

struct Server<'a> {
    step: &'a Step,
    merged: &'a Value,
    live: &'a Value,
    managers: Managers<'a>,
    stored: Option<Value>,
}

impl Server<'_> {
    /// What ends up at a place where the merge differs from the live object.
    fn stores(&self, difference: &Difference<'_>) -> Option<Value> {
        let (path, shape) = (&difference.path, difference.shape);
        match (difference.left, difference.right) {
            (Some(old), Some(new)) if compare::same_meaning(shape, old, new) => Some(old.clone()),
            (Some(old), None) => self.instead_of(path, shape, old),
            (None, Some(new))
                if *new == json!({})
                    && shape.is_builtin()
                    && path.last_field() != Some("emptyDir") =>
            {
                None
            }
            (_, new) => new.cloned(),
        }
    }

    /// What comes in place of a value that the merge lost.
    fn instead_of(&self, path: &Path, shape: Shape<'_>, old: &Value) -> Option<Value> {
        let (id, name) = (&self.step.id, path.last_field()?);
        let parent = path.parent().find(self.merged)?;
        let is_struct_field = shape.is_builtin() && !shape.is_map_entry();
        match name {
            _ if !is_struct_field => (path.is_under(&["status"])
                || default_values::is_default(shape, name, old))
            .then(|| old.clone()),
            "status" => Some(old.clone()),
            "replicas" => Some(1.into()),
            "targetPort" => parent.get("port").cloned(),
            "imagePullPolicy" => {
                Some(default_values::pull_policy(parent["image"].as_str()?).into())
            }
            "rollingUpdate"
                if !parent["type"].is_null()
                    && (parent["type"] != "RollingUpdate" || id.kind == "StatefulSet") =>
            {
                None
            }
            // A stated type gets no `rollingUpdate`, but the default strategy has one.
            "updateStrategy" if id.kind == "StatefulSet" && old.get("rollingUpdate").is_none() => {
                Some(json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 0}}))
            }
            "volumeName" => None,
            // Each of the two is filled in from the other.
            "serviceAccountName" => parent.get("serviceAccount").cloned(),
            "apiGroup" if parent["kind"] == "ServiceAccount" => None,
            _ if id.is("", "Service") && ALLOCATED.contains(&name) => {
                keeps_allocation(self.merged, name).then(|| old.clone())
            }
            _ => (default_values::is_default(shape, name, old)
                || self.was_never_stated(path, shape, old))
            .then(|| old.clone()),
        }
    }

    /// A field that Helm owns without the chart having stated it is a default. Items with a repeated
    /// key have no owners of their fields, so nothing can be told of them.
    fn was_never_stated(&self, path: &Path, shape: Shape<'_>, old: &Value) -> bool {
        let is_unstated = |stored: &Value| {
            path.find(stored)
                .is_none_or(|value| compare::is_void(shape, value))
        };
        !old.is_array()
            && self.stored.as_ref().is_some_and(is_unstated)
            && self.step.abandoned.iter().all(|failed| is_unstated(failed))
            && self.managers.contributors(path).all(|it| it.is_helm())
            && !path.crosses_repeated_key(self.live)
    }
}

/// When a Service changes its type, the server clears what only the old type had, unless the chart
/// states it.
fn drop_what_the_type_excludes(service: &mut Value, stated: &Value) {
    let has_node_ports = keeps_allocation(service, "nodePort");
    let is_balanced = service["spec"]["type"] == "LoadBalancer";
    let has_addresses = keeps_allocation(service, "clusterIP");
    let is_sticky = service["spec"]["sessionAffinity"] == "ClientIP";
    let is_external = has_node_ports || service["spec"]["externalIPs"].is_array();
    let Some(spec) = service.get_mut("spec").and_then(Value::as_object_mut) else {
        return;
    };
    spec.retain(|name, _| match name.as_str() {
        "sessionAffinityConfig" => is_sticky,
        _ if stated["spec"].get(name).is_some() => true,
        "externalTrafficPolicy" => is_external,
        "healthCheckNodePort" | "allocateLoadBalancerNodePorts" | "loadBalancerClass" => {
            is_balanced
        }
        "clusterIP" | "clusterIPs" | "ipFamilies" | "ipFamilyPolicy" | "internalTrafficPolicy" => {
            has_addresses
        }
        _ => true,
    });
    let ports = spec
        .get_mut("ports")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter_map(Value::as_object_mut);
    if !has_node_ports {
        for port in ports {
            port.remove("nodePort");
        }
    }
}

fn keeps_allocation(service: &Value, name: &str) -> bool {
    let service_type = &service["spec"]["type"];
    if name.ends_with("Port") {
        service_type == "NodePort" || service_type == "LoadBalancer"
    } else {
        service_type != "ExternalName"
    }
}
