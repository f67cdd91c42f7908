//! The words for each blocker: what is wrong, and the way out.

use std::borrow::Borrow;
use std::sync::Arc;

use super::{PredictedStep, Problem, Step, Strategy, claims};
use crate::findings::{Blocker, BlockerReason, Method, Operation, Source, advice, word};
use crate::k8s::object::{ObjectId, Shape};
use crate::release::ownership::Owner;
use crate::repair;
use crate::util::text::shell_word;

pub const USE_ANOTHER_ACCOUNT: &str = "Use an account that may deploy this release.";
pub const REINSTALL: &str =
    "Run it as `helm drift install --replace`, with the same release and chart.";
pub const CLEAR_HOOK_FIRST: &str =
    "Add before-hook-creation to its hook-delete-policy, or give --no-hooks.";

/// "Add FLAG", for a flag of ours. A plain Helm has none of those.
pub fn add_our(flag: &str, strategy: &Strategy) -> String {
    let verb = if strategy.state.via_upgrade {
        "upgrade".to_owned()
    } else {
        word(strategy.operation())
    };
    if strategy.flags.is_plain_helm {
        format!("Run it as `helm drift {verb}` with {flag}")
    } else {
        format!("Add {flag}")
    }
}

/// "which the cluster does not serve", or since when.
fn unserved_since(id: &ObjectId) -> String {
    let removal = repair::removal(&id.api_version, &id.kind);
    removal.map_or("which the cluster does not serve".into(), |it| {
        format!("which Kubernetes 1.{} removed", it.removed_in)
    })
}

/// A stored manifest names an API that is no longer served.
pub fn stale_record(id: &ObjectId, strategy: &Strategy) -> Problem {
    let message = format!(
        "the stored release has it as {}, {}",
        id.api_version,
        unserved_since(id)
    );
    Problem::early(BlockerReason::RemovedApi, message).remedy(format!(
        "{}, or repair the stored release with `{}`.",
        add_our("--fix-apis", strategy),
        advice::release_fix(
            &strategy.state.release,
            &strategy.state.storage_namespace,
            &strategy.state.context
        )
    ))
}

/// The new manifest, or a hook, names an API that is not served. `source_of_crd` says where the
/// chart has its CRD.
pub fn unserved(step: &Step, source_of_crd: Option<Source>, strategy: &Strategy) -> Problem {
    let id = &step.id;
    let is_stored = matches!(
        strategy.operation(),
        Operation::Rollback | Operation::Uninstall
    );
    let is_builtin = Shape::of(id).is_builtin() || repair::is_built_in(id.group());
    let message = format!(
        "the chart has it as {}, {}",
        id.api_version,
        unserved_since(id)
    );
    let update_crds = format!(
        "{}, which applies the chart's CRDs first.",
        add_our("--crds update", strategy)
    );
    let problem = match source_of_crd {
        None if is_stored => stale_record(id, strategy),
        None if is_builtin => Problem::early(BlockerReason::RemovedApi, message)
            .remedy("Use a version of the chart that suits this cluster."),
        None => Problem::early(BlockerReason::MissingCrd, message)
            .remedy("Install its CRD first: the chart does not bring it."),
        Some(Source::Crds) => Problem::early(
            BlockerReason::MissingCrd,
            format!("{message}, and Helm will not apply crds/"),
        )
        .remedy(update_crds),
        Some(_) => Problem::early(
            BlockerReason::MissingCrd,
            format!("{message}; Helm looks it up before it writes the chart's CRD"),
        )
        .remedy(update_crds),
    };
    Problem {
        is_early: step.source != Source::Hook,
        ..problem
    }
}

/// `size` is what the new revision's record would take in storage.
pub fn oversized(release: &str, size: usize) -> Blocker {
    let message = format!(
        "its record would take about {} KiB, and Kubernetes stores at most 1024 KiB",
        size / 1024
    );
    let remedy = "The record holds the chart's files and the manifest: list what is not needed in .helmignore, or split the release.";
    Blocker::of_release(BlockerReason::Invalid, release, message, remedy.into())
}

/// A missing permission blocks only the account that is about to write.
pub fn no_permission(message: String, strategy: &Strategy) -> Option<Problem> {
    strategy.flags.will_write.then(|| Problem {
        is_of_account: true,
        ..Problem::new(BlockerReason::Denied, message).remedy(USE_ANOTHER_ACCOUNT)
    })
}

/// Helm records the release in its namespace before it creates any object.
pub fn no_namespace(namespace: &str, strategy: &Strategy) -> Problem {
    let is_its_own = namespace == strategy.state.namespace;
    let remedy = if is_its_own {
        "Add --create-namespace."
    } else {
        "Create the namespace first."
    };
    let problem = Problem::new(
        BlockerReason::Invalid,
        format!("namespace {namespace} does not exist"),
    )
    .remedy(remedy);
    Problem {
        is_early: is_its_own,
        ..problem
    }
}

