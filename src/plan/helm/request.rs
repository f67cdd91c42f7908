//! The request that Helm sends for a step. See `createPatch` and `updateResource` in Helm's
//! `pkg/kube/client.go`.

use serde_json::Value;

use crate::findings::{BlockerReason, Method, Operation, Source};
use crate::k8s::api::{PatchKind, Propagation, Request, Verb};
use crate::k8s::object::{Shape, text_at};
use crate::k8s::patch::{Managers, json, strategic};
use crate::plan::{Intent, Problem, Step, Strategy};
use crate::release::ownership;

/// What Helm does for one object.
#[derive(Debug, Clone, Default)]
pub struct HelmRequest {
    /// `None` if it sends nothing.
    pub verb: Option<Verb>,
    pub strict: bool,
    /// It first folds its client-side field manager into its server-side one.
    pub migrates: bool,
    /// Why Helm's request may not be this one.
    pub unverified_reason: Option<String>,
}

impl HelmRequest {
    /// `None` if nothing is sent, or the kind is not served yet.
    pub fn request(&self, step: &Step) -> Option<Request> {
        Some(Request::as_helm(step.target.as_ref()?, self.verb.clone()?).strict(self.strict))
    }
}

/// The error is Helm's own failure to compute a patch.
pub fn for_step(step: &Step, strategy: &Strategy) -> Result<HelmRequest, Problem> {
    let sending = |verb| HelmRequest {
        verb: Some(verb),
        ..HelmRequest::default()
    };
    let new = match (step.intent, step.new.as_deref()) {
        (Intent::Delete, _) => {
            return Ok(sending(Verb::Delete {
                propagation: Propagation::Background,
                uid: None,
            }));
        }
        (_, Some(new)) if step.writes() => new,
        _ => return Ok(HelmRequest::default()),
    };
    let live = step.live.as_deref().filter(|_| !step.creates());

    if step.is_only_annotated {
        let mut patch = Value::Object(Default::default());
        ownership::keep(&mut patch);
        return Ok(sending(Verb::Patch(PatchKind::Merge, patch)));
    }
    // An apply has no size limit on its record of what it sent, which a large CRD needs.
    let is_our_crd_update =
        step.source == Source::Crds && step.is_applied_before_helm && live.is_some();
    let is_posted = strategy.helm.updates_create_client_side
        && live.is_none()
        && step.source == Source::Manifest
        && !step.is_applied_before_helm
        && matches!(
            strategy.operation(),
            Operation::Upgrade | Operation::Rollback
        );
    if strategy.is_server_side() && !is_posted || is_our_crd_update {
        let force = is_our_crd_update
            || strategy.forces_conflicts()
                && matches!(step.source, Source::Manifest | Source::Crds);
        let has_client_side_entry = |live| {
            Managers::of(live)
                .iter()
                .any(|it| it.is_helm() && !it.applies)
        };
        let migrates = strategy.migrates()
            && step.source == Source::Manifest
            && live.is_some_and(has_client_side_entry);
        let strict = strategy.is_server_side();
        return Ok(HelmRequest {
            strict,
            migrates,
            ..sending(Verb::Apply {
                object: new.clone(),
                force,
            })
        });
    }
    let Some(live) = live.filter(|_| step.source == Source::Manifest) else {
        return Ok(sending(Verb::Create(new.clone())));
    };
    if strategy.method() == Method::Replace {
        return Ok(HelmRequest {
            strict: strategy.helm.has_server_side_apply,
            ..sending(replacement(new.clone(), live))
        });
    }

    let original = step.original.as_deref().unwrap_or(new);
    let (kind, patch, unverified_reason) = match Shape::compiled(&step.id, strategy.helm.library) {
        Some(shape) => {
            let patch = strategic::three_way(shape, original, new, live).map_err(|cause| {
                Problem::new(
                    BlockerReason::Invalid,
                    format!("Helm cannot compute its patch: {cause}"),
                )
                .remedy("Correct the chart. If the field is newer than this Helm, upgrade Helm.")
            })?;
            let unverified_reason = patch.unpredictable_list.map(|list| {
                format!("{list} repeats a key among more than 12 items, and Helm's patch for that cannot be predicted")
            });
            (PatchKind::Strategic, patch.body, unverified_reason)
        }
        None if adopts_three_way(strategy) => (PatchKind::Merge, json::overlay(live, new), None),
        None if strategy.helm.rounds_patch_numbers => (
            PatchKind::Merge,
            json::two_way(&json::rounded(original), &json::rounded(new)),
            None,
        ),
        None => (PatchKind::Merge, json::two_way(original, new), None),
    };
    Ok(HelmRequest {
        verb: (!json::is_empty(&patch)).then_some(Verb::Patch(kind, patch)),
        unverified_reason,
        ..HelmRequest::default()
    })
}

/// The deletion that makes way for a recreated object. Under `--recreate` a StatefulSet leaves its
/// pods and claims.
pub fn clearing(step: &Step) -> Verb {
    let propagation = if orphans_when_recreated(step) {
        Propagation::Orphan
    } else {
        Propagation::Background
    };
    let uid = step
        .live
        .as_deref()
        .and_then(|live| text_at(live, "/metadata/uid"));
    Verb::Delete {
        propagation,
        uid: uid.map(Into::into),
    }
}

pub fn orphans_when_recreated(step: &Step) -> bool {
    step.is_recreated_by_us() && step.id.is("apps", "StatefulSet")
}

/// A PUT of `object` over `live`.
pub fn replacement(mut object: Value, live: &Value) -> Verb {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
        metadata.insert(
            "resourceVersion".into(),
            live["metadata"]["resourceVersion"].clone(),
        );
    }
    Verb::Replace(object)
}

fn adopts_three_way(strategy: &Strategy) -> bool {
    strategy.operation() == Operation::Install
        && strategy.flags.take_ownership
        && strategy.helm.adopts_custom_resources_on_install
}
