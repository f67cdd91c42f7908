//! Predicting an object without the server: no new defaults, no admission, and only the well-known
//! refusals.

use std::sync::Arc;

use serde_json::Value;

use super::{imitate_defaulting, immutable, rejection};
use crate::findings::BlockerReason;
use crate::k8s::api::{PatchKind, Verb};
use crate::k8s::object::{
    self, NEWEST_KNOWN_MINOR, Path, Shape, bookkeeping, compare, normalize, secret,
};
use crate::k8s::patch::{apply, json, strategic};
use crate::plan::helm::request::HelmRequest;
use crate::plan::{Problem, Step};

/// The object after `sent`; `None` if it is deleted.
pub fn after(step: &Step, sent: &HelmRequest, server_minor: u32) -> Option<Arc<Value>> {
    let shape = step.shape(server_minor);
    let live = step.live.as_deref().filter(|_| !step.creates());
    let mut merged = match (&sent.verb, live) {
        (None, _) => return step.live.clone(),
        (Some(Verb::Delete { .. }), _) => return None,
        (Some(Verb::Patch(PatchKind::Strategic, patch)), Some(live)) => {
            strategic::apply(shape, live, patch)
        }
        (Some(Verb::Patch(_, patch)), Some(live)) => json::apply(live, patch),
        (Some(Verb::Apply { object, .. }), Some(live)) => {
            apply::locally(shape, live, object, sent.migrates)
        }
        _ => step.new.as_deref()?.clone(),
    };
    secret::fold_string_data(&mut merged);
    drop_what_is_not_stored(shape, &mut merged, live.unwrap_or(&Value::Null));
    if let Some(live) = live {
        bookkeeping::restore(&mut merged, live);
        imitate_defaulting::imitate(step, shape, &mut merged, live);
    }
    Some(Arc::new(merged))
}

/// The refusals that are certain without asking.
pub fn problems(step: &Step, sent: &HelmRequest, after: &Value, server_minor: u32) -> Vec<Problem> {
    let (shape, mut problems) = (step.shape(server_minor), Vec::new());
    let invalid = |message| Problem::new(BlockerReason::Invalid, message);
    if let Some(new) = step
        .new
        .as_deref()
        .filter(|_| sent.strict && server_minor <= NEWEST_KNOWN_MINOR)
    {
        problems
            .extend(unknown_field(shape, new).map(|path| invalid(format!("unknown field {path}"))));
    }
    if let Some(Verb::Apply { object, .. }) = &sent.verb {
        problems.extend(
            repeated_item(shape, object).map(|path| invalid(format!("{path}: duplicate entry"))),
        );
    }
    let Some(live) = step.live.as_deref().filter(|_| !step.creates()) else {
        return problems;
    };
    if let Some(Verb::Apply {
        object,
        force: false,
    }) = &sent.verb
    {
        let conflicts = apply::conflicts(shape, live, object, sent.migrates);
        let named: Vec<_> = conflicts
            .iter()
            .map(|(path, owner)| (owner.name.to_owned(), path.to_string()))
            .collect();
        problems.extend(rejection::conflict(&named));
    }
    let (before, after) = (normalize(live), normalize(after));
    let changed = compare::exactly(shape, &before, &after);
    problems.extend(immutable::problems(
        &step.id,
        &before,
        &after,
        changed.iter().map(|it| &it.path),
    ));
    problems
}

/// Whether the server refuses to apply the object whatever the live one is.
pub fn is_unappliable(shape: Shape<'_>, object: &Value) -> bool {
    unknown_field(shape, object)
        .or_else(|| repeated_item(shape, object))
        .is_some()
}

/// The first field that the server has no place for.
pub fn unknown_field(shape: Shape<'_>, object: &Value) -> Option<Path> {
    find(
        shape,
        object,
        &Path::default(),
        &|parent, step, _| matches!(step, object::Step::Field(name) if parent.field(name).is_none()),
    )
}

/// The refusal of a null in the result of an apply. Only an apply meets it, since the server drops
/// such a null from any other request before it validates.
pub fn refused_null(shape: Shape<'_>, applied: &Value) -> Option<Problem> {
    let path = find(shape, applied, &Path::default(), &|parent, step, value| {
        value.is_null() && parent.step(step).refuses_null()
    })?;
    let message = format!("{path}: server-side apply leaves it null, which its CRD does not allow");
    Some(Problem::new(BlockerReason::Invalid, message).remedy(
        "Give the field a value in the chart or leave it out, or run Helm with --server-side=false.",
    ))
}

fn repeated_item(shape: Shape<'_>, object: &Value) -> Option<Path> {
    find(
        shape,
        object,
        &Path::default(),
        &|_, step, _| matches!(step, object::Step::Item { key: Some(key), .. } if key.is_repeat()),
    )
}

fn find(
    shape: Shape<'_>,
    value: &Value,
    path: &Path,
    is_wanted: &dyn Fn(Shape<'_>, &object::Step, &Value) -> bool,
) -> Option<Path> {
    let mut children = compare::children(shape, value);
    if let (true, Value::Array(items)) = (children.is_empty(), value) {
        children.extend(
            items
                .iter()
                .enumerate()
                .map(|(at, item)| (object::Step::positional(at, item), shape.item(), item)),
        );
    }
    children.into_iter().find_map(|(step, inner, child)| {
        let (is_found, path) = (is_wanted(shape, &step, child), path.child(step));
        if is_found {
            Some(path)
        } else {
            find(inner, child, &path, is_wanted)
        }
    })
}

/// Removes nulls, unknown and gated fields, and empty values, except where `live` shows that the
/// server does store them.
fn drop_what_is_not_stored(shape: Shape<'_>, value: &mut Value, live: &Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let Some(field) = shape.field(name).or(live.get(name).map(|_| Shape::UNKNOWN)) else {
                return false;
            };
            if field.is_gated() && live.get(name).is_none() {
                return false;
            }
            if value.is_null() && field.is_map_entry() {
                *value = "".into();
            }
            drop_what_is_not_stored(field, value, &live[name]);
            let is_dropped = value.is_null()
                || field.is_builtin() && !value.is_object() && compare::is_void(field, value);
            live.get(name) == Some(value) || !is_dropped
        }),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .for_each(|(at, item)| drop_what_is_not_stored(shape.item(), item, &live[at])),
        _ => {}
    }
}
