//! What a secret looks like once it has been through a template's functions, or into a message.

use std::collections::BTreeSet;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::words;
use crate::k8s::yaml;

/// Anything shorter turns up by chance in ordinary words.
pub const SHORTEST_SECRET: usize = 4;
/// A longer secret is a file, which templates only indent, quote or encode.
const LONGEST_PASSWORD: usize = 256;
/// The lines of a larger file are not looked for one by one.
const LARGEST_KEY_FILE: usize = 16 << 10;
const SHORTEST_KEY_LINE: usize = 32;

pub fn of(secret: &str) -> BTreeSet<String> {
    // A value read from a file ends in a line break that a template often trims.
    let plain = BTreeSet::from([secret, secret.trim()]);
    let mut spellings = BTreeSet::from([unindented(secret.trim()).0]);
    for text in plain {
        let json = json_quoted(text);
        spellings.extend([
            text.to_owned(),
            go_json(&json),
            go_quoted(text),
            json,
            BASE64_STANDARD.encode(text),
        ]);
        spellings.extend(within_base64(text));
        if text.len() <= LONGEST_PASSWORD {
            spellings.extend(of_password(text));
        }
    }
    if secret.len() <= LARGEST_KEY_FILE {
        let is_encoded = |line: &&str| {
            line.bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"+/=".contains(&it))
        };
        let lines = secret
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= SHORTEST_KEY_LINE);
        spellings.extend(lines.filter(is_encoded).map(str::to_owned));
    }
    spellings.retain(|spelling| spelling.chars().nth(SHORTEST_SECRET - 1).is_some());
    spellings
}

/// One function, and then perhaps a second that quotes or encodes its result.
fn of_password(text: &str) -> BTreeSet<String> {
    let query = percent_encoded(text, "-_.~");
    let mut once = BTreeSet::from([
        text.to_owned(),
        text.to_uppercase(),
        text.replace('\'', "''"),
        text.replace('\'', r"'\''"),
        query.replace("%20", "+"),
        query,
        percent_encoded(text, "-_.~$&+,;="),
        json_quoted(text),
        go_json(&json_quoted(text)),
        go_quoted(text),
        html_escaped(text),
        js_escaped(text),
        BASE64_STANDARD.encode(text),
    ]);
    once.extend((!words::is_plain_word(text)).then(|| text.to_lowercase()));
    let mut spellings = BTreeSet::from([text.bytes().map(|byte| format!("{byte:02x}")).collect()]);
    for text in &once {
        spellings.extend([
            go_json(&json_quoted(text)),
            go_quoted(text),
            percent_encoded(text, "-_.~"),
        ]);
        spellings.extend(within_base64(text).chain([BASE64_STANDARD.encode(text)]));
    }
    let mut initial = text.chars();
    spellings.extend(
        initial
            .next()
            .map(|first| first.to_uppercase().chain(initial).collect()),
    );
    spellings.extend(
        within_base32(text)
            .chain(as_float(text))
            .chain(read_as_yaml(text))
            .chain(once),
    );
    spellings
}

/// The characters that depend on `text` alone, at each of its alignments in a longer text that is
/// encoded.
fn within_base64(text: &str) -> impl Iterator<Item = String> {
    within_encoding(text, 3, 6, |bytes| BASE64_STANDARD.encode(bytes))
}

fn within_base32(text: &str) -> impl Iterator<Item = String> {
    within_encoding(text, 5, 5, base32).chain([base32(text.as_bytes())])
}

fn within_encoding(
    text: &str,
    block: usize,
    bits: usize,
    encode: fn(&[u8]) -> String,
) -> impl Iterator<Item = String> {
    let cores = (0..block).filter_map(move |offset| {
        let encoded = encode(&[&vec![0; offset], text.as_bytes()].concat());
        encoded
            .get((offset * 8).div_ceil(bits)..(offset + text.len()) * 8 / bits)
            .map(str::to_owned)
    });
    cores.filter(|core| core.len() > SHORTEST_SECRET)
}

