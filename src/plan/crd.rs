//! CRDs in a plan: which objects wait for them, and what a change to one destroys.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Approach, BlockerReason, Intent, Problem, Source, Step, ownership, remedy};
use crate::api::Resource;
use crate::config::CrdPolicy;
use crate::object::{ObjectId, Shape, compare, text_at};

/// Ties each custom resource to the CRD that the chart brings for it, and blocks those that nothing will serve.
pub fn link(steps: &mut [Step], approach: &Approach) {
    for step in steps.iter_mut().filter(|step| step.id.is_crd() && step.writes()) {
        if step.source == Source::Manifest {
            step.goes_first = match approach.flags.crds {
                Some(CrdPolicy::Update) => true,
                Some(CrdPolicy::Create) => step.live.is_none(),
                Some(CrdPolicy::Skip) | None => false,
            };
        }
        if let (Some(live), Some(new)) = (&step.live, &step.new) {
            step.problems.extend(refusals(live, new));
        }
    }
    let brought: Vec<_> = steps.iter().enumerate().filter_map(|(place, step)| Brought::of(place, step)).collect();
    for (place, step) in steps.iter_mut().enumerate().filter(|(_, step)| step.writes()) {
        let candidates = || brought.iter().filter(|it| defines(&it.crd, &step.id));
        // Helm looks up the whole manifest's kinds before it writes any of it, and a hook's only when it runs.
        let is_in_time = |it: &&Brought| {
            it.precedes_helm || it.place < place && (step.target.is_some() || step.source == Source::Hook)
        };
        match candidates().filter(|it| it.is_written).find(is_in_time) {
            Some(it) if step.target.is_none() || it.changes => {
                if it.crd["spec"]["scope"] == "Cluster" {
                    step.id.namespace = None;
                    step.new.iter_mut().for_each(|new| ownership::place(new, &step.id));
                }
                (step.awaits_crd, step.crd) = (true, Some(it.crd.clone()));
            }
            None if step.target.is_none() => {
                let source = candidates().next().map(|it| it.source);
                step.problems.push(remedy::unserved(step, source, approach));
            }
            _ => {}
        }
    }
}

/// A CRD that the chart has.
struct Brought {
    crd: Arc<Value>,
    place: usize,
    source: Source,
    is_written: bool,
    precedes_helm: bool,
    changes: bool,
}

impl Brought {
    fn of(place: usize, step: &Step) -> Option<Self> {
        let new = step.new.as_ref().filter(|_| step.id.is_crd())?;
        let is_written = step.writes();
        // A schema is large, and matters here only if it will be the one in force.
        let crd = if is_written { new.clone() } else { without_schemas(new) };
        let changes = is_written && step.live.as_ref().is_none_or(|live| versions_differ(&step.id, new, live));
        let precedes_helm = step.goes_first || step.source == Source::Crds;
        Some(Self { crd: Arc::new(crd), place, source: step.source, is_written, precedes_helm, changes })
    }
}

fn without_schemas(crd: &Value) -> Value {
    let versions: Vec<_> =
        versions(crd).map(|it| serde_json::json!({"name": it["name"], "served": it["served"]})).collect();
    serde_json::json!({"spec": {"group": crd["spec"]["group"], "names": crd["spec"]["names"], "versions": versions}})
}

