//! Ending an operation that died before it could record its end.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::k8s::object::ObjectId;
use crate::release::{Entry, Record, Status, manifest};

/// The state that the revision is stuck in. The status is stored twice, and either copy can hold
/// Helm up.
pub fn stuck_in(entry: &Entry, record: &Record) -> Option<Status> {
    [record.status(), entry.status]
        .into_iter()
        .find(|status| status.is_unfinished())
}

/// When the operation began. An uninstall reuses the last record, whose own age says nothing.
pub fn began(entry: &Entry, record: &Record, status: Status) -> Option<Timestamp> {
    if status == Status::Uninstalling {
        record.deleted()
    } else {
        entry.created.or(record.last_deployed())
    }
}

pub fn mark_failed(record: &mut Record, was: Status) {
    record.set_status(
        Status::Failed,
        &format!("Marked failed by release-fix: it was left {was}"),
    );
}

/// What the dead operation may have left in the cluster: its objects that `deployed` lacks, and its
/// running hooks.
pub fn possible_leftovers(dead: &Record, deployed: Option<&Record>) -> Vec<ObjectId> {
    let ids = |documents: Vec<manifest::Document<'_>>| -> Vec<ObjectId> {
        manifest::readable_objects(documents)
            .map(|object| ObjectId::of(&object))
            .collect()
    };
    let place = |id: &ObjectId| {
        (
            id.group().to_owned(),
            id.kind.clone(),
            id.namespace
                .as_deref()
                .unwrap_or(dead.namespace())
                .to_owned(),
            id.name.clone(),
        )
    };
    let managed: HashSet<_> = deployed
        .iter()
        .flat_map(|record| ids(manifest::documents(record.manifest())))
        .map(|id| place(&id))
        .collect();
    let own = ids(manifest::documents(dead.manifest()))
        .into_iter()
        .filter(|id| !managed.contains(&place(id)));
    let all = own.chain(ids(dead
        .running_hooks()
        .flat_map(|hook| manifest::documents(&hook.manifest))
        .collect()));
    // The record may be kept in another namespace than its objects.
    let named = Some(dead.namespace().to_owned()).filter(|namespace| !namespace.is_empty());
    all.map(|id| ObjectId {
        namespace: id.namespace.or(named.clone()),
        ..id
    })
    .collect()
}
