//! Makes the writes that were agreed to.

use futures::{StreamExt, stream};

use crate::clients::backups::spool::Spool;
use crate::clients::cluster::Cluster;
use crate::clients::storage::record_target;
use crate::consent::Consent;
use crate::k8s::api::{Request, Verb};
use crate::planner::repair::RELEASES_AT_ONCE;
use crate::repair::outcome::{Release, Slot};
use crate::util::error::{Error, Result};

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
    let target = record_target(&object)?;
    let request = Request { target, verb: Verb::Replace(object), manager: "kubectl-release-fix", strict: false };
    let Err(error) = cluster.write(&request, consent).await else { return Ok(()) };
    let again = "Run the command again: it does what is left.";
    Err(match error.code() {
        Some(404 | 409) => Error::new("not written: the record has changed since it was read").hint(again),
        None | Some(500..) => cluster.explain("the write may or may not have happened", &error).hint(again),
        Some(_) => cluster.explain("not written", &error),
    })
}
