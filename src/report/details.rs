//! One object with its changes, as text and Markdown both show it.

use console::{Style, measure_text_width};
use serde_json::Value;

use super::change::{Row, mark_immutable, schema_path};
use super::page::{INDENT, Page, column_width, padded};
use super::{gist, lines, repeats, sentences};
use crate::findings::{Action, Cause, Change, Findings, ObjectReport, Source, ValueChange};
use crate::k8s::object::Path;
use crate::k8s::yaml;
use crate::release::ownership;
use crate::util::text::count;

const CONTEXT_LINES: usize = 2;
/// Unless all is asked for, one value or new object gets at most this many lines, and an object
/// this many of the chart's changes.
const MOST_LINES: usize = 24;
const MOST_CHANGES: usize = 20;
const MOST_CRD_CHANGES: usize = 5;
/// A remark that would pass this, or the terminal's edge, goes on a line of its own.
const WIDEST_LINE: usize = 120;

impl Page {
    pub fn object(&mut self, object: &ObjectReport, changes: &[&Change], release: &Findings) {
        let action = match object.action {
            Action::Fail | Action::Delete => object.action,
            _ if object.is_changed_hook() && object.is_whole() => Action::Create,
            _ if object.is_changed_hook() => Action::Update,
            action => action,
        };
        let (mark, style) = match action {
            Action::Create | Action::Adopt => ('+', Style::new().green()),
            Action::Delete | Action::Missing => ('-', Style::new().red()),
            Action::Recreate | Action::Replace => ('±', Style::new().magenta()),
            Action::Fail => ('✗', Style::new().red()),
            Action::Update | Action::Drifted => ('~', Style::new().yellow()),
            Action::None if changes.iter().any(|change| change.cause == Cause::Ignored) => {
                ('!', Style::new().yellow())
            }
            Action::None | Action::Keep => ('=', Style::new().cyan()),
        };
        let title = self.paint(
            style.clone().bold(),
            &format!("{mark} {}", sentences::title(object, release)),
        );
        let whole = object
            .stated
            .as_deref()
            .filter(|_| matches!(action, Action::Create | Action::Delete));
        let gist = whole
            .map(gist::of)
            .filter(|it| !it.is_empty())
            .map(|it| format!(" ({it})"))
            .unwrap_or_default();
        self.lines.push(format!(
            "{title}  {}{}",
            self.paint(style, &sentences::fate(object)),
            self.paint(Style::new(), &gist)
        ));

        let (is_crd, see_all) = (object.id().is_crd(), sentences::only_flag(object));
        let mut fields = match self.is_unabridged {
            true => changes.iter().map(|it| (*it, 0)).collect(),
            false => repeats::within(object, changes),
        };
        fields.retain(|(change, _)| !change.path.steps().is_empty());
        // What somebody did by hand keeps its own row, with its author.
        let is_told = |change: &Change| {
            change.is_of_versions()
                && (change.cause == Cause::Chart || object.source == Source::Crds)
        };
        fields.retain(|(change, _)| {
            self.is_unabridged || object.crd_changes.is_empty() || !is_told(change)
        });
        object
            .crd_changes
            .iter()
            .for_each(|it| self.indented(Style::new(), it));
        let mut room = if is_crd {
            MOST_CRD_CHANGES
        } else {
            MOST_CHANGES
        };
        // What somebody did by hand is never left out.
        let is_surplus = |(change, _): &mut (&Change, usize)| {
            let counts = !self.is_unabridged
                && (change.cause == Cause::Chart || object.source == Source::Crds);
            let is_surplus = counts && room == 0;
            room = room.saturating_sub(counts.into());
            is_surplus
        };
        let left_out = fields.extract_if(.., is_surplus).count();
        let row = |(change, alike): (&Change, usize)| {
            let mut row = Row::of(change, self.look.now);
            if alike > 0 {
                row.add_remark(&format!("alike in {}", count(alike, "more place")));
            }
            (row, change.cause)
        };
        let mut rows: Vec<_> = fields.into_iter().map(row).collect();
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
        for blocker in release.blockers.iter().filter(|it| object.is(&it.subject)) {
            mark_immutable(&mut rows, &blocker.message);
        }
        self.rows(&rows, &see_all);
        self.left_out(left_out, "change", &see_all);
        // What goes is known by its gist, and a CRD takes pages.
        if let Some(whole) =
            whole.filter(|_| self.is_unabridged || action == Action::Create && !is_crd)
        {
            let text = yaml::emit(&without_identity(whole, self.is_unabridged));
            match action {
                Action::Create => self.block("", &text, &see_all),
                _ => self.block(&text, "", &see_all),
            }
        }
        object
            .notes
            .iter()
            .for_each(|note| self.indented(Style::new().dim(), note));
    }

