//! Finds the releases that a command line names.

use super::Session;
use crate::clients::cluster::Cluster;
use crate::clients::storage::Store;
use crate::k8s::api::{Resource, Target};
use crate::os::terminal;
use crate::release::{History, Status};
use crate::util::error::{Error, Result};

#[derive(Default)]
pub struct Selection<'a> {
    /// `None` for every release.
    pub release: Option<&'a str>,
    pub all_namespaces: bool,
    /// Labels, as in `helm list -l`.
    pub selector: Option<&'a str>,
}

impl Selection<'_> {
    /// The releases that are not uninstalled.
    pub async fn installed(&self, session: &Session) -> Result<Vec<History>> {
        let namespace = self.namespace(&session.cluster);
        let mut histories = session
            .store
            .index(namespace, self.release, self.selector)
            .await?;
        histories.retain(|history| history.last().status != Status::Uninstalled);
        if histories.is_empty() && namespace.is_some() {
            warn_of_missing_namespace(&session.cluster).await;
        }
        match self.release {
            Some(name) if histories.is_empty() => Err(session.no_such_release(name)),
            _ => Ok(histories),
        }
    }

    /// The releases to repair, each with the store that holds it.
    pub async fn in_any_store(
        &self,
        cluster: &Cluster,
        driver: Option<String>,
    ) -> Result<Vec<(Store, History)>> {
        let namespace = self.namespace(cluster);
        let index = async |driver: Option<&str>| -> Result<Vec<(Store, History)>> {
            let store = Store::new(cluster, driver)?;
            let histories = store.index(namespace, self.release, self.selector).await?;
            Ok(histories
                .into_iter()
                .map(|history| (store.clone(), history))
                .collect())
        };
        let driver = driver.or_else(|| std::env::var("HELM_DRIVER").ok());
        let driver = driver.filter(|driver| !driver.is_empty());
        let mut found = index(driver.as_deref()).await?;
        // Whoever runs kubectl may not know how a release was stored. Helm's default needs no right
        // to ConfigMaps, though.
        if driver.is_none() && (found.is_empty() || self.release.is_none()) {
            match index(Some("configmap")).await {
                Ok(more) => found.extend(more),
                Err(error) => {
                    let resource = Resource::config_maps();
                    let all = Target {
                        resource,
                        namespace: namespace.map(str::to_owned),
                        name: String::new(),
                    };
                    if cluster.may("list", &all).await != Ok(false) {
                        return Err(error.hint(
                            "If no release is stored in a ConfigMap, give --driver secret.",
                        ));
                    }
                    terminal::warn(
                        "you may not list ConfigMaps, so releases stored in them were not checked",
                    );
                }
            }
        }
        if found.is_empty() && namespace.is_some() {
            warn_of_missing_namespace(cluster).await;
        }
        match self.release {
            Some(name) if found.is_empty() => {
                let labels = if self.selector.is_some() {
                    " with those labels"
                } else {
                    ""
                };
                Err(Error::cluster(format!(
                    "there is no release {name:?}{labels} in namespace {}",
                    cluster.storage_namespace()
                ))
                .hint("Give its namespace with -n, or check every release with -A --dry-run."))
            }
            _ => Ok(found),
        }
    }

    fn namespace<'a>(&self, cluster: &'a Cluster) -> Option<&'a str> {
        (!self.all_namespaces).then(|| cluster.storage_namespace())
    }
}

/// A misspelt namespace has no releases, and would pass for one in good order.
async fn warn_of_missing_namespace(cluster: &Cluster) {
    if cluster
        .get(&Resource::namespaces().named("", cluster.storage_namespace()))
        .await
        == Ok(None)
    {
        terminal::warn(&format!(
            "namespace {} does not exist (context {})",
            cluster.storage_namespace(),
            cluster.context()
        ));
    }
}

impl Session {
    /// One release, unless it is uninstalled.
    pub(super) async fn installed(&self, release: &str) -> Result<History> {
        let selection = Selection {
            release: Some(release),
            ..Selection::default()
        };
        Ok(selection.installed(self).await?.remove(0))
    }
}
