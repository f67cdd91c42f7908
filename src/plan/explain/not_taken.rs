//! Changes of the chart that Helm sends and the server does not store: a field that it drops, or
//! puts back.

use serde_json::Value;

use crate::findings::Source;
use crate::k8s::object::{Path, Shape, bookkeeping, compare, default_values, normalize};
use crate::k8s::patch::Managers;
use crate::plan::{PredictedStep, Strategy};

/// The fields that the chart adds or changes, and that `after` lacks. `stored`, `new` and `after`
/// are normalized.
pub fn dropped(shape: Shape<'_>, stored: &Value, new: &Value, after: &Value) -> Vec<Path> {
    let missing = compare::exactly(shape, new, after)
        .into_iter()
        .filter(|it| it.right.is_none());
    let stated = missing.filter(|it| {
        it.left
            .is_some_and(|value| !compare::is_void(it.shape, value))
    });
    stated
        .filter(|it| it.path.find(stored) != it.left)
        .map(|it| it.path)
        .collect()
}

/// The fields that the chart gives up, and that keep their value although that is not the server's
/// default.
pub fn lingering(step: &PredictedStep, shape: Shape<'_>) -> Vec<Path> {
    let fresh = step.fresh.as_deref().map(normalize);
    let is_default = |(path, value): &(Path, Value)| match &fresh {
        Some(fresh) => path
            .find(fresh)
            .is_some_and(|default| compare::same_meaning(shape.at(path), default, value)),
        // Nothing but a dry run tells a default for certain, so without one only the known cases
        // are named.
        None => !matches!(
            path.last_field(),
            Some("serviceAccountName" | "serviceAccount")
        ),
    };
    unmoved(step, shape)
        .into_iter()
        .filter(|it| !is_default(it))
        .map(|(path, _)| path)
        .collect()
}

/// Whether [`lingering`] has to know what the server makes of the new object alone.
pub fn needs_defaults(step: &PredictedStep, strategy: &Strategy) -> bool {
    step.unverified_reason.is_none()
        && step.problems.is_empty()
        && !unmoved(step, step.shape(strategy.state.server_minor)).is_empty()
}

/// The values that the chart no longer states, and that stay as Helm once wrote them.
fn unmoved(step: &PredictedStep, shape: Shape<'_>) -> Vec<(Path, Value)> {
    let (Some(stored), Some(new), Some(after)) = (&step.stored, &step.new, &step.after) else {
        return Vec::new();
    };
    // A Secret's keys have an explanation of their own, and a CRD is too large to try twice.
    if step.source != Source::Manifest
        || step.creates()
        || step.id.is("", "Secret")
        || step.id.is_crd()
    {
        return Vec::new();
    }

    let given_up = compare::exactly(shape, stored, new)
        .into_iter()
        .filter(|it| it.right.is_none_or(|it| it.is_null() || it == ""));
    let given_up = given_up
        .filter(|it| !bookkeeping::is_bookkeeping(&it.path) && !bookkeeping::is_aggregated(after));
    let mut pending: Vec<_> = given_up
        .filter_map(|it| Some((it.path, it.shape, it.left?)))
        .collect();
    let (managers, mut found) = (Managers::of(after), Vec::new());
    while let Some((path, shape, value)) = pending.pop() {
        let children = compare::children(shape, value);
        let is_telling = children.is_empty()
            && !compare::is_void(shape, value)
            && !path
                .last_field()
                .is_some_and(|name| default_values::is_default(shape, name, value));
        if is_telling
            && path
                .find(after)
                .is_some_and(|held| compare::same_meaning(shape, value, held))
            && managers.contributors(&path).all(|it| it.is_helm())
        {
            found.push((path.located_in(after), value.clone()));
        }
        pending.extend(
            children
                .into_iter()
                .map(|(step, shape, child)| (path.child(step), shape, child)),
        );
    }
    found
}
