//! What becomes of one `apiVersion` and kind. Mappings propose, and discovery has the last word.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::removals;
use crate::config::Mapping;
use crate::k8s::api::{Catalog, Lookup};
use crate::k8s::object::group_of;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiType {
    pub api_version: String,
    pub kind: String,
}

impl fmt::Display for ApiType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.api_version, self.kind)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Convert(ApiType),
    Drop,
    Leave(Obstacle),
}

/// Why an object can't be repaired now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    /// It works today, and what it needs comes only with a newer Kubernetes.
    AfterUpgrade,
    /// An API did not answer.
    Unavailable,
    MissingCrd,
    NoSuccessor,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    pub action: Action,
    /// The minor version of Kubernetes.
    pub removed_in: Option<u32>,
    pub notes: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Rules {
    /// Every version of every group.
    pub catalog: Catalog,
    /// Each group's `apiVersion`s, the preferred one first.
    pub versions: BTreeMap<String, Vec<String>>,
    /// The first that fits is used, ahead of the built-in table.
    pub mappings: Vec<Mapping>,
    /// Also treat as gone what this minor version of Kubernetes no longer serves.
    pub target: Option<u32>,
    /// Drop custom resources whose CRD is gone.
    pub drop_missing: bool,
}

struct Step {
    to: Option<ApiType>,
    is_built_in: bool,
}

/// Where a chain of mappings leads.
struct Chain {
    /// The last stop that is served.
    served: Option<ApiType>,
    /// The last stop of all; `None` when the kind has no successor.
    end: Option<ApiType>,
}

impl Rules {
    /// `None` when nothing is wrong with the type.
    pub(super) fn decide(&self, from: &ApiType) -> Option<Decision> {
        let is_served = match self.catalog.lookup(&from.api_version, &from.kind) {
            Lookup::Served(_) if !self.is_doomed(from) => return None,
            Lookup::Served(_) => true,
            Lookup::NotServed => false,
            Lookup::Unavailable(reason) => return Some(unavailable(&from.api_version, reason)),
        };
        let (action, notes) = match self.follow(from) {
            Err(decision) => return Some(decision),
            Ok(chain) if is_served => self.ahead_of_removal(from, chain),
            Ok(chain) => match self.after_removal(from, chain) {
                Ok(outcome) => outcome,
                Err(decision) => return Some(decision),
            },
        };
        Some(Decision {
            action,
            removed_in: self.removed_in(from),
            notes,
        })
    }

    fn ahead_of_removal(&self, from: &ApiType, chain: Chain) -> (Action, Vec<String>) {
        let wait = |note: String| (Action::Leave(Obstacle::AfterUpgrade), vec![note]);
        match (
            chain.served.filter(|served| !self.is_doomed(served)),
            chain.end,
        ) {
            (Some(to), _) if group_of(&to.api_version) == group_of(&from.api_version) => {
                (Action::Convert(to), vec![])
            }
            // Kubernetes serves one Ingress under two groups. Two CRDs are two sets of objects.
            (Some(to), _) if removals::is_built_in(group_of(&from.api_version)) => {
                let note = format!(
                    "Move the chart to {} before its next upgrade: Helm may delete an object whose group changes.",
                    to.api_version
                );
                (Action::Convert(to), vec![note])
            }
            (Some(to), _) => wait(format!(
                "Mapping it to {to} while both are served would orphan the live object."
            )),
            (None, Some(end)) => wait(format!(
                "Its successor, {}, is not served yet.",
                end.api_version
            )),
            (None, None) => wait(
                "It has no successor, and dropping it now would orphan the live object.".to_owned(),
            ),
        }
    }

    fn after_removal(
        &self,
        from: &ApiType,
        chain: Chain,
    ) -> Result<(Action, Vec<String>), Decision> {
        let (action, note) = match (chain.served, chain.end) {
            (Some(to), _) => {
                let again = self.removed_in(&to).filter(|_| self.is_doomed(&to));
                let note = again.map(|minor| {
                    format!("{} goes in 1.{minor}: repair again then.", to.api_version)
                });
                (Action::Convert(to), note)
            }
            (None, None) => (Action::Drop, Some("The kind has no successor.".to_owned())),
            (None, Some(end)) => {
                let is_custom = !removals::is_built_in(group_of(&end.api_version));
                let other_version = if is_custom {
                    self.other_version(&end)?
                } else {
                    None
                };
                match other_version {
                    Some(to) => {
                        let note = "This is the version that the cluster serves. Check that the fields still fit it.";
                        (Action::Convert(to), Some(note.to_owned()))
                    }
                    None if is_custom && self.drop_missing => {
                        (Action::Drop, Some("Its CRD is gone.".to_owned()))
                    }
                    None if is_custom => {
                        let note = format!(
                            "No CRD serves {end}. Install it, or give --drop-missing-crds."
                        );
                        (Action::Leave(Obstacle::MissingCrd), Some(note))
                    }
                    None if end == *from => {
                        let note =
                            "It is not served, and no successor is known. A mapping can name one.";
                        (Action::Leave(Obstacle::NoSuccessor), Some(note.to_owned()))
                    }
                    None => {
                        let note =
                            format!("Its successor, {}, is not served either.", end.api_version);
                        (Action::Leave(Obstacle::NoSuccessor), Some(note))
                    }
                }
            }
        };
        Ok((action, note.into_iter().collect()))
    }

