//! Regular expressions in the syntax of Go's `regexp/syntax`, respelled for the regex crate.
//!
//! The two differ in what is literal, in octal escapes and `\Q…\E`, and in that Go's `\d`, `\s`,
//! `\w` and `\b` know only ASCII. What Go would refuse is left as it is, for the crate to judge.

use regex::{Regex, RegexBuilder};

use crate::util::error::{Error, Result};

/// Enough for a Unicode class that is repeated as often as Go allows.
const LARGEST_PROGRAM: usize = 100 << 20;

pub fn compile(pattern: &str) -> Result<Regex> {
    let respelled = Reader { rest: pattern }.pattern();
    RegexBuilder::new(&respelled)
        .size_limit(LARGEST_PROGRAM)
        .build()
        .map_err(|error| {
            // The lines before the last draw the respelled pattern, which the user did not write.
            let error = error.to_string();
            let problem = error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            Error::usage(format!(
                "`{pattern}` is not a regular expression: {problem}"
            ))
            .hint("write it in Go's syntax")
        })
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn pattern(mut self) -> String {
        let mut respelled = String::new();
        loop {
            if self.skip(r"\Q") {
                let quoted = self
                    .until(r"\E")
                    .unwrap_or_else(|| std::mem::take(&mut self.rest));
                respelled += &regex::escape(quoted);
                continue;
            }
            respelled += &match self.next() {
                None => return respelled,
                Some('\\') => self.escape(),
                Some('[') => self.class(),
                Some('{') => self.repetition().unwrap_or_else(|| literal('{')),
                Some('(') => self.group().unwrap_or_else(|| "(".to_owned()),
                Some(other) => other.to_string(),
            };
        }
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// The text before `end`. Both are consumed.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    /// What follows a backslash.
    fn escape(&mut self) -> String {
        let octal_digits = self
            .rest
            .bytes()
            .take(3)
            .take_while(|digit| (b'0'..=b'7').contains(digit))
            .count();
        // A lone digit other than 0 would be a backreference.
        if octal_digits > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at(octal_digits);
            self.rest = rest;
            return format!(
                r"\x{{{:x}}}",
                u32::from_str_radix(digits, 8).unwrap_or_default()
            );
        }
        match self.next() {
            None => r"\".to_owned(),
            Some('d') => "[0-9]".to_owned(),
            Some('D') => "[^0-9]".to_owned(),
            Some('s') => r"[\t\n\f\r\x20]".to_owned(),
            Some('S') => r"[^\t\n\f\r\x20]".to_owned(),
            Some('w') => "[[:word:]]".to_owned(),
            Some('W') => "[[:^word:]]".to_owned(),
            Some(letter @ ('b' | 'B')) => format!(r"(?-u:\{letter})"),
            Some(letter @ ('p' | 'P' | 'x' | 'u' | 'U')) if self.skip("{") => {
                let opposite = if letter == 'p' { 'P' } else { 'p' };
                let letter = if self.skip("^") { opposite } else { letter };
                format!(
                    r"\{letter}{{{}",
                    self.until("}")
                        .map(|name| format!("{name}}}"))
                        .unwrap_or_default()
                )
            }
            Some(letter @ ('p' | 'P')) => format!(r"\{letter}{}", self.next().unwrap_or_default()),
            Some('x') => format!(
                r"\x{}{}",
                self.next().unwrap_or_default(),
                self.next().unwrap_or_default()
            ),
            Some(other) if other.is_alphanumeric() => format!(r"\{other}"),
            Some(punctuation) => literal(punctuation),
        }
    }

    /// What follows `[`. Go has no nested classes or set operators, and takes a dash that makes no
    /// range literally.
    fn class(&mut self) -> String {
        let mut class = if self.skip("^") { "[^" } else { "[" }.to_owned();
        let mut is_first = true;
        while !self.rest.is_empty() {
            if !std::mem::take(&mut is_first) && self.skip("]") {
                return class + "]";
            }
            if self.rest.starts_with("[:") && self.rest[2..].contains(":]") {
                self.skip("[:");
                class += &format!("[:{}:]", self.until(":]").unwrap_or_default());
                continue;
            }
            let is_set = self
                .rest
                .strip_prefix('\\')
                .is_some_and(|rest| rest.starts_with(|it| "dDsSwWpP".contains(it)));
            class += &self.member();
            if !is_set && !self.rest.starts_with("-]") && self.skip("-") {
                class += &format!("-{}", self.member());
            }
        }
        class
    }

    fn member(&mut self) -> String {
        match self.next() {
            Some('\\') => self.escape(),
            other => other.map(literal).unwrap_or_default(),
        }
    }

    /// What follows `{`, if it is a count.
    fn repetition(&mut self) -> Option<String> {
        let is_number = |text: &str| {
            !text.is_empty()
                && text.bytes().all(|it| it.is_ascii_digit())
                && (text == "0" || !text.starts_with('0'))
        };
        let (counts, rest) = self.rest.split_once('}')?;
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        (is_number(least) && (most.is_empty() || is_number(most))).then(|| {
            self.rest = rest;
            format!("{{{counts}}}")
        })
    }

    /// What follows `(`, if it is a name or flags. Go lets a name start with a digit, and a flag
    /// repeat.
    fn group(&mut self) -> Option<String> {
        let (head, rest) = self
            .rest
            .strip_prefix('?')?
            .split_once(|it| ">:)".contains(it))?;
        let end = self.rest[1 + head.len()..].chars().next()?;
        let name = head.strip_prefix("P<").or(head.strip_prefix('<'));
        let (set, cleared) = head.split_once('-').unwrap_or((head, ""));
        let opening = match end {
            '>' if name?
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '_') =>
            {
                "(?:".to_owned()
            }
            ':' | ')'
                if set
                    .chars()
                    .chain(cleared.chars())
                    .all(|flag| "imsU".contains(flag)) =>
            {
                let set: String = "imsU"
                    .chars()
                    .filter(|it| set.contains(*it) && !cleared.contains(*it))
                    .collect();
                let cleared: String = "imsU".chars().filter(|it| cleared.contains(*it)).collect();
                // The crate wants at least one flag, and `u` is set anyway.
                format!(
                    "(?u{set}{}{cleared}{end}",
                    if cleared.is_empty() { "" } else { "-" }
                )
            }
            _ => return None,
        };
        self.rest = rest;
        Some(opening)
    }
}

