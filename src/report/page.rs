//! Styled lines, and columns in them.

use console::{Style, measure_text_width, pad_str};

use super::Look;
use crate::util::text::inert;

pub const INDENT: &str = "    ";
/// One long path or value does not push the other rows' columns out.
const WIDEST_COLUMN: usize = 56;

/// Lines of output. Whatever comes from a chart or a cluster is made inert as it is added.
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
        self.lines.push(self.paint(style, text));
    }

    pub fn indented(&mut self, style: Style, text: &str) {
        self.lines
            .push(format!("{INDENT}{}", self.paint(style, text)));
    }

    pub fn gap(&mut self) {
        if !self.lines.is_empty() {
            self.lines.push(String::new());
        }
    }

    pub fn section(&mut self, style: Style, title: &str, entries: Vec<String>) {
        if !entries.is_empty() {
            self.gap();
            self.say(style.bold(), title);
            entries
                .iter()
                .for_each(|entry| self.indented(Style::new(), entry));
        }
    }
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
