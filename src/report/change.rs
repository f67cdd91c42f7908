//! One changed field, in words.

use jiff::Timestamp;
use serde_json::Value;

use super::words;
use crate::findings::{Cause, Change, ValueChange};
use crate::k8s::object::{Path, Step};
use crate::k8s::yaml;
use crate::redact;
use crate::util::text::{ago, at_minute, inert};

/// A longer value gets lines of its own.
const LONGEST_INLINE: usize = 72;

/// Every text in it is inert, except the two of `block`.
pub struct Row {
    pub path: String,
    /// The values, where they are short.
    pub values: String,
    pub remark: String,
    /// The old and the new text, where they are long.
    pub block: Option<(String, String)>,
}

impl Row {
    pub fn add_remark(&mut self, remark: &str) {
        self.remark += if self.remark.is_empty() { "" } else { "; " };
        self.remark += remark;
    }
    pub fn of_value(change: &ValueChange) -> Self {
        let as_field = Change {
            live: change.before.clone(),
            after: change.after.clone(),
            ..Change::new(Path::default(), Cause::Chart)
        };
        Self {
            path: inert(&change.path).into_owned(),
            ..Self::of(&as_field, None)
        }
    }

    pub fn of(change: &Change, now: Option<Timestamp>) -> Self {
        let Change {
            stored,
            live,
            after,
            chart,
            ..
        } = change;
        let (old, new) = match change.cause {
            Cause::Chart | Cause::Reverted => (live, after),
            Cause::Kept => (&None, live),
            Cause::Ignored => (after, chart),
            Cause::Edited | Cause::Removed | Cause::Added => (stored, live),
        };
        let variables = [old, new].map(|it| it.as_ref().and_then(|it| variables(&change.path, it)));
        let (old, new) = match &variables {
            [Some(_), _] | [_, Some(_)] if old.is_none() || new.is_none() => {
                (&variables[0], &variables[1])
            }
            _ => (old, new),
        };
        let is_short = [old, new].into_iter().all(|value| inline(value).is_some());
        let [old_text, new_text] = [old, new].map(|value| inline(value).unwrap_or_default());
        let values = match change.cause {
            _ if change.volatile && live.is_none() && !is_short => String::new(),
            Cause::Ignored if !is_short => "live -, chart +".to_owned(),
            _ if !is_short => String::new(),
            Cause::Ignored => format!("live {old_text}, chart {new_text}"),
            Cause::Kept | Cause::Added => new_text,
            Cause::Removed => old_text,
            _ if old.is_none() => format!("+ {new_text}"),
            _ if new.is_none() => format!("- {old_text}"),
            _ => shortened_hashes(&old_text, &new_text)
                .or_else(|| marked_if_long(&old_text, &new_text))
                .unwrap_or_else(|| format!("{old_text} → {new_text}")),
        };
        let block = (!(is_short || change.volatile && live.is_none())).then(|| blocks(old, new));
        Self {
            path: inert(&change.path.to_string()).into_owned(),
            values,
            remark: remark(change, now),
            block,
        }
    }
}

/// Two long values that differ in a word or two, as two images do, are written as one.
fn marked_if_long(old: &str, new: &str) -> Option<String> {
    let is_long = old.len() + new.len() > words::LONGEST_SHORT_LINE;
    (is_long && words::few_edits(old, new).is_some()).then(|| words::marked(old, new, false))
}

/// Two checksums say only that something else changed, which their beginnings say as well.
fn shortened_hashes(old: &str, new: &str) -> Option<String> {
    let start = |text: &str| {
        (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| text[..12].to_owned())
    };
    start(old)
        .zip(start(new))
        .filter(|(old, new)| old != new)
        .map(|(old, new)| format!("{old}… → {new}…"))
}

/// An item of `env` as its value or its source, and a whole `env` as a line for each item.
fn variables(path: &Path, value: &Value) -> Option<Value> {
    let meaning = |variable: &Value| {
        let Some((field, source)) = variable["valueFrom"]
            .as_object()
            .and_then(|it| it.iter().next())
        else {
            return variable.get("value").cloned().unwrap_or("".into());
        };
        let named = ["name", "key", "fieldPath", "resource"]
            .iter()
            .filter_map(|it| source[it].as_str());
        format!("from {field} {}", named.collect::<Vec<_>>().join("/")).into()
    };
    match (path.steps(), value) {
        ([.., Step::Field(list), Step::Item { .. }], Value::Object(_)) if list == "env" => {
            Some(meaning(value))
        }
        ([.., Step::Field(list)], Value::Array(items)) if list == "env" => {
            let lines = items
                .iter()
                .map(|it| Some(format!("{}={}", it["name"].as_str()?, flow(&meaning(it)))));
            Some(lines.collect::<Option<Vec<_>>>()?.join("\n").into())
        }
        _ => None,
    }
}

