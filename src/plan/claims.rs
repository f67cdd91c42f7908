//! `--expand-claims`: which of a StatefulSet's claims are smaller than their template.

use serde_json::{Value, json};

use super::{Expansion, PredictedStep};
use crate::findings::{Action, Cause, Change, ObjectReport, Source};
use crate::k8s::api::{PatchKind, Request, Resource, Verb};
use crate::k8s::object::{ObjectId, Path, is_being_deleted, items, quantity, text_at};
use crate::util::text::some_of;

const SIZE: [&str; 4] = ["spec", "resources", "requests", "storage"];
const MOST_NAMED: usize = 8;

pub fn has_templates(step: &PredictedStep) -> bool {
    step.source == Source::Manifest
        && step.id.is("apps", "StatefulSet")
        && step.writes()
        && step.problems.is_empty()
        && !templates(step).is_empty()
}

fn templates(step: &PredictedStep) -> &[Value] {
    step.remaining()
        .map_or(&[], |it| items(&it["spec"]["volumeClaimTemplates"]))
}

/// `claims` are those of the namespace. One whose pod is scaled away counts too, since the set
/// would use it again. See `getPersistentVolumeClaimName` in Kubernetes'
/// `pkg/controller/statefulset/stateful_set_utils.go`.
pub fn too_small(step: &PredictedStep, claims: &[Value]) -> Vec<Expansion> {
    let size = Path::of_fields(&SIZE);
    let expansion = |template: &Value, claim: &Value| {
        let (id, prefix) = (
            ObjectId::of(claim),
            format!("{}-{}-", text_at(template, "/metadata/name")?, step.id.name),
        );
        id.name.strip_prefix(&prefix)?.parse::<u32>().ok()?;
        let (from, to) = (size.find(claim)?, size.find(template)?);
        (quantity::nanos(from)? < quantity::nanos(to)? && !is_being_deleted(claim)).then(|| {
            Expansion {
                claim: Resource::claims().named(&id.namespace.unwrap_or_default(), &id.name),
                uid: text_at(claim, "/metadata/uid")
                    .unwrap_or_default()
                    .to_owned(),
                from: from.clone(),
                to: to.clone(),
                refusal: None,
                unverified_reason: None,
            }
        })
    };
    let pairs = templates(step)
        .iter()
        .flat_map(|template| claims.iter().map(move |claim| (template, claim)));
    pairs
        .filter_map(|(template, claim)| expansion(template, claim))
        .collect()
}

/// The server refuses it for a claim that has been made anew, and one that has grown further.
pub fn request(expansion: &Expansion) -> Request {
    let mut patch = json!({"metadata": {"uid": expansion.uid}});
    Path::of_fields(&SIZE).set(&mut patch, expansion.to.clone());
    Request {
        manager: "helm-drift",
        ..Request::as_helm(&expansion.claim, Verb::Patch(PatchKind::Merge, patch))
    }
}

/// The claims that do grow.
pub fn growing(step: &PredictedStep) -> impl Iterator<Item = &Expansion> {
    step.expansions.iter().filter(|it| it.refusal.is_none())
}

/// A sentence without its full stop, if any claim grows.
pub fn growth(step: &PredictedStep) -> Option<String> {
    let names: Vec<_> = growing(step).map(|it| it.claim.name.clone()).collect();
    (!names.is_empty()).then(|| {
        format!(
            "--expand-claims grows {}, which cannot be undone",
            some_of(&names, MOST_NAMED)
        )
    })
}

pub fn reports(step: &PredictedStep) -> impl Iterator<Item = ObjectReport> {
    growing(step).map(|it| ObjectReport {
        verified: it.unverified_reason.is_none(),
        unverified_because: it.unverified_reason.clone(),
        changes: vec![Change {
            live: Some(it.from.clone()),
            after: Some(it.to.clone()),
            ..Change::new(Path::of_fields(&SIZE), Cause::Chart)
        }],
        notes: vec![
            "--expand-claims grows it before Helm runs, and a claim can never shrink again"
                .to_owned(),
        ],
        ..ObjectReport::new(&it.claim.id(), Source::Flag, Action::Update)
    })
}
