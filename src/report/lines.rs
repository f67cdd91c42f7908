//! A line diff with word highlights.

use std::collections::HashSet;

use console::{Style, truncate_str};
use similar::{ChangeTag, DiffOp, DiffTag, TextDiff};

use super::words::{self, DIFF_TIMEOUT, LONGEST_SHORT_LINE};
use crate::util::text::{count, inert};

/// Word highlights cost more than they help in a longer text.
const MOST_HIGHLIGHTED_BYTES: usize = 100_000;
/// A line that comes or goes whole is cut here.
const LONGEST_CUT_LINE: usize = 240;
const GAP: &str = "...";

/// The changed lines, prefixed "+ " or "- ", with `context` unchanged lines around them and "..."
/// for each gap.
pub fn diff(old: &str, new: &str, context: usize, colour: bool) -> Vec<String> {
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(old, new);
    let highlights = old.len() + new.len() <= MOST_HIGHLIGHTED_BYTES;
    let groups = diff
        .grouped_ops(context.min(old.len() + new.len()))
        .into_iter();
    let groups = groups.map(|group| {
        group
            .iter()
            .flat_map(|it| of_operation(&diff, it, colour, highlights))
            .collect::<Vec<_>>()
    });
    groups.collect::<Vec<_>>().join(&GAP.to_owned())
}

/// Like [`diff`], but a long line is shown only around its changed words, prefixed "~ ", and an edit
/// that repeats on later lines is only counted.
pub fn condensed(old: &str, new: &str, context: usize, colour: bool) -> Vec<String> {
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(old, new);
    let (old, new): (Vec<_>, Vec<_>) = (
        diff.iter_old_slices().collect(),
        diff.iter_new_slices().collect(),
    );
    let (mut groups, mut seen, mut repeats) = (Vec::new(), HashSet::new(), 0);
    let mut is_news = |old: &str, new: &str| {
        let is_news = words::few_edits(old, new).is_none_or(|edits| seen.insert(edits));
        repeats += usize::from(!is_news);
        is_news
    };
    let is_long = |line: &str| line.trim().len() > LONGEST_SHORT_LINE;
    for group in diff.grouped_ops(context) {
        let (mut lines, mut has_news) = (Vec::new(), false);
        for operation in &group {
            let (gone, come) = (&old[operation.old_range()], &new[operation.new_range()]);
            if operation.tag() != DiffTag::Replace || gone.len() != come.len() {
                has_news |= operation.tag() != DiffTag::Equal;
                lines.extend(
                    of_operation(&diff, operation, colour, false)
                        .iter()
                        .map(|it| truncate_str(it, LONGEST_CUT_LINE, "…").into_owned()),
                );
                continue;
            }
            for (old, new) in gone.iter().zip(come).filter(|(old, new)| is_news(old, new)) {
                has_news = true;
                match is_long(old) || is_long(new) {
                    true => lines.push(format!(
                        "~ {}",
                        words::marked(old.trim_end(), new.trim_end(), colour)
                    )),
                    false => lines.extend(self::diff(old, new, 0, colour)),
                }
            }
        }
        groups.extend(has_news.then_some(lines));
    }
    let mut lines = groups.join(&GAP.to_owned());
    lines.extend(
        (repeats > 0).then(|| format!("… and the same on {}", count(repeats, "more line"))),
    );
    lines
}

fn of_operation(
    diff: &TextDiff<'_, '_, str>,
    operation: &DiffOp,
    colour: bool,
    highlights: bool,
) -> Vec<String> {
    if colour && highlights {
        diff.iter_inline_changes(operation)
            .map(|it| line(it.tag(), it.values(), colour))
            .collect()
    } else {
        diff.iter_changes(operation)
            .map(|it| line(it.tag(), &[(false, it.value())], colour))
            .collect()
    }
}

fn line(tag: ChangeTag, pieces: &[(bool, &str)], colour: bool) -> String {
    let (prefix, style) = match tag {
        ChangeTag::Insert => ("+ ", Style::new().green()),
        ChangeTag::Delete => ("- ", Style::new().red()),
        ChangeTag::Equal => ("  ", Style::new()),
    };
    let style = style.force_styling(colour);
    let painted = pieces.iter().map(|(is_changed, text)| {
        let style = if *is_changed {
            style.clone().bold().underlined()
        } else {
            style.clone()
        };
        style
            .apply_to(inert(text.strip_suffix('\n').unwrap_or(text)))
            .to_string()
    });
    format!("{}{}", style.apply_to(prefix), painted.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn far_changes_are_separated_and_control_characters_spelled_out() {
        let lines = diff("a\nb\nc\nd\ne\nf\n", "A\x1b\nb\nc\nd\ne\nF\n", 1, false);
        assert_eq!(
            lines,
            ["- a", r"+ A\u{1b}", "  b", "...", "  e", "- f", "+ F"]
        );
    }

    #[test]
    fn an_edit_that_repeats_is_shown_once_and_another_is_not_lost() {
        let text = |version: &str, last: &str| {
            (0..9)
                .map(|it| format!("{it}: {version}\n"))
                .collect::<String>()
                + last
        };
        let lines = condensed(&text("v1", "a\n"), &text("v2", "b\n"), 1, false);
        assert_eq!(
            lines,
            [
                "- 0: v1",
                "+ 0: v2",
                "- a",
                "+ b",
                "… and the same on 8 more lines"
            ]
        );
    }

    #[test]
    fn only_the_changed_word_is_highlighted() {
        let lines = diff("listen on port 80\n", "listen on port 81\n", 0, true);
        assert!(
            lines[1].contains("\x1b[4m81") && !lines[1].contains("\x1b[4mlisten"),
            "{lines:?}"
        );
    }
}
