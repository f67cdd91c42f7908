//! Changes what a document says while leaving as much of its text alone as possible.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};
use serde_json::{Map, Value};

use super::emit::{self, emit};
use super::mend::mended;
use super::read::{Events, parse, resolve};
use super::scalar::Scalar;

/// `text`, which reads as `old`, changed to read as `new`.
///
/// Comments, quoting and line ends stay wherever nothing changed. The result is read back to be
/// sure; where an edit can't say the same, as with an anchor that is used elsewhere, the document
/// is written anew below its opening comments.
pub fn rewrite(text: &str, old: &Value, new: &Value) -> String {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let ended = if text.ends_with('\n') {
        text.to_owned()
    } else {
        format!("{text}{line_end}")
    };
    let ended = mended(&ended).unwrap_or(ended);
    let mut rewritten = edited(&ended, old, new, line_end)
        .filter(|edited| parse(edited).is_ok_and(|read| read == *new))
        .unwrap_or_else(|| opening_comments(&ended, line_end) + &emit(new).replace('\n', line_end));
    if !text.ends_with('\n') && !rewritten.ends_with(&line_end.repeat(2)) {
        rewritten.truncate(
            rewritten
                .strip_suffix(line_end)
                .map_or(rewritten.len(), str::len),
        );
    }
    rewritten
}

/// `text` changed to read as `new`, with every comment where it was. `None` if no edit does that.
pub fn edit(text: &str, new: &Value) -> Option<String> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let ended = format!(
        "{text}{}",
        if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            line_end
        }
    );
    let result = match parse(&ended).ok()? {
        Value::Null => ended.clone() + &emit(new).replace('\n', line_end),
        old => edited(&ended, &old, new, line_end)?,
    };
    let has_its_comments = comments(&ended).all(|it| result.contains(&it));
    Some(result).filter(|it| has_its_comments && parse(it).is_ok_and(|read| read == *new))
}

fn comments(text: &str) -> impl Iterator<Item = String> {
    Parser::new_from_str(text)
        .map_while(Result::ok)
        .filter_map(|(event, _)| match event {
            Event::Comment(text, ..) => Some(format!("#{}", text.trim_end())),
            _ => None,
        })
}

fn opening_comments(text: &str, line_end: &str) -> String {
    // For Helm each of these ends a comment, and what follows it is content.
    const BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
    let lines = text.lines().take_while(|line| line.starts_with('#'));
    lines
        .flat_map(|line| [line.split(BREAKS).next().unwrap_or_default(), line_end])
        .collect()
}

fn edited(text: &str, old: &Value, new: &Value, line_end: &str) -> Option<String> {
    let mut events = Events::new(text);
    let root = events.root().ok()??;
    let root = Node::read(root, &mut events, text)?;
    let mut editor = Editor {
        text,
        edits: Vec::new(),
    };
    editor.change(&root, old, new)?;
    editor.edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied) = (String::new(), 0);
    for (range, replacement) in editor.edits {
        result += text.get(copied..range.start)?;
        result += &replacement.replace('\n', line_end);
        copied = range.end;
    }
    Some(result + text.get(copied..)?)
}

struct Node {
    /// Without trailing white space, so empty for a value that is left out.
    range: Range<usize>,
    shape: Shape,
}

enum Shape {
    Scalar(ScalarStyle),
    /// An alias, or a value that is left out.
    Other,
    Sequence(StructureStyle, Vec<Node>),
    Mapping(StructureStyle, Vec<Entry>),
}

struct Entry {
    key: String,
    /// From the start of the key to the end of the value.
    range: Range<usize>,
    value: Node,
}

impl Node {
    fn read<'a>(event: Event<'a>, events: &mut Events<'a>, text: &str) -> Option<Self> {
        let Range { start, mut end } = events.span.byte_range()?;
        let shape = match event {
            Event::Scalar(value, ScalarStyle::Plain, ..)
                if text.get(start..end)? != value && value.len() <= 1 =>
            {
                return Some(Self {
                    range: 0..0,
                    shape: Shape::Other,
                });
            }
            Event::Scalar(_, style, ..) => Shape::Scalar(style),
            Event::SequenceStart(style, ..) => {
                let mut items = Vec::new();
                while let Some(event) = Some(events.next().ok()?).filter(Event::is_node) {
                    items.push(Self::read(event, events, text)?);
                }
                end = items
                    .iter()
                    .map(|item| item.range.end)
                    .fold(end, usize::max);
                Shape::Sequence(style, items)
            }
            Event::MappingStart(style, ..) => {
                let mut entries = Vec::new();
                while let Some(event) = Some(events.next().ok()?).filter(Event::is_node) {
                    entries.push(Entry::read(event, events, text)?);
                }
                end = entries.last().map_or(end, |entry| entry.range.end);
                Shape::Mapping(style, entries)
            }
            _ => Shape::Other,
        };
        if shape.is_flow() {
            end = events.span.byte_range()?.end;
        }
        Some(Self {
            range: start..text.get(..end)?.trim_end().len(),
            shape,
        })
    }
}

impl Shape {
    fn is_flow(&self) -> bool {
        matches!(
            self,
            Self::Sequence(StructureStyle::Flow, _) | Self::Mapping(StructureStyle::Flow, _)
        )
    }
}

impl Entry {
    fn read<'a>(event: Event<'a>, events: &mut Events<'a>, text: &str) -> Option<Self> {
        let Event::Scalar(key, style, _, tag) = event else {
            return None;
        };
        let key = resolve(key, style, tag.as_deref())
            .and_then(Scalar::into_key)
            .ok()?;
        let key_range = events.span.byte_range()?;
        let value = Node::read(events.next().ok()?, events, text)?;
        Some(Self {
            key,
            range: key_range.start..key_range.end.max(value.range.end),
            value,
        })
    }
}

