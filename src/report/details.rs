//! One object with its changes, as text and Markdown both show it.

use console::{Style, measure_text_width};

use super::change::{Row, mark_immutable, schema_path};
use super::page::{INDENT, Page, column_width, padded};
use super::{lines, summary};
use crate::findings::{Action, Blocker, Cause, Change, Findings, ObjectReport, Operation};
use crate::k8s::object::Path;
use crate::k8s::yaml;
use crate::release::ownership;
use crate::util::text::count;
use serde_json::Value;

const CONTEXT_LINES: usize = 2;
/// Without `--show-objects`, one value or object gets at most this many lines, and a CRD this many
/// changes.
const MOST_LINES: usize = 80;
const MOST_CRD_CHANGES: usize = 5;
/// A remark that would pass this goes on a line of its own.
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
            &format!("{mark} {}", summary::title(object, release)),
        );
        self.lines.push(format!(
            "{title}  {}",
            self.paint(style, &summary::fate(object))
        ));

        let is_crd = object.id().is_crd();
        let shown = if is_crd && !self.is_unabridged {
            MOST_CRD_CHANGES.min(changes.len())
        } else {
            changes.len()
        };
        let fields = changes[..shown]
            .iter()
            .filter(|change| !change.path.steps().is_empty());
        let mut rows: Vec<_> = fields
            .map(|change| (Row::of(change, self.look.now), change.cause))
            .collect();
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
        let blockers = release.blockers.iter().filter(|it| object.is(&it.subject));
        // A hook can share its name with an object that the run deletes.
        let blockers = blockers.filter(|_| object.action != Action::Delete);
        let blockers: Vec<_> = blockers
            .map(|blocker| (blocker, mark_immutable(&mut rows, &blocker.message)))
            .collect();
        self.rows(&rows);
        self.left_out(changes.len() - shown, "change");
        self.whole_object(object, action, release);

        object
            .notes
            .iter()
            .for_each(|note| self.indented(Style::new().dim(), note));
        for (blocker, is_said) in blockers {
            if is_said {
                self.indented(Style::new(), &blocker.remedy)
            } else {
                self.blocker(blocker)
            }
        }
    }

    /// The text of an object that comes or goes. An uninstall would print the whole release, and a
    /// CRD pages.
    fn whole_object(&mut self, object: &ObjectReport, action: Action, release: &Findings) {
        let is_wanted = self.is_unabridged
            || release.operation != Operation::Uninstall && !object.id().is_crd();
        let Some(stated) = object.stated.as_deref().filter(|_| is_wanted) else {
            return;
        };
        let text = || yaml::emit(&without_identity(stated));
        match action {
            Action::Create => self.block("", &text()),
            Action::Delete => self.block(&text(), ""),
            _ => {}
        }
    }

    pub fn rows(&mut self, rows: &[(Row, Cause)]) {
        let paths = column_width(rows.iter().map(|(row, _)| &row.path));
        let fits = |row: &&Row| {
            INDENT.len()
                + paths
                + measure_text_width(&format!("   {}   {}", row.values, row.remark))
                <= WIDEST_LINE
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
            if measure_text_width(aligned.trim_end()) <= WIDEST_LINE {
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
                self.block(old, new);
            }
        }
    }

    fn block(&mut self, old: &str, new: &str) {
        let (old, new) = lines::narrowed(
            old,
            new,
            if self.is_unabridged {
                usize::MAX
            } else {
                2 * WIDEST_LINE
            },
        );
        let mut lines = lines::diff(&old, &new, CONTEXT_LINES, self.look.colour);
        let left_out = if self.is_unabridged {
            0
        } else {
            lines.split_off(MOST_LINES.min(lines.len())).len()
        };
        self.lines
            .extend(lines.into_iter().map(|line| format!("{INDENT}  {line}")));
        self.left_out(left_out, "line");
    }

    fn left_out(&mut self, number: usize, noun: &str) {
        if number > 0 {
            self.indented(
                Style::new().dim(),
                &format!(
                    "… and {}; --show-objects shows all",
                    count(number, &format!("more {noun}"))
                ),
            );
        }
    }

    pub fn blocker(&mut self, blocker: &Blocker) {
        self.indented(
            Style::new().red(),
            &format!(
                "{}: {}",
                crate::findings::word(blocker.reason),
                blocker.message
            ),
        );
        self.indented(Style::new(), &blocker.remedy);
    }
}

/// The object without what its title already says, and without Helm's marks of ownership.
fn without_identity(object: &Value) -> Value {
    let mut rest = object.clone();
    let known: [&[&str]; 3] = [&["kind"], &["metadata", "name"], &["metadata", "namespace"]];
    for path in known {
        Path::of_fields(path).remove(&mut rest);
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
