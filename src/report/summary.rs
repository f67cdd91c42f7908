//! A release on one screen: a few labelled rows, the most important first.
//!
//! They quote names from the cluster, and the renderers escape them.

use jiff::Timestamp;

use super::change::{Row, when};

use super::page::{column_width, padded};
use super::sentences::{self, MOST_NAMED, grouped, title};
use super::{access, gist};
use crate::config::RiskReason;
use crate::findings::{
    Action, Cause, Change, Diagnosis, Findings, KeptField, ObjectReport, Operation, Source,
    Subject, ValueChange, word,
};
use crate::k8s::object::Shape;
use crate::k8s::workload::Workload;
use crate::util::text::{count, inert, plural, some_of};

/// A row that could be long has this many lines, or names. Bad news is never cut.
const MOST_IN_ROW: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Failure,
    Loss,
    Caution,
    Plain,
}

pub struct Topic {
    pub label: &'static str,
    pub tone: Tone,
    pub lines: Vec<String>,
}

/// Without `now`, times are absolute.
pub fn of(release: &Findings, now: Option<Timestamp>) -> Vec<Topic> {
    let diagnosis = release.diagnosis.as_ref();
    let unread = release
        .unread
        .iter()
        .map(|it| format!("{}: {}", it.subject, it.message));
    let is_edit =
        |change: &Change| matches!(change.cause, Cause::Edited | Cause::Removed | Cause::Added);
    let topics = [
        (
            "Revisions",
            Tone::Plain,
            diagnosis.map(|it| revisions(it, now)).unwrap_or_default(),
        ),
        (
            "Unhealthy",
            Tone::Failure,
            diagnosis.map(unhealthy).unwrap_or_default(),
        ),
        ("Blockers", Tone::Failure, blockers(release)),
        ("Unread", Tone::Failure, unread.collect()),
        ("Risks", Tone::Loss, risks(release)),
        ("Warnings", Tone::Caution, warnings(release)),
        (
            "Way back",
            Tone::Plain,
            Vec::from_iter(diagnosis.and_then(|it| Some(format!("`{}`", it.way_back.as_ref()?)))),
        ),
        ("Not kept", Tone::Failure, kept(release, false)),
        ("Keeps", Tone::Plain, kept(release, true)),
        ("Drifted", Tone::Caution, fields(release, now, is_edit)),
        (
            "Missing",
            Tone::Caution,
            named(release, |it| it.action == Action::Missing),
        ),
        (
            "Reverts",
            Tone::Caution,
            fields(release, now, |it| it.cause == Cause::Reverted),
        ),
        (
            "Skips",
            Tone::Caution,
            fields(release, now, Change::is_ignored_edit),
        ),
        ("Restarts", Tone::Plain, restarts(release)),
        (
            "Deletes",
            Tone::Plain,
            named(release, |it| it.action == Action::Delete),
        ),
        (
            "Leaves",
            Tone::Plain,
            named(release, |it| it.action == Action::Keep && !it.is_leftover),
        ),
        (
            "Creates",
            Tone::Plain,
            named(release, |it| it.action == Action::Create),
        ),
        ("Hooks", Tone::Plain, hooks(release)),
        ("Access", Tone::Plain, rights(release)),
        (
            "CRDs",
            Tone::Caution,
            [changed_crds(release), stale_crds(release)].concat(),
        ),
        (
            "Values",
            Tone::Plain,
            at_most(release.values.iter().map(value).collect()),
        ),
        ("Also", Tone::Plain, the_rest(release)),
        ("Unchecked", Tone::Caution, unchecked(release)),
    ];
    let topics = topics.into_iter().filter(|(.., lines)| !lines.is_empty());
    topics
        .map(|(label, tone, lines)| Topic { label, tone, lines })
        .collect()
}

fn at_most(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_IN_ROW {
        let more = lines.split_off(MOST_IN_ROW - 1).len();
        lines.push(format!("and {more} more"));
    }
    lines
}

fn objects(release: &Findings) -> impl Iterator<Item = &ObjectReport> {
    release
        .objects
        .iter()
        .filter(|it| it.source != Source::Hook)
}

/// The heading has the release's name already.
fn about(subjects: &[String], release: &Findings) -> String {
    match subjects {
        [only] if *only == Subject::release(&release.name).to_string() => String::new(),
        _ => format!("{}: ", some_of(subjects, 2 * MOST_IN_ROW)),
    }
}

