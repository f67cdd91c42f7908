//! The sentences that text and Markdown share: heading, what happens to an object, totals and
//! verdict.
//!
//! They quote names from the cluster, and the renderers escape them.

use std::collections::HashMap;
use std::hash::Hash;

use crate::config::WarningReason;
use crate::findings::{
    Action, Cause, Findings, Method, ObjectReport, Operation, Source, Unhealthy, Unread, word,
};
use crate::release::Status;
use crate::util::text::{count, inert, shell_word, some_of};

/// How many objects a sentence names before it counts the rest.
pub const MOST_NAMED: usize = 3;

pub const COLUMNS: [&str; 7] = [
    "Namespace",
    "Release",
    "Revision",
    "State",
    "Status",
    "Method",
    "Objects",
];

pub fn heading(release: &Findings) -> String {
    let Findings {
        name,
        namespace,
        context,
        revision,
        ..
    } = release;
    let title = release.operation.title();
    if release.operation == Operation::Crds {
        return format!("{title} {name} (context {context})");
    }
    let revisions = match release.next_revision {
        Some(next) if *revision == 0 => Some(format!("revision {next}")),
        Some(next) => Some(format!("revision {revision} → {next}")),
        None => (*revision > 0).then(|| format!("revision {revision}")),
    };
    let charts = match (&release.chart_version, &release.next_chart_version) {
        (Some(old), Some(new)) if old != new => Some(format!("chart {old} → {new}")),
        (old, new) => new
            .as_ref()
            .or(old.as_ref())
            .map(|version| format!("chart {version}")),
    };
    let method = matches!(
        release.operation,
        Operation::Upgrade | Operation::Install | Operation::Rollback
    )
    .then(|| match release.method {
        Method::Replace => "forced replacement".to_owned(),
        method => format!("{} apply", word(method)),
    });
    let details = [revisions, charts, method]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ");
    format!(
        "{title} {name} in {namespace} (context {context}){}{details}",
        if details.is_empty() { "" } else { ": " }
    )
}

/// Whether the object gets an entry of its own. Hooks that run unchanged are only named.
pub fn is_listed(object: &ObjectReport) -> bool {
    object.is_reported()
        && (object.source != Source::Hook
            || object.action == Action::Fail
            || object.is_changed_hook())
}

/// `Kind/name`, with the namespace where it is not the release's.
pub fn title(object: &ObjectReport, release: &Findings) -> String {
    let elsewhere = object
        .namespace
        .as_ref()
        .filter(|namespace| **namespace != release.namespace);
    format!(
        "{}{}",
        object.id(),
        elsewhere
            .map(|namespace| format!(" in {namespace}"))
            .unwrap_or_default()
    )
}

/// What happens to the object.
pub fn fate(object: &ObjectReport) -> String {
    let has = |cause| object.changes.iter().any(|change| change.cause == cause);
    let action = match object.action {
        Action::Delete if object.source == Source::Hook => "no longer a hook",
        action if object.is_changed_hook() && object.is_whole() && action != Action::Fail => {
            "new hook"
        }
        action if object.is_changed_hook() && action != Action::Fail => {
            "hook, changed since the last revision"
        }
        Action::None if object.source == Source::Crds && object.before.is_none() => {
            "is in crds/ but not in the cluster"
        }
        Action::None if object.source == Source::Crds => "stays different from crds/",
        Action::None if has(Cause::Ignored) => "stays different from the chart",
        Action::None => "unchanged",
        Action::Create => "create",
        Action::Update => "update",
        Action::Replace => "replace",
        Action::Recreate => "delete and create again",
        Action::Adopt => "adopt into the release",
        Action::Delete => "delete",
        Action::Keep => "left in the cluster, no longer managed",
        Action::Fail => "will be refused",
        Action::Drifted => "drifted",
        Action::Missing => "missing from the cluster",
    };
    format!(
        "{action}{}",
        if object.restarts {
            ", restarts its pods"
        } else {
            ""
        }
    )
}

