//! Works out what `--undo` restores, without writing anything.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};

use super::RELEASES_AT_ONCE;
use crate::clients::backups::records::Header;
use crate::clients::backups::spool::{Change, Spool};
use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::release::Entry;
use crate::repair::outcome::{RecordWrite, Release, Slot};
use crate::repair::undo::undo;
use crate::util::error::{Error, Result};

pub async fn survey(
    cluster: &Cluster,
    spool: &Spool,
    header: &Header,
    slots: &[Slot],
) -> Result<Vec<Release>> {
    let mut saved: BTreeMap<(String, String), Vec<(u64, Slot)>> = BTreeMap::new();
    for slot in slots {
        if let Some(entry) = Entry::from_metadata(&spool.change(*slot)?.before) {
            saved
                .entry((entry.namespace, entry.release))
                .or_default()
                .push((entry.revision, *slot));
        }
    }
    let total: usize = saved.values().map(Vec::len).sum();
    let examine = async |((namespace, name), records): ((String, String), Vec<(u64, Slot)>)| {
        let mut release = Release {
            name,
            namespace,
            ..Release::default()
        };
        for (revision, slot) in records {
            release.revision = revision;
            if let Err(error) = record(cluster, spool, slot, &mut release).await {
                release.fail(Some(revision), error);
            }
        }
        release
    };
    let releases: Vec<Release> = stream::iter(saved)
        .map(examine)
        .buffered(RELEASES_AT_ONCE)
        .collect()
        .await;
    // Each warning is a record that is gone.
    if total > 0
        && releases
            .iter()
            .map(|release| release.warnings.len())
            .sum::<usize>()
            == total
    {
        return Err(
            Error::input("none of the backup's records is in this cluster").hint(format!(
                "It was made at {} in context {} ({}). An uninstalled release is not brought back.",
                header.created, header.context, header.server
            )),
        );
    }
    Ok(releases)
}

async fn record(cluster: &Cluster, spool: &Spool, slot: Slot, release: &mut Release) -> Result<()> {
    let (saved, revision) = (spool.change(slot)?, release.revision);
    let store = Store::holding(cluster, &saved.before)?;
    let Some(current) = store.current(&saved.before).await? else {
        release.warnings.push(format!(
            "Revision {revision} is no longer stored, so there is nothing to restore."
        ));
        return Ok(());
    };
    let undone = undo(&saved.before, &saved.after, &current)?;
    for part in undone.refused {
        let error = Error::input(format!(
            "not restored: something has changed its {} since the repair",
            part.name()
        ));
        release.fail(
            Some(revision),
            error.hint("The backup still holds the record as it was."),
        );
    }
    if let Some(after) = undone.object {
        let slot = spool.keep(&Change {
            before: current,
            after,
        })?;
        release.records.push(RecordWrite {
            revision,
            parts: undone.restored,
            written: false,
            slot,
        });
    }
    Ok(())
}
