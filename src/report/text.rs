//! The report for a terminal.

use std::collections::HashMap;

use console::Style;

use super::change::Row;
use super::page::{Page, column_width, padded};
use super::{Look, Report, summary};
use crate::findings::{Action, Blocker, Cause, Change, Findings, ObjectReport, Source};
use crate::k8s::object::Step;
use crate::util::parallel;
use crate::util::text::{count, inert, some_of};

/// A label that changes alike on this many objects is said once.
const FEWEST_ALIKE: usize = 3;

pub fn report(report: &Report, look: Look) -> String {
    let mut page = Page::new(look, report.shows_objects);
    let is_survey = report.is_survey();
    if is_survey {
        page.table(report);
    }
    for release in report
        .releases
        .iter()
        .filter(|release| !is_survey || !summary::is_clean(release))
    {
        page.release(release);
    }
    page.text()
}

impl Page {
    fn table(&mut self, report: &Report) {
        let heading = ["NAMESPACE", "RELEASE", "REVISION", "STATE", "OBJECTS"].map(String::from);
        let read = report.releases.iter().map(|it| {
            [
                it.namespace.clone(),
                it.name.clone(),
                it.revision.to_string(),
                summary::state(it),
                summary::totals(it),
            ]
        });
        let unread = report.unread.iter().map(|it| {
            [
                it.subject.namespace.clone().unwrap_or_default(),
                it.subject.name.clone(),
                "?".into(),
                "unread".into(),
                it.message.clone(),
            ]
        });
        let rows: Vec<_> = [heading]
            .into_iter()
            .chain(read)
            .chain(unread)
            .map(|row| row.map(|cell| inert(&cell).into_owned()))
            .collect();
        if rows.len() == 1 {
            return self.say(Style::new(), "There are no releases.");
        }
        let widths: Vec<_> = (0..4)
            .map(|column| column_width(rows.iter().map(|row| &row[column])))
            .collect();
        for row in rows {
            let style = match row[3].as_str() {
                "STATE" => Style::new().bold(),
                "clean" => Style::new(),
                "drifted" | "leftovers" => Style::new().yellow(),
                _ => Style::new().red(),
            };
            let cells: String = widths
                .iter()
                .zip(&row)
                .map(|(width, cell)| format!("{}   ", padded(cell, *width)))
                .collect();
            self.say(style, &format!("{cells}{}", row[4].trim_end_matches('.')));
        }
    }

    fn release(&mut self, release: &Findings) {
        self.gap();
        self.say(Style::new().bold(), &summary::heading(release));
        release
            .notes
            .iter()
            .for_each(|note| self.say(Style::new().yellow(), note));
        let alike = self.shared_labels(release);
        let mut last_was_one_line = false;
        for lines in parallel::map(&release.objects, |object| {
            self.entry(object, &alike, release)
        })
        .into_iter()
        .flatten()
        {
            // Objects that take one line each stand together.
            let is_one_line = lines.len() == 1;
            if !(std::mem::replace(&mut last_was_one_line, is_one_line) && is_one_line) {
                self.gap();
            }
            self.lines.extend(lines);
        }
        self.skipped_crds(release);
        self.sections(release);
        self.gap();
        self.say(Style::new(), &summary::totals(release));
        if let Some(verdict) = summary::verdict(release) {
            let style = match release.is_sound() {
                true if summary::is_calm(release) => Style::new().green(),
                true => Style::new().yellow(),
                false => Style::new().red().bold(),
            };
            self.say(style, &verdict);
        }
        if let Some(digest) = release.digest.as_ref().filter(|_| release.is_sound()) {
            self.say(Style::new().dim(), &format!("Plan digest: {digest}"));
        }
    }

    /// The object's lines, unless all that there is to say of it is said elsewhere.
    fn entry(
        &self,
        object: &ObjectReport,
        alike: &[String],
        release: &Findings,
    ) -> Option<Vec<String>> {
        let is_its_own = |change: &&Change| !label_of(change).is_some_and(|it| alike.contains(&it));
        let changes: Vec<_> = object
            .changes
            .iter()
            .filter(is_its_own)
            .filter(|it| !(it.volatile && object.is_changed_hook()))
            .collect();
        let is_update = matches!(object.action, Action::Update | Action::Replace)
            || object.is_changed_hook() && object.action != Action::Fail;
        let is_plain_update = is_update && !object.restarts && object.notes.is_empty();

        if !summary::is_listed(object)
            || changes.is_empty() && is_plain_update
            || self.is_skipped_crd(object)
        {
            return None;
        }
        let mut page = Page::new(self.look, self.is_unabridged);
        page.object(object, &changes, release);
        Some(page.lines)
    }

    fn is_skipped_crd(&self, object: &ObjectReport) -> bool {
        object.source == Source::Crds
            && object.action == Action::None
            && !object.changes.is_empty()
            && !self.is_unabridged
    }

