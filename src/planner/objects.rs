//! Reads the live objects that manifests name.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use crate::clients::cluster::Cluster;
use crate::findings::Unread;
use crate::k8s::api::{Live, Lookup, Resource, Target};
use crate::k8s::object::{ObjectId, Shape, group_of};

/// What has been read so far. Each object is read once.
#[derive(Default)]
pub struct LiveReader {
    pub live: Live,
    /// Groups and kinds.
    vanished: BTreeSet<(String, String)>,
    asked: BTreeSet<Target>,
    failures: HashMap<Target, String>,
}

impl LiveReader {
    /// Reads these objects too. Each comes with the namespace for it if it states none.
    pub async fn extend(&mut self, cluster: &Cluster, wanted: &[(ObjectId, &str)]) {
        let known = self
            .asked
            .iter()
            .map(|target| target.resource.api_version.as_str());
        let versions: BTreeSet<&str> = wanted
            .iter()
            .map(|(id, _)| id.api_version.as_str())
            .chain(known)
            .collect();
        self.live.catalog = cluster.discover(versions).await;

        let named = wanted.iter().filter(|(id, _)| !id.name.is_empty());
        let targets = named.filter_map(|(id, namespace)| self.live.catalog.target(id, namespace));
        let targets: Vec<_> = targets
            .filter(|target| self.asked.insert(target.clone()))
            .collect();
        for (fetched, target) in cluster.fetch_all(&targets).await.into_iter().zip(targets) {
            match fetched {
                Ok(object) => self
                    .live
                    .objects
                    .extend(object.map(|object| (target, Arc::new(object)))),
                Err(error) => {
                    self.failures.insert(target, error.to_string());
                }
            }
        }
    }

    /// Takes in what was read side by side with this. The next [`Self::extend`] brings the catalog
    /// up to date.
    pub fn absorb(&mut self, other: Self) {
        for target in other.asked {
            if !self.asked.contains(&target) {
                self.live.objects.extend(
                    other
                        .live
                        .objects
                        .get(&target)
                        .map(|it| (target.clone(), it.clone())),
                );
                self.failures.extend(
                    other
                        .failures
                        .get(&target)
                        .map(|it| (target.clone(), it.clone())),
                );
                self.asked.insert(target);
            }
        }
    }

    /// Why nothing is known of this object, if that is so.
    pub fn unread(&self, id: &ObjectId, namespace: &str) -> Option<Unread> {
        if let Lookup::Unavailable(reason) = self.live.catalog.lookup(&id.api_version, &id.kind) {
            return Some(Unread::new(
                id,
                format!("its API, {}, is unavailable: {reason}", id.api_version),
            ));
        }
        let target = self.live.catalog.target(id, namespace)?;
        self.failures
            .get(&target)
            .map(|failure| Unread::new(&target.id(), failure))
    }

    /// Learns which custom kinds among these are served at no version, so that their objects went
    /// with their CRD.
    pub async fn find_vanished_kinds(
        &mut self,
        cluster: &Cluster,
        ids: impl Iterator<Item = &ObjectId>,
    ) {
        let is_custom =
            |id: &&ObjectId| !crate::repair::is_built_in(id.group()) && !Shape::of(id).is_builtin();
        let unserved = ids
            .filter(|id| self.live.catalog.lookup(&id.api_version, &id.kind) == Lookup::NotServed)
            .filter(is_custom);
        let mut kinds: BTreeSet<_> = unserved
            .map(|id| (id.group().to_owned(), id.kind.clone()))
            .collect();
        if !kinds.is_empty() {
            let catalog = cluster
                .discover_groups(
                    &kinds
                        .iter()
                        .map(|(group, _)| group.as_str())
                        .collect::<Vec<_>>(),
                )
                .await;
            kinds.retain(|(group, kind)| {
                catalog.as_ref().is_ok_and(|catalog| {
                    !catalog
                        .unavailable()
                        .any(|version| group_of(version) == group)
                        && !catalog
                            .resources()
                            .any(|it| it.kind == *kind && group_of(&it.api_version) == group)
                })
            });
        }
        self.vanished = kinds;
    }

    pub fn has_vanished(&self, id: &ObjectId) -> bool {
        self.vanished
            .contains(&(id.group().to_owned(), id.kind.clone()))
    }

    /// The CRDs of these custom resources. They only add detail, so one that cannot be read is left
    /// out.
    pub async fn crds(
        &self,
        cluster: &Cluster,
        targets: impl Iterator<Item = &Target>,
    ) -> HashMap<Resource, Arc<Value>> {
        let resources: BTreeSet<_> = targets
            .filter(|it| !Shape::of(&it.id()).is_builtin())
            .map(|it| &it.resource)
            .collect();
        let fetches = resources.into_iter().map(async |resource| {
            let target = Resource::crds().named(
                "",
                &format!("{}.{}", resource.plural, group_of(&resource.api_version)),
            );
            let crd = match self.live.objects.get(&target) {
                Some(crd) => crd.clone(),
                None => Arc::new(cluster.get(&target).await.ok()??),
            };
            Some((resource.clone(), crd))
        });
        futures::future::join_all(fetches)
            .await
            .into_iter()
            .flatten()
            .collect()
    }
}
