//! Who wrote which field, according to `managedFields`.

use serde_json::Value;

use super::field_set::{self, Claim};
use crate::k8s::object::Path;

#[derive(Debug, Clone, Copy)]
pub struct Manager<'a> {
    pub name: &'a str,
    pub applies: bool,
    pub subresource: Option<&'a str>,
    pub time: Option<&'a str>,
    pub(super) fields: &'a Value,
}

impl Manager<'_> {
    pub fn is_helm(&self) -> bool {
        self.name == "helm" && self.subresource.is_none()
    }
}

#[derive(Debug, Clone)]
pub struct Managers<'a> {
    object: &'a Value,
    all: Vec<Manager<'a>>,
}

impl<'a> Managers<'a> {
    pub fn of(object: &'a Value) -> Self {
        let entries = object["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten();
        let all = entries.map(|entry| Manager {
            name: entry["manager"].as_str().unwrap_or_default(),
            applies: entry["operation"] == "Apply",
            subresource: entry["subresource"].as_str(),
            time: entry["time"].as_str(),
            fields: &entry["fieldsV1"],
        });
        Self {
            object,
            all: all.collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Manager<'a>> {
        self.all.iter().copied()
    }

    /// Those with the closest claim to the value at `path`, the latest first.
    pub fn owners(&self, path: &Path) -> Vec<Manager<'a>> {
        let claims: Vec<_> = self.claims(path, self.object).collect();
        let closest = claims.iter().map(|(_, claim)| *claim).max();
        let mut owners: Vec<_> = claims
            .into_iter()
            .filter(|(_, claim)| Some(*claim) == closest)
            .map(|(it, _)| it)
            .collect();
        owners.sort_by_key(|owner| std::cmp::Reverse(owner.time));
        owners
    }

    /// Those who own the value at `path` or anything in it.
    pub fn contributors(&self, path: &Path) -> impl Iterator<Item = Manager<'a>> + use<'a> {
        let claims: Vec<_> = self.claims(path, self.object).collect();
        // A list that someone owns a part of is not atomic: whoever seems to own it whole once left
        // it empty.
        let is_granular = claims
            .iter()
            .any(|(_, claim)| *claim > Claim::EnclosingList);
        let least = if is_granular {
            Claim::Descendant
        } else {
            Claim::EnclosingList
        };
        claims
            .into_iter()
            .filter(move |(_, claim)| *claim >= least)
            .map(|(manager, _)| manager)
    }

    /// Those who still own `path`, which only `stated` has a value for.
    ///
    /// Removing a field takes it from its owner, so this is either whoever rewrote the atomic list
    /// around it, or a writer whose value the server never stored.
    pub fn owners_of_absent(&self, path: &Path, stated: &Value) -> Vec<Manager<'a>> {
        self.claims(path, stated)
            .filter(|(_, claim)| *claim > Claim::EnclosingMap)
            .map(|(manager, _)| manager)
            .collect()
    }

    fn claims(&self, path: &Path, object: &Value) -> impl Iterator<Item = (Manager<'a>, Claim)> {
        self.iter().filter_map(move |manager| {
            Some((manager, field_set::claim(manager.fields, path, object)?))
        })
    }
}
