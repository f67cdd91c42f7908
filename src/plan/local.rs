//! Predicting an object without the server: no new defaults, no admission, and only the well-known refusals.

use serde_json::Value;

use super::request::Move;
use super::{BlockerReason, Problem, Step, defaults, essence, immutable, verdict};
use crate::api::{PatchKind, Verb};
use crate::merge::{Managers, apply, json, strategic};
use crate::object::compare::{self, Difference};
use crate::object::{self, NEWEST_KNOWN_MINOR, Path, Shape, secret};

/// What a Service keeps when a replacement does not state it.
const ALLOCATED: [&str; 6] =
    ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "nodePort", "healthCheckNodePort"];

/// The object after `sent`; `None` if it is deleted.
pub fn after(step: &Step, sent: &Move, server_minor: u32) -> Option<Value> {
    let shape = step.shape(server_minor);
    let live = step.live.as_ref().filter(|_| !step.creates());
    let mut merged = match (&sent.verb, live) {
        (None, _) => return step.live.clone(),
        (Some(Verb::Delete { .. }), _) => return None,
        (Some(Verb::Patch(PatchKind::Strategic, patch)), Some(live)) => strategic::apply(shape, live, patch),
        (Some(Verb::Patch(_, patch)), Some(live)) => json::apply(live, patch),
        (Some(Verb::Apply { object, .. }), Some(live)) => apply::locally(shape, live, object, sent.migrates),
        _ => step.new.clone()?,
    };
    secret::fold_string_data(&mut merged);
    drop_what_is_not_stored(shape, &mut merged, live.unwrap_or(&Value::Null));
    if let Some(live) = live {
        essence::restore(&mut merged, live);
        keep_server_values(step, shape, &mut merged, live);
        if step.id.is("", "Service") {
            drop_what_the_type_excludes(&mut merged, step.new.as_ref().unwrap_or(&Value::Null));
        }
    }
    Some(merged)
}

/// The refusals that are certain without asking.
pub fn problems(step: &Step, sent: &Move, after: &Value, server_minor: u32) -> Vec<Problem> {
    let (shape, mut problems) = (step.shape(server_minor), Vec::new());
    let invalid = |message| Problem::new(BlockerReason::Invalid, message);
    if let Some(new) = step.new.as_ref().filter(|_| sent.strict && server_minor <= NEWEST_KNOWN_MINOR) {
        problems.extend(unknown_field(shape, new).map(|path| invalid(format!("unknown field {path}"))));
    }
    if let Some(Verb::Apply { object, .. }) = &sent.verb {
        problems.extend(repeated_item(shape, object).map(|path| invalid(format!("{path}: duplicate entry"))));
    }
    let Some(live) = step.live.as_ref().filter(|_| !step.creates()) else { return problems };
    if let Some(Verb::Apply { object, force: false }) = &sent.verb {
        let conflicts = apply::conflicts(shape, live, object, sent.migrates);
        let named: Vec<_> = conflicts.iter().map(|(path, owner)| (owner.name.to_owned(), path.to_string())).collect();
        problems.extend(verdict::conflict(&named));
    }
    let (before, after) = (essence::of(live), essence::of(after));
    let changed = compare::exactly(shape, &before, &after);
    problems.extend(immutable::problems(&step.id, &before, &after, changed.iter().map(|it| &it.path)));
    problems
}

/// Whether the server refuses to apply the object whatever the live one is.
pub fn is_unappliable(shape: Shape<'_>, object: &Value) -> bool {
    unknown_field(shape, object).or_else(|| repeated_item(shape, object)).is_some()
}

/// The first field that the server has no place for.
pub fn unknown_field(shape: Shape<'_>, object: &Value) -> Option<Path> {
    find(
        shape,
        object,
        &Path::default(),
        &|parent, step| matches!(step, object::Step::Field(name) if parent.field(name).is_none()),
    )
}

fn repeated_item(shape: Shape<'_>, object: &Value) -> Option<Path> {
    find(
        shape,
        object,
        &Path::default(),
        &|_, step| matches!(step, object::Step::Item { key: Some(key), .. } if key.is_repeat()),
    )
}

