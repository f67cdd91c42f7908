//! Small pieces of wording, and the escapes that keep foreign text harmless.

use std::borrow::Cow;

use jiff::Timestamp;

/// `text` with everything that could steer a terminal spelled out. Line breaks are spelled out too.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.chars().any(steers_terminal) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_terminal(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

/// Like [`inert`], for text whose line breaks are meant.
pub fn inert_lines(text: &str) -> String {
    text.split('\n').map(inert).collect::<Vec<_>>().join("\n")
}

/// Control characters, and the marks that reorder or break a line on screen.
pub fn steers_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `json` with the characters that `needs_escape` picks written as `\uXXXX`. It may pick none above
/// U+FFFF.
pub fn escaped_in_json(json: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if needs_escape(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// `word` as one word of a shell command that the user may paste.
pub fn shell_word(word: &str) -> String {
    let word = inert(word);
    shlex::try_quote(&word).map_or_else(|_| word.to_string(), Cow::into_owned)
}

/// "1 object", "3 objects".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A kind's plural, as Kubernetes forms it.
pub fn plural(kind: &str) -> String {
    match kind
        .strip_suffix('y')
        .filter(|stem| !stem.ends_with(['a', 'e', 'o']))
    {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with(['s', 'x']) => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

/// "a, b and c", or past `most` names, "a, b and 4 more". A single one more is named.
pub fn some_of(names: &[String], most: usize) -> String {
    match names {
        _ if names.len() > most + 1 => format!(
            "{} and {} more",
            names[..most].join(", "),
            names.len() - most
        ),
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        _ => names.concat(),
    }
}

/// "revision 2", "revisions 1-3, 7".
pub fn revisions(numbers: &[u64]) -> String {
    let runs = numbers
        .chunk_by(|one, next| one.checked_add(1) == Some(*next))
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    format!(
        "revision{} {}",
        if numbers.len() == 1 { "" } else { "s" },
        runs.collect::<Vec<_>>().join(", ")
    )
}

/// "at 2026-01-02 03:04 UTC", which stays true.
pub fn at_minute(time: Timestamp) -> String {
    time.strftime("at %Y-%m-%d %H:%M UTC").to_string()
}

/// "2 hours ago".
pub fn ago(then: Timestamp, now: Timestamp) -> String {
    let seconds = usize::try_from(now.as_second() - then.as_second()).unwrap_or(0);
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    match units.into_iter().find(|(length, _)| seconds >= *length) {
        Some((length, unit)) => format!("{} ago", count(seconds / length, unit)),
        None => "just now".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_reordering_marks_are_spelled_out() {
        assert_eq!(
            inert("a\u{1b}[2J\r\n\u{9b}\u{202e}é"),
            r"a\u{1b}[2J\r\n\u{9b}\u{202e}é"
        );
        assert_eq!(inert_lines("a\u{7}\nb"), "a\\u{7}\nb");
    }

    #[test]
    fn a_shell_word_cannot_run_anything() {
        assert_eq!(shell_word("shop"), "shop");
        assert_eq!(shell_word("a; $(rm x)"), "'a; $(rm x)'");
    }

    #[test]
    fn ages_use_the_largest_whole_unit() {
        let at = |second| Timestamp::from_second(second).unwrap();
        assert_eq!(ago(at(0), at(7_300)), "2 hours ago");
        assert_eq!(ago(at(0), at(60)), "1 minute ago");
        assert_eq!(ago(at(9), at(0)), "just now");
    }
}
