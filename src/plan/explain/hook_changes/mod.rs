//! How a revision's hooks differ from an earlier one's. A revision number or a volatile value alone
//! is no difference.

mod renders;
mod templates;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

pub use self::renders::{MARKED_REVISION, Renders, may_be_revision};
use crate::findings::{Cause, Change};
use crate::k8s::object::{ObjectId, Path, Shape, compare, normalize};
use crate::k8s::yaml::Allowance;
use crate::release::{Hook, Record, manifest};
use crate::util::error::Result;

/// What tells generated values from the chart's own.
#[derive(Clone, Copy)]
pub enum Evidence<'a> {
    /// Other renders of the new revision.
    Renders(Renders<'a>),
    /// The templates in the two records, where there is no chart to render.
    Templates,
}

/// One hook that differs.
#[derive(Debug, Clone)]
pub struct ChangedHook {
    /// Its place among the new record's hooks; `None` if only the old record has it.
    pub index: Option<usize>,
    /// Both are normalized.
    pub old: Option<Value>,
    pub new: Option<Value>,
    /// A hook that comes or goes has one change, of the whole.
    pub changes: Vec<Change>,
}

/// The differences of the hooks that `is_wanted` picks.
pub fn between(
    old: &Record,
    new: &Record,
    evidence: Evidence<'_>,
    is_wanted: impl Fn(&Hook) -> bool,
) -> Result<Vec<ChangedHook>> {
    let (mut found, mut allowances) = (Vec::new(), <[Allowance; 2]>::default());
    let predecessors = predecessors(old.hooks(), new.hooks());
    let succeeded: HashSet<_> = predecessors.iter().flatten().copied().collect();
    let pairs = predecessors
        .into_iter()
        .enumerate()
        .map(|(index, predecessor)| (predecessor, Some(index)));
    for (predecessor, index) in pairs.chain(
        (0..old.hooks().len())
            .filter(|it| !succeeded.contains(it))
            .map(|it| (Some(it), None)),
    ) {
        let hooks = [
            predecessor.map(|it| &old.hooks()[it]),
            index.map(|it| &new.hooks()[it]),
        ];
        let [old_text, new_text] = hooks.map(|hook| hook.map_or("", |hook| hook.manifest.as_str()));
        if old_text == new_text || !hooks[1].or(hooks[0]).is_some_and(&is_wanted) {
            continue;
        }
        let (before, after) = (
            parse(old_text, &mut allowances[0])?,
            parse(new_text, &mut allowances[1])?,
        );
        let mut changes = match (&before, &after) {
            (Some(before), Some(after)) => differences(before, after),
            _ => vec![Change::new(Path::default(), Cause::Chart)],
        };
        match (evidence, hooks, index) {
            (Evidence::Renders(renders), [Some(_), _], Some(index)) => {
                renders.discard_generated(index, &mut changes)
            }
            (Evidence::Templates, [Some(earlier), Some(later)], _) => {
                templates::discard_generated([(old, earlier), (new, later)], &mut changes)
            }
            _ => {}
        }
        found.extend((!changes.is_empty()).then_some(ChangedHook {
            index,
            old: before,
            new: after,
            changes,
        }));
    }
    Ok(found)
}

/// For each new hook, the old one that it continues. One with a generated name is known by its
/// template.
fn predecessors(old: &[Hook], new: &[Hook]) -> Vec<Option<usize>> {
    let keys: [fn(&Hook) -> [&str; 3]; 3] = [
        |it| [&it.kind, &it.name, &it.path],
        |it| [&it.kind, &it.name, ""],
        |it| [&it.kind, "", &it.path],
    ];
    let (mut found, mut taken) = (vec![None; new.len()], HashSet::new());
    for key in keys {
        let mut free: HashMap<_, Vec<_>> = HashMap::new();
        for (index, hook) in old
            .iter()
            .enumerate()
            .rev()
            .filter(|(index, _)| !taken.contains(index))
        {
            free.entry(key(hook)).or_default().push(index);
        }
        for (hook, found) in new
            .iter()
            .zip(&mut found)
            .filter(|(_, found)| found.is_none())
        {
            *found = free.get_mut(&key(hook)).and_then(Vec::pop);
            taken.extend(*found);
        }
    }
    found
}

/// A hook is one document. The few that are a List are compared as that list.
fn parse(text: &str, allowance: &mut Allowance) -> Result<Option<Value>> {
    let mut objects: Vec<_> = manifest::objects_within(text, allowance)?
        .iter()
        .map(normalize)
        .collect();
    Ok(if objects.len() > 1 {
        Some(serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects}))
    } else {
        objects.pop()
    })
}

/// The differences between two manifests of one object, with the older values as both `stored` and
/// `live`.
pub fn differences(old: &Value, new: &Value) -> Vec<Change> {
    let change = |it: compare::Difference<'_>| Change {
        stored: it.left.cloned(),
        live: it.left.cloned(),
        after: it.right.cloned(),
        ..Change::new(it.path, Cause::Chart)
    };
    compare::exactly(Shape::of(&ObjectId::of(new)), old, new)
        .into_iter()
        .map(change)
        .collect()
}

#[cfg(test)]
mod tests;
