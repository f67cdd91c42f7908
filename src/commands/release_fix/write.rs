//! Makes the writes that were agreed to.

use futures::{StreamExt, stream};
use serde_json::Value;

use super::RELEASES_AT_ONCE;
use super::outcome::Release;
use super::spool::{Slot, Spool};
use crate::api::{Request, Resource, Target, Verb};
use crate::cluster::Cluster;
use crate::consent::Consent;
use crate::error::{Error, Result};
use crate::object::ObjectId;

pub fn slots(releases: &[Release]) -> Vec<Slot> {
    releases.iter().flat_map(|release| &release.records).map(|record| record.slot).collect()
}

/// A release's records go oldest first, so that a lock is the last thing to be lifted, and a failure stops that release.
pub async fn all(cluster: &Cluster, spool: &Spool, releases: &mut [Release], consent: &Consent) {
    let write_release = async |release: &mut Release| {
        for index in 0..release.records.len() {
            let record = &mut release.records[index];
            match one(cluster, spool, record.slot, consent).await {
                Ok(()) => record.written = true,
                Err(error) => {
                    let revision = record.revision;
                    return release.fail(Some(revision), error);
                }
            }
        }
    };
    stream::iter(releases).for_each_concurrent(RELEASES_AT_ONCE, write_release).await;
}

/// The object keeps the `resourceVersion` that it was read with, so the write fails if anything has changed it since.
async fn one(cluster: &Cluster, spool: &Spool, slot: Slot, consent: &Consent) -> Result<()> {
    let object = spool.change(slot)?.after;
    let target = target(&object)?;
    let request = Request { target, verb: Verb::Replace(object), manager: "kubectl-release-fix", strict: false };
    let Err(error) = cluster.write(&request, consent).await else { return Ok(()) };
    let again = "Run the command again: it does what is left.";
    Err(match error.code() {
        Some(404 | 409) => Error::new("not written: the record has changed since it was read").hint(again),
        None | Some(500..) => cluster.explain("the write may or may not have happened", &error).hint(again),
        Some(_) => cluster.explain("not written", &error),
    })
}

/// The address of a storage object.
pub fn target(object: &Value) -> Result<Target> {
    let id = ObjectId::of(object);
    let resource = match id.kind.as_str() {
        "Secret" => Resource::secrets(),
        "ConfigMap" => Resource::config_maps(),
        _ => return Err(Error::new("it is neither a Secret nor a ConfigMap")),
    };
    Ok(resource.named(&id.namespace.unwrap_or_default(), &id.name))
}