fn blockers(release: &Findings) -> Vec<String> {
    let blockers = release.blockers.iter().map(|it| {
        (
            (word(it.reason), &it.message, &it.remedy),
            it.subject.to_string(),
        )
    });
    let sentences = grouped(blockers).into_iter();
    sentences
        .map(|((reason, message, remedy), subjects)| {
            format!("{reason}: {}{message}. {remedy}", about(&subjects, release))
        })
        .collect()
}

/// Objects that run the same risk share a sentence.
fn risks(release: &Findings) -> Vec<String> {
    let risks = release
        .risks
        .iter()
        .map(|it| ((it.reason, &it.message, &it.remedy), it.subject.to_string()));
    let sentences = grouped(risks)
        .into_iter()
        .map(|((reason, message, remedy), names)| {
            let names = match reason {
                RiskReason::Replace => some_of(&names, MOST_NAMED),
                _ => names.join(", "),
            };
            let remedy = remedy.as_ref().map(|it| format!(" {it}"));
            format!(
                "{reason}: {names}: {message}.{}",
                remedy.unwrap_or_default()
            )
        });
    sentences.collect()
}

fn warnings(release: &Findings) -> Vec<String> {
    let warnings = release
        .warnings
        .iter()
        .map(|it| ((it.reason, &it.message, &it.remedy), it.subject.to_string()));
    let sentences = grouped(warnings).into_iter();
    sentences
        .map(|((reason, message, remedy), subjects)| {
            format!("{reason}: {}{message}. {remedy}", about(&subjects, release))
        })
        .collect()
}

fn fields(
    release: &Findings,
    now: Option<Timestamp>,
    is_wanted: impl Fn(&Change) -> bool,
) -> Vec<String> {
    let objects =
        objects(release).filter(|it| it.source == Source::Manifest && it.action != Action::Fail);
    let changes =
        objects.flat_map(|object| object.changes.iter().map(move |change| (object, change)));
    let wanted = changes.filter(|(_, change)| is_wanted(change));
    at_most(
        wanted
            .map(|(object, change)| field(object, change, release, now))
            .collect(),
    )
}

/// One changed field with its object and its author, on one line.
pub fn field(
    object: &ObjectReport,
    change: &Change,
    release: &Findings,
    now: Option<Timestamp>,
) -> String {
    let row = Row::of(change, now);
    let values = if row.block.is_some() {
        String::new()
    } else {
        format!(" {}", row.values)
    };
    let time = change
        .time
        .as_deref()
        .and_then(|it| when(it, now))
        .map(|it| format!(" {it}"));
    let author = match (&change.manager, change.cause) {
        (_, Cause::Removed) => ", removed".to_owned(),
        (Some(manager), _) => format!(", set by {manager}{}", time.unwrap_or_default()),
        (None, _) => String::new(),
    };
    inert(&format!(
        "{} {}{values}{author}",
        title(object, release),
        row.path
    ))
    .into_owned()
}

/// The fields that are kept, or else those that are not.
fn kept(release: &Findings, is_kept: bool) -> Vec<String> {
    let fields = release
        .kept
        .iter()
        .flat_map(|it| &it.fields)
        .filter(|it| it.not_kept_because.is_none() == is_kept);
    let line = |it: &KeptField| match (&it.not_kept_because, &it.keys[..]) {
        (Some(why), _) => format!("{}: {why}", format!("{} {}", it.subject, it.field).trim()),
        (None, []) => format!(
            "{} {}, which the chart renders already",
            it.subject, it.field
        ),
        (None, keys) => format!(
            "{} {}, through {}",
            it.subject,
            it.field,
            some_of(keys, MOST_NAMED)
        ),
    };
    let others = release
        .kept
        .iter()
        .map(|it| &it.side_effects)
        .filter(|it| is_kept && !it.is_empty());
    fields
        .map(line)
        .chain(others.map(|it| format!("These values also change {}", some_of(it, MOST_IN_ROW))))
        .collect()
}

/// Data and workloads come first, so that they are not among those that are only counted.
fn named(release: &Findings, is_wanted: impl Fn(&ObjectReport) -> bool) -> Vec<String> {
    let mut wanted: Vec<_> = objects(release).filter(|it| is_wanted(it)).collect();
    wanted.sort_by_key(|it| {
        (
            !it.id().holds_data(),
            it.id().group() != "apps",
            !["Service", "Ingress", "Secret"].contains(&it.kind.as_str()),
        )
    });
    let rest = wanted.split_off(if wanted.len() > MOST_IN_ROW {
        named_among(&wanted)
    } else {
        wanted.len()
    });
    let names: Vec<_> = wanted.iter().map(|it| title(it, release)).collect();
    match (&names[..], &rest[..]) {
        ([], _) => Vec::new(),
        (_, []) => vec![names.join(", ")],
        _ => vec![format!("{}; also {}", names.join(", "), by_kind(&rest))],
    }
}