    /// Kubernetes' own steps are followed to the newest served version; a mapping's, only as far as
    /// needed.
    fn follow(&self, from: &ApiType) -> Result<Chain, Decision> {
        let mut chain = Chain {
            served: None,
            end: Some(from.clone()),
        };
        let mut visited = vec![from.clone()];
        while let Some(step) = chain.end.as_ref().and_then(|end| self.step(end)) {
            let has_arrived = chain
                .served
                .as_ref()
                .is_some_and(|served| !self.is_doomed(served));
            if (has_arrived && !step.is_built_in)
                || step.to.as_ref().is_some_and(|to| visited.contains(to))
            {
                break;
            }
            if let Some(to) = &step.to {
                match self.catalog.lookup(&to.api_version, &to.kind) {
                    Lookup::Served(_) => chain.served = Some(to.clone()),
                    Lookup::NotServed => {}
                    Lookup::Unavailable(reason) => {
                        return Err(unavailable(&to.api_version, reason));
                    }
                }
                visited.push(to.clone());
            }
            chain.end = step.to;
        }
        Ok(chain)
    }

    fn step(&self, from: &ApiType) -> Option<Step> {
        if let Some(mapping) = self.mapping(from) {
            let to = mapping.to.as_ref().map(|to| {
                self.spelled(
                    &to.api_version,
                    to.kind.as_ref().unwrap_or(&from.kind),
                    from,
                )
            });
            return Some(Step {
                to,
                is_built_in: false,
            });
        }
        let successor = removals::step(&from.api_version, &from.kind)?.successor;
        let to = successor.map(|next| ApiType {
            api_version: next.to_owned(),
            kind: from.kind.clone(),
        });
        Some(Step {
            to,
            is_built_in: true,
        })
    }

    /// A mapping's kind may be in any letter case.
    fn spelled(&self, api_version: &str, kind: &str, from: &ApiType) -> ApiType {
        let served = self
            .catalog
            .resources()
            .filter(|resource| resource.api_version == api_version);
        let mut spellings = served
            .map(|resource| resource.kind.as_str())
            .chain([from.kind.as_str()]);
        let kind = spellings
            .find(|spelling| spelling.eq_ignore_ascii_case(kind))
            .unwrap_or(kind);
        ApiType {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        }
    }

    fn mapping(&self, from: &ApiType) -> Option<&Mapping> {
        let of_version = || {
            self.mappings
                .iter()
                .filter(|mapping| mapping.from.api_version == from.api_version)
        };
        of_version()
            .find(|mapping| {
                mapping
                    .from
                    .kind
                    .as_ref()
                    .is_some_and(|kind| kind.eq_ignore_ascii_case(&from.kind))
            })
            .or_else(|| of_version().find(|mapping| mapping.from.kind.is_none()))
    }

    /// Published mapping files get some of Kubernetes' dates wrong, so the table goes first.
    fn removed_in(&self, of: &ApiType) -> Option<u32> {
        let built_in = removals::step(&of.api_version, &of.kind).map(|removal| removal.removed_in);
        built_in.or_else(|| Some(self.mapping(of)?.removed_in?.minor))
    }

    fn is_doomed(&self, of: &ApiType) -> bool {
        self.target.is_some_and(|target| {
            self.removed_in(of)
                .is_some_and(|removed_in| removed_in <= target)
        })
    }

    fn other_version(&self, of: &ApiType) -> Result<Option<ApiType>, Decision> {
        for api_version in self
            .versions
            .get(group_of(&of.api_version))
            .into_iter()
            .flatten()
        {
            match self.catalog.lookup(api_version, &of.kind) {
                Lookup::Served(_) => {
                    return Ok(Some(ApiType {
                        api_version: api_version.clone(),
                        ..of.clone()
                    }));
                }
                Lookup::NotServed => {}
                Lookup::Unavailable(reason) => return Err(unavailable(api_version, reason)),
            }
        }
        Ok(None)
    }
}

fn unavailable(api_version: &str, reason: &str) -> Decision {
    let note = format!(
        "{api_version} did not answer ({reason}). That is not a removal: bring it back, and try again."
    );
    Decision {
        action: Action::Leave(Obstacle::Unavailable),
        removed_in: None,
        notes: vec![note],
    }
}
