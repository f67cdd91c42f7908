//! Which changes the ignore rules hide.

use serde_json::Value;

use crate::config::Rule;
use crate::findings::{Cause, Change, ObjectReport};
use crate::k8s::object::{ObjectId, Path, Step, items};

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
        !rules.is_empty() && covers_difference(&rules, &change.path, live, other)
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
fn covers_difference(rules: &[&Rule], path: &Path, left: &Value, right: &Value) -> bool {
    if rules.iter().any(|rule| rule.covers_path(path)) {
        return true;
    }
    let keys = [left, right]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, _)| Step::Field(key.clone()));
    // Of a list that comes or goes whole, each item can be named.
    let whole_list = [(left, right), (right, left)]
        .into_iter()
        .filter(|(_, other)| other.is_null())
        .flat_map(|(list, _)| items(list));
    let steps = keys.chain(
        whole_list
            .enumerate()
            .map(|(index, item)| Step::positional(index, item)),
    );
    let parts = steps.map(|step| {
        (
            [left, right].map(|it| step.find(it).unwrap_or(&Value::Null)),
            step,
        )
    });
    let mut differing = parts.filter(|([left, right], _)| left != right).peekable();
    differing.peek().is_some()
        && differing
            .all(|([left, right], step)| covers_difference(rules, &path.child(step), left, right))
}
