//! Reads many objects with few requests.

use std::collections::{BTreeMap, HashMap};

use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use super::read::{Listing, PAGE_SIZE, Page, listed_object};
use super::wire::unreadable;
use crate::k8s::api::{ApiError, Resource, Target};

/// Helm puts this label on everything that it installs. An object that lacks it is read singly.
pub const MANAGED_BY_HELM: &str = "app.kubernetes.io/managed-by=Helm";
/// From this many objects of a kind in one namespace, a list is cheaper.
const WORTH_A_LIST: usize = 8;
/// From this many, spread thinly over namespaces, a list of the whole cluster is.
const WORTH_A_WIDE_LIST: usize = 32;

type Fetched = Result<Option<Value>, ApiError>;

/// Objects of one kind that are read together, by their positions among the targets.
#[derive(Debug, PartialEq)]
struct Batch<'a> {
    resource: &'a Resource,
    namespace: Option<&'a str>,
    positions: Vec<usize>,
}

#[derive(Deserialize)]
struct Named {
    metadata: Name,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Name {
    namespace: Option<String>,
    name: String,
}

impl Cluster {
    /// What [`Self::get`] would give for each target, in order.
    pub async fn fetch_all(&self, targets: &[Target]) -> Vec<Fetched> {
        let batches = batches(targets);
        let fetched = join_all(batches.iter().map(|batch| self.fetch_batch(batch, targets))).await;
        let mut fetched: Vec<_> = fetched.into_iter().flatten().collect();
        fetched.sort_unstable_by_key(|(position, _)| *position);
        fetched.into_iter().map(|(_, object)| object).collect()
    }

    async fn fetch_batch(&self, batch: &Batch<'_>, targets: &[Target]) -> Vec<(usize, Fetched)> {
        let mut wanted: HashMap<Name, Vec<usize>> = HashMap::new();
        for &position in &batch.positions {
            let Target {
                namespace, name, ..
            } = &targets[position];
            wanted
                .entry(Name {
                    namespace: namespace.clone(),
                    name: name.clone(),
                })
                .or_default()
                .push(position);
        }
        let mut found = Vec::new();
        if wanted.len() >= WORTH_A_LIST && is_listable(batch.resource) {
            // The list is only a shortcut. If it fails, the single reads say what is wrong with
            // each object.
            let _ = self.pick_from_list(batch, &mut wanted, &mut found).await;
        }
        let read = |positions: Vec<usize>| async move {
            (self.get(&targets[positions[0]]).await, positions)
        };
        found.extend(join_all(wanted.into_values().map(read)).await);
        let spread = |(object, positions): (Fetched, Vec<usize>)| {
            let copies = std::iter::repeat_n(object, positions.len());
            positions.into_iter().zip(copies)
        };
        found.into_iter().flat_map(spread).collect()
    }

    /// Moves objects from `wanted` to `found`, and stops at a page that holds mostly others. So
    /// what is downloaded stays in proportion to what is wanted, however large the collection.
    async fn pick_from_list(
        &self,
        batch: &Batch<'_>,
        wanted: &mut HashMap<Name, Vec<usize>>,
        found: &mut Vec<(Fetched, Vec<usize>)>,
    ) -> Result<(), ApiError> {
        let Batch {
            resource,
            namespace,
            ..
        } = *batch;
        let listing = Listing {
            selector: MANAGED_BY_HELM,
            ..Listing::all(resource, namespace)
        };
        let mut token = String::new();
        loop {
            let answer = self
                .page(listing, PAGE_SIZE.min(2 * wanted.len()), &token)
                .await?;
            let page: Page = answer.parse()?;
            let before = found.len();
            for item in page.items() {
                let Named { metadata } = serde_json::from_str(item.get()).map_err(unreadable)?;
                if let Some(positions) = wanted.remove(&metadata) {
                    found.push((listed_object(item, resource).map(Some), positions));
                }
            }
            let paid_off = 4 * (found.len() - before) > page.items().len();
            if page.next().is_empty() || wanted.len() < WORTH_A_LIST || !paid_off {
                return Ok(());
            }
            token = page.next().to_owned();
        }
    }
}

/// CRDs are too large to download on the off chance. To list Secrets, the server would have to go
/// through every release record, and would send secrets that nobody asked for.
fn is_listable(resource: &Resource) -> bool {
    *resource != Resource::crds() && !(resource.api_version == "v1" && resource.kind == "Secret")
}

fn batches(targets: &[Target]) -> Vec<Batch<'_>> {
    let mut kinds: BTreeMap<&Resource, BTreeMap<Option<&str>, Vec<usize>>> = BTreeMap::new();
    for (position, target) in targets.iter().enumerate() {
        kinds
            .entry(&target.resource)
            .or_default()
            .entry(target.namespace.as_deref())
            .or_default()
            .push(position);
    }
    let mut batches = Vec::new();
    for (resource, namespaces) in kinds {
        let scattered: usize = namespaces
            .values()
            .map(Vec::len)
            .filter(|count| *count < WORTH_A_LIST)
            .sum();
        if scattered >= WORTH_A_WIDE_LIST {
            batches.push(Batch {
                resource,
                namespace: None,
                positions: namespaces.into_values().flatten().collect(),
            });
        } else {
            batches.extend(namespaces.into_iter().map(|(namespace, positions)| Batch {
                resource,
                namespace,
                positions,
            }));
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(namespaces: usize, each: usize) -> Vec<(Option<String>, usize)> {
        let resource = Resource::new("v1", "Service", "services", true);
        let target = |number| resource.named(&format!("n{}", number / each), &format!("s{number}"));
        let targets: Vec<_> = (0..namespaces * each).map(target).collect();
        batches(&targets)
            .iter()
            .map(|batch| (batch.namespace.map(str::to_owned), batch.positions.len()))
            .collect()
    }

    #[test]
    fn the_whole_cluster_is_listed_only_for_many_scattered_objects() {
        assert_eq!(shape(40, 1), [(None, 40)]);
        assert_eq!(
            shape(2, 1),
            [(Some("n0".into()), 1), (Some("n1".into()), 1)]
        );
        assert_eq!(
            shape(2, 50),
            [(Some("n0".into()), 50), (Some("n1".into()), 50)]
        );
    }
}
