//! Holding the cluster against a plan that has been carried out.

use serde_json::Value;

use super::{Intent, PredictedStep};
use crate::findings::Source;
use crate::k8s::object::{Path, Shape, compare, is_being_deleted, normalize};

/// Whether the step's outcome can be checked afterwards. A hook comes and goes, and a random name
/// is another one now.
pub fn is_checkable(step: &PredictedStep) -> bool {
    let has_random_name =
        step.id.name.is_empty() || step.is_volatile(&Path::of_fields(&["metadata", "name"]));
    matches!(step.source, Source::Manifest | Source::Crds)
        && step.intent != Intent::Leave
        && step.problems.is_empty()
        && !has_random_name
}

/// How `actual` differs from what was planned. It names fields, never values.
pub fn surprise(step: &PredictedStep, actual: Option<&Value>) -> Option<String> {
    let remaining = actual.filter(|object| !is_being_deleted(object));
    let (planned, actual) = match (&step.after, actual) {
        (None, _) => return remaining.map(|_| "was to be deleted, and is still there".to_owned()),
        (Some(_), None) => return Some("was to be there, and is not".to_owned()),
        (Some(planned), Some(actual)) => (normalize(planned), normalize(actual)),
    };
    let stated = step.new.as_deref().map(normalize).unwrap_or_default();
    let before = step
        .live
        .as_deref()
        .filter(|_| !step.creates())
        .map(normalize)
        .unwrap_or_default();
    // Anything else is the server's to allocate, or a controller's to add.
    let is_planned = |path: &Path| {
        path.find(&stated)
            .is_some_and(|value| !value.is_null() && value != "")
            || path.find(&before).is_some()
    };
    let differences = compare::by_meaning(Shape::of(&step.id), &planned, &actual);
    let paths = differences
        .iter()
        .map(|it| &it.path)
        .filter(|path| is_planned(path) && !step.is_volatile(path));
    let paths: Vec<_> = paths.map(Path::to_string).collect();
    (!paths.is_empty()).then(|| format!("differs from the plan at {}", paths.join(", ")))
}
