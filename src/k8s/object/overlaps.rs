//! Finds which of many paths overlap another, without trying each.

use std::collections::HashMap;

use super::{Path, Step};

/// The positions of the paths that end at a place, and of those that go on beneath it.
#[derive(Default)]
pub struct Overlaps<'a> {
    ending: Vec<usize>,
    beneath: Vec<usize>,
    children: HashMap<&'a str, Overlaps<'a>>,
}

/// Equal steps have one name. Items without a key all share theirs, so the answer may hold more
/// than the paths that overlap.
fn name(step: &Step) -> &str {
    match step {
        Step::Field(name)
        | Step::Item {
            key: Some(_),
            label: name,
            ..
        } => name,
        Step::Item { key: None, .. } => "",
    }
}

impl<'a> Overlaps<'a> {
    /// The paths, and those that are looked up, have to be into objects of one shape.
    pub fn among(paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut root = Self::default();
        for (position, path) in paths.enumerate() {
            let mut node = &mut root;
            for step in path.steps() {
                node.beneath.push(position);
                node = node.children.entry(name(step)).or_default();
            }
            node.ending.push(position);
        }
        root
    }

    /// The positions of all paths that may overlap `path`, in order.
    pub fn candidates(&self, path: &Path) -> Vec<usize> {
        let (mut node, mut found) = (Some(self), self.ending.clone());
        for step in path.steps() {
            node = node.and_then(|it| it.children.get(name(step)));
            found.extend(node.iter().flat_map(|it| &it.ending));
        }
        found.extend(node.iter().flat_map(|it| &it.beneath));
        found.sort_unstable();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_candidates_are_the_paths_above_at_and_beneath() {
        let paths = [
            &["a", "b", "c"][..],
            &["a", "x"],
            &["a"],
            &["a", "b"],
            &["b"],
            &[],
        ]
        .map(Path::of_fields);
        let index = Overlaps::among(paths.iter());
        for path in paths.iter().chain([&Path::of_fields(&["a", "y", "z"])]) {
            let expected: Vec<_> = (0..paths.len())
                .filter(|it| paths[*it].overlaps(path))
                .collect();
            assert_eq!(index.candidates(path), expected, "{path}");
        }
    }
}