struct Editor<'a> {
    text: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    /// `None`, with no edit made, when whatever holds the node has to be written anew.
    fn change(&mut self, node: &Node, old: &Value, new: &Value) -> Option<()> {
        if old == new {
            return Some(());
        }
        let edits_before = self.edits.len();
        let changed = match (&node.shape, old, new) {
            (Shape::Scalar(style), _, _) => self.replace_scalar(node, *style, new),
            (Shape::Sequence(_, items), Value::Array(old), Value::Array(new))
                if items.len() == old.len() && old.len() == new.len() =>
            {
                items
                    .iter()
                    .zip(old)
                    .zip(new)
                    .try_for_each(|((item, old), new)| self.change(item, old, new))
            }
            (
                Shape::Sequence(StructureStyle::Block, items),
                Value::Array(old),
                Value::Array(new),
            ) if items.len() == old.len() && old.len() < new.len() => {
                self.extend_block_sequence(items, old, new)
            }
            (
                Shape::Mapping(StructureStyle::Block, entries),
                Value::Object(old),
                Value::Object(new),
            ) => self.change_block_mapping(entries, old, new),
            (Shape::Mapping(_, entries), Value::Object(old), Value::Object(new))
                if old.keys().eq(new.keys()) =>
            {
                entries.iter().try_for_each(|entry| {
                    self.change(&entry.value, old.get(&entry.key)?, new.get(&entry.key)?)
                })
            }
            _ => None,
        };
        if changed.is_none() {
            self.edits.truncate(edits_before);
            node.shape.is_flow().then(|| {
                self.edits
                    .push((node.range.clone(), emit::inline(new).into_owned()))
            })?;
        }
        Some(())
    }

    fn replace_scalar(&mut self, node: &Node, style: ScalarStyle, new: &Value) -> Option<()> {
        if node.range.is_empty() || new.is_object() || new.is_array() {
            return None;
        }
        let inline = emit::inline(new);
        let replacement = match (style, new.as_str()) {
            (ScalarStyle::Literal | ScalarStyle::Folded, _) => return None,
            (ScalarStyle::DoubleQuoted, Some(text)) => emit::quoted(text),
            (ScalarStyle::SingleQuoted, Some(text)) if inline == text => {
                format!("'{}'", text.replace('\'', "''"))
            }
            _ => inline.into_owned(),
        };
        self.edits.push((node.range.clone(), replacement));
        Some(())
    }

    fn extend_block_sequence(
        &mut self,
        items: &[Node],
        old: &[Value],
        new: &[Value],
    ) -> Option<()> {
        let mut kept = items.iter().zip(old).zip(new);
        kept.try_for_each(|((item, old), new)| self.change(item, old, new))?;
        let first = items.first()?.range.start;
        let (margin, _) = self.text[self.line_start(first)..first]
            .split_once('-')
            .filter(|(margin, _)| margin.trim().is_empty())?;
        let added = emit(&new[old.len()..].into());
        let end = self.line_end(items.last()?.range.end);
        self.edits.push((
            end..end,
            added
                .lines()
                .map(|line| format!("{margin}{line}\n"))
                .collect(),
        ));
        Some(())
    }

    /// The new lines of an entry, with the comment that ended its last line now on its first.
    fn with_comment(&self, lines: String, entry: &Entry) -> String {
        let rest = &self.text[entry.range.end..self.line_end(entry.range.end)];
        match rest.find(" #") {
            Some(start) => lines.replacen('\n', &format!("{}\n", rest[start..].trim_end()), 1),
            None => lines,
        }
    }

    /// New keys take the place of the first key that goes, which is where a renamed one was, or
    /// else go last.
    fn change_block_mapping(
        &mut self,
        entries: &[Entry],
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Option<()> {
        let first = entries.first().filter(|_| !new.is_empty())?.range.start;
        let indent = first - self.line_start(first);
        let lines = |key: &str| {
            let mut lines = String::new();
            emit::entry(key, &new[key], indent, &mut lines);
            lines
        };
        let mut added: Vec<String> = new
            .keys()
            .filter(|key| !old.contains_key(*key))
            .map(|key| lines(key))
            .collect();
        let margin = " ".repeat(indent);
        for (index, entry) in entries.iter().enumerate() {
            let (start, end) = (entry.range.start, self.line_end(entry.range.end));
            match (old.get(&entry.key), new.get(&entry.key)) {
                // The merge key, `<<`.
                (None, _) => {}
                (Some(old), Some(new)) => {
                    if self.change(&entry.value, old, new).is_none() {
                        self.edits
                            .push((start..end, self.with_comment(lines(&entry.key), entry)));
                    }
                }
                (_, None) if !added.is_empty() => {
                    self.edits
                        .push((start..end, std::mem::take(&mut added).join(&margin)));
                }
                (_, None) if self.text[self.line_start(start)..start].trim().is_empty() => {
                    self.edits
                        .push((self.line_start(start)..end, String::new()));
                }
                // The key shares its line with a list's dash, which the next key takes over.
                (_, None) => {
                    let next = entries
                        .get(index + 1)
                        .filter(|next| new.contains_key(&next.key))?;
                    self.edits.push((start..next.range.start, String::new()));
                }
            }
        }
        if !added.is_empty() {
            let end = self.line_end(entries.last()?.range.end);
            self.edits
                .push((end..end, format!("{margin}{}", added.join(&margin))));
        }
        Some(())
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |index| index + 1)
    }

    fn line_end(&self, offset: usize) -> usize {
        self.text[offset..]
            .find('\n')
            .map_or(self.text.len(), |index| offset + index + 1)
    }
}