fn versions_differ(id: &ObjectId, new: &Value, live: &Value) -> bool {
    let shape = Shape::of(id).field_or_unknown("spec").field_or_unknown("versions");
    !compare::by_meaning(shape, &new["spec"]["versions"], &live["spec"]["versions"]).is_empty()
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn served(crd: &Value) -> impl Iterator<Item = &Value> {
    versions(crd).filter(|version| version["served"] == true)
}

fn defines(crd: &Value, id: &ObjectId) -> bool {
    crd["spec"]["group"] == id.group()
        && crd["spec"]["names"]["kind"] == id.kind
        && served(crd).any(|it| it["name"] == id.version())
}

/// The resource under which a live CRD's objects can be listed: its storage version, if that is served.
pub fn resource(crd: &Value) -> Option<Resource> {
    let version = served(crd).find(|version| version["storage"] == true).or_else(|| served(crd).next())?;
    let api_version = format!("{}/{}", text_at(crd, "/spec/group")?, version["name"].as_str()?);
    let (kind, plural) = (text_at(crd, "/spec/names/kind")?, text_at(crd, "/spec/names/plural")?);
    Some(Resource::new(&api_version, kind, plural, crd["spec"]["scope"] == "Namespaced"))
}

/// Whether the step deletes a CRD, or changes one in a way that can hurt its objects.
pub fn endangers_objects(step: &Step) -> bool {
    match (&step.live, &step.after) {
        _ if !step.id.is_crd() => false,
        (Some(live), Some(after)) => !losses(live, after).is_empty(),
        (live, None) => live.is_some() && step.intent == Intent::Delete,
        (None, _) => false,
    }
}

/// The changes that the server refuses, with the migration that each one needs.
pub fn refusals(live: &Value, new: &Value) -> Vec<Problem> {
    let stored = live["status"]["storedVersions"].as_array().into_iter().flatten();
    let dropped =
        stored.filter(|name| versions(new).all(|version| version["name"] != **name)).filter_map(Value::as_str);
    let mut problems: Vec<_> = dropped
        .map(|name| {
            Problem::new(BlockerReason::Invalid, format!("it drops {name}, in which objects may still be stored (status.storedVersions)")).remedy(format!(
                "Migrate the storage first: apply a CRD that has both versions and stores the new one, rewrite every object \
                 (`kubectl get -A -o json | kubectl replace -f -`), then remove {name} from status.storedVersions."
            ))
        })
        .collect();
    if let (Some(old), Some(new)) = (text_at(live, "/spec/scope"), text_at(new, "/spec/scope"))
        && old != new
    {
        problems.push(Problem::new(BlockerReason::Immutable, format!("its scope cannot change from {old} to {new}")).remedy(
            "Migrate by hand: export its objects, delete the CRD (which deletes them), create the new one and import them again.",
        ));
    }
    problems
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Unserved(String),
    /// The field's place, with `*` for any item or key.
    Removed(Vec<String>),
    Retyped(Vec<String>),
    Required(Vec<String>),
}

/// What the objects of `live` can lose when it becomes `new`.
pub fn losses(live: &Value, new: &Value) -> BTreeSet<Loss> {
    let mut losses = BTreeSet::new();
    for old in served(live) {
        match served(new).find(|version| version["name"] == old["name"]) {
            None => {
                losses.insert(Loss::Unserved(old["name"].as_str().unwrap_or_default().to_owned()));
            }
            Some(new) => {
                compare_schemas(&old["schema"]["openAPIV3Schema"], &new["schema"]["openAPIV3Schema"], &[], &mut losses)
            }
        }
    }
    losses
}

fn compare_schemas(old: &Value, new: &Value, place: &[String], losses: &mut BTreeSet<Loss>) {
    if old == new {
        return;
    }
    let at = |name: &str| [place, &[name.to_owned()]].concat();
    let is_widened = old["type"] == "integer" && new["type"] == "number" || new["type"].is_null();
    if old["type"] != new["type"] && !is_widened {
        losses.insert(Loss::Retyped(place.to_vec()));
        return;
    }
    let is_open = |schema: &Value| {
        schema["x-kubernetes-preserve-unknown-fields"] == true || !schema["additionalProperties"].is_null()
    };
    for (name, schema) in old["properties"].as_object().into_iter().flatten() {
        let is_implied = place.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str());
        match new["properties"].get(name) {
            Some(successor) => compare_schemas(schema, successor, &at(name), losses),
            None if is_open(new) || is_implied => {}
            None => {
                losses.insert(Loss::Removed(at(name)));
            }
        }
    }
    if is_open(old) && !is_open(new) {
        losses.insert(Loss::Removed(at("*")));
    }
    for inner in
        ["items", "additionalProperties"].into_iter().filter(|inner| old[inner].is_object() && new[inner].is_object())
    {
        compare_schemas(&old[inner], &new[inner], &at("*"), losses);
    }
    let was_required = |name: &Value| old["required"].as_array().is_some_and(|names| names.contains(name));
    let required =
        new["required"].as_array().into_iter().flatten().filter(|name| !was_required(name)).filter_map(Value::as_str);
    losses.extend(
        required.filter(|name| new["properties"][name].get("default").is_none()).map(|name| Loss::Required(at(name))),
    );
}

impl Loss {
    pub fn affects(&self, object: &Value) -> bool {
        match self {
            Self::Unserved(_) => true,
            Self::Removed(place) | Self::Retyped(place) => !values_at(object, place).is_empty(),
            Self::Required(place) => place.split_last().is_some_and(|(name, parent)| {
                values_at(object, parent).iter().any(|parent| parent.get(name).is_none())
            }),
        }
    }
}

impl std::fmt::Display for Loss {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unserved(version) => write!(formatter, "stops serving {version}"),
            Self::Removed(place) => write!(formatter, "removes {}", place.join(".")),
            Self::Retyped(place) => write!(formatter, "changes the type of {}", place.join(".")),
            Self::Required(place) => write!(formatter, "requires {}", place.join(".")),
        }
    }
}

fn values_at<'a>(object: &'a Value, place: &[String]) -> Vec<&'a Value> {
    place.iter().fold(vec![object], |values, name| {
        let children = |value: &'a Value| match value {
            Value::Array(items) if name == "*" => items.iter().collect(),
            Value::Object(fields) if name == "*" => fields.values().collect(),
            _ => value.get(name).into_iter().collect::<Vec<_>>(),
        };
        values.into_iter().flat_map(children).collect()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(spec: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({"spec": {"scope": "Namespaced", "versions": [{"name": "v1", "served": true, "schema": schema}]}})
    }

    #[test]
    fn each_kind_of_loss_is_found_and_counted() {
        let ports =
            |port| json!({"type": "array", "items": {"type": "object", "properties": {"port": {"type": port}}}});
        let old = crd(json!({"type": "object", "properties": {"gone": {"type": "string"}, "ports": ports("string")}}));
        let new =
            crd(json!({"type": "object", "required": ["size"], "properties": {"size": {}, "ports": ports("integer")}}));
        let object = json!({"spec": {"ports": [{"port": "80"}]}});
        let found: Vec<_> = losses(&old, &new).iter().map(|loss| (loss.to_string(), loss.affects(&object))).collect();
        let expected = [
            ("removes spec.gone", false),
            ("changes the type of spec.ports.*.port", true),
            ("requires spec.size", true),
        ];
        assert_eq!(found, expected.map(|(text, affects)| (text.to_owned(), affects)));
    }

    #[test]
    fn adding_or_widening_a_field_loses_nothing() {
        let old = crd(json!({"type": "object", "properties": {"size": {"type": "integer"}}}));
        let new =
            crd(json!({"type": "object", "properties": {"size": {"type": "number"}, "extra": {"type": "string"}}}));
        assert!(losses(&old, &new).is_empty());
    }
}
