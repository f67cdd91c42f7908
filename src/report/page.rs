//! Styled lines, and columns in them.

use console::{Style, measure_text_width, pad_str};

use super::Look;
use crate::util::text::inert;

pub const INDENT: &str = "    ";
/// One long path or value does not push the other rows' columns out.
const WIDEST_COLUMN: usize = 56;
const NARROWEST_PROSE: usize = 20;
/// How much further the later lines of a wrapped text are indented.
const HANGING: usize = 2;

/// Lines of output. Whatever comes from a chart or a cluster is made inert as it is added.
#[derive(Clone)]
pub struct Page {
    pub lines: Vec<String>,
    pub look: Look,
    pub is_unabridged: bool,
}

impl Page {
    pub fn new(look: Look, is_unabridged: bool) -> Self {
        Self {
            lines: Vec::new(),
            look,
            is_unabridged,
        }
    }

    pub fn text(self) -> String {
        self.lines
            .iter()
            .map(|line| format!("{}\n", line.trim_end_matches(' ')))
            .collect()
    }

    pub fn paint(&self, style: Style, text: &str) -> String {
        if text.is_empty() {
            String::new()
        } else {
            style
                .force_styling(self.look.colour)
                .apply_to(inert(text))
                .to_string()
        }
    }

    pub fn say(&mut self, style: Style, text: &str) {
        self.prose("", style, text);
    }

    pub fn indented(&mut self, style: Style, text: &str) {
        self.prose(INDENT, style, text);
    }

    /// Wraps `text` to the terminal, after a `lead` that is painted already.
    pub fn prose(&mut self, lead: &str, style: Style, text: &str) {
        let indent = measure_text_width(lead);
        let room = self.look.width.map_or(usize::MAX, |it| {
            it.saturating_sub(indent).max(NARROWEST_PROSE)
        });
        for (number, line) in wrapped(&inert(text), room).iter().enumerate() {
            let lead = if number == 0 {
                lead.to_owned()
            } else {
                " ".repeat(indent + HANGING)
            };
            self.lines.push(lead + &self.paint(style.clone(), line));
        }
    }

    pub fn table<const N: usize>(
        &mut self,
        columns: [&str; N],
        mut rows: Vec<(Style, [String; N])>,
    ) {
        rows.insert(0, (Style::new().bold(), columns.map(str::to_uppercase)));
        let rows: Vec<_> = rows
            .into_iter()
            .map(|(style, row)| (style, row.map(|cell| inert(&cell).into_owned())))
            .collect();
        let widths: Vec<_> = (0..N)
            .map(|column| column_width(rows.iter().map(|(_, row)| &row[column])))
            .collect();
        for (style, row) in rows {
            let cells: Vec<_> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| padded(cell, *width))
                .collect();
            self.lines
                .push(self.paint(style, cells.join("   ").trim_end_matches([' ', '.'])));
        }
    }

    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|last| !last.is_empty()) {
            self.lines.push(String::new());
        }
    }
}

/// A command in backticks stays on one line, so that it can be copied.
fn wrapped(text: &str, room: usize) -> Vec<String> {
    let mut is_quoted = false;
    let words = text.split_inclusive(|character| {
        is_quoted ^= character == '`';
        character == ' ' && !is_quoted
    });
    let (mut lines, mut line, mut left) = (Vec::new(), String::new(), room);
    for word in words {
        if measure_text_width(word.trim_end()) > left && !line.trim().is_empty() {
            lines.push(std::mem::take(&mut line).trim_end().to_owned());
            left = room - HANGING;
        }
        line += word;
        left = left.saturating_sub(measure_text_width(word));
    }
    lines.push(line);
    lines
}

pub fn column_width<'a>(cells: impl Iterator<Item = &'a String>) -> usize {
    cells
        .map(|cell| measure_text_width(cell))
        .filter(|width| *width <= WIDEST_COLUMN)
        .max()
        .unwrap_or(0)
}

pub fn padded(cell: &str, width: usize) -> String {
    pad_str(cell, width, console::Alignment::Left, None).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_wraps_and_a_command_stays_whole() {
        let lines = wrapped(
            "Afterwards run `kubectl rollout restart web`. Then look again.",
            20,
        );
        assert_eq!(
            lines,
            [
                "Afterwards run",
                "`kubectl rollout restart web`.",
                "Then look again."
            ]
        );
    }
}
