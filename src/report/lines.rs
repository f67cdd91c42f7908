//! A line diff with word highlights.

use std::borrow::Cow;
use std::time::Duration;

use console::Style;
use similar::{ChangeTag, TextDiff};

use crate::util::text::inert;

/// Past this, a coarser diff is better than a longer wait.
pub const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
/// Word highlights cost more than they help in a longer text.
const MOST_HIGHLIGHTED_BYTES: usize = 100_000;

/// The changed lines, prefixed "+ " or "- ", with `context` unchanged lines around them and "..."
/// for each gap.
pub fn diff(old: &str, new: &str, context: usize, colour: bool) -> Vec<String> {
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_lines(old, new);
    let highlights = colour && old.len() + new.len() <= MOST_HIGHLIGHTED_BYTES;
    let mut lines = Vec::new();
    for group in diff.grouped_ops(context.min(old.len() + new.len())) {
        if !lines.is_empty() {
            lines.push("...".to_owned());
        }
        for operation in &group {
            if highlights {
                let changes = diff.iter_inline_changes(operation);
                lines.extend(changes.map(|change| line(change.tag(), change.values(), colour)));
            } else {
                let changes = diff.iter_changes(operation);
                lines.extend(
                    changes.map(|change| line(change.tag(), &[(false, change.value())], colour)),
                );
            }
        }
    }
    lines
}

/// Both texts with each long line cut to `width`: around its first change, if the texts have as
/// many lines.
pub fn narrowed(old: &str, new: &str, width: usize) -> (String, String) {
    let is_paired = old.lines().count() == new.lines().count();
    let narrow = |text: &str, other: &str| {
        let mut partners = other.lines().filter(|_| is_paired);
        let lines =
            text.split_inclusive('\n')
                .map(|line| match (partners.next(), is_wider(line, width)) {
                    (_, false) => Cow::Borrowed(line),
                    (partner, true) => {
                        let line = line.trim_end_matches('\n');
                        let differing = partner.filter(|partner| *partner != line);
                        let shared = differing.map_or(0, |partner| {
                            line.chars()
                                .zip(partner.chars())
                                .take_while(|(a, b)| a == b)
                                .count()
                        });
                        let start = shared.saturating_sub(width / 2);
                        let ellipsis = |is_cut| if is_cut { "…" } else { "" };
                        let shown: String = line.chars().skip(start).take(width).collect();
                        format!(
                            "{}{shown}{}\n",
                            ellipsis(start > 0),
                            ellipsis(is_wider(line, start + width))
                        )
                        .into()
                    }
                });
        lines.collect()
    };
    (narrow(old, new), narrow(new, old))
}

fn is_wider(line: &str, width: usize) -> bool {
    line.len() > width && line.chars().nth(width).is_some()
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
    fn a_long_line_is_cut_around_its_change() {
        assert_eq!(
            narrowed("aaaaaaaa1bbbbbb\n", "aaaaaaaa2bbbbbb\n", 4),
            ("…aa1b…\n".into(), "…aa2b…\n".into())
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
