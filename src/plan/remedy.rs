//! The words for each blocker: what is wrong, and the way out.

use std::sync::Arc;

use super::ownership::Owner;
use super::{Approach, Blocker, BlockerReason, Method, Operation, Problem, Source, Step};
use crate::api::context::is_in_kubeconfig;
use crate::object::{ObjectId, Shape};
use crate::repair;
use crate::text::shell_word;

pub const USE_ANOTHER_ACCOUNT: &str = "Use an account that may deploy this release.";
const UPDATE_CRDS: &str = "Add --crds update to `helm drift upgrade`, which applies the chart's CRDs first.";

/// The command that repairs this release's records.
pub fn release_fix(release: &str, namespace: &str, context: &str) -> String {
    format!("kubectl release-fix {}{}", shell_word(release), whereabouts(Some(namespace), context))
}

/// `kubectl VERB` for one object.
pub fn kubectl(verb: &str, id: &ObjectId, context: &str) -> String {
    let object = shell_word(&format!("{}/{}", id.kind.to_lowercase(), id.name));
    format!("kubectl {verb} {object}{}", whereabouts(id.namespace.as_deref(), context))
}

/// A pasted command has to reach the cluster that the plan is about, which may not be the current one.
pub fn whereabouts(namespace: Option<&str>, context: &str) -> String {
    let context = Some(context).filter(|context| is_in_kubeconfig(context));
    let flags = [("-n", namespace), ("--context", context)].into_iter();
    flags.filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(value?)))).collect()
}

/// "which the cluster does not serve", or since when.
fn unserved_since(id: &ObjectId) -> String {
    let removal = repair::removal(&id.api_version, &id.kind);
    removal
        .map_or("which the cluster does not serve".into(), |it| format!("which Kubernetes 1.{} removed", it.removed_in))
}

/// A stored manifest names an API that is no longer served.
pub fn stale_record(id: &ObjectId, approach: &Approach) -> Problem {
    let message = format!("the stored release has it as {}, {}", id.api_version, unserved_since(id));
    Problem::early(BlockerReason::RemovedApi, message).remedy(format!(
        "Repair the stored release with `{}`, or add --fix-apis.",
        release_fix(&approach.situation.release, &approach.situation.namespace, &approach.situation.context)
    ))
}

/// The new manifest, or a hook, names an API that is not served. `source_of_crd` says where the chart has its CRD.
pub fn unserved(step: &Step, source_of_crd: Option<Source>, approach: &Approach) -> Problem {
    let id = &step.id;
    let is_stored = matches!(approach.operation(), Operation::Rollback | Operation::Uninstall);
    let is_builtin = Shape::of(id).is_builtin() || repair::is_built_in(id.group());
    let message = format!("the chart has it as {}, {}", id.api_version, unserved_since(id));
    let problem = match source_of_crd {
        None if is_stored => stale_record(id, approach),
        None if is_builtin => Problem::early(BlockerReason::RemovedApi, message)
            .remedy("Use a version of the chart that suits this cluster."),
        None => Problem::early(BlockerReason::MissingCrd, message)
            .remedy("Install its CRD first: the chart does not bring it."),
        Some(Source::Crds) => {
            Problem::early(BlockerReason::MissingCrd, format!("{message}, and Helm will not apply crds/"))
                .remedy(UPDATE_CRDS)
        }
        Some(_) => Problem::early(
            BlockerReason::MissingCrd,
            format!("{message}; Helm looks it up before it writes the chart's CRD"),
        )
        .remedy(UPDATE_CRDS),
    };
    Problem { is_early: step.source != Source::Hook, ..problem }
}

/// `size` is what the new revision's record would take in storage.
pub fn oversized(release: &str, size: usize) -> Blocker {
    let message = format!("its record would take about {} KiB, and Kubernetes stores at most 1024 KiB", size / 1024);
    let remedy = "The record holds the chart's files and the manifest: list what is not needed in .helmignore, or split the release.";
    Blocker::of_release(BlockerReason::Invalid, release, message, remedy.into())
}

/// A missing permission blocks only the account that is about to write.
pub fn no_permission(message: String, approach: &Approach) -> Option<Problem> {
    approach.flags.will_write.then(|| Problem::new(BlockerReason::Denied, message).remedy(USE_ANOTHER_ACCOUNT))
}

pub fn not_owned(rival: Option<Owner<'_>>, approach: &Approach) -> Problem {
    let message =
        rival.map_or("it exists, and no release owns it".to_owned(), |rival| format!("it belongs to {rival}"));
    let adopt = if approach.helm.has_take_ownership {
        "Add --take-ownership to adopt it"
    } else {
        "Adopt it with --take-ownership, which needs Helm 3.17"
    };
    Problem::early(BlockerReason::NotOwned, message)
        .remedy(format!("{adopt}, or give the chart's object another name."))
}

pub fn left_behind(id: &ObjectId, context: &str) -> Problem {
    Problem::new(
        BlockerReason::NotOwned,
        "it exists but is not in the last revision, and this Helm cannot roll back onto it",
    )
    .remedy(format!("Upgrade to the old chart instead, or remove it first with `{}`.", kubectl("delete", id, context)))
}

pub fn hook_exists(id: &ObjectId, context: &str) -> Problem {
    Problem::new(BlockerReason::Conflict, "it already exists, and its hook-delete-policy does not clear it first")
        .remedy(format!("Remove it with `{}`, or add --no-hooks.", kubectl("delete", id, context)))
}

/// Why `--recreate` leaves this object alone, if it does.
pub fn never_recreated(step: &Step) -> Option<&'static str> {
    let selector = |object: &Option<Arc<serde_json::Value>>| object.as_ref().map(|it| it["spec"]["selector"].clone());
    if holds_data(&step.id) {
        Some("it holds data, so --recreate leaves it alone")
    } else if step.id.is("apps", "StatefulSet") && selector(&step.live) != selector(&step.new) {
        Some("a StatefulSet with another selector would not take its pods back, so --recreate leaves it alone")
    } else {
        None
    }
}

pub fn holds_data(id: &ObjectId) -> bool {
    id.is_crd() || ["PersistentVolumeClaim", "PersistentVolume", "Namespace"].iter().any(|kind| id.is("", kind))
}

/// The way out of a problem that does not bring its own.
pub fn for_reason(reason: BlockerReason, step: &Step, approach: &Approach) -> String {
    let is_forced = approach.method() == Method::Replace;
    let restore = if is_forced {
        "Drop --force, or state the live value in the chart"
    } else {
        "Keep the live value in the chart"
    };
    match (reason, never_recreated(step)) {
        (BlockerReason::Conflict, _) => "Add --force-conflicts to overwrite, or give the chart the live value.".into(),
        (BlockerReason::Denied, _) => "Change the chart or its values so that the cluster admits it.".into(),
        (BlockerReason::Immutable, Some(why)) => format!("{restore}: {why}."),
        (BlockerReason::Immutable, None) if step.could_be_recreated => {
            format!("Try --recreate: {}.", super::risks::recreation(step, false))
        }
        (BlockerReason::Immutable, None) => format!("{restore}, or see what --recreate would do."),
        _ if step.could_be_recreated => {
            "The chart's object is valid alone, but not on top of the live one. Undo the live edit, or state the clashing field in the chart.".into()
        }
        _ => "Correct the chart or its values.".into(),
    }
}