pub fn not_owned(rival: Option<Owner<'_>>, strategy: &Strategy) -> Problem {
    let message = rival.map_or("it exists, and no release owns it".to_owned(), |rival| {
        format!("it belongs to {rival}")
    });
    // With a rival, the blocker first says how to hand the object over.
    let adopt = match (rival, strategy.helm.has_take_ownership) {
        (Some(_), true) => "Otherwise add --take-ownership",
        (None, true) => "Add --take-ownership to adopt it",
        (_, false) => "Adopt it with --take-ownership, which needs Helm 3.17",
    };
    Problem::early(BlockerReason::NotOwned, message)
        .remedy(format!("{adopt}, or give the chart's object another name."))
}

/// The sentence on how `rival` gives up what this run wants of it.
pub fn hand_over(rival: Owner<'_>, steps: &[impl Borrow<Step>], strategy: &Strategy) -> String {
    let (state, owner) = (&strategy.state, strategy.owner());
    let is_wanted = |step: &&Step| {
        step.source == Source::Manifest
            && step.writes()
            && step.live.as_deref().and_then(Owner::of) == Some(rival)
    };
    let wanted: Vec<_> = steps
        .iter()
        .map(Borrow::borrow)
        .filter(is_wanted)
        .map(|it| &it.id)
        .collect();
    let moving = format!(
        "To have that release give it up, first run `{}`.",
        advice::hand_over(&wanted, rival, owner, &state.context)
    );
    if strategy.operation() != Operation::Install || rival.namespace != owner.namespace {
        return moving;
    }
    format!(
        "{moving} If this is that release under a new name, run `{} --rename {}` instead, and then upgrade it.",
        advice::release_fix(rival.release, rival.namespace, &state.context),
        shell_word(owner.release)
    )
}

/// "or remove it first with …", unless that would lose data.
fn or_remove(id: &ObjectId, strategy: &Strategy) -> String {
    match id.holds_data() {
        true => String::new(),
        false => format!(
            ", or remove it first with `{}`",
            advice::kubectl("delete", id, &strategy.state.context)
        ),
    }
}

pub fn left_behind(id: &ObjectId, strategy: &Strategy) -> Problem {
    Problem::new(
        BlockerReason::NotOwned,
        "it exists but is not in the last revision, and this Helm cannot roll back onto it",
    )
    .remedy(format!(
        "Upgrade to the old chart instead{}.",
        or_remove(id, strategy)
    ))
}

pub fn hook_exists(hook: &Step, strategy: &Strategy) -> Problem {
    Problem::new(
        BlockerReason::Conflict,
        "it already exists, and its hook-delete-policy does not clear it first",
    )
    .remedy(past_hook(hook, strategy))
}

/// Neither `--force-conflicts` nor `--recreate` reaches a hook.
fn past_hook(hook: &Step, strategy: &Strategy) -> String {
    format!("Add --no-hooks{}.", or_remove(&hook.id, strategy))
}

pub fn hook_made_earlier() -> Problem {
    Problem::new(
        BlockerReason::Conflict,
        "this run has already created it, and its hook-delete-policy does not clear it first",
    )
    .remedy(CLEAR_HOOK_FIRST)
}

/// The manifest has an object that the run has created by then, from `source`.
pub fn made_earlier(source: Source) -> Problem {
    let (maker, remedy) = match source {
        Source::Flag => ("--create-namespace", "Take the Namespace out of the chart."),
        Source::Crds => ("crds/", "Keep it in only one place in the chart."),
        Source::Hook | Source::Manifest => ("a hook", "Rename one of the two, or add --no-hooks."),
    };
    Problem::new(
        BlockerReason::Conflict,
        format!("{maker} creates it first, and Helm then finds it in the way"),
    )
    .remedy(remedy)
}

pub fn nameless(generates_name: bool) -> Problem {
    let problem = |message| Problem::new(BlockerReason::Invalid, message);
    match generates_name {
        true => problem("it has no metadata.name, and Helm cannot use a generateName here")
            .remedy("Give it a name in the chart, which may end in {{ .Release.Revision }}."),
        false => problem("it has no metadata.name"),
    }
}

pub fn cannot_adopt() -> Problem {
    Problem::new(
        BlockerReason::Invalid,
        "this Helm cannot adopt it server-side: metadata.managedFields must be nil",
    )
    .remedy("Use Helm 4.0.1 or later.")
}

pub fn doubly_named() -> Problem {
    Problem::early(
        BlockerReason::Invalid,
        "it has both metadata.name and metadata.generateName, which this Helm refuses",
    )
    .remedy("Remove generateName from the chart.")
}

pub fn may_not_create_namespace(message: String, step: &Step) -> Problem {
    Problem::new(BlockerReason::Denied, message).remedy(for_namespace(step))
}

/// The way past a refusal of `--create-namespace`.
fn for_namespace(step: &Step) -> &'static str {
    match step.live {
        Some(_) => "Drop --create-namespace: the namespace exists.",
        None => "Drop --create-namespace, and have the namespace created if it does not exist.",
    }
}

