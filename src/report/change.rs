//! One changed field, in words.

use jiff::Timestamp;
use serde_json::Value;

use crate::findings::{Cause, Change};
use crate::k8s::yaml;
use crate::redact;
use crate::util::text::{ago, inert};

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
    pub fn of(change: &Change, now: Timestamp) -> Self {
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

fn remark(change: &Change, now: Timestamp) -> String {
    let when = change
        .time
        .as_ref()
        .and_then(|time| time.parse().ok())
        .map(|time| format!(", {}", ago(time, now)));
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

/// Marks the rows that a blocker's message calls immutable. True if that says all that the message
/// does.
pub fn mark_immutable(rows: &mut [(Row, Cause)], message: &str) -> bool {
    let mut is_said = true;
    for part in message.split("; ") {
        let path = part.strip_suffix(": field is immutable");
        match rows
            .iter_mut()
            .find(|(row, _)| Some(row.path.as_str()) == path)
        {
            Some((row, _)) if row.remark.is_empty() => row.remark = "immutable".into(),
            Some((row, _)) => row.remark += "; immutable",
            None => is_said = false,
        }
    }
    is_said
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