/// How long ago `time` was, or without `now` the time itself.
pub fn when(time: &str, now: Option<Timestamp>) -> Option<String> {
    let time = time.parse().ok()?;
    Some(now.map_or_else(|| at_minute(time), |now| ago(time, now)))
}

fn remark(change: &Change, now: Option<Timestamp>) -> String {
    let when = change
        .time
        .as_deref()
        .and_then(|it| when(it, now))
        .map(|it| format!(", {it}"));
    let who = change
        .manager
        .as_ref()
        .map(|manager| format!("{}{}", inert(manager), when.unwrap_or_default()));
    let by = |verb: &str| {
        who.as_ref()
            .map_or(verb.to_owned(), |who| format!("{verb} by {who}"))
    };
    let cause = match change.cause {
        Cause::Chart => None,
        Cause::Reverted if change.live.is_none() => Some("restores what was removed".to_owned()),
        Cause::Reverted => Some(format!(
            "reverts {}",
            who.as_deref().unwrap_or("a live edit")
        )),
        Cause::Kept => Some(by("kept, added")),
        Cause::Ignored => who.is_some().then(|| by("set")),
        Cause::Edited => Some(by("edited")),
        Cause::Removed => Some(by("removed")),
        Cause::Added => Some(by("added")),
    };
    let short = |value| inline(value).unwrap_or_else(|| "another value".to_owned());
    let has_three = change.cause == Cause::Reverted
        && change.stored.is_some()
        && change.stored != change.after
        && change.stored != change.live;
    let remarks = [
        cause,
        has_three.then(|| format!("the last revision had {}", short(&change.stored))),
        (change.is_write() && change.chart.is_some())
            .then(|| format!("the chart says {}", short(&change.chart))),
        change.volatile.then(|| "differs on each render".to_owned()),
    ];
    remarks.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn inline(value: &Option<Value>) -> Option<String> {
    let text = match value {
        None => "(none)".to_owned(),
        Some(Value::String(text)) if text.trim_end().contains('\n') => return None,
        Some(value) => flow(value),
    };
    (text.chars().nth(LONGEST_INLINE).is_none()).then(|| inert(&text).into_owned())
}

/// On one line, with quotes only where a string could be taken for something else.
fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => {
            let is_plain = !text.is_empty()
                && text.trim() == text
                && !text.contains(['→', ','])
                && serde_json::from_str::<Value>(text).is_err();
            if is_plain || redact::starts_hidden(text) {
                text.clone()
            } else {
                value.to_string()
            }
        }
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(flow).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(fields) => {
            format!(
                "{{{}}}",
                fields
                    .iter()
                    .map(|(name, value)| format!("{name}: {}", flow(value)))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ => value.to_string(),
    }
}

/// The two values as texts to diff. JSON on one long line, as dashboards are, is spread over many.
fn blocks(old: &Option<Value>, new: &Option<Value>) -> (String, String) {
    let spread = |value: &Option<Value>| {
        let line = value
            .as_ref()?
            .as_str()
            .filter(|text| !text.trim_end().contains('\n'))?;
        serde_json::from_str::<Value>(line)
            .ok()
            .map(|json| format!("{json:#}\n"))
    };
    spread(old)
        .zip(spread(new))
        .filter(|(old, new)| old != new)
        .unwrap_or_else(|| (block(old), block(new)))
}

/// Marks the rows that a blocker's message calls immutable.
pub fn mark_immutable(rows: &mut [(Row, Cause)], message: &str) {
    let paths = message
        .split("; ")
        .filter_map(|it| it.strip_suffix(": field is immutable"));
    for path in paths {
        if let Some((row, _)) = rows.iter_mut().find(|(row, _)| row.path == path) {
            row.add_remark("immutable");
        }
    }
}

/// A place in a CRD, without the schema's own scaffolding.
pub fn schema_path(path: &str) -> String {
    path.replace(".schema.openAPIV3Schema.properties.", " ")
        .replace(".items.properties.", "[].")
        .replace(".properties.", ".")
}

fn block(value: &Option<Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::String(text)) if text.ends_with('\n') => text.clone(),
        Some(Value::String(text)) => format!("{text}\n"),
        Some(value) => yaml::emit(value),
    }
}