fn literal(character: char) -> String {
    regex::escape(character.encode_utf8(&mut [0; 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        for (pattern, matching, other) in [
            (r"^[\w-.]+$", "a-b.c", "a,b"),
            (r"^[\d-z]$", "-", "a"),
            (r"^[\x41-\103]$", "B", "-"),
            (r"^[]a[]+$", "][a", "b"),
            (r"^[a&&b~~c]+$", "&~b", "d"),
            (r"^[+--]+$", ",-", "."),
            (r"^[^[:alpha:]\s-]$", "1", "-"),
            (r"a: {}", "a: {}", "a: "),
            (r"{{ .x }}", "{{ .x }}", "x"),
            (r"^a{,2}b{01}c{1, 2}$", "a{,2}b{01}c{1, 2}", "abc"),
            (r"^a{2}b{1,}c{0,1}$", "aab", "ab"),
            (r"^\Qa.[\E+\Q(\", r"a.[[(\", r"ab[(\"),
            (r"\<a\>\_\/\ ", "<a>_/ ", "a_/ "),
            (r"^\101\0\x{e9}$", "A\0é", "101"),
            (r"^\w\d\s$", "a1 ", "é1 "),
            (r"\ba\B", "éab", "ba"),
            (r"^\p{^Greek}\P{^Greek}\pL$", "aαb", "ααb"),
            (r"^(?P<1>a)(?<1>b)(?ii)c(?i-i:d)(?)$", "abCd", "abCD"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(
                regex.is_match(matching) && !regex.is_match(other),
                "{pattern} as {regex}"
            );
        }
    }

    #[test]
    fn an_error_quotes_the_pattern_as_it_was_written() {
        assert_eq!(
            compile(r"(\d").unwrap_err().message,
            r"`(\d` is not a regular expression: unclosed group"
        );
        for pattern in [
            "[a", "[a-", r"\", r"\1", r"\p{", r"\x", "[z-a]", "(?", "(?=a)",
        ] {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }
}
