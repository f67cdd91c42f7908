//! The data that Kubernetes deletes in the wake of a write: through owner references, and through a
//! StatefulSet's `persistentVolumeClaimRetentionPolicy`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use crate::k8s::object::{ObjectId, is_being_deleted, text_at};
use crate::plan::helm::request;
use crate::plan::{Intent, PredictedStep, Strategy};

/// Where claims cannot be listed, they are named from the StatefulSet, up to this many for each
/// template.
const MOST_GUESSED: usize = 100;

/// What a command does to a live object, as far as that can cost other objects.
#[derive(Debug, Clone, Copy)]
pub struct Removal<'a> {
    pub live: &'a Value,
    /// It is deleted, and its dependents are not orphaned.
    pub cascades: bool,
    /// What it becomes, or is created again as.
    pub after: Option<&'a Value>,
}

/// The objects that hold data, and whatever owns them. Only their metadata is read.
#[derive(Debug, Default)]
pub struct Ownership {
    pub holders: Vec<Value>,
    /// By uid. An owner that no longer exists is `None`; one that could not be read has no entry.
    pub owners: HashMap<String, Option<Value>>,
    /// The namespaces whose claims could not be listed.
    pub unlisted: HashSet<String>,
}

impl<'a> Removal<'a> {
    /// `None` for a step that can cost no other object.
    pub fn of(step: &'a PredictedStep, strategy: &Strategy) -> Option<Self> {
        let orphans = request::orphans_when_recreated(step)
            || strategy.flags.orphans && step.intent == Intent::Delete;
        let cascades = deletes_live(step, strategy) && !orphans;
        let removal = Self {
            live: step.live.as_deref()?,
            cascades,
            after: step.after.as_deref(),
        };
        (cascades || removal.dropped_ordinals().is_some()).then_some(removal)
    }

    /// The ordinals that a StatefulSet has and those that it keeps, if it deletes the claims of the
    /// others. See `isClaimOwnerUpToDate` in Kubernetes'
    /// `pkg/controller/statefulset/stateful_set_utils.go`.
    fn dropped_ordinals(&self) -> Option<(Range<u64>, Range<u64>, &'a Value)> {
        let deletes = |set: &Value, when: &str| {
            set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
        };
        let (kept, set) = match self.after {
            _ if !ObjectId::of(self.live).is("apps", "StatefulSet") => return None,
            _ if self.cascades => deletes(self.live, "whenDeleted").then_some((0..0, self.live))?,
            Some(after) if deletes(after, "whenScaled") => (ordinals(after), after),
            _ => return None,
        };
        let had = ordinals(self.live);
        (!had.is_empty() && (had.start < kept.start || had.end > kept.end))
            .then_some((had, kept, set))
    }

    /// Whether the StatefulSet's policy deletes this claim.
    fn drops_claim(&self, claim: &ObjectId) -> bool {
        let Some((had, kept, set)) = self.dropped_ordinals() else {
            return false;
        };
        let ordinal = claim_prefixes(set)
            .find_map(|prefix| claim.name.strip_prefix(&prefix)?.parse::<u64>().ok());
        claim.kind == "PersistentVolumeClaim"
            && claim.namespace == ObjectId::of(self.live).namespace
            && ordinal.is_some_and(|ordinal| had.contains(&ordinal) && !kept.contains(&ordinal))
    }

    /// The claims that the policy deletes, if each pod has them.
    fn expected_claims(&self) -> Vec<ObjectId> {
        let Some((had, kept, set)) = self.dropped_ordinals() else {
            return Vec::new();
        };
        let dropped = (had.start..had.end.min(kept.start))
            .chain(had.start.max(kept.end)..had.end)
            .take(MOST_GUESSED);
        let names = claim_prefixes(set)
            .flat_map(|prefix| dropped.clone().map(move |it| format!("{prefix}{it}")));
        let namespace = ObjectId::of(self.live).namespace;
        let claim = |name| ObjectId {
            api_version: "v1".into(),
            kind: "PersistentVolumeClaim".into(),
            namespace: namespace.clone(),
            name,
        };
        names.map(claim).collect()
    }
}

/// Whether the object that is in the cluster now may be gone after the step.
pub fn deletes_live(step: &PredictedStep, strategy: &Strategy) -> bool {
    // A client-side Helm fails on a hook's existing object before it gets to delete it.
    let is_spent_hook =
        step.writes() && step.hook.delete_policy.on_success && strategy.is_server_side();
    let is_deleted =
        matches!(step.intent, Intent::Delete | Intent::Recreate) || step.may_yet_be_deleted;
    step.live.is_some() && (is_deleted || is_spent_hook)
}

fn ordinals(set: &Value) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// What the names of a StatefulSet's claims have before the ordinal.
fn claim_prefixes(set: &Value) -> impl Iterator<Item = String> {
    let (name, templates) = (
        ObjectId::of(set).name,
        set["spec"]["volumeClaimTemplates"].as_array(),
    );
    templates
        .into_iter()
        .flatten()
        .map(move |template| format!("{}-{name}-", ObjectId::of(template).name))
}

pub fn owner_references(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"]
        .as_array()
        .map_or(&[], Vec::as_slice)
}

fn uid(object: &Value) -> &str {
    text_at(object, "/metadata/uid").unwrap_or_default()
}

/// Whether the object's loss would be news. A generic ephemeral volume's claim is meant to go with
/// its pod.
pub fn is_lasting(holder: &Value) -> bool {
    let name = ObjectId::of(holder).name;
    let is_its_pod = |owner: &Value| {
        let prefix = format!("{}-", owner["name"].as_str().unwrap_or_default());
        owner["kind"] == "Pod" && owner["controller"] == true && name.starts_with(&prefix)
    };
    !is_being_deleted(holder) && !owner_references(holder).iter().any(is_its_pod)
}

