//! Collects the edits to a release's revisions, and shows each once, masked.

use std::collections::BTreeMap;

use crate::config::Rule;
use crate::redact;
use crate::repair::outcome::{Diff, Object, Release};
use crate::repair::{Edit, Finding, Mask};
use crate::report::lines;

const CONTEXT_LINES: usize = 2;

/// Most revisions of a release need the same edits. They wait here until all of its secrets are
/// known.
#[derive(Default)]
pub struct Edits {
    /// Positions in the release's `objects`.
    objects: BTreeMap<Finding, usize>,
    /// By the position of the last object in the document, and its texts before and after.
    diffs: BTreeMap<(usize, [String; 2]), Diff>,
}

impl Edits {
    pub fn add(&mut self, release: &mut Release, edit: Edit, revision: u64) {
        let mut last = 0;
        for finding in &edit.findings {
            last = *self.objects.entry(finding.clone()).or_insert_with(|| {
                release.objects.push(Object::new(finding.clone()));
                release.objects.len() - 1
            });
            add_revision(&mut release.objects[last].revisions, revision);
        }
        if edit.before != edit.after {
            let objects = edit
                .findings
                .iter()
                .map(|finding| finding.object.to_string())
                .collect();
            let new = Diff {
                objects,
                revisions: Vec::new(),
                lines: Vec::new(),
            };
            add_revision(
                &mut self
                    .diffs
                    .entry((last, [edit.before, edit.after]))
                    .or_insert(new)
                    .revisions,
                revision,
            );
        }
    }

    /// Gives the release its diffs. With `secrets`, they and all else that it says are masked.
    pub fn show(
        self,
        release: &mut Release,
        secrets: Option<&redact::Mask>,
        rules: &[Rule],
        colour: bool,
    ) {
        let mask = secrets.map(|secrets| Mask {
            rules,
            namespace: &release.namespace,
            secrets,
        });
        let mut diffs = Vec::from_iter(self.diffs);
        diffs.sort_by_key(|((last, _), diff)| (diff.revisions.first().copied(), *last));
        let mut shown = BTreeMap::new();
        for ((last, texts), diff) in diffs {
            let [before, after] = mask
                .as_ref()
                .map(|mask| mask.texts([&texts[0], &texts[1]]))
                .unwrap_or(texts);
            let lines = lines::diff(&before, &after, CONTEXT_LINES, colour);
            let index = *shown.entry((last, lines.clone())).or_insert_with(|| {
                release.objects[last].diffs.push(release.diffs.len());
                release.diffs.push(Diff {
                    objects: diff.objects,
                    revisions: Vec::new(),
                    lines,
                });
                release.diffs.len() - 1
            });
            diff.revisions
                .into_iter()
                .for_each(|revision| add_revision(&mut release.diffs[index].revisions, revision));
        }
        secrets
            .into_iter()
            .for_each(|secrets| hide_in_remarks(release, secrets));
    }
}

fn hide_in_remarks(release: &mut Release, mask: &redact::Mask) {
    let notes = release
        .objects
        .iter_mut()
        .flat_map(|object| &mut object.notes);
    notes.for_each(|note| *note = mask.wording(note));
    let leftovers = release
        .stuck
        .iter_mut()
        .flat_map(|stuck| &mut stuck.leftovers)
        .map(|it| &mut it.name);
    let names = release
        .objects
        .iter_mut()
        .map(|object| &mut object.name)
        .chain(leftovers);
    names
        .chain(release.diffs.iter_mut().flat_map(|diff| &mut diff.objects))
        .for_each(|name| *name = mask.name(name));
}

fn add_revision(revisions: &mut Vec<u64>, revision: u64) {
    if let Err(position) = revisions.binary_search(&revision) {
        revisions.insert(position, revision);
    }
}
