//! Finds many texts in one pass, however long they are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// An automaton takes about 40 bytes for each one that it looks for, so it gets only this many of a
/// text.
const LONGEST_HEAD: usize = 256;

#[derive(Clone)]
pub struct Searcher {
    heads: AhoCorasick,
    /// In the order of the automaton's patterns.
    families: Vec<Family>,
}

/// The texts that begin with one head.
#[derive(Clone, Default)]
struct Family {
    has_head_itself: bool,
    longer: Vec<String>,
}

impl Searcher {
    /// `None` if the texts are too many.
    pub fn new(texts: &BTreeSet<String>) -> Option<Self> {
        let mut families: BTreeMap<&str, Family> = BTreeMap::new();
        for text in texts {
            let head = &text[..text.floor_char_boundary(LONGEST_HEAD)];
            let family = families.entry(head).or_default();
            family.has_head_itself |= head == text;
            family.longer.extend((head != text).then(|| text.clone()));
        }
        let heads = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(families.keys())
            .ok()?;
        Some(Self {
            heads,
            families: families.into_values().collect(),
        })
    }

    /// Where the texts are in `haystack`, in order. Those that overlap are joined.
    pub fn spans(&self, haystack: &str) -> Vec<Range<usize>> {
        let (mut found, mut begun) = (Vec::new(), BTreeSet::new());
        for head in self.heads.find_overlapping_iter(haystack) {
            let number = head.pattern().as_usize();
            begun.insert(number);
            found.extend(self.families[number].has_head_itself.then(|| head.range()));
        }
        for text in begun
            .into_iter()
            .flat_map(|number| &self.families[number].longer)
        {
            found.extend(occurrences(text, haystack));
        }
        joined(found)
    }
}

/// The spans in order, with those that overlap as one.
pub fn joined(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    spans
}

/// Ranges that cover every occurrence of `text`, in linear time.
fn occurrences(text: &str, haystack: &str) -> Vec<Range<usize>> {
    let covering = |(start, _): (usize, &str)| {
        // A text that repeats itself can occur again before its end, which `match_indices` passes
        // over.
        let reach = haystack.floor_char_boundary(start + 2 * text.len() - 1);
        start..start + haystack[start..reach].rfind(text).unwrap_or_default() + text.len()
    };
    haystack.match_indices(text).map(covering).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_bytes_of_every_occurrence_are_covered() {
        let mut random = fastrand::Rng::with_seed(7);
        let blocks = ["a".repeat(100), "é".repeat(43), "b".to_owned()];
        let mut text = |most| {
            (0..random.usize(1..=most))
                .map(|_| blocks[random.usize(..5) / 2].as_str())
                .collect()
        };
        let mut long_finds = 0;
        for _ in 0..300 {
            let (texts, haystack): (BTreeSet<String>, String) =
                ([text(6), text(6), text(4)].into(), text(30));
            let (mut expected, mut covered) =
                (vec![false; haystack.len()], vec![false; haystack.len()]);
            for (text, (start, _)) in texts
                .iter()
                .flat_map(|text| haystack.char_indices().map(move |it| (text, it)))
            {
                if haystack[start..].starts_with(text) {
                    expected[start..start + text.len()].fill(true);
                    long_finds += usize::from(text.len() > LONGEST_HEAD);
                }
            }
            let spans = Searcher::new(&texts).unwrap().spans(&haystack);
            assert!(
                spans.windows(2).all(|pair| pair[0].end <= pair[1].start),
                "{spans:?}"
            );
            spans.into_iter().for_each(|span| covered[span].fill(true));
            assert!(covered == expected, "{texts:?} in {haystack}");
        }
        assert!(long_finds > 100, "{long_finds}");
    }
}
