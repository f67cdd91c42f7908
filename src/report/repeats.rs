//! Finds the changes that are alike in several objects, or in several places of one, so that each
//! is said once.

use std::collections::HashMap;
use std::ptr;

use serde_json::Value;

use super::words;
use crate::findings::{Action, Cause, Change, ObjectReport};
use crate::k8s::object::{Path, Step};

const FEWEST_ALIKE: usize = 3;
/// Any more would be a list of their own to get through.
const MOST_SHARED: usize = 12;

/// The place of a change without the names of its items, and what happens there.
type Likeness = (String, String);

pub struct Repeats<'a> {
    shared: Vec<(Likeness, &'a Change, Vec<&'a ObjectReport>)>,
}

impl<'a> Repeats<'a> {
    pub fn among(objects: &[&'a ObjectReport]) -> Self {
        let mut groups: HashMap<Likeness, (&Change, Vec<&ObjectReport>)> = HashMap::new();
        for object in objects {
            for (likeness, change) in object
                .changes
                .iter()
                .filter_map(|it| Some((likeness(object, it)?, it)))
            {
                let (_, members) = groups.entry(likeness).or_insert((change, Vec::new()));
                if members.last().is_none_or(|last| !ptr::eq(*last, *object)) {
                    members.push(object);
                }
            }
        }
        let shared = groups
            .into_iter()
            .filter(|(_, (_, members))| members.len() >= FEWEST_ALIKE);
        let mut shared: Vec<_> = shared
            .map(|(likeness, (change, members))| (likeness, change, members))
            .collect();
        shared.sort_by(|(one, _, few), (other, _, many)| {
            many.len().cmp(&few.len()).then(one.cmp(other))
        });
        shared.truncate(MOST_SHARED);
        shared.sort_by_key(|(_, change, _)| change.is_of_label());
        Self { shared }
    }

    /// One of each kind of change, its place, and the objects that have it.
    pub fn shared(&self) -> impl Iterator<Item = (&'a Change, String, &[&'a ObjectReport])> {
        self.shared
            .iter()
            .map(|((place, _), change, members)| (*change, place.clone(), &members[..]))
    }

    /// The changes that the object's own entry has to show.
    pub fn own_changes(&self, object: &'a ObjectReport) -> Vec<&'a Change> {
        let is_shared = |change: &Change| {
            !self.shared.is_empty()
                && likeness(object, change)
                    .is_some_and(|it| self.shared.iter().any(|(shared, ..)| *shared == it))
        };
        let changes = object.changes.iter();
        changes
            .filter(|it| !(is_shared(it) || it.volatile && object.is_changed_hook()))
            .collect()
    }
}

/// Each change with the number of later ones that are like it, and without those.
pub fn within<'a>(object: &ObjectReport, changes: &[&'a Change]) -> Vec<(&'a Change, usize)> {
    let likenesses: Vec<_> = changes.iter().map(|it| likeness(object, it)).collect();
    let mut totals: HashMap<&Likeness, usize> = HashMap::new();
    likenesses
        .iter()
        .flatten()
        .for_each(|it| *totals.entry(it).or_default() += 1);
    totals.retain(|_, total| *total >= FEWEST_ALIKE);
    let kept = changes
        .iter()
        .zip(&likenesses)
        .filter_map(|(change, likeness)| {
            // The first takes the whole count, and leaves none for the others.
            let total = likeness
                .as_ref()
                .and_then(|it| totals.get_mut(it))
                .map_or(1, std::mem::take);
            Some((*change, total.checked_sub(1)?))
        });
    kept.collect()
}

/// `None` for a change that has to be seen in its own place, as a live edit has.
fn likeness(object: &ObjectReport, change: &Change) -> Option<Likeness> {
    let is_plain = change.cause == Cause::Chart && !change.volatile && change.chart.is_none();
    if !is_plain
        || change.path.steps().is_empty()
        || object.action == Action::Fail
        || object.id().is_crd()
    {
        return None;
    }
    let exactly = || format!("{:?} {:?}", change.live, change.after);
    if change.is_of_label() {
        return Some((format!("label {}", change.path.last_field()?), exactly()));
    }
    let texts = change
        .live
        .as_ref()
        .and_then(Value::as_str)
        .zip(change.after.as_ref().and_then(Value::as_str));
    let edits = texts
        .filter(|(old, _)| old.len() > words::LONGEST_SHORT_LINE)
        .and_then(|(old, new)| words::few_edits(old, new));
    let steps = change.path.steps();
    let mut place = Path::default();
    for (depth, step) in steps.iter().enumerate() {
        let is_last = depth + 1 == steps.len();
        let is_file = is_last && edits.is_some() && change.path.is_under(&["data"]);
        // The name of a variable says what its value means.
        let is_variable = depth > 0 && steps[depth - 1] == Step::Field("env".into());
        let is_any = is_file || matches!(step, Step::Item { .. }) && !is_last && !is_variable;
        place.push(if is_any {
            Step::Field("*".into())
        } else {
            step.clone()
        });
    }
    Some((
        place.to_string(),
        edits.map_or_else(exactly, |edits| format!("{edits:?}")),
    ))
}
