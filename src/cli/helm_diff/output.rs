//! helm-diff's output formats, which scripts parse.

use std::fmt::Write;

use console::Style;
use serde::Serialize;
use serde_json::Value;
use similar::ChangeTag;

use super::compare::{Change, Entry, Line};
use super::fields::{self, FieldChange};
use super::options::{Format, Options};
use crate::report::json;
use crate::util::error::Result;
use crate::util::text::inert;

pub fn render(entries: &[Entry], options: &Options, colour: bool) -> Result<String> {
    let style = Style::new().force_styling(colour);
    Ok(match options.format {
        Format::Diff => entries
            .iter()
            .map(|entry| header(entry, true, &style) + &body(entry, options, &style))
            .collect(),
        Format::Simple => entries
            .iter()
            .map(|entry| header(entry, false, &style))
            .chain([totals(entries)])
            .collect(),
        // It shows the plan instead.
        Format::Markdown => String::new(),
        Format::Json => json(&entries.iter().map(summary).collect::<Vec<_>>())?,
        Format::Structured => json(&entries.iter().map(structured).collect::<Vec<_>>())?,
    })
}

fn header(entry: &Entry, has_body: bool, style: &Style) -> String {
    const SUPPRESSED: &str = "has changed, but diff is empty after suppression.";
    let style = style.clone();
    let (style, before_body, alone) = match entry.change {
        Change::Add => (style.green(), "has been added:", "to be added."),
        Change::Remove => (style.red(), "has been removed:", "to be removed."),
        Change::Modify => (style.yellow(), "has changed:", "to be changed."),
        Change::Ownership => (
            style.magenta(),
            "changed ownership:",
            "to change ownership.",
        ),
        Change::ModifySuppressed => (style.blue().bright(), SUPPRESSED, SUPPRESSED),
    };
    format!(
        "{}\n",
        style.apply_to(format!(
            "{} {}",
            inert(&entry.key),
            if has_body { before_body } else { alone }
        ))
    )
}

fn body(entry: &Entry, options: &Options, style: &Style) -> String {
    if entry.is_suppressed {
        let notice = format!(
            "+ Changes suppressed on sensitive content of type {}",
            inert(&entry.name.kind)
        );
        return format!("{}\n", style.clone().yellow().apply_to(notice));
    }
    let shown = near_changes(&entry.lines, options.context.unwrap_or(usize::MAX));
    let mut body = String::new();
    for (index, Line { tag, text }) in entry.lines.iter().enumerate() {
        // A tab is part of many a script or Makefile in a ConfigMap, and steers nothing.
        let text = text.split('\t').map(inert).collect::<Vec<_>>().join("\t");
        let _ = match tag {
            _ if !shown[index] && index > 0 && !shown[index - 1] => Ok(()),
            _ if !shown[index] => writeln!(body, "..."),
            ChangeTag::Insert => writeln!(
                body,
                "{}",
                style.clone().green().apply_to(format!("+ {text}"))
            ),
            ChangeTag::Delete => writeln!(
                body,
                "{}",
                style.clone().red().apply_to(format!("- {text}"))
            ),
            ChangeTag::Equal if text.is_empty() => writeln!(body),
            ChangeTag::Equal => writeln!(body, "  {text}"),
        };
    }
    body
}

/// For each line, whether a change is at most `context` lines away.
fn near_changes(lines: &[Line], context: usize) -> Vec<bool> {
    let changes: Vec<usize> = (0..lines.len())
        .filter(|index| lines[*index].is_change())
        .collect();
    let is_near = |index: usize| {
        let first_in_reach =
            changes.partition_point(|change| *change < index.saturating_sub(context));
        changes
            .get(first_in_reach)
            .is_some_and(|change| *change <= index.saturating_add(context))
    };
    (0..lines.len()).map(is_near).collect()
}

fn totals(entries: &[Entry]) -> String {
    let [add, change, destroy, adopt] = [
        Change::Add,
        Change::Modify,
        Change::Remove,
        Change::Ownership,
    ]
    .map(|change| {
        entries
            .iter()
            .filter(|entry| entry.change == change)
            .count()
    });
    format!(
        "Plan: {add} to add, {change} to change, {destroy} to destroy, {adopt} to change ownership.\n"
    )
}

#[derive(Serialize)]
struct Summary<'a> {
    api: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    change: Change,
}

fn summary(Entry { name, change, .. }: &Entry) -> Summary<'_> {
    Summary {
        api: &name.api,
        kind: &name.kind,
        namespace: &name.namespace,
        name: &name.name,
        change: *change,
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Structured<'a> {
    api_version: &'a Value,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    change_type: Change,
    resource_status: Existence,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<FieldChange<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    changes_suppressed: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Existence {
    old_exists: bool,
    new_exists: bool,
}

fn structured(entry: &Entry) -> Structured<'_> {
    let existing = if entry.old.is_null() {
        &entry.new
    } else {
        &entry.old
    };
    let has_changes = entry.change == Change::Modify && !entry.is_suppressed;
    Structured {
        api_version: &existing["apiVersion"],
        kind: &entry.name.kind,
        namespace: &entry.name.namespace,
        name: &entry.name.name,
        change_type: entry.change,
        resource_status: Existence {
            old_exists: !entry.old.is_null(),
            new_exists: !entry.new.is_null(),
        },
        changes: if has_changes {
            fields::changes(&entry.old, &entry.new)
        } else {
            Vec::new()
        },
        changes_suppressed: entry.is_suppressed,
    }
}
