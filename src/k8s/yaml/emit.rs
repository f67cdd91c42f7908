//! From a JSON value to block-style text that reads back as the same value.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::{Map, Value};

use super::scalar::non_text;
use crate::util::text::steers_terminal;

/// The keys that people expect first. The rest follow in alphabetical order.
const LEADING_KEYS: [&str; 4] = ["apiVersion", "kind", "metadata", "name"];
/// A key may take up 1,024 characters before it needs a `?`.
const LONGEST_SIMPLE_KEY: usize = 1000;

pub fn emit(value: &Value) -> String {
    let mut text = String::new();
    node(value, 0, &mut text);
    text
}

/// Writes `value` where `out` ends, which is at column `indent`, and ends the line.
fn node(value: &Value, indent: usize, out: &mut String) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, value)) in ordered(map).enumerate() {
                pad(if index == 0 { 0 } else { indent }, out);
                entry(key, value, indent, out);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(if index == 0 { 0 } else { indent }, out);
                out.push_str("- ");
                node(item, indent + 2, out);
            }
        }
        Value::String(text) if indent > 0 && fits_literal_block(text) => {
            literal_block(text, indent, out)
        }
        _ => {
            out.push_str(&inline(value));
            out.push('\n');
        }
    }
}

/// Writes `key: value` where `out` ends, which is at column `indent`, and ends the line.
pub fn entry(key: &str, value: &Value, indent: usize, out: &mut String) {
    let key = string(key);
    if key.len() > LONGEST_SIMPLE_KEY {
        let _ = writeln!(out, "? {key}");
        pad(indent, out);
    } else {
        out.push_str(&key);
    }
    out.push(':');
    if is_block_collection(value) {
        out.push('\n');
        pad(indent + 2, out);
    } else {
        out.push(' ');
    }
    node(value, indent + 2, out);
}

fn is_block_collection(value: &Value) -> bool {
    value.as_object().is_some_and(|map| !map.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

fn ordered(map: &Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    let leading = LEADING_KEYS
        .iter()
        .filter_map(|key| map.get_key_value(*key));
    leading.chain(
        map.iter()
            .filter(|(key, _)| !LEADING_KEYS.contains(&key.as_str())),
    )
}

fn pad(columns: usize, out: &mut String) {
    out.extend(std::iter::repeat_n(' ', columns));
}

/// `value` on one line, valid inside brackets too.
pub fn inline(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        )
        .into(),
        Value::Object(map) => {
            let entries =
                ordered(map).map(|(key, value)| format!("{}: {}", string(key), inline(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", ")).into()
        }
        other => other.to_string().into(),
    }
}

fn string(text: &str) -> Cow<'_, str> {
    if can_be_plain(text) {
        text.into()
    } else {
        quoted(text).into()
    }
}

fn can_be_plain(text: &str) -> bool {
    let starts_well = match text.as_bytes() {
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] | [b'-'] | [b'-', b' ', ..] => false,
        _ => !text.starts_with([
            ' ', ':', '#', '&', '*', '!', '|', '>', '\'', '"', '%', '@', '`', '<', '=',
        ]),
    };
    // Other YAML 1.1 readers take `1:30` and `2026-01-02` for a number and a date.
    let is_time_like = text.starts_with(|first: char| first.is_ascii_digit())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b":-+._ TZ".contains(&byte))
        && text.contains([':', '-']);
    starts_well
        && !is_time_like
        && non_text(text).is_none()
        && !text.ends_with([' ', ':'])
        && ![": ", " #", " -"].iter().any(|mark| text.contains(mark))
        && !text.contains(|character| needs_escape(character) || ",[]{}?".contains(character))
}

fn needs_escape(character: char) -> bool {
    steers_terminal(character) || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

pub fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            _ if needs_escape(character) => out += &format!("\\u{:04x}", u32::from(character)),
            _ => out.push(character),
        }
    }
    out + "\""
}

fn fits_literal_block(text: &str) -> bool {
    let content = text.trim_start_matches('\n');
    text.contains('\n')
        && !content.is_empty()
        && !content.starts_with([' ', '\t'])
        // Helm trims the end of a file, and with it what a block would have kept there.
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && !text.contains(|character| !matches!(character, '\n' | '\t') && needs_escape(character))
}

fn literal_block(text: &str, indent: usize, out: &mut String) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.split_terminator('\n') {
        pad(if line.is_empty() { 0 } else { indent }, out);
        out.push_str(line);
        out.push('\n');
    }
}