/// What becomes of an object once the removals are done.
#[derive(Clone, Copy)]
enum Fate {
    Stays,
    /// It is gone or going, whatever this command does.
    Absent,
    /// It goes with the removal at this place.
    Collected(usize),
}

impl Ownership {
    /// For each removal, the holders of data that go with it.
    pub fn collected(&self, removals: &[Removal<'_>]) -> Vec<Vec<ObjectId>> {
        let deleted = removals
            .iter()
            .enumerate()
            .filter(|(_, removal)| removal.cascades);
        let mut fates: HashMap<_, _> = deleted
            .map(|(place, it)| (uid(it.live), Fate::Collected(place)))
            .collect();
        let deleted: HashSet<_> = fates.keys().copied().collect();
        let is_unlisted = |it: &Removal<'_>| {
            ObjectId::of(it.live)
                .namespace
                .is_some_and(|it| self.unlisted.contains(&it))
        };
        let mut collected: Vec<_> = removals
            .iter()
            .map(|it| {
                if is_unlisted(it) {
                    it.expected_claims()
                } else {
                    Vec::new()
                }
            })
            .collect();
        for holder in self
            .holders
            .iter()
            .filter(|holder| !deleted.contains(uid(holder)))
        {
            let id = ObjectId::of(holder);
            // The controller makes a deleted set the owner ahead of time, unless the policy is only
            // moments old.
            let by_policy = |it: &Removal<'_>| {
                it.drops_claim(&id) && (!it.cascades || owner_references(holder).is_empty())
            };
            let place = match self.fate(holder, &mut fates) {
                Fate::Collected(place) => Some(place),
                Fate::Stays | Fate::Absent => removals.iter().position(by_policy),
            };
            place
                .into_iter()
                .for_each(|place| collected[place].push(id.clone()));
        }
        collected
    }

    /// The garbage collector deletes an object once all its owners are gone.
    fn fate<'a>(&'a self, object: &'a Value, fates: &mut HashMap<&'a str, Fate>) -> Fate {
        let mut fate = if owner_references(object).is_empty() {
            Fate::Stays
        } else {
            Fate::Absent
        };
        for owner in owner_references(object)
            .iter()
            .filter_map(|reference| reference["uid"].as_str())
        {
            if !fates.contains_key(owner) {
                // Owners that own each other in a circle stay.
                fates.insert(owner, Fate::Stays);
                let found = match self.owners.get(owner) {
                    Some(Some(owner)) => self.fate(owner, fates),
                    Some(None) => Fate::Absent,
                    None => Fate::Stays,
                };
                fates.insert(owner, found);
            }
            match fates[owner] {
                Fate::Stays => return Fate::Stays,
                Fate::Absent => {}
                collected @ Fate::Collected(_) => fate = collected,
            }
        }
        fate
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owned(kind: &str, name: &str, owners: &[&str]) -> Value {
        let owners: Vec<_> = owners.iter().map(|uid| json!({"uid": uid})).collect();
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "uid": name, "namespace": "a", "ownerReferences": owners}})
    }

    fn names(ownership: &Ownership, removal: Removal<'_>) -> Vec<String> {
        ownership
            .collected(&[removal])
            .concat()
            .into_iter()
            .map(|id| id.name)
            .collect()
    }

    #[test]
    fn a_claim_goes_only_when_all_its_owners_do() {
        let claims = [
            ("direct", &["root"][..]),
            ("deep", &["middle", "gone"]),
            ("shared", &["root", "other"]),
            ("looped", &["loop"]),
            ("stale", &["gone"]),
        ];
        let owners = [
            ("middle", &["root"][..]),
            ("other", &[]),
            ("loop", &["loop", "root"]),
        ];
        let owners =
            owners.map(|(name, owners)| (name.to_owned(), Some(owned("Widget", name, owners))));
        let ownership = Ownership {
            holders: claims
                .map(|(name, owners)| owned("PersistentVolumeClaim", name, owners))
                .into(),
            owners: owners
                .into_iter()
                .chain([("gone".to_owned(), None)])
                .collect(),
            ..Ownership::default()
        };
        let live = &owned("Widget", "root", &[]);
        assert_eq!(
            names(
                &ownership,
                Removal {
                    live,
                    cascades: true,
                    after: None
                }
            ),
            ["direct", "deep"]
        );
        assert_eq!(
            names(
                &ownership,
                Removal {
                    live,
                    cascades: false,
                    after: None
                }
            ),
            [""; 0]
        );
    }

    #[test]
    fn the_ordinals_that_a_set_gives_up_lose_their_claims_listed_or_not() {
        let set = |start: u8, replicas: u8, policy: &str| {
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "namespace": "a"},
                "spec": {"replicas": replicas, "ordinals": {"start": start}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
                    "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy}}})
        };
        let holders = (0..5)
            .map(|ordinal| owned("PersistentVolumeClaim", &format!("data-db-{ordinal}"), &[]));
        let listed = Ownership {
            holders: holders.collect(),
            ..Ownership::default()
        };
        for ownership in [
            listed,
            Ownership {
                unlisted: ["a".to_owned()].into(),
                ..Ownership::default()
            },
        ] {
            let lost = |after| {
                names(
                    &ownership,
                    Removal {
                        live: &set(0, 3, "Retain"),
                        cascades: false,
                        after: Some(&after),
                    },
                )
            };
            assert_eq!(lost(set(0, 1, "Delete")), ["data-db-1", "data-db-2"]);
            assert_eq!(lost(set(1, 3, "Delete")), ["data-db-0"]);
            assert_eq!(
                [lost(set(0, 1, "Retain")), lost(set(0, 4, "Delete"))].concat(),
                [""; 0]
            );
        }
    }
}
