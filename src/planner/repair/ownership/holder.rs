//! A release with all its revisions, and the live objects that those list.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;

use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::findings::advice;
use crate::k8s::api::{Catalog, Target};
use crate::k8s::object::ObjectId;
use crate::planner::objects::LiveReader;
use crate::release::ownership::Owner;
use crate::release::{Entry, History, Record, manifest};
use crate::repair::flux_owner;
use crate::repair::ownership::{Marks, Party};
use crate::util::error::{Error, Result};

pub struct Holder {
    pub store: Store,
    pub history: History,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// The namespace that its records name.
    home: String,
}

pub struct Revision {
    pub entry: Entry,
    pub stored: Value,
    pub record: Result<Record>,
}

/// An object that some revision lists, as the latest of those has it.
pub struct Listed {
    pub target: Target,
    pub stated: Value,
    /// The template that it came from.
    pub source: Option<String>,
    pub live: Arc<Value>,
}

pub struct Inventory {
    pub objects: Vec<Listed>,
    /// Those of the revisions in force whose API is not served, so that nothing is known of them.
    pub unserved: Vec<ObjectId>,
    pub catalog: Catalog,
}

impl Holder {
    pub async fn read(cluster: &Cluster, store: &Store, history: History) -> Result<Self> {
        let last = history.last();
        if last.status.is_unfinished() {
            let command = advice::release_fix(&history.name, &history.namespace, cluster.context());
            return Err(Error::cluster(format!(
                "revision {} of {} is {}",
                last.revision, history.name, last.status
            ))
            .hint(format!(
                "Wait if that operation is still running. Otherwise first run `{command} --unlock`."
            )));
        }
        let read = async |entry: &Entry| -> Result<Revision> {
            let stored = store.fetch(entry).await?;
            Ok(Revision {
                entry: entry.clone(),
                record: Record::from_storage(&stored),
                stored,
            })
        };
        let revisions = try_join_all(history.entries.iter().map(read)).await?;
        let named = revisions
            .iter()
            .rev()
            .flat_map(|it| &it.record)
            .map(Record::namespace)
            .find(|it| !it.is_empty());
        let home = named.unwrap_or(&history.namespace).to_owned();
        Ok(Self {
            store: store.clone(),
            history,
            revisions,
            home,
        })
    }

    /// Another release in the same store, if it exists.
    pub async fn neighbour(
        &self,
        cluster: &Cluster,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Self>> {
        match self
            .store
            .index(Some(namespace), Some(name), None)
            .await?
            .pop()
        {
            Some(history) => Self::read(cluster, &self.store, history).await.map(Some),
            None => Ok(None),
        }
    }

    pub fn owner(&self) -> Owner<'_> {
        Owner {
            release: &self.history.name,
            namespace: &self.home,
        }
    }

    pub fn party(&self) -> Party {
        Party {
            driver: self.store.driver_name(),
            namespace: self.history.namespace.clone(),
            name: self.history.name.clone(),
            revisions: self.history.entries.iter().map(|it| it.revision).collect(),
        }
    }

    /// The revisions that Helm's next command may start from: the deployed one, and the last.
    pub fn in_force(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        let history = &self.history;
        self.revisions
            .iter()
            .filter(|it| it.entry == *history.last() || Some(&it.entry) == history.deployed())
    }

    pub fn flux_warning(&self) -> Option<String> {
        let owner = self
            .in_force()
            .flat_map(|it| &it.record)
            .find_map(flux_owner)?;
        Some(format!(
            "Flux manages {} (HelmRelease {owner}), and will undo this unless that changes too.",
            self.history.name
        ))
    }

    /// An object's identity, whatever its version, and whether or not its manifest names a namespace.
    pub fn identity(&self, object: &Value, catalog: &Catalog) -> ObjectId {
        let id = ObjectId::of(object);
        let unserved = || ObjectId {
            namespace: id.namespace.clone().or(Some(self.home.clone())),
            ..id.clone()
        };
        catalog
            .target(&id, &self.home)
            .map_or_else(unserved, |it| it.id())
            .without_version()
    }

    /// Earlier revisions count, since a kept or a leftover object still carries the marks.
    pub async fn inventory(&self, cluster: &Cluster) -> Result<Inventory> {
        let mut stated = Vec::new();
        for revision in self.revisions.iter().rev() {
            let is_in_force = self.in_force().any(|it| it.entry == revision.entry);
            for document in revision
                .record
                .iter()
                .flat_map(|it| manifest::documents(it.manifest()))
            {
                let objects = manifest::readable_objects([document]);
                stated.extend(
                    objects
                        .map(|object| (object, document.source().map(String::from), is_in_force)),
                );
            }
        }
        let mut reading = LiveReader::default();
        let wanted: Vec<_> = stated
            .iter()
            .map(|(object, ..)| (ObjectId::of(object), self.home.as_str()))
            .collect();
        reading.extend(cluster, &wanted).await;
        if let Some(unread) = wanted
            .iter()
            .find_map(|(id, namespace)| reading.unread(id, namespace))
        {
            return Err(Error::cluster(format!("cannot read {}: {}", unread.subject, unread.message))
                .hint("Its ownership marks have to be known. Check this account's permissions, then try again."));
        }
        let (mut seen, mut objects, mut unserved) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (stated, source, is_in_force) in stated {
            let id = ObjectId::of(&stated);
            let Some(target) = reading.live.catalog.target(&id, &self.home) else {
                unserved.extend(is_in_force.then_some(id));
                continue;
            };
            let live = reading.live.objects.get(&target).cloned();
            let live = live.filter(|it| seen.insert(it["metadata"]["uid"].to_string()));
            objects.extend(live.map(|live| Listed {
                target,
                stated,
                source,
                live,
            }));
        }
        Ok(Inventory {
            objects,
            unserved,
            catalog: reading.live.catalog,
        })
    }

    /// The error for objects whose marks cannot be reached.
    pub fn needs_repair(&self, id: &ObjectId, context: &str) -> Error {
        let command = advice::release_fix(&self.history.name, &self.history.namespace, context);
        Error::cluster(format!(
            "the release has {id} as {}, which the cluster does not serve",
            id.api_version
        ))
        .hint(format!("First repair it with `{command}`."))
    }
}

impl Revision {
    pub fn readable(&self) -> Result<&Record> {
        let hint = "Helm passes over such a record. Restore it from a backup, or delete it.";
        self.record
            .as_ref()
            .map_err(|error| error.clone().hint(hint))
    }
}

impl Listed {
    pub fn marks(&self) -> Marks {
        Marks::of(&self.target, &self.live)
    }
}