pub fn totals(release: &Findings) -> String {
    let objects = || {
        release
            .objects
            .iter()
            .filter(|object| object.source != Source::Hook)
    };
    let with = |action| objects().filter(|object| object.action == action).count();
    let left_different = objects()
        .filter(|it| {
            it.action == Action::None && it.changes.iter().any(|it| it.cause == Cause::Ignored)
        })
        .count();
    let labels = [
        (Action::Create, "to create"),
        (Action::Update, "to update"),
        (Action::Replace, "to replace"),
        (Action::Recreate, "to recreate"),
        (Action::Adopt, "to adopt"),
        (Action::Delete, "to delete"),
        (Action::Keep, "left behind"),
        (Action::Fail, "refused"),
        (Action::Drifted, "drifted"),
        (Action::Missing, "missing"),
    ];
    let others = [
        (left_different, "left different"),
        (release.unread.len(), "unread"),
        (with(Action::None) - left_different, "unchanged"),
    ];
    let of_objects = tally(
        labels
            .map(|(action, label)| (with(action), label))
            .into_iter()
            .chain(others),
    );

    let in_manifest = |cause| {
        objects()
            .filter(|it| it.source == Source::Manifest && it.action != Action::Fail)
            .flat_map(|it| &it.changes)
            .filter(move |it| {
                it.cause == cause
                    && !it.is_not_taken
                    && (cause != Cause::Ignored || it.is_ignored_edit())
            })
            .count()
    };
    let fields = [
        (Cause::Reverted, "reverted"),
        (Cause::Kept, "kept"),
        (Cause::Ignored, "ignored"),
    ]
    .map(|(cause, label)| (in_manifest(cause), label));
    let mut fields = fields.into_iter().filter(|(number, _)| *number > 0);
    let of_fields = fields.next().map(|(number, label)| {
        fields.fold(
            format!("{} {label}", count(number, "live edit")),
            |text, (number, label)| format!("{text}, {number} {label}"),
        )
    });
    let hidden = Some(objects().map(|object| object.hidden).sum()).filter(|hidden| *hidden > 0);
    let hidden =
        hidden.map(|hidden| format!("{} hidden by ignore rules", count(hidden, "difference")));
    let hooks = Some(
        release
            .objects
            .iter()
            .filter(|object| object.is_changed_hook())
            .count(),
    )
    .filter(|hooks| *hooks > 0);
    let hooks = hooks.map(|hooks| format!("{} changed", count(hooks, "hook")));
    let sentences = [
        Some(of_objects.unwrap_or_else(|| "No objects".to_owned())),
        hooks,
        of_fields,
        hidden,
    ];
    sentences
        .into_iter()
        .flatten()
        .map(|sentence| sentence + ".")
        .collect::<Vec<_>>()
        .join(" ")
}

