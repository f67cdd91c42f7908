//! Finds the changes that are alike in several objects, or in several places of one, so that each
//! is said once.

use std::collections::{HashMap, HashSet};
use std::ptr;

use serde_json::Value;

use super::words;
use crate::findings::{Action, Cause, Change, ObjectReport};
use crate::k8s::object::{Path, Step};
use crate::util::parallel;

const FEWEST_ALIKE: usize = 3;
/// Any more would be a list of their own to get through.
const MOST_SHARED: usize = 12;

/// The place of a change without the names of its items, and what happens there.
type Likeness = (String, String);

pub struct Repeats<'a> {
    groups: Vec<Group<'a>>,
    /// The changes that a group stands for, by their address.
    grouped: HashSet<usize>,
}

struct Group<'a> {
    likeness: Likeness,
    changes: Vec<&'a Change>,
    objects: Vec<&'a ObjectReport>,
}

impl<'a> Repeats<'a> {
    pub fn among(objects: &[&'a ObjectReport]) -> Self {
        // Comparing long texts word by word is most of what a report costs.
        let likenesses = parallel::map(objects, |object| {
            let changes = object.changes.iter();
            changes.map(|it| likeness(object, it)).collect::<Vec<_>>()
        });
        let mut alike: HashMap<Likeness, (Vec<&Change>, Vec<&ObjectReport>)> = HashMap::new();
        for (&object, likenesses) in objects.iter().zip(likenesses) {
            for (change, likeness) in object.changes.iter().zip(likenesses) {
                let Some(likeness) = likeness else { continue };
                let (changes, members) = alike.entry(likeness).or_default();
                changes.push(change);
                if members.last().is_none_or(|last| !ptr::eq(*last, object)) {
                    members.push(object);
                }
            }
        }
        let groups = alike
            .into_iter()
            .map(|(likeness, (changes, objects))| Group {
                likeness,
                changes,
                objects,
            });
        let mut groups: Vec<_> = groups
            .filter(|it| it.objects.len() >= FEWEST_ALIKE)
            .collect();
        groups.sort_by(|one, other| {
            let by_size = other.objects.len().cmp(&one.objects.len());
            by_size.then(one.likeness.cmp(&other.likeness))
        });
        groups.truncate(MOST_SHARED);
        groups.sort_by_key(|group| group.changes[0].is_of_label());
        let grouped = groups.iter().flat_map(|group| &group.changes);
        let grouped = grouped.map(|it| ptr::from_ref(*it).addr()).collect();
        Self { groups, grouped }
    }

    /// One of each kind of change, its place, and the objects that have it.
    pub fn shared(&self) -> impl Iterator<Item = (&'a Change, String, &[&'a ObjectReport])> {
        let groups = self.groups.iter();
        groups.map(|it| (it.changes[0], it.likeness.0.clone(), &it.objects[..]))
    }

    /// The changes that the object's own entry has to show.
    pub fn own_changes(&self, object: &'a ObjectReport) -> Vec<&'a Change> {
        let is_shared = |change: &Change| self.grouped.contains(&ptr::from_ref(change).addr());
        let changes = object.changes.iter();
        changes
            .filter(|it| !(is_shared(it) || it.volatile && object.is_changed_hook()))
            .collect()
    }
}

/// Each change with the number of later ones that are like it, and without those.
pub fn within<'a>(object: &ObjectReport, changes: &[&'a Change]) -> Vec<(&'a Change, usize)> {
    if changes.len() < FEWEST_ALIKE {
        return changes.iter().map(|it| (*it, 0)).collect();
    }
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
