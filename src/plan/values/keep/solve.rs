//! Reads from where the marks landed what the values have to be for an edit to be rendered.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;
use similar::{DiffOp, DiffTag, TextDiff};

use super::marks::Mark;
use super::{Assignment, Edit, Operation, Proposal, text_of};
use crate::k8s::object::{Path, Step, items};

/// A template may change a mark's letter case.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)hdm\d+[kv]|7\d{3}\.0\.0|\b7\d{3}\b").expect("the pattern is valid")
});

static TEMPLATED_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\s*([^{\s][^{\n]*)\{\{ *\.Values\.([\w.]+) *\}\}([^{\n]*)$")
        .expect("the pattern is valid")
});
const MOST_CONTEXT: usize = 20;

/// What stands in the place of each token.
type Captures = HashMap<String, Value>;

/// `marked` is the edit's object in a render with these marks, and `manifest` all of that render.
/// The likeliest proposal comes first.
pub fn proposals(edit: &Edit, marks: &[Mark], marked: &Value, manifest: &str) -> Vec<Proposal> {
    let mut found = in_field(edit, marks, marked);
    let mut place = edit.path.clone();
    while !place.steps().is_empty() {
        let landed = marks
            .iter()
            .filter(|it| it.entry.is_some())
            .filter_map(|mark| Some((mark, landing(mark, place.find(marked)?)?)));
        let mut landed: Vec<_> = landed.collect();
        // The value that lands in the fewest places changes the least besides.
        landed.sort_by_cached_key(|(mark, _)| {
            (
                manifest.matches(&mark.token).count(),
                std::cmp::Reverse(mark.keys.len()),
            )
        });
        for (mark, model) in landed {
            match model {
                None => found.extend(in_map(edit, mark, &place)),
                Some(model) => found.extend(in_list(edit, mark, &place, model)),
            }
        }
        place = place.parent();
    }
    found
}

/// `Some(None)` if the mark is a key of this map, or else the item of this list that has it.
fn landing<'a>(mark: &Mark, place: &'a Value) -> Option<Option<&'a Value>> {
    let is_in = |item: &&Value| {
        let own = item
            .as_object()
            .map_or(vec![*item], |fields| fields.values().collect());
        own.into_iter()
            .filter_map(Value::as_str)
            .any(|text| text.to_lowercase().contains(&mark.token))
    };
    place
        .get(&mark.token)
        .map(|_| None)
        .or_else(|| items(place).iter().find(is_in).map(Some))
}

fn assign(mark: &Mark, more_keys: &[String], operation: Operation) -> Assignment {
    Assignment {
        keys: [&mark.keys[..], more_keys].concat(),
        operation,
    }
}

/// The field is a value, or a text that is put together from some.
fn in_field(edit: &Edit, marks: &[Mark], marked: &Value) -> Vec<Proposal> {
    let Some(model) = edit.path.find(marked).and_then(text_of) else {
        return Vec::new();
    };
    let landed: Vec<_> = marks
        .iter()
        .filter(|it| it.entry.is_none() && model.contains(&it.token))
        .collect();
    let [old, new] = [&edit.rendered, &edit.live]
        .map(|it| edit.path.find(it).and_then(text_of).unwrap_or_default());
    let hunks = changed_lines(&old, &new)
        .into_iter()
        .map(|(gone, come)| landed.iter().find_map(|it| in_file(it, &gone, &come)));
    let by_lines: Option<Proposal> = hunks.collect();
    let whole = landed.iter().find(|it| it.token == model).map(|mark| {
        vec![assign(
            mark,
            &[],
            Operation::Set(typed(mark, edit.wanted().cloned().unwrap_or_default())),
        )]
    });
    let tokens: Vec<_> = landed.iter().map(|it| it.token.clone()).collect();
    let by_parts = capture(&model, &new, &tokens)
        .filter(|_| whole.is_none())
        .map(|wanted| {
            let had = capture(&model, &old, &tokens).unwrap_or_default();
            let changed = landed
                .iter()
                .filter(|it| wanted.get(&it.token) != had.get(&it.token));
            changed
                .filter_map(|it| {
                    Some(assign(
                        it,
                        &[],
                        Operation::Set(typed(it, wanted.get(&it.token)?.clone())),
                    ))
                })
                .collect::<Vec<_>>()
        });
    by_lines
        .into_iter()
        .chain(whole)
        .chain(by_parts)
        .filter(|it| !it.is_empty())
        .collect()
}

