//! What differs between two lines, word by word.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use console::{Style, truncate_str};
use regex::Regex;
use similar::{DiffTag, TextDiff};

use crate::util::text::inert;

/// Past this, a coarser diff is better than a longer wait.
pub const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
/// A longer line is shown only around its changes.
pub const LONGEST_SHORT_LINE: usize = 100;
/// How many characters are kept on either side of a change.
const CONTEXT: usize = 32;
const MOST_MARKED: usize = 6;
const MOST_EDITS: usize = 3;

static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w.-]+|\s+|\S").expect("the pattern is valid"));

/// An old text and the new one in its place. They are the same where nothing changed.
pub type Edit = (String, String);

fn pieces(old: &str, new: &str) -> Vec<Edit> {
    let [old, new] = [old, new].map(|line| {
        WORD.find_iter(line)
            .map(|it| it.as_str())
            .collect::<Vec<_>>()
    });
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&old, &new);
    let mut pieces: Vec<Edit> = Vec::new();
    for operation in diff.ops() {
        let (gone, come) = (
            old[operation.old_range()].concat(),
            new[operation.new_range()].concat(),
        );
        match pieces
            .last_mut()
            .filter(|(old, new)| old != new && operation.tag() != DiffTag::Equal)
        {
            Some(last) => *last = (format!("{}{gone}", last.0), format!("{}{come}", last.1)),
            None => pieces.push((gone, come)),
        }
    }
    pieces
}

/// The different replacements that turn one text into the other, if they are few and the texts
/// have as many lines.
pub fn few_edits(old: &str, new: &str) -> Option<BTreeSet<Edit>> {
    if old.lines().count() != new.lines().count() {
        return None;
    }
    let mut edits = BTreeSet::new();
    for (old, new) in old.lines().zip(new.lines()).filter(|(old, new)| old != new) {
        edits.extend(pieces(old, new).into_iter().filter(|(old, new)| old != new));
        if edits.len() > MOST_EDITS {
            return None;
        }
    }
    Some(edits).filter(|edits| !edits.is_empty())
}

/// One line for both, with `[-old-]{+new+}` for each change and little else. It is inert.
pub fn marked(old: &str, new: &str, colour: bool) -> String {
    let pieces = pieces(old, new);
    let paint = |style: Style, [open, close]: [&str; 2], text: &str| match text {
        "" => String::new(),
        _ => {
            let text = format!(
                "{open}{}{close}",
                truncate_str(&inert(text), LONGEST_SHORT_LINE, "…")
            );
            style.force_styling(colour).apply_to(text).to_string()
        }
    };
    let (mut line, mut shown) = (String::new(), 0);
    for (place, (old, new)) in pieces.iter().enumerate() {
        if old == new {
            line += &inert(&elided(old, place > 0, place + 1 < pieces.len()));
        } else if shown < MOST_MARKED {
            line += &(paint(Style::new().red(), ["[-", "-]"], old)
                + &paint(Style::new().green(), ["{+", "+}"], new));
            shown += 1;
        } else {
            let more = pieces[place..]
                .iter()
                .filter(|(old, new)| old != new)
                .count();
            return format!("{line}… and {more} more in this line");
        }
    }
    line
}

fn elided(text: &str, keeps_start: bool, keeps_end: bool) -> String {
    let [start, end] = [keeps_start, keeps_end].map(|keeps| CONTEXT * usize::from(keeps));
    let length = text.chars().count();
    if length <= start + end + 1 {
        return text.to_owned();
    }
    let (first, last) = (text.chars().take(start), text.chars().skip(length - end));
    first.chain(['…']).chain(last).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_its_changed_words_and_their_surroundings() {
        let line = |port: u32| format!("{} listen on {port} {}", "a ".repeat(60), "z ".repeat(60));
        assert_eq!(
            marked(&line(80), &line(81), false),
            "… a a a a a a a a a a  listen on [-80-]{+81+} z z z z z z z z z z z z z z z z…"
        );
    }

    #[test]
    fn one_replacement_on_many_lines_is_one_edit() {
        let edits = few_edits("a v1\nb\nc v1\n", "a v2\nb\nc v2\n").unwrap();
        assert_eq!(Vec::from_iter(edits), [("v1".into(), "v2".into())]);
        assert_eq!(few_edits("a b c d", "1 2 3 4"), None);
    }
}
