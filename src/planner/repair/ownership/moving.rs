//! `--move`: the objects are marked, the new release lists them, and then the old one stops to.

use serde_json::Value;

use super::draft::Draft;
use super::holder::{Holder, Inventory, Listed, Revision};
use crate::clients::cluster::Cluster;
use crate::k8s::api::{Catalog, ObjectPattern};
use crate::k8s::object::ObjectId;
use crate::release::ownership::{self, Owner};
use crate::release::{Status, manifest};
use crate::repair::ownership::{Party, manifests, names};
use crate::util::error::{Error, Result};
use crate::util::text::{shell_word, some_of};

const MOST_NAMED: usize = 8;

pub async fn add(
    draft: &mut Draft,
    cluster: &Cluster,
    from: &Holder,
    patterns: &[ObjectPattern],
    to: &str,
) -> Result<()> {
    let (named_namespace, name) = to
        .split_once('/')
        .map_or((None, to), |(it, name)| (Some(it), name));
    names::check(name)?;
    let namespace = named_namespace.unwrap_or(&from.history.namespace);
    if namespace.is_empty() || (namespace, name) == (&from.history.namespace, &from.history.name) {
        return Err(Error::usage(format!("--to {to} names no other release"))
            .hint("Write it as RELEASE or NAMESPACE/RELEASE."));
    }
    let successor = from.neighbour(cluster, namespace, name).await?;
    let absent = || Party {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        revisions: Vec::new(),
        ..from.party()
    };
    draft
        .parties
        .push(successor.as_ref().map_or_else(absent, Holder::party));
    let successor = successor.filter(|it| it.history.last().status != Status::Uninstalled);
    let future = Owner {
        release: name,
        namespace: named_namespace.unwrap_or(from.owner().namespace),
    };
    let owner = successor.as_ref().map_or(future, Holder::owner);

    let inventory = from.inventory(cluster).await?;
    let moved = chosen(cluster, from, &inventory, patterns, successor.as_ref()).await?;
    for object in &moved {
        if let Some(rival) = from.owner().rival(&object.live).filter(|it| *it != owner) {
            return Err(
                Error::cluster(format!("{} belongs to {rival}", object.target.id()))
                    .hint("It can be moved only from that release, or to it."),
            );
        }
        draft.mark(&object.marks(), &object.marks().given_to(owner));
    }
    if let Some(successor) = &successor {
        let wanted: Vec<_> = successor
            .in_force()
            .flat_map(|it| &it.record)
            .flat_map(|it| objects_of(it.manifest()))
            .map(|it| ObjectId::of(&it).api_version)
            .collect();
        let catalog = cluster
            .discover(
                wanted
                    .iter()
                    .chain(moved.iter().map(|it| &it.target.resource.api_version))
                    .map(String::as_str),
            )
            .await;
        for revision in successor.in_force() {
            edit(draft, revision, |text| {
                listing(text, &moved, successor, &catalog)
            })?;
        }
        draft.warnings.extend(successor.flux_warning());
    }
    // A rollback to any revision that listed them would take them back.
    let identities: Vec<_> = moved
        .iter()
        .map(|it| it.target.id().without_version())
        .collect();
    let is_moved = |object: &Value| identities.contains(&from.identity(object, &inventory.catalog));
    for revision in from.revisions.iter().filter(|it| it.record.is_ok()) {
        edit(draft, revision, |text| manifests::without(text, is_moved))?;
    }
    if !moved.is_empty() {
        draft
            .warnings
            .extend(warnings(&moved, from.owner(), owner, successor.is_some()));
    }
    Ok(())
}

fn objects_of(text: &str) -> impl Iterator<Item = Value> {
    manifest::readable_objects(manifest::documents(text))
}

/// A pattern that only the new owner's objects match has been dealt with by an earlier run.
async fn chosen<'a>(
    cluster: &Cluster,
    from: &Holder,
    inventory: &'a Inventory,
    patterns: &[ObjectPattern],
    successor: Option<&Holder>,
) -> Result<Vec<&'a Listed>> {
    let has = |all: &Inventory, pattern: &ObjectPattern| {
        all.objects
            .iter()
            .any(|it| pattern.matches(&it.target.id(), &all.catalog))
    };
    for pattern in patterns {
        if let Some(id) = inventory
            .unserved
            .iter()
            .find(|id| pattern.matches(id, &inventory.catalog))
        {
            return Err(from.needs_repair(id, cluster.context()));
        }
        match successor {
            _ if has(inventory, pattern) => {}
            Some(successor) if has(&successor.inventory(cluster).await?, pattern) => {}
            _ => {
                let release = &from.history.name;
                return Err(Error::usage(format!(
                    "release {release} has no {pattern} in the cluster"
                ))
                .hint(format!(
                    "`helm get manifest {}` shows its objects. A hook belongs to no release.",
                    shell_word(release)
                )));
            }
        }
    }
    let is_chosen = |it: &&Listed| {
        patterns
            .iter()
            .any(|pattern| pattern.matches(&it.target.id(), &inventory.catalog))
    };
    Ok(inventory.objects.iter().filter(is_chosen).collect())
}

/// The manifest with those of the objects that it lacks.
fn listing(text: &str, moved: &[&Listed], successor: &Holder, catalog: &Catalog) -> String {
    let listed: Vec<_> = objects_of(text)
        .map(|it| successor.identity(&it, catalog))
        .collect();
    let lacking = moved
        .iter()
        .filter(|it| !listed.contains(&it.target.id().without_version()));
    lacking.fold(text.to_owned(), |text, object| {
        let mut stated = object.stated.clone();
        if object.target.namespace.as_deref() != Some(successor.owner().namespace) {
            ownership::place(&mut stated, &object.target.id());
        }
        manifests::with(&text, &stated, object.source.as_deref())
    })
}

fn edit(draft: &mut Draft, revision: &Revision, change: impl Fn(&str) -> String) -> Result<()> {
    let mut record = revision.readable()?.clone();
    let text = change(record.manifest());
    if text != record.manifest() {
        record.set_manifest(text);
        draft.change(
            revision.stored.clone(),
            record.to_storage(&revision.stored)?,
        );
    }
    Ok(())
}

fn warnings(moved: &[&Listed], from: Owner<'_>, to: Owner<'_>, exists: bool) -> [String; 2] {
    let names: Vec<_> = moved.iter().map(|it| it.target.id().to_string()).collect();
    let (names, (old, new)) = (some_of(&names, MOST_NAMED), (from.release, to.release));
    let data = if moved.iter().any(|it| it.target.id().holds_data()) {
        ", data included"
    } else {
        ""
    };
    [
        match exists {
            true => format!(
                "{new} deletes what its chart does not render{data}. Add {names} to that chart before its next upgrade, and do not roll it back past this."
            ),
            false => format!(
                "There is no {to} yet. Add {names} to its chart before you install it. From then on it deletes what its chart does not render{data}."
            ),
        },
        format!("Take {names} out of the chart of {old}, or Helm will refuse its next upgrade."),
    ]
}