/// A number stays one in the values, even where the field is a text.
fn typed(mark: &Mark, value: Value) -> Value {
    let number = value
        .as_str()
        .filter(|_| mark.original.is_number())
        .and_then(|it| it.parse::<serde_json::Number>().ok());
    number.map_or(value, Value::Number)
}

/// Each run of lines that differs and the lines in its place, with as many lines before them as it
/// takes to find the place again.
fn changed_lines(old: &str, new: &str) -> Vec<(String, String)> {
    let [old_lines, new_lines] = [old, new].map(|it| it.split('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_slices(&old_lines, &new_lines);
    let hunk = |operation: &DiffOp| {
        let (gone, come) = (operation.old_range(), operation.new_range());
        let spans = (0..=gone.start.min(MOST_CONTEXT)).map(|context| {
            let before = &old_lines[gone.start - context..gone.start];
            [&old_lines[gone.clone()], &new_lines[come.clone()]]
                .map(|lines| [before, lines].concat().join("\n"))
        });
        let mut telling = spans.filter(|[gone, come]| {
            !gone.trim().is_empty() && !come.is_empty() && old.matches(gone).count() == 1
        });
        telling.next().unwrap_or_default().into()
    };
    diff.ops()
        .iter()
        .filter(|it| it.tag() != DiffTag::Equal)
        .map(hunk)
        .collect()
}

/// The value is a file that has these lines, or a line of which takes the change from another
/// value, as in `Level {{ .Values.logLevel }}`.
fn in_file(mark: &Mark, gone: &str, come: &str) -> Option<Assignment> {
    let text = mark
        .original
        .as_str()
        .filter(|it| it.contains('\n') && !gone.is_empty())?;
    if text.matches(gone).count() == 1 {
        return Some(assign(
            mark,
            &[],
            Operation::Lines(gone.into(), come.into()),
        ));
    }
    TEMPLATED_LINE.captures_iter(text).find_map(|line| {
        let [old, new] =
            [gone, come].map(|it| it.trim().strip_prefix(&line[1])?.strip_suffix(&line[3]));
        let value = old.and(new)?;
        let value = value.parse().map_or(value.into(), Value::Number);
        Some(Assignment {
            keys: line[2].split('.').map(String::from).collect(),
            operation: Operation::Set(value),
        })
    })
}

/// What `text` has where `model` has each of the tokens. The last may be missing together with
/// what leads up to it, as an image's digest may.
fn capture(model: &str, text: &str, tokens: &[String]) -> Option<Captures> {
    let found: Vec<_> = TOKEN
        .find_iter(model)
        .filter(|it| tokens.contains(&it.as_str().to_lowercase()))
        .collect();
    let (mut pattern, mut copied) = ("(?s)^".to_owned(), 0);
    for (place, token) in found.iter().enumerate() {
        let lead = regex::escape(&model[copied..token.start()]);
        let is_optional = place > 0 && token.end() == model.len() && lead.starts_with('@');
        pattern += &format!("(?:{lead}(.*?)){}", if is_optional { "?" } else { "" });
        copied = token.end();
    }
    let captures = Regex::new(&format!("{pattern}{}$", regex::escape(&model[copied..])))
        .ok()?
        .captures(text)?;
    let texts = captures
        .iter()
        .skip(1)
        .map(|it| Value::from(it.map_or("", |it| it.as_str())));
    Some(
        found
            .iter()
            .map(|it| it.as_str().to_lowercase())
            .zip(texts)
            .collect(),
    )
}

/// The map at `place` is the value's, so the field is set under the same keys. A list on the way
/// is set whole.
fn in_map(edit: &Edit, mark: &Mark, place: &Path) -> Option<Proposal> {
    let fields = edit.path.steps()[place.steps().len()..]
        .iter()
        .map_while(|step| match step {
            Step::Field(name) => Some(name.clone()),
            Step::Item { .. } => None,
        });
    let keys: Vec<_> = fields.collect();
    let whole = keys.iter().fold(place.clone(), |path, key| {
        path.child(Step::Field(key.clone()))
    });
    Some(vec![assign(
        mark,
        &keys,
        Operation::Set(whole.find(&edit.live).cloned().unwrap_or_default()),
    )])
}

/// The list at `place` has an item like `model` for each entry of the value.
fn in_list(edit: &Edit, mark: &Mark, place: &Path, model: &Value) -> Vec<Proposal> {
    let [old, new] = [&edit.rendered, &edit.live].map(|it| place.find(it).unwrap_or(&Value::Null));
    let (gone, come): (Vec<_>, Vec<_>) = match edit.path.steps().get(place.steps().len()) {
        Some(item) => (
            Vec::from_iter(item.find(old)),
            Vec::from_iter(item.find(new)),
        ),
        None => [(old, new), (new, old)]
            .map(|(list, other)| {
                items(list)
                    .iter()
                    .filter(|it| !items(other).contains(it))
                    .collect()
            })
            .into(),
    };
    let is_passed_through = mark.entry.as_ref() == Some(model);
    let entries = |rendered: &[&Value]| -> Option<Vec<Value>> {
        let entry = |item: &&Value| {
            if is_passed_through {
                Some((*item).clone())
            } else {
                entry_behind(mark, model, item)
            }
        };
        rendered.iter().map(entry).collect()
    };
    let by_entries = entries(&gone).zip(entries(&come)).and_then(|(gone, come)| {
        if mark.is_map() {
            let pairs = |maps: Vec<Value>| {
                maps.into_iter()
                    .filter_map(|it| it.as_object()?.clone().into_iter().next())
            };
            let settings = pairs(gone)
                .map(|(key, _)| (key, Value::Null))
                .chain(pairs(come));
            return Some(
                settings
                    .map(|(key, value)| assign(mark, &[key], Operation::Set(value)))
                    .collect(),
            );
        }
        // An item that the template itself states cannot be changed by adding another.
        let swaps = (0..gone.len().max(come.len())).map(|at| {
            assign(
                mark,
                &[],
                Operation::Item(gone.get(at).cloned(), come.get(at).cloned()),
            )
        });
        gone.iter()
            .all(|it| items(&mark.original).contains(it))
            .then(|| swaps.collect())
    });
    // Some values take the place of the chart's own list.
    let is_whole_list = is_passed_through
        && items(&mark.original).is_empty()
        && !items(old).is_empty()
        && gone.len() + come.len() > 0;
    let whole = is_whole_list.then(|| vec![assign(mark, &[], Operation::Set(new.clone()))]);
    by_entries.into_iter().chain(whole).collect()
}

/// The entry from which the template that made `model` makes `item`, as `--a=b` comes from `a: b`.
fn entry_behind(mark: &Mark, model: &Value, item: &Value) -> Option<Value> {
    let tokens = [mark.token.clone(), mark.value_token()];
    let pairs = match (model, item) {
        (Value::Object(model), Value::Object(item)) if model.keys().eq(item.keys()) => {
            model.values().zip(item.values()).collect()
        }
        _ => vec![(model, item)],
    };
    let mut captures = Captures::new();
    for (model, part) in pairs.into_iter().filter(|(model, part)| model != part) {
        captures.extend(capture(model.as_str()?, &text_of(part)?, &tokens)?);
    }
    let filled = |token: &Value| captures.get(token.as_str()?).cloned();
    match mark.entry.as_ref()? {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| {
                Some((
                    captures.get(key).and_then(text_of).unwrap_or(key.clone()),
                    filled(value)?,
                ))
            })
            .collect(),
        token => filled(token),
    }
}
