//! `--rename`: the records are copied, the objects are marked, and then the old records go.

use serde_json::Value;

use super::draft::Draft;
use super::holder::{Holder, Revision};
use crate::clients::cluster::Cluster;
use crate::release::ownership::Owner;
use crate::repair::ownership::{Party, names};
use crate::util::error::{Error, Result};

pub async fn add(draft: &mut Draft, cluster: &Cluster, holder: &Holder, name: &str) -> Result<()> {
    names::check(name)?;
    let (old, namespace) = (holder.owner(), &holder.history.namespace);
    let copies = holder
        .neighbour(cluster, namespace, name)
        .await?
        .map(|it| it.revisions)
        .unwrap_or_default();
    if name == old.release || !are_copies(&copies, &holder.revisions, name) {
        return Err(Error::cluster(format!(
            "there is a release {name} in namespace {namespace} already"
        ))
        .hint("Choose another name. To give it some objects, use --move."));
    }
    let inventory = holder.inventory(cluster).await?;
    if let Some(id) = inventory.unserved.first() {
        return Err(holder.needs_repair(id, cluster.context()));
    }

    for revision in holder
        .revisions
        .iter()
        .filter(|it| twin(&copies, it).is_none())
    {
        draft.change(
            Value::Null,
            names::renamed(&revision.stored, revision.readable()?, name)?,
        );
    }
    for object in inventory
        .objects
        .iter()
        .filter(|it| Owner::of(&it.live) == Some(old))
    {
        draft.mark(
            &object.marks(),
            &object.marks().given_to(Owner {
                release: name,
                ..old
            }),
        );
    }
    for revision in &holder.revisions {
        draft.change(revision.stored.clone(), Value::Null);
    }

    let revisions = holder
        .revisions
        .iter()
        .chain(&copies)
        .map(|it| it.entry.revision)
        .collect();
    draft.parties.push(Party {
        name: name.to_owned(),
        revisions,
        ..holder.party()
    });
    let baseline = holder.in_force().flat_map(|it| &it.record).next();
    draft.warnings.extend(
        baseline
            .into_iter()
            .flat_map(|it| names::warnings(it, name)),
    );
    Ok(())
}

fn twin<'a>(others: &'a [Revision], of: &Revision) -> Option<&'a Revision> {
    others
        .iter()
        .find(|it| it.entry.revision == of.entry.revision)
}

/// Whether these records are from a rename that was cut short. Once the last one is copied, the
/// first originals may be gone.
fn are_copies(copies: &[Revision], originals: &[Revision], name: &str) -> bool {
    let is_whole = originals
        .last()
        .is_some_and(|last| twin(copies, last).is_some());
    copies.iter().all(
        |copy| match (twin(originals, copy).map(|it| &it.record), &copy.record) {
            (Some(Ok(original)), Ok(copy)) => original.with_name(name).to_json() == copy.to_json(),
            (None, _) => {
                is_whole
                    && originals
                        .iter()
                        .all(|it| it.entry.revision > copy.entry.revision)
            }
            _ => false,
        },
    )
}
