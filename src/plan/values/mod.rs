//! The values that the user gives a chart: how they change, and the two commonest accidents.

pub mod keep;
#[cfg(test)]
mod tests;
pub mod unused;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::config::WarningReason;
use crate::findings::{Subject, ValueChange, Warning};
use crate::util::text::{count, some_of};

const MOST_NAMED: usize = 3;

/// Each scalar and list by its keys. Helm merges maps, and takes a list whole.
fn leaves(values: &Value) -> BTreeMap<Vec<&str>, &Value> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(Vec::new(), values)]);
    while let Some((keys, value)) = pending.pop() {
        match value {
            Value::Object(fields) => pending.extend(
                fields
                    .iter()
                    .map(|(key, field)| ([&keys[..], &[key.as_str()]].concat(), field)),
            ),
            _ if keys.is_empty() => {}
            _ => drop(found.insert(keys, value)),
        }
    }
    found
}

fn at<'a>(values: &'a Value, keys: &[impl AsRef<str>]) -> Option<&'a Value> {
    keys.iter()
        .try_fold(values, |value, key| value.get(key.as_ref()))
}

/// As `--set` takes it.
fn spelt(keys: &[impl AsRef<str>]) -> String {
    let keys: Vec<_> = keys
        .iter()
        .map(|key| key.as_ref().replace('.', "\\."))
        .collect();
    keys.join(".")
}

pub fn changes(old: &Value, new: &Value) -> Vec<ValueChange> {
    let (old, new) = (leaves(old), leaves(new));
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = keys
        .into_iter()
        .filter(|keys| old.get(*keys) != new.get(*keys));
    let change = |keys: &Vec<&str>| ValueChange {
        path: spelt(keys),
        keys: keys.iter().map(|key| (*key).to_owned()).collect(),
        before: old.get(keys).copied().cloned(),
        after: new.get(keys).copied().cloned(),
    };
    changed.map(change).collect()
}

/// A warning if more than half of the `old` values are not given again. `defaults` gives the new
/// chart's.
pub fn dropped(
    release: &str,
    old: &Value,
    changes: &[ValueChange],
    defaults: impl FnOnce() -> Value,
) -> Option<Warning> {
    // The same value under a new key has been moved, or its spelling corrected.
    let is_moved = |gone: &ValueChange| {
        changes.iter().any(|new| {
            let is_alike = new.keys.last() == gone.keys.last()
                || gone.before.as_ref().is_some_and(|it| !it.is_boolean())
                || strsim::damerau_levenshtein(&new.path, &gone.path) <= 2;
            new.before.is_none() && new.after == gone.before && is_alike
        })
    };
    let total = leaves(old).len();
    let mut gone: Vec<_> = changes.iter().filter(|it| it.after.is_none()).collect();
    if 2 * gone.len() <= total {
        return None;
    }
    let defaults = defaults();
    gone.retain(|it| !is_moved(it) && at(&defaults, &it.keys) != it.before.as_ref());
    let paths: Vec<_> = gone.iter().map(|it| it.path.clone()).collect();
    let share = match (gone.len(), total) {
        (_, 1) => "the last revision's only value is".to_owned(),
        (gone, total) if gone == total => format!("all {total} of the last revision's values are"),
        (gone, total) => format!(
            "{gone} of the last revision's {} are",
            count(total, "value")
        ),
    };
    let message = format!(
        "{share} not given again, so the chart's defaults apply to {}",
        some_of(&paths, MOST_NAMED)
    );
    let remedy = "Give the same values files again, or add --reset-then-reuse-values. If it is meant, add --reset-values.";
    (2 * gone.len() > total).then(|| {
        Warning::new(
            WarningReason::DroppedValues,
            Subject::release(release),
            message,
            remedy.into(),
        )
    })
}