fn tally<'a>(counts: impl Iterator<Item = (usize, &'a str)>) -> Option<String> {
    let parts: Vec<_> = counts
        .filter(|(number, _)| *number > 0)
        .map(|(number, label)| format!("{number} {label}"))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The one thing to know, where the totals do not say it.
pub fn verdict(release: &Findings) -> Option<String> {
    let operation = match release.operation {
        Operation::Upgrade | Operation::Install | Operation::Rollback | Operation::Uninstall => {
            word(release.operation)
        }
        _ => "command".to_owned(),
    };
    let is_drift = release.operation == Operation::Drift;
    let stalled = release.warnings.iter().filter(|it| it.stalls);
    let mut stalled: Vec<_> = stalled.map(|it| it.subject.to_string()).collect();
    stalled.sort();
    stalled.dedup();
    match &release.changed_before_failure[..] {
        [] if !release.blockers.is_empty() => Some(format!("This {operation} would fail.")),
        changed if !release.blockers.is_empty() => Some(format!(
            "This {operation} would fail, after {} had already changed.",
            some_of(changed, MOST_NAMED)
        )),
        _ if !release.unread.is_empty() => Some(format!(
            "This is incomplete: {} could not be read.",
            count(release.unread.len(), "object")
        )),
        _ if !stalled.is_empty() => Some(format!(
            "Helm is likely to time out, waiting for the pods of {}.",
            some_of(&stalled, MOST_NAMED)
        )),
        _ if release.skipped => Some(format!(
            "Nothing would change, so the upgrade is skipped, and revision {} stays.",
            release.revision
        )),
        _ if let Some(diagnosis) = &release.diagnosis => {
            Some(match (trouble(release), diagnosis.unhealthy.len()) {
                (None, 0) => "The release is deployed, and its workloads are ready.".to_owned(),
                (Some(status), 0) => format!("The release's status is {status}."),
                (status, unready) => format!(
                    "The release's status is {}, with {} not ready.",
                    status.unwrap_or(Status::Deployed),
                    count(unready, "object")
                ),
            })
        }
        _ if release.has_differences() => None,
        _ if is_drift => Some(match trouble(release) {
            _ if has_warning(release, WarningReason::ServerSideConflict) => {
                "No drift, but server-side apply would conflict.".to_owned()
            }
            _ if !release.warnings.is_empty() => {
                "Nothing was changed by hand, but a failed revision left objects behind.".to_owned()
            }
            Some(status) => format!("No drift, but the release's status is {status}."),
            None => "No drift.".to_owned(),
        }),
        _ if release.objects.iter().any(|it| {
            it.action != Action::None && it.source != Source::Hook && !it.is_leftover
        }) =>
        {
            None
        }
        _ => Some("No object changes.".to_owned()),
    }
}

fn has_warning(release: &Findings, reason: WarningReason) -> bool {
    release.warnings.iter().any(|it| it.reason == reason)
}

/// The release's status, unless that is deployed.
fn trouble(release: &Findings) -> Option<Status> {
    release.status.filter(|status| *status != Status::Deployed)
}

/// The first of a CRD's changes, on one line.
pub fn crd_changes(object: &ObjectReport) -> String {
    let (named, rest) = object
        .crd_changes
        .split_at(object.crd_changes.len().min(MOST_NAMED));
    let rest = (!rest.is_empty()).then(|| count(rest.len(), "more change"));
    named
        .iter()
        .cloned()
        .chain(rest)
        .collect::<Vec<_>>()
        .join("; ")
}

/// The flag that shows all of one object.
pub fn only_flag(object: &ObjectReport) -> String {
    format!("--only {}", shell_word(&object.id().to_string()))
}

/// The pods of an object that is not ready, those with the same trouble together.
pub fn pod_troubles(object: &Unhealthy) -> Vec<String> {
    let pods = object
        .pods
        .iter()
        .map(|it| ((&it.reason, &it.message), format!("Pod/{}", it.name)));
    let line = |((reason, message), names): ((&String, &String), Vec<String>)| {
        format!("{}: {reason}: {message}", some_of(&names, 1))
            .trim_end_matches([':', ' '])
            .to_owned()
    };
    grouped(pods).into_iter().map(line).collect()
}

/// One inert line on an object that Helm waits for.
pub fn waiting(object: &Unhealthy) -> String {
    let parts = [object.message.clone()]
        .into_iter()
        .chain(pod_troubles(object).into_iter().take(MOST_NAMED));
    inert(&format!(
        "Waiting for {}: {}",
        object.subject,
        parts.collect::<Vec<_>>().join("; ")
    ))
    .into_owned()
}

/// Whether there is nothing wrong, apart from any differences.
pub fn is_calm(release: &Findings) -> bool {
    release.warnings.is_empty()
        && !release.objects.iter().any(ObjectReport::is_only_not_taken)
        && (release.operation != Operation::Drift || trouble(release).is_none())
        && (release.operation != Operation::Why || !release.has_differences())
}

/// For each reason why objects are unverified, a sentence that names them.
pub fn unverified(release: &Findings) -> Vec<String> {
    // A hook that replaces its earlier self has been validated, and a test is not run.
    let matters = |object: &&ObjectReport| match object.source {
        Source::Hook => object.action == Action::Create && object.events != ["test"],
        _ => object.action != Action::Fail,
    };
    let unverified = release.objects.iter().filter(matters);
    let reasons = unverified
        .filter_map(|object| Some((object.unverified_because.as_ref()?, title(object, release))));
    grouped(reasons)
        .into_iter()
        .map(|(reason, names)| format!("{}: {reason}", some_of(&names, MOST_NAMED)))
        .collect()
}

/// The members under each key, with the keys in the order in which they first come.
pub fn grouped<Key: Clone + Eq + Hash, Member>(
    pairs: impl Iterator<Item = (Key, Member)>,
) -> Vec<(Key, Vec<Member>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (key, member) in pairs {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        groups.extend((place == groups.len()).then(|| (key, Vec::new())));
        groups[place].1.push(member);
    }
    groups
}

pub fn is_clean(release: &Findings) -> bool {
    release.is_sound() && !release.has_differences() && is_calm(release) && release.notes.is_empty()
}

/// A word or two for a release's line in a table of many.
fn state(release: &Findings) -> String {
    let states = [
        (!release.blockers.is_empty(), "blocked"),
        (!release.unread.is_empty(), "incomplete"),
        (
            has_warning(release, WarningReason::ServerSideConflict),
            "conflicts",
        ),
        (release.has_differences(), "drifted"),
        (!release.warnings.is_empty(), "leftovers"),
    ];
    let state = states
        .into_iter()
        .find(|(applies, _)| *applies)
        .map(|(_, state)| state);
    let words: Vec<_> = state
        .into_iter()
        .chain(trouble(release).map(Status::name))
        .collect();
    if words.is_empty() {
        "clean".to_owned()
    } else {
        words.join(",")
    }
}

/// A release's cells in a table of many, under [`COLUMNS`].
pub fn cells(release: &Findings) -> [String; 7] {
    let status = release.status.map(|it| it.to_string()).unwrap_or_default();
    [
        release.namespace.clone(),
        release.name.clone(),
        release.revision.to_string(),
        state(release),
        status,
        word(release.method),
        totals(release),
    ]
}

pub fn cells_of_unread(Unread { subject, message }: &Unread) -> [String; 7] {
    [
        subject.namespace.as_deref().unwrap_or_default(),
        &subject.name,
        "?",
        "unread",
        "?",
        "?",
        message,
    ]
    .map(String::from)
}
