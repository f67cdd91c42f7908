//! `--forget`: the marks come off, and then the records go.

use serde_json::Value;

use super::draft::Draft;
use super::holder::Holder;
use crate::clients::cluster::Cluster;
use crate::release::ownership::Owner;
use crate::util::error::Result;

/// This is the last way out, so neither a damaged record nor a removed API stops it.
pub async fn add(draft: &mut Draft, cluster: &Cluster, holder: &Holder) -> Result<()> {
    let inventory = holder.inventory(cluster).await?;
    for object in inventory
        .objects
        .iter()
        .filter(|it| Owner::of(&it.live) == Some(holder.owner()))
    {
        draft.mark(&object.marks(), &object.marks().removed(&object.stated));
    }
    for revision in &holder.revisions {
        draft.change(revision.stored.clone(), Value::Null);
    }
    draft.warnings.push("The objects stay, and no release manages them. A later install adopts them only with --take-ownership.".into());
    let damaged = holder.revisions.iter().filter(|it| it.record.is_err());
    draft.warnings.extend(damaged.map(|it| {
        format!(
            "Revision {} is damaged, so objects that only it lists keep their marks.",
            it.entry.revision
        )
    }));
    let unserved = inventory.unserved.iter();
    draft.warnings.extend(unserved.map(|id| {
        format!(
            "{id} keeps its marks, since the cluster does not serve {}.",
            id.api_version
        )
    }));
    Ok(())
}
