//! Tells the generated parts of a hook's values by rendering the chart again.

use serde_json::Value;

use super::parse;
use crate::findings::Change;
use crate::k8s::yaml::Allowance;
use crate::release::Record;

/// A revision that no release reaches, so that its digits show where a chart prints the revision.
pub const MARKED_REVISION: u64 = 987_654;

/// More renders of the same chart and values.
#[derive(Clone, Copy, Default)]
pub struct Renders<'a> {
    /// For the same revision.
    pub second: Option<&'a Record>,
    /// For [`MARKED_REVISION`].
    pub marked: Option<&'a Record>,
}

/// Whether the new value may hold the revision's number, or a checksum of it. Only then is a marked
/// render worth making.
pub fn may_be_revision(change: &Change, revision: u64) -> bool {
    let new = change
        .after
        .as_ref()
        .filter(|_| change.stored.is_some())
        .map(text)
        .unwrap_or_default();
    new.split(|it: char| !it.is_ascii_digit())
        .any(|digits| digits.parse() == Ok(revision))
        || new
            .split(|it: char| !it.is_ascii_hexdigit())
            .any(|digits| digits.len() >= 5)
}

impl Renders<'_> {
    pub(super) fn discard_generated(self, index: usize, changes: &mut Vec<Change>) {
        let twin = |record: Option<&Record>| {
            parse(
                &record?.hooks().get(index)?.manifest,
                &mut Allowance::default(),
            )
            .ok()?
        };
        let twins = [twin(self.second), twin(self.marked)];
        changes.retain(|change| {
            let (Some(old), Some(new)) = (&change.stored, &change.after) else {
                return true;
            };
            let [second, marked] = twins.each_ref().map(|twin| {
                text(
                    twin.as_ref()
                        .and_then(|it| change.path.find(it))
                        .unwrap_or(new),
                )
            });
            (second == text(new) && marked == text(new))
                || !differs_only_where_generated(&text(old), &text(new), &second, &marked)
        });
    }
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

/// A value can be a script or a URL that is generated only in part, so it is compared word by word.
fn differs_only_where_generated(old: &str, new: &str, second: &str, marked: &str) -> bool {
    let words = |text| {
        str::split(text, |it: char| {
            it.is_whitespace() || ":;,?&@\"'[]{}".contains(it)
        })
        .collect::<Vec<_>>()
    };
    let [old, new, second, marked] = [old, new, second, marked].map(words);
    if new.len() != second.len() || new.len() != marked.len() {
        return new
            .iter()
            .all(|word| old.contains(word) || !second.contains(word) || !marked.contains(word));
    }
    // Two renders differ only in a time's seconds, and two revisions in any of its numbers.
    let is_clock = |word: &str| {
        word.chars()
            .all(|it| it.is_ascii_digit() || "-+./=TZm".contains(it))
    };
    let tells_time = new
        .iter()
        .zip(&second)
        .any(|(one, other)| one != other && is_clock(one) && is_clock(other));
    let marker = MARKED_REVISION.to_string();
    old.len() == new.len()
        && (0..new.len()).all(|at| match marked[at] {
            _ if old[at] == new[at] || new[at] != second[at] => true,
            _ if tells_time && is_clock(old[at]) && is_clock(new[at]) => true,
            word if word.contains(&marker) => is_with_numbers(old[at], word.split(&marker)),
            word => word != new[at],
        })
}

/// Whether `text` is these pieces with a number between each two.
fn is_with_numbers<'a>(text: &str, pieces: impl Iterator<Item = &'a str>) -> bool {
    let pattern = pieces.map(regex::escape).collect::<Vec<_>>().join("[0-9]+");
    regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(text))
}