    pub fn values(&mut self, changes: &[ValueChange]) {
        if changes.is_empty() {
            return;
        }
        let shown = if self.is_unabridged {
            changes.len()
        } else {
            changes.len().min(2 * MOST_CHANGES)
        };
        let rows: Vec<_> = changes[..shown]
            .iter()
            .map(|it| (Row::of_value(it), Cause::Chart))
            .collect();
        self.say(Style::new().yellow().bold(), "~ Values");
        self.rows(&rows, "--show-objects");
        self.left_out(changes.len() - shown, "value", "--show-objects");
    }

    /// `see_all` is the flag that shows what is cut.
    pub fn rows(&mut self, rows: &[(Row, Cause)], see_all: &str) {
        let widest = WIDEST_LINE.min(self.look.width.unwrap_or(WIDEST_LINE));
        let paths = column_width(rows.iter().map(|(row, _)| &row.path));
        let fits = |row: &&Row| {
            INDENT.len()
                + paths
                + measure_text_width(&format!("   {}   {}", row.values, row.remark))
                <= widest
        };
        let values = column_width(
            rows.iter()
                .map(|(row, _)| row)
                .filter(|row| !row.remark.is_empty())
                .filter(fits)
                .map(|row| &row.values),
        );
        for (row, cause) in rows {
            let style = match cause {
                Cause::Reverted => Style::new().red(),
                Cause::Ignored => Style::new().yellow(),
                Cause::Chart => Style::new().dim(),
                _ => Style::new().cyan(),
            };
            let remark = self.paint(style, &row.remark);
            let aligned = format!(
                "{INDENT}{}   {}   {remark}",
                padded(&row.path, paths),
                padded(&row.values, values)
            );
            if measure_text_width(aligned.trim_end()) <= widest {
                self.lines.push(aligned);
            } else {
                self.lines.push(format!(
                    "{INDENT}{}   {}",
                    padded(&row.path, paths),
                    row.values
                ));
                self.lines
                    .extend((!remark.is_empty()).then(|| format!("{INDENT}  ↳ {remark}")));
            }
            if let Some((old, new)) = &row.block {
                self.block(old, new, see_all);
            }
        }
    }

    fn block(&mut self, old: &str, new: &str, see_all: &str) {
        let mut lines = match self.is_unabridged {
            true => lines::diff(old, new, CONTEXT_LINES, self.look.colour),
            false => lines::condensed(old, new, CONTEXT_LINES, self.look.colour),
        };
        let shown = if self.is_unabridged || lines.len() <= MOST_LINES + 1 {
            lines.len()
        } else {
            MOST_LINES
        };
        let left_out = lines.split_off(shown).len();
        self.lines
            .extend(lines.into_iter().map(|line| format!("{INDENT}  {line}")));
        self.left_out(left_out, "line", see_all);
    }

    fn left_out(&mut self, number: usize, noun: &str, see_all: &str) {
        if number > 0 {
            let more = count(number, &format!("more {noun}"));
            self.indented(
                Style::new().dim(),
                &format!("… and {more}; {see_all} shows all"),
            );
        }
    }
}

/// The object without what its title already says, and without Helm's marks of ownership. The labels
/// that every object of a chart has are there only on request.
fn without_identity(object: &Value, has_common_labels: bool) -> Value {
    let mut rest = object.clone();
    let known: [&[&str]; 3] = [&["kind"], &["metadata", "name"], &["metadata", "namespace"]];
    for path in known {
        Path::of_fields(path).remove(&mut rest);
    }
    if let Some(Value::Object(labels)) = rest.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| {
            has_common_labels || !key.starts_with("app.kubernetes.io/") && key != "helm.sh/chart"
        });
        if labels.is_empty() {
            Path::of_fields(&["metadata", "labels"]).remove(&mut rest);
        }
    }
    ownership::unmark(&mut rest);
    if let Some(fields) = rest.as_object_mut() {
        fields.retain(|name, value| {
            name != "metadata"
                || value
                    .as_object()
                    .is_none_or(|metadata| !metadata.is_empty())
        });
    }
    rest
}