fn find(
    shape: Shape<'_>,
    value: &Value,
    path: &Path,
    is_wanted: &dyn Fn(Shape<'_>, &object::Step) -> bool,
) -> Option<Path> {
    let mut children = compare::children(shape, value);
    if let (true, Value::Array(items)) = (children.is_empty(), value) {
        children.extend(
            items.iter().enumerate().map(|(at, item)| (object::Step::positional(at, item), shape.item(), item)),
        );
    }
    children.into_iter().find_map(|(step, inner, child)| {
        let (is_found, path) = (is_wanted(shape, &step), path.child(step));
        if is_found { Some(path) } else { find(inner, child, &path, is_wanted) }
    })
}

/// Removes nulls, unknown fields and empty values, except where `live` shows that the server does store them.
fn drop_what_is_not_stored(shape: Shape<'_>, value: &mut Value, live: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let Some(field) = shape.field(name).or(live.get(name).map(|_| Shape::UNKNOWN)) else { return false };
            if value.is_null() && field.is_map_entry() {
                *value = "".into();
            }
            drop_what_is_not_stored(field, value, &live[name]);
            let is_dropped =
                value.is_null() || field.is_builtin() && !value.is_object() && compare::is_void(field, value);
            live.get(name) == Some(value) || !is_dropped
        }),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| drop_what_is_not_stored(shape.item(), item, &live[at]))
        }
        _ => {}
    }
}

/// Where the merge lost a default or respelled a value, the server would bring back what `live` has.
fn keep_server_values(step: &Step, shape: Shape<'_>, merged: &mut Value, live: &Value) {
    let managers = Managers::of(live);
    let stated_before = step.stored.as_ref().map(essence::of);
    let comes_back = |difference: &Difference<'_>| match (difference.left, difference.right) {
        (Some(old), Some(new)) => compare::same_meaning(difference.shape, old, new),
        (Some(old), None) => {
            let (path, name) = (&difference.path, difference.path.last_field().unwrap_or_default());
            let was_stated = stated_before
                .as_ref()
                .and_then(|it| path.find(it))
                .is_some_and(|it| !compare::is_void(difference.shape, it));
            let is_allocated = step.id.is("", "Service") && ALLOCATED.contains(&name) && keeps_allocation(merged, name);
            let is_servers = !was_stated
                && old.get(0).is_none()
                && !difference.shape.is_map_entry()
                && !name.is_empty()
                && step.stored.is_some()
                && managers.contributors(path).all(|it| it.is_helm());
            path.is_under(&["status"])
                || is_allocated
                || defaults::is_default(difference.shape, name, old)
                || is_servers && !is_freed(name)
        }
        (None, Some(new)) => {
            new.as_object().is_some_and(|fields| fields.is_empty())
                && difference.shape.is_builtin()
                && difference.path.last_field() != Some("emptyDir")
        }
        (None, None) => false,
    };
    let restored = compare::exactly(shape, live, merged).into_iter().filter(|it| !it.is_reorder && comes_back(it));
    for (path, value) in restored.map(|it| (it.path, it.left.cloned())).collect::<Vec<_>>() {
        match value {
            Some(value) => drop(path.set(merged, value)),
            None => drop(path.remove(merged)),
        }
    }
}

/// When a Service changes its type, the server clears what only the old type had, unless the chart states it.
fn drop_what_the_type_excludes(service: &mut Value, stated: &Value) {
    let has_node_ports = keeps_allocation(service, "nodePort");
    let is_balanced = service["spec"]["type"] == "LoadBalancer";
    let has_addresses = keeps_allocation(service, "clusterIP");
    let is_sticky = service["spec"]["sessionAffinity"] == "ClientIP";
    let is_external = has_node_ports || service["spec"]["externalIPs"].is_array();
    let Some(spec) = service.get_mut("spec").and_then(Value::as_object_mut) else { return };
    spec.retain(|name, _| match name.as_str() {
        "sessionAffinityConfig" => is_sticky,
        _ if stated["spec"].get(name).is_some() => true,
        "externalTrafficPolicy" => is_external,
        "healthCheckNodePort" | "allocateLoadBalancerNodePorts" | "loadBalancerClass" => is_balanced,
        "clusterIP" | "clusterIPs" | "ipFamilies" | "ipFamilyPolicy" | "internalTrafficPolicy" => has_addresses,
        _ => true,
    });
    let ports =
        spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut);
    ports.filter(|_| !has_node_ports).for_each(|port| drop(port.remove("nodePort")));
}

fn keeps_allocation(service: &Value, name: &str) -> bool {
    let service_type = &service["spec"]["type"];
    if name.ends_with("Port") {
        service_type == "NodePort" || service_type == "LoadBalancer"
    } else {
        service_type != "ExternalName"
    }
}

/// Server-set fields that go when the setting that called for them does.
fn is_freed(name: &str) -> bool {
    ALLOCATED.contains(&name) || name == "volumeName" || name == "replicas"
}
