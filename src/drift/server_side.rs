//! What Helm 4's server-side apply would make of an object that others have written to.

use serde_json::Value;

use super::live_edits::is_persons_tool;
use crate::config::WarningReason;
use crate::findings::{Findings, Warning, advice};
use crate::k8s::object::{ObjectId, Path, Shape, normalize};
use crate::k8s::patch::{apply, hand_back};
use crate::util::text::some_of;

const MOST_NAMED: usize = 3;

/// A warning if applying `sent`, the stored object, would meet another manager's field.
pub fn conflict(
    findings: &Findings,
    id: &ObjectId,
    shape: Shape<'_>,
    sent: &Value,
    live: &Value,
    people: &[String],
) -> Option<Warning> {
    // A Secret's `stringData` has no owner, and so never conflicts.
    let mut applied = normalize(sent);
    if let (Some(written), Some(Value::Object(data))) =
        (sent["stringData"].as_object(), applied.get_mut("data"))
    {
        data.retain(|key, _| !written.contains_key(key));
    }
    let conflicts = apply::conflicts(shape, live, &applied, true);
    let fields: Vec<_> = conflicts
        .iter()
        .map(|(path, manager)| format!("{path} belongs to {}", manager.name))
        .collect();
    let remedy = match conflicts
        .iter()
        .all(|(_, it)| is_persons_tool(it.name, people))
    {
        true => format!(
            "Run `{}`, or keep the edit in the values.",
            advice::drift("revert", findings, &id.to_string())
        ),
        false => {
            "Take out of the chart what a controller sets, and revert or keep the rest.".to_owned()
        }
    };
    let message = format!(
        "server-side apply would conflict, since {}",
        some_of(&fields, MOST_NAMED)
    );
    (!fields.is_empty())
        .then(|| Warning::new(WarningReason::ServerSideConflict, id, message, remedy))
}

/// The fields that a person's tool owns at the chart's own value, each with that manager. They
/// conflict once the chart changes them.
pub fn held_by_people(sent: &Value, live: &Value, people: &[String]) -> Vec<(Path, String)> {
    hand_back::to_helm(live, sent, true, &|manager, _| {
        is_persons_tool(manager, people)
    })
    .map(|it| it.fields)
    .unwrap_or_default()
}

pub fn note_on_held(findings: &Findings, id: &ObjectId, held: &[(Path, String)]) -> Option<String> {
    let paths: Vec<_> = held.iter().map(|(path, _)| path.to_string()).collect();
    Some(format!(
        "In {id}, {} owns {} at the chart's value, so server-side apply conflicts once the chart changes that. `{}` gives it to Helm.",
        held.first()?.1,
        some_of(&paths, MOST_NAMED),
        advice::drift("revert", findings, "--hand-back")
    ))
}
