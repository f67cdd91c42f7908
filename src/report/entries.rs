//! The details of a release: which objects get an entry, in which order, and how much of each.

use console::Style;

use super::change::Row;
use super::page::Page;
use super::repeats::Repeats;
use super::{Focus, sentences, summary};
use crate::findings::{Action, Cause, Change, Findings, ObjectReport, Operation, Source};
use crate::k8s::workload::Workload;
use crate::util::parallel;
use crate::util::text::{count, inert, some_of};

/// The details of a plan get about this many lines, besides what is never cut.
pub const MOST_LINES: usize = 220;
/// Of those, the objects that are only named get at most this many.
const MOST_ONLY_NAMED: usize = 40;

/// The most important first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Importance {
    Refused,
    Dangerous,
    EditedByHand,
    Deleted,
    /// From here on, an entry may be cut down to its title.
    Restarts,
    Repeated,
    Hook,
    Changed,
    Created,
    /// Config files, dashboards and rules, which are most of a large plan.
    Bulk,
}

pub struct Entry<'a> {
    pub title: String,
    /// `None` for an entry about several objects, or about the values.
    pub object: Option<&'a ObjectReport>,
    pub lines: Vec<String>,
    importance: Importance,
}

/// The entries by importance. `blank` is an empty page that has the look.
pub fn of<'a>(release: &'a Findings, focus: &Focus, blank: &Page) -> Vec<Entry<'a>> {
    let shown = release
        .objects
        .iter()
        .filter(|it| sentences::is_listed(it) && focus.shows(it));
    let (stale, objects): (Vec<_>, Vec<_>) =
        shown.partition(|it| it.is_stale_crd() && !blank.is_unabridged);
    let repeats = Repeats::among(if blank.is_unabridged { &[] } else { &objects });
    let written = |title: &str, importance, write: &dyn Fn(&mut Page)| {
        let mut page = blank.clone();
        write(&mut page);
        Entry {
            title: title.to_owned(),
            object: None,
            lines: page.lines,
            importance,
        }
    };
    let of_objects = parallel::map(&objects, |object| {
        let changes = repeats.own_changes(object);
        let is_update = matches!(object.action, Action::Update | Action::Replace)
            || object.is_changed_hook() && object.action != Action::Fail;
        let is_said_elsewhere = changes.is_empty()
            && is_update
            && !object.restarts
            && object.notes.is_empty()
            && object.crd_changes.is_empty();
        let (title, importance) = (
            sentences::title(object, release),
            importance(object, release),
        );
        (!is_said_elsewhere).then(|| Entry {
            object: Some(*object),
            ..written(&title, importance, &|page| {
                page.object(object, &changes, release)
            })
        })
    });
    let shows_values =
        !focus.is_summary_only && focus.only.is_empty() && !summary::has_all_values(release);
    let mut entries: Vec<_> = of_objects.into_iter().flatten().collect();
    entries.extend([
        written("Changes that repeat", Importance::Repeated, &|page| {
            page.repeats(&repeats, release)
        }),
        written("Values", Importance::Repeated, &|page| {
            page.values(if shows_values { &release.values } else { &[] })
        }),
        written("Stale CRDs", Importance::Hook, &|page| {
            page.stale_crds(&stale)
        }),
    ]);
    entries.retain(|entry| !entry.lines.is_empty());
    entries.sort_by_key(|entry| entry.importance);
    entries
}

/// Cuts the less important entries down to their titles, then leaves them out, until the rest fit
/// in `room` lines. Returns a sentence on what is missing.
pub fn fit(entries: &mut Vec<Entry<'_>>, room: usize) -> Option<String> {
    let (mut used, mut named, mut left_out) = (0, Vec::new(), Vec::new());
    let reserved = MOST_ONLY_NAMED.min(entries.len());
    entries.retain_mut(|entry| {
        let is_whole = entry.importance < Importance::Restarts
            || entry.object.is_none()
            || used + entry.lines.len() + reserved < room;
        if is_whole {
            used += entry.lines.len() + usize::from(entry.lines.len() > 1);
        } else if named.len() < MOST_ONLY_NAMED {
            entry.lines.truncate(1);
            named.extend(entry.object);
        } else {
            left_out.extend(entry.object);
            return false;
        }
        true
    });
    let example = sentences::only_flag(named.first()?);
    let unnamed = (!left_out.is_empty())
        .then(|| format!(", and {} are not named", summary::by_kind(&left_out)));
    Some(format!(
        "The changes of {} are left out{}. Give {example} to see one object, or --show-objects to see all.",
        count(named.len() + left_out.len(), "object"),
        unnamed.unwrap_or_default()
    ))
}

fn importance(object: &ObjectReport, release: &Findings) -> Importance {
    let of_risks = release.risks.iter().map(|it| &it.subject);
    let is_edited = |change: &Change| {
        change.cause != Cause::Chart && (change.cause != Cause::Ignored || change.is_ignored_edit())
    };
    let is_workload = object.stated.as_deref().and_then(Workload::of).is_some();
    match object.action {
        Action::Fail => Importance::Refused,
        // `--force` is a risk to every object alike.
        Action::Replace if !object.changes.iter().any(is_edited) && !object.restarts => {
            Importance::Changed
        }
        _ if of_risks
            .chain(release.warnings.iter().map(|it| &it.subject))
            .any(|it| object.is(it)) =>
        {
            Importance::Dangerous
        }
        _ if release.operation == Operation::Drift || object.changes.iter().any(is_edited) => {
            Importance::EditedByHand
        }
        Action::Delete | Action::Keep => Importance::Deleted,
        _ if object.restarts => Importance::Restarts,
        _ if object.source == Source::Hook && is_workload => Importance::Hook,
        _ if ["ConfigMap", "PrometheusRule"].contains(&object.kind.as_str())
            || object.id().is_crd() =>
        {
            Importance::Bulk
        }
        Action::Create if !is_workload => Importance::Created,
        _ => Importance::Changed,
    }
}

impl Page {
    fn repeats(&mut self, repeats: &Repeats<'_>, release: &Findings) {
        let rows = repeats.shared().map(|(change, place, objects)| {
            let titles: Vec<_> = objects
                .iter()
                .map(|it| sentences::title(it, release))
                .collect();
            let remark = match change.is_of_label() {
                true => format!("on {}", count(titles.len(), "object")),
                false => format!("on {}", some_of(&titles, sentences::MOST_NAMED)),
            };
            (
                Row {
                    path: inert(&place).into_owned(),
                    remark,
                    ..Row::of(change, self.look.now)
                },
                change.cause,
            )
        });
        let rows: Vec<_> = rows.collect();
        if !rows.is_empty() {
            self.say(Style::new().yellow().bold(), "~ Changes that repeat");
            self.rows(&rows, "--show-objects");
        }
    }

    /// A chart's CRDs go stale together, so each gets a line.
    fn stale_crds(&mut self, crds: &[&ObjectReport]) {
        let Some(first) = crds.first() else { return };
        self.say(
            Style::new().yellow().bold(),
            "! The cluster stays different from crds/",
        );
        for object in crds {
            let state = match (&object.before, &object.crd_changes[..]) {
                (None, _) => "not in the cluster".to_owned(),
                (_, []) => count(object.changes.len(), "difference"),
                _ => format!("in crds/, {}", sentences::crd_changes(object)),
            };
            self.indented(Style::new(), &format!("{}  {state}", object.id()));
        }
        first
            .notes
            .iter()
            .for_each(|note| self.indented(Style::new().dim(), note));
    }
}
