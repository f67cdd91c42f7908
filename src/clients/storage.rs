//! Reads Helm's release records: the labels of all, and the body of only those that are asked for.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;

use super::cluster::Cluster;
use super::cluster::read::{Listing, METADATA_ONLY, Page, listed_object};

use crate::config::Selector;
use crate::k8s::api::{Resource, Target};
use crate::k8s::object::ObjectId;
use crate::os::background::in_background;
use crate::release::{Entry, History, Record};
use crate::util::error::{Error, Result};

/// Records are downloaded faster than they are unpacked, and would otherwise pile up in memory.
const LOADING_AT_ONCE: usize = 32;

#[derive(Clone)]
pub struct Store {
    cluster: Cluster,
    resource: Resource,
    loading: Arc<Semaphore>,
}

impl Store {
    /// `driver` is the value of `HELM_DRIVER`.
    pub fn new(cluster: &Cluster, driver: Option<&str>) -> Result<Self> {
        let resource = match driver.unwrap_or_default() {
            "" | "secret" | "secrets" => Resource::secrets(),
            "configmap" | "configmaps" => Resource::config_maps(),
            other => {
                return Err(Error::cluster(format!("the storage driver {other:?} in HELM_DRIVER is not supported"))
                    .hint("Only releases that are stored with the secret or configmap driver can be read."));
            }
        };
        Ok(Self {
            cluster: cluster.clone(),
            resource,
            loading: Arc::new(Semaphore::new(LOADING_AT_ONCE)),
        })
    }

    /// The kind that holds the records.
    pub fn resource(&self) -> Resource {
        self.resource.clone()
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
        let Some(records) = records_of(name) else {
            return Ok(Vec::new());
        };
        let listing = Listing {
            selector: &records,
            accept: METADATA_ONLY,
            ..Listing::all(&self.resource, namespace)
        };
        let entries = self
            .cluster
            .list_as(listing, |object| Entry::from_metadata(&object))
            .await
            .map_err(|error| {
                let place = namespace.map_or("all namespaces".to_owned(), |namespace| {
                    format!("namespace {namespace}")
                });
                self.cluster
                    .explain(&format!("cannot list the releases in {place}"), &error)
            })?;
        let mut histories = History::group(entries);
        histories.retain(|history| {
            selector.matches(|key| history.last().labels.get(key).map(String::as_str))
        });
        Ok(histories)
    }

    /// A deployed revision of the release, which can be asked for before the index has named it.
    /// This is only a shortcut: where it gives nothing, [`Self::load`] says what is wrong.
    pub async fn deployed(&self, namespace: &str, name: &str) -> Option<(Entry, Record)> {
        let selector = records_of(Some(name))? + ",status=deployed";
        let listing = Listing {
            selector: &selector,
            ..Listing::all(&self.resource, Some(namespace))
        };
        let answer = self.cluster.page(listing, 1, "").await.ok()?;
        let stored = listed_object(
            answer.parse::<Page>().ok()?.items().first()?,
            &self.resource,
        )
        .ok()?;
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

    /// The Secret or ConfigMap as it is stored.
    pub async fn fetch(&self, entry: &Entry) -> Result<Value> {
        let attempt = format!(
            "cannot read revision {} of {}",
            entry.revision, entry.release
        );
        match self
            .cluster
            .get(&self.resource.named(&entry.namespace, &entry.object_name))
            .await
        {
            Ok(Some(stored)) => Ok(stored),
            Ok(None) => Err(
                Error::cluster(format!("{attempt}: it has just been deleted")).hint(
                    "Something else is working on this release. Try again when it has finished.",
                ),
            ),
            Err(error) => Err(self.cluster.explain(&attempt, &error)),
        }
    }
}

/// The label selector for the records of one release, or of all.
fn records_of(name: Option<&str>) -> Option<String> {
    match name {
        None => Some("owner=helm".to_owned()),
        Some(name) => is_label_value(name).then(|| format!("owner=helm,name={name}")),
    }
}

/// Any other name is no release's, and would change the meaning of the selector.
fn is_label_value(name: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(is_plain)
        && name.ends_with(is_plain)
        && name
            .chars()
            .all(|character| is_plain(character) || matches!(character, '-' | '_' | '.'))
}

/// The address of a storage object.
pub fn record_target(object: &Value) -> Result<Target> {
    let id = ObjectId::of(object);
    let resource = match id.kind.as_str() {
        "Secret" => Resource::secrets(),
        "ConfigMap" => Resource::config_maps(),
        _ => return Err(Error::cluster("it is neither a Secret nor a ConfigMap")),
    };
    Ok(resource.named(&id.namespace.unwrap_or_default(), &id.name))
}
