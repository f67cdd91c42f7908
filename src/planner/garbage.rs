//! Reads the holders of data that a command's deletions could take along, and their owners.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use serde_json::Value;

use crate::clients::cluster::Cluster;
use crate::k8s::api::Resource;
use crate::k8s::object::{ObjectId, Shape, text_at};
use crate::plan::run::garbage::{self, Ownership, Removal, owner_references};
use crate::plan::{PredictedStep, Strategy};

/// Fills in each step's `collected`. The result says what could not be checked.
pub(super) async fn attach(
    cluster: &Cluster,
    steps: &mut [PredictedStep],
    strategy: &Strategy,
) -> Option<String> {
    let (places, removals): (Vec<_>, Vec<_>) = steps
        .iter()
        .enumerate()
        .filter_map(|(place, step)| Some((place, Removal::of(step, strategy)?)))
        .unzip();
    let (collected, note) = collected_with(cluster, &removals).await;
    places
        .into_iter()
        .zip(collected)
        .for_each(|(place, collected)| steps[place].collected = collected);
    note
}

/// For each removal, the holders of data that go with it; and a note on what could not be checked.
pub async fn collected_with(
    cluster: &Cluster,
    removals: &[Removal<'_>],
) -> (Vec<Vec<ObjectId>>, Option<String>) {
    let claims = Resource::new(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        true,
    );
    let namespaces: BTreeSet<_> = removals
        .iter()
        .map(|it| text_at(it.live, "/metadata/namespace"))
        .collect();
    let mut lists: Vec<_> = namespaces
        .iter()
        .map(|namespace| (claims.clone(), *namespace))
        .collect();
    // Only a cluster-scoped object can own these, or claims in any namespace.
    if namespaces.contains(&None) {
        let volumes = Resource::new("v1", "PersistentVolume", "persistentvolumes", false);
        lists.extend(
            [volumes, Resource::namespaces(), Resource::crds()].map(|resource| (resource, None)),
        );
    }
    let answers = join_all(
        lists
            .iter()
            .map(|(resource, namespace)| cluster.list_metadata(resource, *namespace)),
    )
    .await;
    let (mut ownership, mut failure) = (Ownership::default(), None);
    for ((_, namespace), answer) in lists.iter().zip(answers) {
        match answer {
            Ok(holders) => ownership
                .holders
                .extend(holders.into_iter().filter(garbage::is_lasting)),
            Err(error) => {
                ownership.unlisted.extend(namespace.map(String::from));
                failure = Some(error.to_string());
            }
        }
    }
    ownership.holders.sort_by_cached_key(ObjectId::of);
    ownership
        .holders
        .dedup_by_key(|holder| ObjectId::of(holder));
    if removals.iter().any(|removal| removal.cascades) {
        failure = read_owners(cluster, &mut ownership, removals)
            .await
            .or(failure);
    }
    // Hooks and ConfigMaps are deleted all the time and hardly ever own data, so only likely owners
    // are worth a note.
    let is_likely_owner =
        |id: ObjectId| id.is("apps", "StatefulSet") || !Shape::of(&id).is_builtin();
    let note = failure.filter(|_| {
        removals
            .iter()
            .any(|it| is_likely_owner(ObjectId::of(it.live)))
    });
    let note = note.map(|why| {
        format!("It could not be checked which claims go along with their owners: {why}.")
    });
    (ownership.collected(removals), note)
}

/// Follows the holders' owner references upwards, as far as the deleted objects. Returns why an
/// owner was not read.
async fn read_owners(
    cluster: &Cluster,
    ownership: &mut Ownership,
    removals: &[Removal<'_>],
) -> Option<String> {
    let deleted = removals.iter().filter(|removal| removal.cascades);
    let mut seen: BTreeSet<_> = deleted
        .filter_map(|it| text_at(it.live, "/metadata/uid").map(String::from))
        .collect();
    let (mut wanted, mut failure): (HashMap<_, _>, _) =
        (ownership.holders.iter().flat_map(owners_of).collect(), None);
    loop {
        wanted.retain(|uid, _| seen.insert(uid.clone()));
        if wanted.is_empty() {
            return failure;
        }
        let catalog = cluster
            .discover(wanted.values().map(|id| id.api_version.as_str()))
            .await;
        let (uids, targets): (Vec<_>, Vec<_>) = wanted
            .drain()
            .filter_map(|(uid, id)| Some((uid, catalog.target(&id, "")?)))
            .unzip();
        for (uid, fetched) in uids.into_iter().zip(cluster.fetch_all(&targets).await) {
            match fetched {
                Ok(owner) => {
                    let owner = owner.filter(|owner| owner["metadata"]["uid"] == uid);
                    wanted.extend(owner.iter().flat_map(owners_of));
                    ownership.owners.insert(uid, owner);
                }
                Err(error) => failure = Some(error.to_string()),
            }
        }
    }
}

/// The uid and the identity of each of the object's owners.
fn owners_of(object: &Value) -> Vec<(String, ObjectId)> {
    let owner = |reference: &Value| {
        let name = reference["name"].as_str()?.to_owned();
        let id = ObjectId {
            name,
            namespace: ObjectId::of(object).namespace,
            ..ObjectId::of(reference)
        };
        Some((reference["uid"].as_str()?.to_owned(), id))
    };
    owner_references(object).iter().filter_map(owner).collect()
}
