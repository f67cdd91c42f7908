//! Finds the secrets inside a longer text: a config file, a command line or a URL.

use std::ops::Range;

use super::names::{Meaning, Name, STEMS, meaning};
use super::words;

const PRIVATE_KEY: &str = "PRIVATE KEY-----";
const LONGEST_NAME: usize = 100;
/// This bounds the search for a value's end, so that a text full of names takes linear time.
const LONGEST_VALUE: usize = 4096;

/// Where each value is that may be a secret, and what its name says of it.
pub fn find(text: &str) -> Vec<(Range<usize>, Meaning)> {
    let mut found: Vec<_> = url_passwords(text)
        .chain(private_keys(text))
        .map(|it| (it, Meaning::Secret))
        .collect();
    for Range { start, end } in names(text) {
        let (name, after) = (
            &text[start..end],
            &text[end..text.floor_char_boundary(end + LONGEST_VALUE)],
        );
        if let Some(value) = value_after(&text[..start], name, after) {
            let meaning = Name::field(name).meaning_for(&after[value.clone()]);
            found.push((end + value.start..end + value.end, meaning));
        }
    }
    found
}

/// Whether the text has anything to do with secrets, however it is quoted.
pub fn may_find(text: &str) -> bool {
    names(text).any(|name| meaning(&text[name]) != Meaning::Unrelated)
        || url_passwords(text).next().is_some()
        || text.contains(PRIVATE_KEY)
}

/// Where the names are that could be a secret's.
fn names(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
    let mut done = 0;
    let names = STEMS.find_iter(text).filter_map(move |stem| {
        if stem.start() < done {
            return None;
        }
        done = text.len() - text[stem.end()..].trim_start_matches(is_in_name).len();
        Some(text[..stem.start()].trim_end_matches(is_in_name).len()..done)
    });
    names.filter(|name| name.len() <= LONGEST_NAME)
}

/// Where in `after` the value of `name` is.
fn value_after(before: &str, name: &str, after: &str) -> Option<Range<usize>> {
    let line_start = before.trim_end_matches([' ', '\t', '-', '#']);
    let starts_line = line_start.is_empty() || line_start.ends_with('\n');
    let is_flag = name.starts_with('-');
    let is_quoted = before.ends_with(['"', '\'']) && after.starts_with(['"', '\'']);
    let unspaced = after[usize::from(is_quoted)..].trim_start_matches([' ', '\t']);
    let assigned = unspaced.strip_prefix([':', '=']);
    let rest = assigned.unwrap_or(unspaced).trim_start_matches([' ', '\t']);
    let gap = &after[..after.len() - rest.len()];
    let word = rest.split(char::is_whitespace).next()?;
    let is_alone = || {
        rest[word.len()..]
            .trim_start_matches([' ', '\t'])
            .chars()
            .next()
            .is_none_or(|it| "#\r\n".contains(it))
    };

    let (skipped, value) = match rest.chars().next()? {
        quote @ ('"' | '\'')
            if assigned.is_some() || (is_flag || starts_line) && !gap.is_empty() =>
        {
            (1, quoted(&rest[1..], quote)?)
        }
        _ if gap == "=" && is_flag && before.is_empty() && !rest.contains(" -") => {
            (0, rest.lines().next()?)
        }
        _ if gap == "=" && (starts_line || is_flag) && !word.contains(';') => {
            (0, word.trim_end_matches(['"', '\'']))
        }
        _ if gap == "=" => (0, word.split(['&', ';', ',', '"', '\'']).next()?),
        _ if assigned.is_some() && gap.ends_with(' ') && starts_line && is_alone() => {
            (0, word.trim_end_matches([',', ';']))
        }
        // Prose also has a word after "--password".
        _ if gap == " " && (is_flag || starts_line && is_alone()) && words::looks_random(word) => {
            (0, word)
        }
        _ => return None,
    };
    let is_code = value.starts_with(['$', '{', '<', '%', '`', '\\'])
        || ["$(", "${", "placeholder"]
            .iter()
            .any(|mark| value.contains(mark))
        || skipped == 0
            && (value.starts_with(['=', '~', '-', '|', '>', '[', '('])
                || value.ends_with([')', '(', ']', '{']));
    (!value.is_empty() && !is_code).then(|| gap.len() + skipped..gap.len() + skipped + value.len())
}

/// The text before the closing quote, on the same line.
fn quoted(text: &str, quote: char) -> Option<&str> {
    let mut is_escaped = false;
    let end = text.find(|it| {
        let closes = it == quote && !is_escaped || it == '\n';
        is_escaped = it == '\\' && !is_escaped;
        closes
    })?;
    text[end..].starts_with(quote).then(|| &text[..end])
}

fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let start = at + separator.len();
        let authority = text[start..]
            .split(|it: char| it.is_whitespace() || "/\",".contains(it))
            .next()?;
        let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
        let is_placeholder =
            password.starts_with(['$', '<', '{']) || ["%s", "%v"].contains(&password);
        let start = start + user.len() + 1;
        (!password.is_empty() && !is_placeholder).then(|| start..start + password.len())
    })
}

/// The bodies of private keys in PEM.
fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(PRIVATE_KEY).filter_map(|(at, header)| {
        let start = at + header.len();
        let length = text[start..].find("-----")?;
        let body = &text[start..start + length];
        let trimmed = start + length - body.trim_start().len()..start + body.trim_end().len();
        (text[start + length..].starts_with("-----END") && !trimmed.is_empty()).then_some(trimmed)
    })
}
