//! Reads Helm's release records: the labels of all, and the body of only those that are asked for.

mod connection_string;
mod objects;
mod sql;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;

pub use self::connection_string::ConnectionString;
pub use self::sql::Database;
use super::cluster::Cluster;
use crate::config::Selector;
use crate::k8s::api::Resource;
use crate::k8s::object::ObjectId;
use crate::os::background::in_background;
use crate::release::{Entry, History, Record, SQL_ROW};
use crate::util::error::{Error, Result};

/// Records are downloaded faster than they are unpacked, and would otherwise pile up in memory.
const LOADING_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Store {
    cluster: Cluster,
    pub driver: Driver,
    loading: Arc<Semaphore>,
}

#[derive(Clone)]
pub enum Driver {
    /// Secrets or ConfigMaps.
    Objects(Resource),
    Sql(Database),
}

impl Store {
    /// `driver` is the value of `HELM_DRIVER`.
    pub fn new(cluster: &Cluster, driver: Option<&str>) -> Result<Self> {
        let driver = match driver.unwrap_or_default() {
            "" | "secret" | "secrets" => Driver::Objects(Resource::secrets()),
            "configmap" | "configmaps" => Driver::Objects(Resource::config_maps()),
            "sql" => Driver::Sql(Database::of_helm()),
            other => {
                return Err(Error::cluster(format!("the storage driver {other:?} in HELM_DRIVER is not supported"))
                    .hint("Only releases that are stored with the secret, configmap or sql driver can be read."));
            }
        };
        Ok(Self {
            cluster: cluster.clone(),
            driver,
            loading: Arc::new(Semaphore::new(LOADING_AT_ONCE)),
        })
    }

    /// The store that a storage object belongs in.
    pub fn holding(cluster: &Cluster, stored: &Value) -> Result<Self> {
        let driver = match stored["kind"].as_str().unwrap_or_default() {
            "Secret" => "secret",
            "ConfigMap" => "configmap",
            SQL_ROW => "sql",
            _ => return Err(Error::input("it is not a release record")),
        };
        Self::new(cluster, Some(driver))
    }

    /// As `HELM_DRIVER` names it.
    pub fn driver_name(&self) -> String {
        self.resource()
            .map_or("sql".to_owned(), |it| it.kind.to_lowercase())
    }

    /// The kind that holds the records, if they are in the cluster.
    pub fn resource(&self) -> Option<&Resource> {
        match &self.driver {
            Driver::Objects(resource) => Some(resource),
            Driver::Sql(_) => None,
        }
    }

    /// The releases of a namespace, or of the cluster, each with all its revisions. As in
    /// `helm list`, the label `selector` has to match a release's last revision.
    pub async fn index(
        &self,
        namespace: Option<&str>,
        name: Option<&str>,
        selector: Option<&str>,
    ) -> Result<Vec<History>> {
        let selector: Selector = selector.unwrap_or_default().parse()?;
        let place = namespace.map_or("all namespaces".to_owned(), |namespace| {
            format!("namespace {namespace}")
        });
        let attempt = format!("cannot list the releases in {place}");
        let entries = match &self.driver {
            Driver::Objects(resource) => objects::entries(&self.cluster, resource, namespace, name)
                .await
                .map_err(|error| self.cluster.explain(&attempt, &error))?,
            Driver::Sql(database) => database
                .entries(namespace, name)
                .await
                .map_err(|error| error.context(&attempt))?,
        };
        let mut histories = History::group(entries);
        histories.retain(|history| {
            selector.matches(|key| history.last().labels.get(key).map(String::as_str))
        });
        Ok(histories)
    }

    /// A deployed revision of the release, which can be asked for before the index has named it.
    /// This is only a shortcut: where it gives nothing, [`Self::load`] says what is wrong.
    pub async fn deployed(&self, namespace: &str, name: &str) -> Option<(Entry, Record)> {
        let stored = objects::deployed(&self.cluster, self.resource()?, namespace, name).await?;
        let entry = Entry::from_metadata(&stored)?;
        Some((
            entry,
            in_background(move || Record::from_storage(&stored))
                .await
                .ok()?,
        ))
    }

    pub async fn load(&self, entry: &Entry) -> Result<Record> {
        let _turn = self.loading.acquire().await;
        let stored = self.fetch(entry).await?;
        in_background(move || Record::from_storage(&stored)).await
    }

    /// The storage object: a Secret, a ConfigMap, or a row in the shape of one.
    pub async fn fetch(&self, entry: &Entry) -> Result<Value> {
        let attempt = format!(
            "cannot read revision {} of {}",
            entry.revision, entry.release
        );
        let found = self
            .find(&entry.namespace, &entry.object_name, &attempt)
            .await?;
        found.ok_or_else(|| {
            Error::cluster(format!("{attempt}: it has just been deleted"))
                .hint("Something else is working on this release. Try again when it has finished.")
        })
    }

    /// What is stored now in the place of this storage object.
    pub async fn current(&self, stored: &Value) -> Result<Option<Value>> {
        let ObjectId {
            namespace, name, ..
        } = ObjectId::of(stored);
        self.find(
            &namespace.unwrap_or_default(),
            &name,
            "cannot read the record",
        )
        .await
    }

    async fn find(&self, namespace: &str, key: &str, attempt: &str) -> Result<Option<Value>> {
        match &self.driver {
            Driver::Objects(resource) => {
                let found = self.cluster.get(&resource.named(namespace, key)).await;
                found.map_err(|error| self.cluster.explain(attempt, &error))
            }
            Driver::Sql(database) => database
                .find(namespace, key)
                .await
                .map_err(|error| error.context(attempt)),
        }
    }
}
