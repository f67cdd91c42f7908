//! Takes a change of ownership back, from however far it got. Unlike a repair, it is taken back
//! whole or not at all.

use serde_json::Value;

use super::draft::Draft;
use crate::clients::backups::records::Header;
use crate::clients::backups::spool::{Change, Spool};
use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::k8s::object::ObjectId;
use crate::release::Record;
use crate::repair::outcome::Slot;
use crate::repair::ownership::{Action, Marks, Party, creatable};
use crate::util::error::{Error, Result};

const BY_HAND: &str = "Nothing was changed. Go back with --move, --rename or an upgrade instead; the backup still holds the old records.";

/// `header` has at least one release.
pub async fn undo(
    cluster: &Cluster,
    spool: &Spool,
    header: &Header,
    slots: &[Slot],
) -> Result<Draft> {
    let mut draft = Draft::new(Action::Undo, header.releases[0].clone(), None);
    let (mut has_marks, mut knows_an_object) = (false, false);
    for slot in slots.iter().rev() {
        let change = spool.change(*slot)?;
        match Marks::read(&change.before).zip(Marks::read(&change.after)) {
            Some((before, after)) => {
                has_marks = true;
                knows_an_object |= restore_marks(&mut draft, cluster, &before, &after).await?;
            }
            None => restore_record(&mut draft, cluster, change).await?,
        }
    }
    // Deleted records would be created in any cluster.
    if !knows_an_object && (has_marks || header.server != cluster.server()) {
        return Err(
            Error::input("none of the backup's objects is in this cluster").hint(format!(
                "It was made at {} in context {} ({}).",
                header.created, header.context, header.server
            )),
        );
    }
    for party in &header.releases {
        check_unchanged(cluster, party).await?;
    }
    Ok(draft)
}

async fn check_unchanged(cluster: &Cluster, party: &Party) -> Result<()> {
    let Party {
        driver,
        namespace,
        name,
        revisions,
    } = party;
    let histories = Store::new(cluster, Some(driver))?
        .index(Some(namespace), Some(name), None)
        .await?;
    match histories
        .iter()
        .flat_map(|it| &it.entries)
        .find(|it| !revisions.contains(&it.revision))
    {
        Some(later) => Err(Error::cluster(format!(
            "Helm has made revision {} of {name} since",
            later.revision
        ))
        .hint(BY_HAND)),
        None => Ok(()),
    }
}

/// False if that very object is not there.
async fn restore_marks(
    draft: &mut Draft,
    cluster: &Cluster,
    before: &Marks,
    after: &Marks,
) -> Result<bool> {
    let (target, id) = (before.target(), before.target().id());
    let live = cluster
        .get(&target)
        .await
        .map_err(|error| cluster.explain(&format!("cannot read {id}"), &error))?;
    let Some(now) = live
        .map(|it| Marks::of(&target, &it))
        .filter(|it| it.uid == before.uid)
    else {
        draft.warnings.push(format!(
            "{id} has been deleted since, or made anew, and is left alone."
        ));
        return Ok(false);
    };
    if let Some(owner) = now
        .owner()
        .filter(|_| ![before.owner(), after.owner()].contains(&now.owner()))
    {
        return Err(
            Error::cluster(format!("{id} has gone to the release {owner} since")).hint(BY_HAND),
        );
    }
    draft.mark(&now, before);
    Ok(true)
}

async fn restore_record(draft: &mut Draft, cluster: &Cluster, change: Change) -> Result<()> {
    let subject = change.subject();
    let changed = || {
        Error::cluster(format!(
            "the record {} has changed since",
            ObjectId::of(subject).name
        ))
        .hint(BY_HAND)
    };
    let current = Store::holding(cluster, subject)?.current(subject).await?;
    draft.records.extend(Record::from_storage(subject));
    match (&change.before, &change.after, current) {
        (before, Value::Null, None) => draft.change(Value::Null, creatable(before)),
        (.., None) => {}

        (before, after, Some(current)) if before.is_null() || after.is_null() => {
            if current["data"] != subject["data"] {
                return Err(changed());
            }
            if before.is_null() {
                draft.change(current, Value::Null);
            }
        }
        (before, after, Some(current)) => {
            let undone = crate::repair::undo::undo(before, after, &current)?;
            if !undone.refused.is_empty() {
                return Err(changed());
            }
            undone
                .object
                .into_iter()
                .for_each(|it| draft.change(current.clone(), it));
        }
    }
    Ok(())
}