/// How many of a long list are named: the data and the workloads, within limits.
fn named_among(objects: &[&ObjectReport]) -> usize {
    let weighty = objects
        .iter()
        .filter(|it| it.id().holds_data() || it.id().group() == "apps");
    weighty.count().clamp(MOST_NAMED, MOST_IN_ROW)
}

/// As in `26 ConfigMaps and 1 Service`.
pub fn by_kind(objects: &[&ObjectReport]) -> String {
    let mut kinds = grouped(objects.iter().map(|it| (&it.kind, ())));
    kinds.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
    let others: usize = kinds
        .iter()
        .skip(MOST_IN_ROW)
        .map(|(_, members)| members.len())
        .sum();
    let counted = kinds
        .iter()
        .take(MOST_IN_ROW)
        .map(|(kind, members)| match members.len() {
            1 => format!("1 {kind}"),
            number => format!("{number} {}", plural(kind)),
        });
    some_of(
        &counted
            .chain((others > 0).then(|| count(others, "other")))
            .collect::<Vec<_>>(),
        MOST_IN_ROW + 1,
    )
}

/// A custom resource with a new image has its operator replace its pods.
fn restarts_through_operator(object: &ObjectReport) -> bool {
    object.action == Action::Update
        && !Shape::of(&object.id()).is_builtin()
        && !gist::new_images(object).is_empty()
}

fn restarts(release: &Findings) -> Vec<String> {
    let restarting = objects(release).filter(|it| {
        it.restarts || release.operation != Operation::Compare && restarts_through_operator(it)
    });
    let (titles, causes): (Vec<_>, Vec<_>) = restarting
        .map(|it| {
            let through = if it.restarts {
                ""
            } else {
                ", through its operator"
            };
            (title(it, release), gist::restart_cause(it) + through)
        })
        .unzip();
    let width = column_width(titles.iter());
    let mut lines: Vec<_> = titles
        .iter()
        .zip(causes)
        .map(|(title, cause)| format!("{}   {cause}", padded(title, width)))
        .collect();
    if lines.len() > 2 * MOST_IN_ROW {
        lines.truncate(2 * MOST_IN_ROW - 1);
        lines.push(some_of(&titles[lines.len()..], MOST_IN_ROW));
    }
    lines
}

/// The hooks of each event, in the order in which they run. What only supports a Job is counted.
fn hooks(release: &Findings) -> Vec<String> {
    let running = release
        .objects
        .iter()
        .filter(|_| release.operation != Operation::Compare && !release.skipped);
    let mut events = grouped(running.flat_map(|object| {
        object
            .events
            .iter()
            .map(move |event| (event.as_str(), object))
    }));
    events.sort_by_key(|(event, _)| (*event == "test", event.starts_with("post-")));
    let is_changed = |hook: &ObjectReport| {
        hook.changes
            .iter()
            .any(|it| !it.volatile && !it.is_of_label())
    };
    let described = |hook: &&ObjectReport| {
        let news = match gist::new_images(hook).is_empty() {
            _ if !is_changed(hook) => "",
            _ if hook.is_whole() => " (new)",
            false => " (new image)",
            true => " (changed)",
        };
        format!("{}{news}", title(hook, release))
    };
    let line = |(event, hooks): (&str, Vec<&ObjectReport>)| {
        let is_few = hooks.len() <= MOST_NAMED;
        let (main, supporting): (Vec<_>, Vec<_>) = hooks.into_iter().partition(|it| {
            is_few || is_changed(it) || it.stated.as_deref().and_then(Workload::of).is_some()
        });
        let names = main
            .iter()
            .map(described)
            .chain((!supporting.is_empty()).then(|| count(supporting.len(), "other object")));
        format!(
            "{event}: {}",
            some_of(&names.collect::<Vec<_>>(), MOST_IN_ROW)
        )
    };
    events.into_iter().map(line).collect()
}

fn rights(release: &Findings) -> Vec<String> {
    let mut changed: Vec<_> = objects(release)
        .filter_map(|it| Some((it, access::change(it)?)))
        .collect();
    changed.sort_by_key(|(it, _)| {
        (
            !it.kind.starts_with("Cluster"),
            it.kind.ends_with("Binding"),
        )
    });
    at_most(
        changed
            .iter()
            .map(|(object, change)| format!("{} {change}", title(object, release)))
            .collect(),
    )
}

