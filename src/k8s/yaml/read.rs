//! From text to a JSON value.

use std::borrow::Cow;
use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput, Tag};
use serde_json::{Map, Value};

use super::mend::{mended, parser};
use super::scalar::Scalar;
use crate::util::error::{Error, Result};

/// The deepest published CRDs nest about 30 levels.
const MAX_DEPTH: usize = 200;
const MAX_ALIASED_MIB: usize = 64;
const MAX_PARSED_MIB: usize = 512;
/// Roughly what a value takes in memory, apart from its text and its children.
const VALUE_BYTES: usize = 64;
const MAP_BYTES: usize = 640;

/// Why a document can't be read. It never quotes the text, which may be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub line: usize,
    pub problem: String,
}

/// The memory that the documents of one manifest have used up between them.
#[derive(Debug, Clone, Default)]
pub struct Allowance {
    parsed: usize,
    aliased: usize,
}

impl Allowance {
    fn is_spent(&self) -> bool {
        self.parsed > MAX_PARSED_MIB << 20 || self.aliased > MAX_ALIASED_MIB << 20
    }
}

/// Reads the first document. One with no content is null.
pub fn parse(text: &str) -> Result<Value> {
    parse_within(text, &mut Allowance::default())
        .map_err(|fault| Error::input(format!("line {}: {}", fault.line, fault.problem)))
}

pub fn parse_within(text: &str, allowance: &mut Allowance) -> Result<Value, Fault> {
    let before = allowance.clone();
    read(text, allowance).or_else(|fault| {
        // Mending reads all the text, which is what a limit is there to prevent.
        if allowance.is_spent() {
            return Err(fault);
        }
        let text = mended(text).ok_or(fault)?;
        *allowance = before;
        read(&text, allowance)
    })
}

fn read(text: &str, allowance: &mut Allowance) -> Result<Value, Fault> {
    let mut reader = Reader {
        events: Events::new(text),
        anchors: HashMap::new(),
        allowance,
        deepest: 0,
    };
    match reader.events.root()? {
        Some(event) => reader.value(event, 0),
        None => Ok(Value::Null),
    }
}

/// The parser's events, and where the last one was.
pub struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    pub span: Span,
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            parser: parser(text),
            span: Span::default(),
        }
    }

    /// The first event of the first document's content.
    pub fn root(&mut self) -> Result<Option<Event<'a>>, Fault> {
        loop {
            match self.next()? {
                Event::StreamStart | Event::DocumentStart(..) => {}
                Event::StreamEnd => return Ok(None),
                event => return Ok(Some(event)),
            }
        }
    }

    pub fn next(&mut self) -> Result<Event<'a>, Fault> {
        let next = self
            .parser
            .next_event()
            .ok_or_else(|| self.fault("the document ends early"))?;
        let (event, span) = next.map_err(|error| syntax_fault(&error))?;
        self.span = span;
        Ok(event)
    }

    fn fault(&self, problem: impl Into<String>) -> Fault {
        Fault {
            line: self.span.start.line(),
            problem: problem.into(),
        }
    }
}

fn syntax_fault(error: &ScanError) -> Fault {
    let problem = match error.kind() {
        ErrorKind::UnexpectedCharacter { .. } => {
            "no value can start with this character".to_owned()
        }
        ErrorKind::RecursionLimitExceeded => too_deep(),
        _ => error.info(),
    };
    Fault {
        line: error.marker().line(),
        problem,
    }
}

fn too_deep() -> String {
    format!("the YAML nests deeper than the limit of {MAX_DEPTH} levels")
}

pub fn resolve(
    text: Cow<'_, str>,
    style: ScalarStyle,
    tag: Option<&Tag>,
) -> Result<Scalar, &'static str> {
    let tag = tag.map(|tag| {
        tag.suffix_in_namespace("tag:yaml.org,2002:")
            .unwrap_or_default()
    });
    Scalar::resolve(
        text.into_owned(),
        style == ScalarStyle::Plain,
        tag.as_deref(),
    )
}

struct Anchored {
    value: Value,
    bytes: usize,
    height: usize,
}

