//! Replaces known secrets in text, however they are spelled.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use super::search::{Searcher, joined};
use super::spellings::{self, SHORTEST_SECRET};
use super::{HIDDEN, words};

const QUOTES: [char; 3] = ['"', '\'', '`'];
/// The shortest part of a secret that is recognised between quotes, and without them.
const SHORTEST_QUOTED_PART: usize = 3;
const SHORTEST_BARE_PART: usize = 6;
/// A longer secret is a file, whose words are not secret in themselves.
const LONGEST_WITH_PARTS: usize = 512;

#[derive(Default, Clone)]
pub struct Redactor {
    secrets: BTreeSet<String>,
    /// Hidden only as they are.
    verbatim: BTreeSet<String>,
    has_lines: bool,
    searcher: OnceLock<Option<Searcher>>,
}

impl Redactor {
    pub fn add(&mut self, secret: &str) {
        if secret.chars().nth(SHORTEST_SECRET - 1).is_some() {
            self.secrets.insert(secret.to_owned());
            self.has_lines |= secret.trim().contains('\n');
            self.searcher = OnceLock::new();
        }
    }

    /// For a word that in capitals, as in a variable's name, would be no copy.
    pub(super) fn add_word(&mut self, word: &str) {
        if word.len() >= SHORTEST_SECRET {
            self.verbatim.extend(
                spellings::of(word)
                    .into_iter()
                    .filter(|it| it == word || !it.eq_ignore_ascii_case(word)),
            );
        }
        self.searcher = OnceLock::new();
    }

    /// Where the secrets are, in order. Those that overlap are joined, so that no part of either is
    /// left.
    pub(super) fn spans(&self, text: &str) -> Vec<Range<usize>> {
        if text.len() < SHORTEST_SECRET || self.secrets.is_empty() && self.verbatim.is_empty() {
            return Vec::new();
        }
        let build = || {
            let spelled = self.secrets.iter().flat_map(|secret| spellings::of(secret));
            Searcher::new(&spelled.chain(self.verbatim.iter().cloned()).collect())
        };
        // With more secrets than can be searched for, nothing is safe to show.
        let Some(searcher) = self.searcher.get_or_init(build) else {
            return std::iter::once(0..text.len()).collect();
        };
        let mut spans = searcher.spans(text);
        if self.has_lines && text.contains('\n') {
            let (unindented, ends) = spellings::unindented(text);
            let in_text = |offset: usize| match ends
                [..ends.partition_point(|(end, _)| *end <= offset)]
                .last()
            {
                Some((end, end_in_text)) => end_in_text + offset - end,
                None => offset,
            };
            spans.extend(
                searcher
                    .spans(&unindented)
                    .into_iter()
                    .map(|span| in_text(span.start)..in_text(span.end)),
            );
        }
        joined(spans)
    }

    pub fn scrub(&self, text: &str) -> String {
        replaced(text, &self.spans(text), |_| HIDDEN)
    }

    /// Also hides the parts of secrets, for the errors of a parser, which quote only as much as it
    /// has read.
    pub fn scrub_with_parts(&self, text: &str) -> String {
        let is_part = |part: &str| {
            self.secrets
                .iter()
                .any(|it| it.len() <= LONGEST_WITH_PARTS && it.contains(part))
        };
        let mut spans = self.spans(text);
        for quote in QUOTES {
            let quoted = pieces(text, |it| it == quote)
                .filter(|span| span.start > 0 && span.end < text.len());
            let uncut = quoted
                .map(|span| span.start..span.start + text[span].trim_end_matches("...").len());
            spans.extend(
                uncut.filter(|span| {
                    span.len() >= SHORTEST_QUOTED_PART && is_part(&text[span.clone()])
                }),
            );
        }
        spans.extend(
            pieces(text, |it| {
                it.is_whitespace() || QUOTES.contains(&it) || "()[]{}:,".contains(it)
            })
            .filter(|span| {
                let word = &text[span.clone()];
                word.len() >= SHORTEST_BARE_PART && !words::is_plain_word(word) && is_part(word)
            }),
        );
        replaced(text, &joined(spans), |_| HIDDEN)
    }
}

impl<Secret: AsRef<str>> Extend<Secret> for Redactor {
    fn extend<Secrets: IntoIterator<Item = Secret>>(&mut self, secrets: Secrets) {
        for secret in secrets {
            self.add(secret.as_ref());
        }
    }
}

/// `text` with a marker for each span, chosen by the span's number.
pub fn replaced(
    text: &str,
    spans: &[Range<usize>],
    marker: impl Fn(usize) -> &'static str,
) -> String {
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for (number, span) in spans.iter().enumerate() {
        result.extend([&text[copied..span.start], marker(number)]);
        copied = span.end;
    }
    result + &text[copied..]
}

/// Where the texts between separators are.
fn pieces(text: &str, is_separator: impl Fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.match_indices(is_separator)
        .chain([(text.len(), "")])
        .map(move |(end, separator)| std::mem::replace(&mut start, end + separator.len())..end)
}