    /// A chart's CRDs go stale together, so each gets a line.
    fn skipped_crds(&mut self, release: &Findings) {
        let skipped: Vec<_> = release
            .objects
            .iter()
            .filter(|object| self.is_skipped_crd(object))
            .collect();
        let Some(first) = skipped.first() else { return };
        self.gap();
        self.say(
            Style::new().yellow().bold(),
            "! The cluster stays different from crds/",
        );
        for object in &skipped {
            let is_new_field = |change: &&Change| {
                change.live.is_none()
                    && change
                        .chart
                        .as_ref()
                        .is_some_and(|it| it.get("type").is_some())
            };
            let missing: Vec<_> = object
                .changes
                .iter()
                .filter(is_new_field)
                .filter_map(|it| it.path.last_field().map(String::from))
                .collect();
            let state = match (&object.before, &missing[..]) {
                (None, _) => "not in the cluster".to_owned(),
                (_, []) => count(object.changes.len(), "difference"),
                _ => format!(
                    "{}; lacks {}",
                    count(object.changes.len(), "difference"),
                    some_of(&missing, summary::MOST_NAMED)
                ),
            };
            self.indented(Style::new(), &format!("{}  {state}", object.id()));
        }
        first
            .notes
            .iter()
            .for_each(|note| self.indented(Style::new().dim(), note));
    }

    /// Says once each label that changes alike on many objects, and returns them.
    fn shared_labels(&mut self, release: &Findings) -> Vec<String> {
        let mut objects_by_label: HashMap<String, (Vec<usize>, &Change)> = HashMap::new();
        for (index, object) in release.objects.iter().enumerate() {
            for (label, change) in object
                .changes
                .iter()
                .filter_map(|change| Some((label_of(change)?, change)))
            {
                objects_by_label
                    .entry(label)
                    .or_insert((Vec::new(), change))
                    .0
                    .push(index);
            }
        }
        objects_by_label
            .values_mut()
            .for_each(|(objects, _)| objects.dedup());
        let mut shared: Vec<_> = objects_by_label
            .into_iter()
            .filter(|(_, (objects, _))| objects.len() >= FEWEST_ALIKE)
            .collect();
        shared.sort_by(|(left, _), (right, _)| left.cmp(right));
        if !shared.is_empty() {
            self.gap();
            self.say(Style::new().yellow().bold(), "~ Labels that change alike");
        }
        let rows = shared.iter().map(|(_, (objects, change))| {
            let path = inert(change.path.last_field().unwrap_or_default()).into_owned();
            (
                Row {
                    path,
                    remark: format!("on {}", count(objects.len(), "object")),
                    ..Row::of(change, self.look.now)
                },
                change.cause,
            )
        });
        self.rows(&rows.collect::<Vec<_>>());
        shared.into_iter().map(|(label, _)| label).collect()
    }

    /// What concerns the release as a whole, after its objects.
    fn sections(&mut self, release: &Findings) {
        let hooks = summary::hooks(release)
            .into_iter()
            .flat_map(|(event, names)| {
                names.into_iter().enumerate().map(move |(place, name)| {
                    format!("{:<15}{name}", if place == 0 { event } else { "" })
                })
            });
        self.section(Style::new(), "Hooks that run", hooks.collect());
        self.section(
            Style::new().yellow(),
            "Not verified by the server, so without its defaults and admission",
            summary::unverified(release),
        );
        let unread = release
            .unread
            .iter()
            .map(|it| format!("{}: {}", it.subject, it.message));
        self.section(Style::new().red(), "Could not be read", unread.collect());
        let warnings = summary::warnings(release)
            .into_iter()
            .map(|(reason, text)| format!("{reason}: {text}"));
        self.section(Style::new().yellow(), "Warnings", warnings.collect());
        let risks = summary::risks(release)
            .into_iter()
            .map(|(reason, text)| format!("{reason}: {text}"));
        self.section(Style::new().magenta(), "Risks", risks.collect());
        let is_of_object =
            |it: &Blocker| release.objects.iter().any(|object| object.is(&it.subject));
        for blocker in release
            .blockers
            .iter()
            .filter(|blocker| !is_of_object(blocker))
        {
            self.gap();
            self.say(Style::new().red().bold(), &format!("✗ {}", blocker.subject));
            self.blocker(blocker);
        }
    }
}

/// For a label that the chart changes, a text that is the same wherever it changes alike. A
/// selector's is not one.
fn label_of(change: &Change) -> Option<String> {
    let [
        ..,
        Step::Field(metadata),
        Step::Field(map),
        Step::Field(name),
    ] = change.path.steps()
    else {
        return None;
    };
    let is_label = metadata == "metadata"
        && map == "labels"
        && change.cause == Cause::Chart
        && !change.volatile;
    is_label.then(|| format!("{name} {:?} {:?}", change.live, change.after))
}