struct Reader<'a, 'b> {
    events: Events<'a>,
    anchors: HashMap<usize, Anchored>,
    allowance: &'b mut Allowance,
    /// The greatest depth reached within the value being read.
    deepest: usize,
}

impl<'a> Reader<'a, '_> {
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Fault> {
        let (parsed_before, deepest_outside) =
            (self.allowance.parsed, std::mem::take(&mut self.deepest));
        let anchor = event.anchor_id();
        self.reach(depth)?;
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                self.spend(VALUE_BYTES + text.len())?;
                let value = resolve(text, style, tag.as_deref()).and_then(Scalar::into_value);
                value.map_err(|problem| self.events.fault(problem))?
            }
            Event::SequenceStart(..) => self.sequence(depth)?,
            Event::MappingStart(..) => self.mapping(depth)?,
            Event::Alias(anchor) => self.alias(anchor, depth)?,
            _ => return Err(self.events.fault("a value is missing")),
        };
        if let Some(anchor) = anchor {
            let bytes = self.allowance.parsed - parsed_before;
            self.spend_on_copy(bytes)?;
            self.anchors.insert(
                anchor,
                Anchored {
                    value: value.clone(),
                    bytes,
                    height: self.deepest - depth,
                },
            );
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Fault> {
        self.spend(2 * VALUE_BYTES)?;
        let mut items = Vec::new();
        loop {
            match self.events.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.value(event, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Fault> {
        self.spend(MAP_BYTES)?;
        let mut map = Map::new();
        loop {
            let key = match self.events.next()? {
                Event::MappingEnd => return Ok(map.into()),
                Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<" => None,
                event => Some(self.key(event, depth + 1)?),
            };
            let event = self.events.next()?;
            match (key, self.value(event, depth + 1)?) {
                (Some(key), value) => {
                    map.insert(key, value);
                }
                (None, Value::Array(sources)) => {
                    sources
                        .into_iter()
                        .rev()
                        .try_for_each(|source| self.merge(source, &mut map))?;
                }
                (None, source) => self.merge(source, &mut map)?,
            }
        }
    }

    /// Against the specification, a merge overrides the keys that came before it.
    fn merge(&self, source: Value, map: &mut Map<String, Value>) -> Result<(), Fault> {
        let Value::Object(source) = source else {
            return Err(self.events.fault("`<<` needs a map or a list of maps"));
        };
        map.extend(source);
        Ok(())
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, Fault> {
        let scalar = match event {
            Event::Scalar(text, style, 0, tag) => {
                self.spend(VALUE_BYTES + text.len())?;
                resolve(text, style, tag.as_deref())
            }
            event => match self.value(event, depth)? {
                Value::String(text) => Ok(Scalar::Text(text)),
                Value::Array(_) | Value::Object(_) => Err("a key is a list or a map"),
                other => Scalar::resolve(other.to_string(), true, None),
            },
        };
        scalar
            .and_then(Scalar::into_key)
            .map_err(|problem| self.events.fault(problem))
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Fault> {
        let Some(&Anchored { bytes, height, .. }) = self.anchors.get(&anchor) else {
            return Err(self.events.fault("an anchor contains itself"));
        };
        self.reach(depth + height)?;
        self.spend_on_copy(bytes)?;
        self.spend(bytes)?;
        Ok(self.anchors[&anchor].value.clone())
    }

    fn reach(&mut self, depth: usize) -> Result<(), Fault> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(self.events.fault(too_deep()));
        }
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.allowance.parsed += bytes;
        if self.allowance.parsed > MAX_PARSED_MIB << 20 {
            return Err(self.events.fault(format!(
                "the YAML needs more than the limit of {MAX_PARSED_MIB} MiB"
            )));
        }
        Ok(())
    }

    fn spend_on_copy(&mut self, bytes: usize) -> Result<(), Fault> {
        self.allowance.aliased += bytes;
        if self.allowance.aliased > MAX_ALIASED_MIB << 20 {
            return Err(self.events.fault(format!(
                "YAML aliases expand past the limit of {MAX_ALIASED_MIB} MiB"
            )));
        }
        Ok(())
    }
}