/// Why `--recreate` leaves this object alone, if it does.
pub fn never_recreated(step: &Step) -> Option<&'static str> {
    let selector = |object: &Option<Arc<serde_json::Value>>| {
        object.as_ref().map(|it| it["spec"]["selector"].clone())
    };
    if step.id.holds_data() {
        Some("it holds data, so --recreate leaves it alone")
    } else if step.id.is("apps", "StatefulSet") && selector(&step.live) != selector(&step.new) {
        Some(
            "a StatefulSet with another selector would not take its pods back, so --recreate leaves it alone",
        )
    } else {
        None
    }
}

/// The way out of a problem that does not bring its own.
pub fn for_reason(reason: BlockerReason, step: &PredictedStep, strategy: &Strategy) -> String {
    let is_immutable = step.has_problem(BlockerReason::Immutable);
    match reason {
        _ if step.source == Source::Flag => for_namespace(step).into(),
        BlockerReason::Denied => "Change the chart or its values so that the cluster admits it.".into(),
        BlockerReason::Conflict | BlockerReason::Immutable if step.source == Source::Hook => past_hook(step, strategy),
        // Conflicts are over fields of the old object, and go with it.
        BlockerReason::Conflict | BlockerReason::Immutable if is_immutable => past_immutable(step, strategy),
        BlockerReason::Conflict if strategy.drops_apply_flags() => {
            "Run it as an install with --force-conflicts, which this Helm's `upgrade --install` ignores, or give the chart the live value.".into()
        }
        BlockerReason::Conflict if strategy.operation() == Operation::Rollback => {
            "Add --force-conflicts to overwrite it, or upgrade to a chart that has the live value instead.".into()
        }
        BlockerReason::Conflict => "Give the chart the live value, which `helm drift keep` helps with, or add --force-conflicts to overwrite it.".into(),
        _ if step.could_be_recreated => {
            "The chart's object is valid alone, but not on top of the live one. Undo the live edit, or state the clashing field in the chart.".into()
        }
        _ => "Correct the chart or its values.".into(),
    }
}

fn past_immutable(step: &PredictedStep, strategy: &Strategy) -> String {
    let restore = match strategy.method() {
        Method::Replace => format!(
            "Drop --{}, or state the live value in the chart",
            strategy.force_flag()
        ),
        _ => "Keep the live value in the chart".to_owned(),
    };
    let flag = if strategy.flags.rolls_back {
        "--recreate, without --atomic or --rollback-on-failure"
    } else {
        "--recreate"
    };
    match never_recreated(step) {
        Some(why) => format!("{restore}: {why}."),
        None if strategy.flags.recreate => format!("{restore}."),
        None if !step.could_be_recreated => format!("{restore}, or see what --recreate would do."),
        None if strategy.flags.is_plain_helm => {
            format!("{}: {}.", add_our(flag, strategy), recreation(step, false))
        }
        None => format!("Try {flag}: {}.", recreation(step, false)),
    }
}

/// What deleting the object and creating it again costs.
pub fn recreation(step: &PredictedStep, waits_for_hooks: bool) -> String {
    let gap = if waits_for_hooks {
        "the pre-upgrade hooks have run and Helm has created it again"
    } else {
        "Helm has created it again (within seconds)"
    };
    let spec = |object: &Option<Arc<serde_json::Value>>, name: &str| {
        object
            .as_ref()
            .map(|it| it["spec"][name].clone())
            .unwrap_or_default()
    };
    match step.id.kind.as_str() {
        "StatefulSet" if step.id.group() == "apps" => {
            let rolls = if spec(&step.live, "template") == spec(&step.after, "template") {
                ""
            } else {
                ", then restarts the pods one by one"
            };
            let claims = claims::growth(step).unwrap_or_else(|| {
                "Existing claims stay as they are; only new ones follow the new template".to_owned()
            });
            format!("it keeps the pods and claims{rolls}. {claims}")
        }
        "Job" if step.id.group() == "batch" => {
            "its pods and their logs go, and the Job runs again".to_owned()
        }
        "Service" if step.id.group().is_empty() => {
            let (old, new) = (spec(&step.live, "clusterIP"), spec(&step.new, "clusterIP"));
            let address = match old.as_str() {
                _ if old == new => "keeps its cluster address".to_owned(),
                Some(old) if old != "None" => format!("loses its cluster address {old}"),
                _ => "gets a new cluster address".to_owned(),
            };
            let is_exposed = ["NodePort", "LoadBalancer"]
                .iter()
                .any(|it| spec(&step.live, "type") == *it);
            let outside = if is_exposed {
                "; node ports and a load balancer's address that the chart does not pin change"
            } else {
                ""
            };
            format!("it routes nothing until {gap}, and {address}{outside}")
        }
        _ if has_pods(&step.id) => {
            format!(
                "all its pods go away at once, and none serves until {gap} and the new ones are ready"
            )
        }
        _ => format!("it is absent until {gap}, and whatever was added to it by hand is lost"),
    }
}

pub fn has_pods(id: &ObjectId) -> bool {
    id.group() == "apps" && id.kind != "ControllerRevision"
        || id.is("", "Pod")
        || id.is("", "ReplicationController")
}