fn changed_crds(release: &Findings) -> Vec<String> {
    let changed =
        objects(release).filter(|it| it.action != Action::None && !it.crd_changes.is_empty());
    at_most(
        changed
            .map(|it| format!("{}: {}", it.name, sentences::crd_changes(it)))
            .collect(),
    )
}

fn stale_crds(release: &Findings) -> Vec<String> {
    let stale = release
        .objects
        .iter()
        .filter(|it| it.is_stale_crd())
        .count();
    let verb = if stale == 1 { "stays" } else { "stay" };
    Vec::from_iter((stale > 0).then(|| {
        format!(
            "{} {verb} different from crds/; --crds update applies that folder",
            count(stale, "CRD")
        )
    }))
}

/// Whether the summary has room for every change of a value, in full.
pub fn has_all_values(release: &Findings) -> bool {
    release.values.len() <= MOST_IN_ROW
        && release
            .values
            .iter()
            .all(|it| Row::of_value(it).block.is_none())
}

fn value(change: &ValueChange) -> String {
    let Row {
        path,
        values,
        block,
        ..
    } = Row::of_value(change);
    match (&change.before, &change.after, block) {
        (None, _, Some(_)) => format!("+ {path}"),
        (_, None, Some(_)) => format!("- {path}"),
        (Some(_), Some(_), Some(_)) => format!("~ {path}"),
        (Some(_), Some(_), None) => format!("~ {path} {values}"),
        // These start with their sign.
        _ => values.replacen(' ', &format!(" {path}="), 1),
    }
}

/// The changed objects that no other row names.
fn the_rest(release: &Findings) -> Vec<String> {
    let is_changed = |it: &&ObjectReport| {
        matches!(
            it.action,
            Action::Update | Action::Replace | Action::Recreate | Action::Adopt
        ) && it.changes.iter().any(|it| it.cause == Cause::Chart)
    };
    let unnamed = objects(release)
        .filter(is_changed)
        .filter(|it| !it.restarts && access::change(it).is_none() && it.crd_changes.is_empty());
    let unnamed = unnamed
        .filter(|it| release.operation == Operation::Compare || !restarts_through_operator(it));
    let (relabelled, changed): (Vec<_>, Vec<_>) = unnamed.partition(|it| {
        it.changes
            .iter()
            .all(|it| !it.is_write() || it.is_of_label())
    });
    let titles: Vec<_> = changed.iter().map(|it| title(it, release)).collect();
    let parts = [
        match changed.len() {
            0 => None,
            1 => Some(format!("{} changes", titles[0])),
            2..=MOST_NAMED => Some(format!("{} change", some_of(&titles, MOST_NAMED))),
            _ => Some(format!("{} change", by_kind(&changed))),
        },
        match relabelled.len() {
            0 => None,
            1 => Some("1 object changes only its labels".to_owned()),
            number => Some(format!("{number} objects change only their labels")),
        },
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    Vec::from_iter((!parts.is_empty()).then(|| parts.join("; ")))
}

fn unchecked(release: &Findings) -> Vec<String> {
    let unverified = sentences::unverified(release)
        .into_iter()
        .map(|it| format!("Not verified by the server: {it}"));
    unverified.chain(release.unchecked.clone()).collect()
}

fn revisions(diagnosis: &Diagnosis, now: Option<Timestamp>) -> Vec<String> {
    let lines = diagnosis.revisions.iter().flat_map(|it| {
        let time = it
            .time
            .as_deref()
            .and_then(|it| when(it, now))
            .map(|it| format!(", {it}"))
            .unwrap_or_default();
        let heading = format!(
            "{} is {}, chart {}{time}: {}",
            it.revision, it.status, it.chart_version, it.description
        );
        [heading].into_iter().chain(
            at_most(it.values.iter().map(value).collect())
                .into_iter()
                .map(|it| format!("  {it}")),
        )
    });
    lines.collect()
}

fn unhealthy(diagnosis: &Diagnosis) -> Vec<String> {
    let lines = diagnosis.unhealthy.iter().flat_map(|it| {
        let pods = sentences::pod_troubles(it)
            .into_iter()
            .map(|it| format!("  {it}"));
        [format!("{}: {}", it.subject, it.message)]
            .into_iter()
            .chain(at_most(pods.collect()))
    });
    lines.collect()
}