/// Without padding.
fn base32(bytes: &[u8]) -> String {
    let bit = |index: usize| {
        bytes
            .get(index / 8)
            .map_or(0, |byte| usize::from(byte >> (7 - index % 8) & 1))
    };
    let digits = (0..bytes.len() * 8)
        .step_by(5)
        .map(|start| (start..start + 5).fold(0, |digit, it| digit << 1 | bit(it)));
    digits
        .map(|digit| char::from(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[digit]))
        .collect()
}

/// Helm reads a number in a values file as a float, which Go prints with an exponent.
fn as_float(text: &str) -> Option<String> {
    let written = format!(
        "{:e}",
        text.parse::<f64>()
            .ok()
            .filter(|it| words::is_number(text) && *it >= 1e6)?
    );
    written
        .split_once('e')
        .map(|(digits, exponent)| format!("{digits}e+{exponent:0>2}"))
}

/// What is left of it in a field without quotes, where YAML drops an anchor, a tag, brackets or a
/// comment.
fn read_as_yaml(text: &str) -> Vec<String> {
    // These are documents in their own right, whose words are not secret.
    if text.contains('\n') || text.starts_with(['{', '[']) && text.contains('"') {
        return Vec::new();
    }
    let (mut pending, mut parts) = (Vec::from_iter(yaml::parse(text)), Vec::new());
    while let Some(value) = pending.pop() {
        match value {
            Value::String(part) => parts.push(part),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(
                fields
                    .into_iter()
                    .flat_map(|(key, value)| [key.into(), value]),
            ),
            _ => {}
        }
    }
    parts.push(
        text.trim_start_matches(|it| "*&!%@`|>?#".contains(it))
            .to_owned(),
    );
    parts.retain(|part| !words::is_ordinary(part) || 2 * part.len() > text.len());
    parts
}

/// `text` with one bare line break for the space around each, and for each such place, where it
/// ends in the result and in `text`.
pub fn unindented(text: &str) -> (String, Vec<(usize, usize)>) {
    let (mut result, mut ends, mut rest) = (String::with_capacity(text.len()), Vec::new(), text);
    while let Some((line, next)) = rest.split_once('\n') {
        result.extend([line.trim_end(), "\n"]);
        rest = next.trim_start();
        ends.push((result.len(), text.len() - rest.len()));
    }
    (result + rest, ends)
}

fn json_quoted(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn go_json(json: &str) -> String {
    json.replace('<', r"\u003c")
        .replace('>', r"\u003e")
        .replace('&', r"\u0026")
}

/// What Go's `%q` puts between the quotes.
fn go_quoted(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    for character in text.chars() {
        let code = u32::from(character);
        let _ = match "\"\\\x07\x08\x0c\n\r\t\x0b".find(character) {
            Some(index) => write!(quoted, "\\{}", &"\"\\abfnrtv"[index..=index]),
            None if character.is_ascii_control() => write!(quoted, "\\x{code:02x}"),
            None if character.is_control() => write!(quoted, "\\u{code:04x}"),
            None => write!(quoted, "{character}"),
        };
    }
    quoted
}

/// Go's `url` package leaves other characters alone in a query than in a URL's user information.
fn percent_encoded(text: &str, kept: &str) -> String {
    let encode = |byte: u8| match char::from(byte) {
        plain if plain.is_ascii_alphanumeric() || kept.contains(plain) => plain.to_string(),
        _ => percent_encoding::percent_encode_byte(byte).to_owned(),
    };
    text.bytes().map(encode).collect()
}

fn html_escaped(text: &str) -> String {
    let entities = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('"', "&#34;"),
        ('\'', "&#39;"),
    ];
    entities
        .iter()
        .fold(text.to_owned(), |text, (character, entity)| {
            text.replace(*character, entity)
        })
}

fn js_escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '\\' | '\'' | '"' => format!("\\{character}"),
        '<' | '>' | '&' | '=' | '\0'..' ' => format!("\\u{:04X}", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
