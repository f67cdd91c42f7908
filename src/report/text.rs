//! The report for a terminal.

use std::collections::HashMap;

use console::{Style, measure_text_width, pad_str};

use super::change::{Row, mark_immutable, schema_path};
use super::{Look, Report, lines, summary};
use crate::object::{Step, yaml};
use crate::plan::{Action, Blocker, Cause, Change, Findings, ObjectReport, Operation, Source, essence};
use crate::text::{count, inert};

const INDENT: &str = "    ";
const CONTEXT_LINES: usize = 2;
/// Without `--show-objects`, one value or object gets at most this many lines, and a CRD this many changes.
const MOST_LINES: usize = 80;
const MOST_CRD_CHANGES: usize = 5;
/// A label that changes alike on this many objects is said once.
const FEWEST_ALIKE: usize = 3;
/// One long path or value does not push the other rows' columns out.
const WIDEST_COLUMN: usize = 56;
/// A remark that would pass this goes on a line of its own.
const WIDEST_LINE: usize = 120;

pub fn report(report: &Report, look: Look) -> String {
    let mut page = Page::new(look, report.shows_objects);
    let is_survey = report.is_survey();
    if is_survey {
        page.table(report);
    }
    for release in report.releases.iter().filter(|release| !is_survey || !summary::is_clean(release)) {
        page.release(release);
    }
    page.text()
}

/// Lines of output. Whatever comes from a chart or a cluster is made inert as it is added.
pub struct Page {
    lines: Vec<String>,
    look: Look,
    is_unabridged: bool,
}

impl Page {
    pub fn new(look: Look, is_unabridged: bool) -> Self {
        Self { lines: Vec::new(), look, is_unabridged }
    }

    pub fn text(self) -> String {
        self.lines.iter().map(|line| format!("{}\n", line.trim_end_matches(' '))).collect()
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if text.is_empty() {
            String::new()
        } else {
            style.force_styling(self.look.colour).apply_to(inert(text)).to_string()
        }
    }

    fn say(&mut self, style: Style, text: &str) {
        self.lines.push(self.paint(style, text));
    }

    fn indented(&mut self, style: Style, text: &str) {
        self.lines.push(format!("{INDENT}{}", self.paint(style, text)));
    }

    fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.lines.push(String::new());
        }
    }

    fn table(&mut self, report: &Report) {
        let heading = ["NAMESPACE", "RELEASE", "REVISION", "STATE", "OBJECTS"].map(String::from);
        let read = report.releases.iter().map(|it| {
            [
                it.namespace.clone(),
                it.name.clone(),
                it.revision.to_string(),
                summary::state(it).into(),
                summary::totals(it),
            ]
        });
        let unread = report.unread.iter().map(|it| {
            [it.namespace.clone().unwrap_or_default(), it.name.clone(), "?".into(), "unread".into(), it.message.clone()]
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
        let widths: Vec<_> = (0..4).map(|column| column_width(rows.iter().map(|row| &row[column]))).collect();
        for row in rows {
            let style = match row[3].as_str() {
                "STATE" => Style::new().bold(),
                "clean" => Style::new(),
                "drifted" => Style::new().yellow(),
                _ => Style::new().red(),
            };
            let cells: String =
                widths.iter().zip(&row).map(|(width, cell)| format!("{}   ", padded(cell, *width))).collect();
            self.say(style, &format!("{cells}{}", row[4].trim_end_matches('.')));
        }
    }

    fn release(&mut self, release: &Findings) {
        self.gap();
        self.say(Style::new().bold(), &summary::heading(release));
        release.notes.iter().for_each(|note| self.say(Style::new().yellow(), note));
        let alike = self.shared_labels(release);
        let mut last_was_one_line = false;
        for object in
            release.objects.iter().filter(|object| object.source != Source::Hook || object.action == Action::Fail)
        {
            let changes: Vec<_> = object
                .changes
                .iter()
                .filter(|change| !label_of(change).is_some_and(|it| alike.contains(&it)))
                .collect();
            let is_plain_update = matches!(object.action, Action::Update | Action::Replace)
                && !object.restarts
                && object.notes.is_empty();
            if object.is_reported() && !(changes.is_empty() && is_plain_update) && !self.is_skipped_crd(object) {
                let start = self.lines.len();
                self.gap();
                self.object(object, &changes, release);
                // Objects that take one line each stand together.
                let is_one_line = self.lines.len() == start + 2;
                if std::mem::replace(&mut last_was_one_line, is_one_line) && is_one_line {
                    self.lines.remove(start);
                }
            }
        }
        self.skipped_crds(release);
        self.sections(release);
        self.gap();
        self.say(Style::new(), &summary::totals(release));
        if let Some(verdict) = summary::verdict(release) {
            self.say(if release.is_sound() { Style::new().green() } else { Style::new().red().bold() }, &verdict);
        }
        if let Some(digest) = release.digest.as_ref().filter(|_| release.is_sound()) {
            self.say(Style::new().dim(), &format!("Plan digest: {digest}"));
        }
    }

    fn is_skipped_crd(&self, object: &ObjectReport) -> bool {
        object.source == Source::Crds
            && object.action == Action::None
            && !object.changes.is_empty()
            && !self.is_unabridged
    }

    /// A chart's CRDs go stale together, so each gets a line.
    fn skipped_crds(&mut self, release: &Findings) {
        let skipped: Vec<_> = release.objects.iter().filter(|object| self.is_skipped_crd(object)).collect();
        let Some(first) = skipped.first() else { return };
        self.gap();
        self.say(Style::new().yellow().bold(), "! The cluster stays different from crds/");
        for object in &skipped {
            let is_new_field = |change: &&Change| {
                change.live.is_none() && change.chart.as_ref().is_some_and(|it| it.get("type").is_some())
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
                _ => format!("{}; lacks {}", count(object.changes.len(), "difference"), summary::some_of(&missing)),
            };
            self.indented(Style::new(), &format!("{}  {state}", object.id()));
        }
        first.notes.iter().for_each(|note| self.indented(Style::new().dim(), note));
    }

    /// Says once each label that changes alike on many objects, and returns them.
    fn shared_labels(&mut self, release: &Findings) -> Vec<String> {
        let mut objects_by_label: HashMap<String, (Vec<usize>, &Change)> = HashMap::new();
        for (index, object) in release.objects.iter().enumerate() {
            for (label, change) in object.changes.iter().filter_map(|change| Some((label_of(change)?, change))) {
                objects_by_label.entry(label).or_insert((Vec::new(), change)).0.push(index);
            }
        }
        objects_by_label.values_mut().for_each(|(objects, _)| objects.dedup());
        let mut shared: Vec<_> =
            objects_by_label.into_iter().filter(|(_, (objects, _))| objects.len() >= FEWEST_ALIKE).collect();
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

    pub fn object(&mut self, object: &ObjectReport, changes: &[&Change], release: &Findings) {
        let (mark, style) = match object.action {
            Action::Create | Action::Adopt => ('+', Style::new().green()),
            Action::Delete | Action::Missing => ('-', Style::new().red()),
            Action::Recreate | Action::Replace => ('±', Style::new().magenta()),
            Action::Fail => ('✗', Style::new().red()),
            Action::Update | Action::Drifted => ('~', Style::new().yellow()),
            Action::None if changes.iter().any(|change| change.cause == Cause::Ignored) => ('!', Style::new().yellow()),
            Action::None | Action::Keep => ('=', Style::new().cyan()),
        };
        let title = self.paint(style.clone().bold(), &format!("{mark} {}", summary::title(object, release)));
        self.lines.push(format!("{title}  {}", self.paint(style, &summary::fate(object))));

        let is_crd = object.id().is_crd();
        let shown = if is_crd && !self.is_unabridged { MOST_CRD_CHANGES.min(changes.len()) } else { changes.len() };
        let fields = changes[..shown].iter().filter(|change| !change.path.steps().is_empty());
        let mut rows: Vec<_> = fields.map(|change| (Row::of(change, self.look.now), change.cause)).collect();
        for (row, _) in rows.iter_mut().filter(|_| is_crd) {
            row.path = schema_path(&row.path);
            // A schema's descriptions are long, and its field names say enough.
            if let Some((old, new)) = row.block.take_if(|_| !self.is_unabridged) {
                row.values = if old.is_empty() {
                    "added"
                } else if new.is_empty() {
                    "removed"
                } else {
                    "differs"
                }
                .into();
            }
        }
        let blockers = release.blockers.iter().filter(|it| object.is(&it.kind, it.namespace.as_deref(), &it.name));
        let blockers: Vec<_> = blockers.map(|blocker| (blocker, mark_immutable(&mut rows, &blocker.message))).collect();
        self.rows(&rows);
        self.left_out(changes.len() - shown, "change");
        self.whole_object(object, release);

        object.notes.iter().for_each(|note| self.indented(Style::new().dim(), note));
        for (blocker, is_said) in blockers {
            if is_said { self.indented(Style::new(), &blocker.remedy) } else { self.blocker(blocker) }
        }
    }

    /// The text of an object that comes or goes. An uninstall would print the whole release, and a CRD pages.
    fn whole_object(&mut self, object: &ObjectReport, release: &Findings) {
        let is_wanted = self.is_unabridged || release.operation != Operation::Uninstall && !object.id().is_crd();
        let Some(stated) = object.stated.as_deref().filter(|_| is_wanted) else { return };
        let text = || yaml::emit(&essence::without_identity(stated));
        match object.action {
            Action::Create => self.block("", &text()),
            Action::Delete => self.block(&text(), ""),
            _ => {}
        }
    }

    fn rows(&mut self, rows: &[(Row, Cause)]) {
        let paths = column_width(rows.iter().map(|(row, _)| &row.path));
        let fits = |row: &&Row| {
            INDENT.len() + paths + measure_text_width(&format!("   {}   {}", row.values, row.remark)) <= WIDEST_LINE
        };
        let values = column_width(
            rows.iter().map(|(row, _)| row).filter(|row| !row.remark.is_empty()).filter(fits).map(|row| &row.values),
        );
        for (row, cause) in rows {
            let style = match cause {
                Cause::Reverted => Style::new().red(),
                Cause::Ignored => Style::new().yellow(),
                Cause::Chart => Style::new().dim(),
                _ => Style::new().cyan(),
            };
            let remark = self.paint(style, &row.remark);
            let aligned = format!("{INDENT}{}   {}   {remark}", padded(&row.path, paths), padded(&row.values, values));
            if measure_text_width(aligned.trim_end()) <= WIDEST_LINE {
                self.lines.push(aligned);
            } else {
                self.lines.push(format!("{INDENT}{}   {}", padded(&row.path, paths), row.values));
                self.lines.extend((!remark.is_empty()).then(|| format!("{INDENT}  ↳ {remark}")));
            }
            if let Some((old, new)) = &row.block {
                self.block(old, new);
            }
        }
    }

    fn block(&mut self, old: &str, new: &str) {
        let (old, new) = lines::narrowed(old, new, if self.is_unabridged { usize::MAX } else { 2 * WIDEST_LINE });
        let mut lines = lines::diff(&old, &new, CONTEXT_LINES, self.look.colour);
        let left_out = if self.is_unabridged { 0 } else { lines.split_off(MOST_LINES.min(lines.len())).len() };
        self.lines.extend(lines.into_iter().map(|line| format!("{INDENT}  {line}")));
        self.left_out(left_out, "line");
    }

    fn left_out(&mut self, number: usize, noun: &str) {
        if number > 0 {
            self.indented(
                Style::new().dim(),
                &format!("… and {}; --show-objects shows all", count(number, &format!("more {noun}"))),
            );
        }
    }

    fn blocker(&mut self, blocker: &Blocker) {
        self.indented(Style::new().red(), &format!("{}: {}", crate::plan::word(blocker.reason), blocker.message));
        self.indented(Style::new(), &blocker.remedy);
    }

    /// What concerns the release as a whole, after its objects.
    fn sections(&mut self, release: &Findings) {
        let hooks = summary::hooks(release).into_iter().flat_map(|(event, names)| {
            names
                .into_iter()
                .enumerate()
                .map(move |(place, name)| format!("{:<15}{name}", if place == 0 { event } else { "" }))
        });
        self.section(Style::new(), "Hooks that run", hooks.collect());
        self.section(
            Style::new().yellow(),
            "Not verified by the server, so without its defaults and admission",
            summary::doubts(release),
        );
        let unread = release.unread.iter().map(|it| format!("{}/{}: {}", it.kind, it.name, it.message));
        self.section(Style::new().red(), "Could not be read", unread.collect());
        let risks = summary::risks(release).into_iter().map(|(reason, text)| format!("{reason}: {text}"));
        self.section(Style::new().magenta(), "Risks", risks.collect());
        let is_of_object =
            |it: &Blocker| release.objects.iter().any(|object| object.is(&it.kind, it.namespace.as_deref(), &it.name));
        for blocker in release.blockers.iter().filter(|blocker| !is_of_object(blocker)) {
            self.gap();
            self.say(Style::new().red().bold(), &format!("✗ {}/{}", blocker.kind, blocker.name));
            self.blocker(blocker);
        }
    }

    fn section(&mut self, style: Style, title: &str, entries: Vec<String>) {
        if !entries.is_empty() {
            self.gap();
            self.say(style.bold(), title);
            entries.iter().for_each(|entry| self.indented(Style::new(), entry));
        }
    }
}

/// For a label that the chart changes, a text that is the same wherever it changes alike. A selector's is not one.
fn label_of(change: &Change) -> Option<String> {
    let [.., Step::Field(metadata), Step::Field(map), Step::Field(name)] = change.path.steps() else { return None };
    let is_label = metadata == "metadata" && map == "labels" && change.cause == Cause::Chart && !change.volatile;
    is_label.then(|| format!("{name} {:?} {:?}", change.live, change.after))
}

fn column_width<'a>(cells: impl Iterator<Item = &'a String>) -> usize {
    cells.map(|cell| measure_text_width(cell)).filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0)
}

fn padded(cell: &str, width: usize) -> String {
    pad_str(cell, width, console::Alignment::Left, None).into_owned()
}
