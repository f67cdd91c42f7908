//! Which of a release's objects, and which of their drifted fields, a command is about.

use serde_json::Value;

use crate::findings::{Cause, Change, ObjectReport};
use crate::k8s::api::{Catalog, ObjectPattern};
use crate::k8s::object::{FieldPattern, ObjectId, Path, Shape, compare};
use crate::util::error::{Error, Result};
use crate::util::text::shell_word;

/// The maps and lists whose entries have nothing to do with each other.
const COLLECTIONS: [&str; 5] = ["env", "annotations", "labels", "data", "nodeSelector"];

#[derive(Clone)]
pub enum Choice {
    Everything,
    Some(Vec<Chosen>),
}

#[derive(Clone)]
pub struct Chosen {
    /// Without a namespace, it is in any.
    pub id: ObjectId,
    /// `None` for all of its fields.
    pub field: Option<FieldPattern>,
    /// The word of the command line that it came from.
    pub word: String,
}

impl Choice {
    /// Reads each `KIND/NAME[:FIELD]` against the objects that the release has.
    pub fn read(
        words: &[String],
        release: &str,
        ids: &[ObjectId],
        catalog: &Catalog,
    ) -> Result<Self> {
        let mut chosen = Vec::new();
        for word in words {
            // A name may have colons, so the longest name comes first.
            let splits = word
                .rmatch_indices(':')
                .map(|(at, _)| (&word[..at], Some(&word[at + 1..])));
            let found =
                [(word.as_str(), None)]
                    .into_iter()
                    .chain(splits)
                    .find_map(|(object, field)| {
                        let pattern: ObjectPattern = object.parse().ok()?;
                        let matching: Vec<_> = ids
                            .iter()
                            .filter(|id| pattern.matches(id, catalog))
                            .collect();
                        (!matching.is_empty()).then_some((matching, field))
                    });
            let (matching, field) = found.ok_or_else(|| not_found(release, word))?;
            let field = match field {
                Some("") => {
                    return Err(Error::usage(format!("{word} has no field after its colon")));
                }
                field => field.map(str::parse).transpose().map_err(Error::usage)?,
            };
            chosen.extend(matching.into_iter().map(|id| Chosen {
                id: id.clone(),
                field: field.clone(),
                word: word.clone(),
            }));
        }
        Ok(if words.is_empty() {
            Self::Everything
        } else {
            Self::Some(chosen)
        })
    }

    pub fn any_of(choices: impl Iterator<Item = Self>, is_everything: bool) -> Self {
        let chosen = choices.flat_map(|it| match it {
            Self::Everything => Vec::new(),
            Self::Some(chosen) => chosen,
        });
        if is_everything {
            Self::Everything
        } else {
            Self::Some(chosen.collect())
        }
    }

    fn of(&self, id: &ObjectId) -> impl Iterator<Item = &Chosen> {
        let chosen = match self {
            Self::Everything => &[][..],
            Self::Some(chosen) => chosen,
        };
        chosen.iter().filter(move |it| it.is_of(id))
    }

    pub fn has_object(&self, id: &ObjectId) -> bool {
        matches!(self, Self::Everything) || self.of(id).next().is_some()
    }

    pub fn has_all_of(&self, id: &ObjectId) -> bool {
        matches!(self, Self::Everything) || self.of(id).any(|it| it.field.is_none())
    }

    pub fn names_field(&self, id: &ObjectId, path: &Path) -> bool {
        self.of(id)
            .filter_map(|it| it.field.as_ref())
            .any(|field| field.covers(path))
    }

    /// The chosen changes of one object. An addition is split where only a part of it is chosen.
    pub fn narrow(&self, id: &ObjectId, changes: &[Change]) -> Vec<Change> {
        let narrowed = changes.iter().flat_map(|change| {
            match self.has_all_of(id) || self.names_field(id, &change.path) {
                true => vec![change.clone()],
                false => self.narrow(id, &parts(id, change)),
            }
        });
        narrowed.collect()
    }

    /// Fails on a word that names no field which has drifted or which the chart states. `drift`
    /// and `stated` are the release's objects.
    pub fn check_fields(
        &self,
        release: &str,
        stated: &[Value],
        drift: &[ObjectReport],
    ) -> Result<()> {
        let Self::Some(chosen) = self else {
            return Ok(());
        };
        let names_something = |it: &Chosen| {
            let alone = Self::Some(vec![it.clone()]);
            let objects = stated.iter().filter(|object| {
                it.is_of(&ObjectId {
                    namespace: it.id.namespace.clone(),
                    ..ObjectId::of(object)
                })
            });
            let whole = objects.map(|object| Change {
                live: Some(object.clone()),
                ..Change::new(Path::default(), Cause::Added)
            });
            let drifted = drift
                .iter()
                .filter(|object| it.is_of(&object.id()))
                .flat_map(|it| it.changes.clone());
            it.field.is_none()
                || !alone
                    .narrow(&it.id, &drifted.chain(whole).collect::<Vec<_>>())
                    .is_empty()
        };
        let unfounded = chosen.iter().find(|one| {
            !chosen
                .iter()
                .any(|other| other.word == one.word && names_something(other))
        });
        unfounded.map_or(Ok(()), |it| Err(not_found(release, &it.word)))
    }
}

impl Chosen {
    pub fn is_of(&self, id: &ObjectId) -> bool {
        let is_here = self.id.namespace.is_none()
            || id.namespace.is_none()
            || self.id.namespace == id.namespace;
        id.is(self.id.group(), &self.id.kind) && self.id.name == id.name && is_here
    }
}

fn not_found(release: &str, word: &str) -> Error {
    Error::cluster(format!("release {release} has no {word}")).hint(format!(
        "`helm drift diff {}` names what has drifted",
        shell_word(release)
    ))
}

/// The entries of a map or a list that was added whole. Any other change has none.
fn parts(id: &ObjectId, change: &Change) -> Vec<Change> {
    let Some(value) = change.live.as_ref().filter(|_| change.stored.is_none()) else {
        return Vec::new();
    };
    let part = |(step, _, value): (_, _, &Value)| Change {
        path: change.path.child(step),
        live: Some(value.clone()),
        ..change.clone()
    };
    compare::children(Shape::of(id).at(&change.path), value)
        .into_iter()
        .map(part)
        .collect()
}

/// The changes, with a change for each variable or annotation where several were added at once.
pub fn singly(id: &ObjectId, changes: &[Change]) -> Vec<Change> {
    let split = changes.iter().flat_map(|change| {
        let is_collection = change
            .path
            .last_field()
            .is_some_and(|it| COLLECTIONS.contains(&it));
        Some(parts(id, change))
            .filter(|parts| is_collection && !parts.is_empty())
            .unwrap_or_else(|| vec![change.clone()])
    });
    split.collect()
}
