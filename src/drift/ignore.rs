//! Which changes the ignore rules hide.

use serde_json::Value;

use crate::config::Rule;
use crate::findings::{Cause, Change, ObjectReport};
use crate::k8s::object::{ObjectId, pointer_step};

/// The ignore rules that select one object.
pub struct Ignoring<'a>(Vec<&'a Rule>);

impl<'a> Ignoring<'a> {
    pub fn new(rules: &'a [Rule], id: &ObjectId, object: &Value) -> Self {
        Self(
            rules
                .iter()
                .filter(|rule| rule.selects(id, object))
                .collect(),
        )
    }

    pub fn hides(&self, change: &Change) -> bool {
        let names_manager = |rule: &Rule| {
            change
                .manager
                .as_ref()
                .is_some_and(|manager| rule.managers.contains(manager))
        };
        let rules: Vec<_> = self
            .0
            .iter()
            .copied()
            .filter(|rule| rule.managers.is_empty() || names_manager(rule))
            .collect();
        let other = match change.cause {
            Cause::Chart | Cause::Reverted => &change.after,
            Cause::Ignored => &change.chart,
            Cause::Kept | Cause::Edited | Cause::Removed | Cause::Added => &change.stored,
        };
        let [live, other] =
            [&change.live, other].map(|value| value.as_ref().unwrap_or(&Value::Null));
        !rules.is_empty() && covers_difference(&rules, &change.path.pointer(), live, other)
    }

    pub fn hides_object(&self) -> bool {
        self.0
            .iter()
            .any(|rule| rule.managers.is_empty() && rule.covers(""))
    }

    /// No rule hides that a live edit is about to be overwritten.
    pub fn apply(&self, report: &mut ObjectReport) {
        let found = report.changes.len();
        report
            .changes
            .retain(|change| change.cause == Cause::Reverted || !self.hides(change));
        report.hidden = found - report.changes.len();
    }
}

/// A rule may name something beneath a change's topmost node, such as the one key of a map that was
/// added.
fn covers_difference(rules: &[&Rule], pointer: &str, left: &Value, right: &Value) -> bool {
    let names = |value: &Value| {
        value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.clone())
            .collect::<Vec<_>>()
    };
    let mut differing = names(left)
        .into_iter()
        .chain(names(right))
        .filter(|name| left[name] != right[name])
        .peekable();
    let is_covered = |name: String| {
        covers_difference(
            rules,
            &format!("{pointer}{}", pointer_step(&name)),
            &left[&name],
            &right[&name],
        )
    };
    rules.iter().any(|rule| rule.covers(pointer))
        || differing.peek().is_some() && differing.all(is_covered)
}
