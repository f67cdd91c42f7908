//! Writes out YAML's merge keys, which serde_yaml takes for ordinary keys.
//!
//! The result is in flow style, with each scalar as it was written and on its own line, so that
//! `1.30` stays 1.30 and an error still names the right line.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle};

#[derive(Clone)]
enum Node {
    /// Its line, and its text in flow style.
    Scalar(usize, String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// `text` has been found to be within the limits. `None` if it has no merge key that merges maps.
pub fn written_out(text: &str, document: usize) -> Option<String> {
    let (mut open, mut anchored, mut roots) = (
        Vec::<(usize, bool, Vec<Node>)>::new(),
        HashMap::new(),
        Vec::new(),
    );
    let mut has_merged = false;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (anchor, node) = match event {
            Event::MappingStart(_, anchor, _) | Event::SequenceStart(_, anchor, _) => {
                open.push((anchor, matches!(event, Event::MappingStart(..)), Vec::new()));
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => match open.pop()? {
                (anchor, true, nodes) => (anchor, merged(nodes, &mut has_merged)?),
                (anchor, false, nodes) => (anchor, Node::List(nodes)),
            },
            Event::Scalar(value, style, anchor, _) => {
                let is_bare = style == ScalarStyle::Plain
                    && value
                        .chars()
                        .all(|it| it.is_ascii_alphanumeric() || "._+~<".contains(it));
                let text = match &*value {
                    "" if is_bare => "~".to_owned(),
                    _ if is_bare => value.to_string(),
                    _ => serde_json::Value::from(&*value).to_string(),
                };
                (anchor, Node::Scalar(span.start.line(), text))
            }
            Event::Alias(anchor) => (0, Node::clone(anchored.get(&anchor)?)),
            _ => continue,
        };
        anchored.extend((anchor != 0).then(|| (anchor, node.clone())));
        open.last_mut()
            .map_or(&mut roots, |parent| &mut parent.2)
            .push(node);
    }
    let mut flow = String::new();
    roots
        .get(document)
        .filter(|_| has_merged)?
        .write(&mut flow, &mut 1);
    Some(flow)
}

/// A map's own keys win over merged ones, and earlier maps over later ones.
fn merged(nodes: Vec<Node>, has_merged: &mut bool) -> Option<Node> {
    let name = |key: &Node| match key {
        Node::Scalar(_, text) => text.trim_matches('"').to_owned(),
        _ => String::new(),
    };
    let pairs = nodes
        .chunks_exact(2)
        .map(|pair| (pair[0].clone(), pair[1].clone()));
    let (merges, mut own): (Vec<_>, Vec<_>) =
        pairs.partition(|(key, _)| matches!(key, Node::Scalar(_, text) if text == "<<"));
    let sources = merges.into_iter().flat_map(|(_, value)| match value {
        Node::List(maps) => maps,
        map => vec![map],
    });
    for source in sources {
        let Node::Map(mut entries) = source else {
            return None;
        };
        entries.retain(|(key, _)| own.iter().all(|(known, _)| name(known) != name(key)));
        own.extend(entries);
        *has_merged = true;
    }
    Some(Node::Map(own))
}

impl Node {
    /// `line` is the one that `flow` has come to.
    fn write(&self, flow: &mut String, line: &mut usize) {
        match self {
            Self::Scalar(own_line, text) => {
                flow.extend(std::iter::repeat_n("\n ", own_line.saturating_sub(*line)));
                *line = (*line).max(*own_line);
                *flow += text;
            }
            Self::List(items) => {
                flow.push('[');
                for item in items {
                    item.write(flow, line);
                    flow.push(',');
                }
                flow.push(']');
            }
            Self::Map(entries) => {
                flow.push('{');
                for (key, value) in entries {
                    key.write(flow, line);
                    *flow += ": ";
                    value.write(flow, line);
                    flow.push(',');
                }
                flow.push('}');
            }
        }
    }
}
