//! Asks the server what it serves: only about the versions that are needed, and only once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::future::join_all;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::Cluster;
use super::wire::{Call, Purpose, version_path};
use crate::k8s::api::{ApiError, Catalog, Resource};
use crate::util::error::{Error, Result};

/// Each resource with its short names. `None` when the version is not served, and the reason when
/// its API did not answer.
type Served = Option<Result<Vec<(Resource, Vec<String>)>, String>>;

type Groups = BTreeMap<String, Vec<String>>;

#[derive(Default)]
pub struct Cache {
    minor: OnceCell<u32>,
    groups: Mutex<Arc<OnceCell<Groups>>>,
    versions: Mutex<HashMap<String, Arc<OnceCell<Served>>>>,
}

impl Cluster {
    /// The minor version of Kubernetes: 34 for 1.34.
    pub async fn version(&self) -> Result<u32> {
        let ask = async || {
            let version: ServerVersion = self
                .describe("/version", "cannot read the Kubernetes version")
                .await?;
            version.minor().ok_or_else(|| {
                Error::cluster(format!(
                    "{:?} is no Kubernetes version",
                    version.git_version
                ))
            })
        };
        self.0.discovered.minor.get_or_try_init(ask).await.copied()
    }

    /// What is served under these `apiVersion`s. An API that does not answer is noted in the
    /// catalog.
    pub fn discover<'a, Versions: IntoIterator<Item = &'a str>>(
        &self,
        api_versions: Versions,
    ) -> impl Future<Output = Catalog> + Send + use<Versions> {
        // Owning its input keeps the future `Send`, whatever closures the iterator holds.
        let api_versions: BTreeSet<String> = api_versions.into_iter().map(str::to_owned).collect();
        let cluster = self.clone();
        async move {
            let answers = join_all(
                api_versions
                    .iter()
                    .map(|api_version| cluster.served(api_version)),
            )
            .await;
            catalog(api_versions.iter().zip(answers))
        }
    }

    /// For a process that outlives the coming and going of CRDs.
    pub fn forget_discovery(&self) {
        locked(&self.0.discovered.versions).clear();
        *locked(&self.0.discovered.groups) = Arc::default();
    }

    /// All that has been discovered so far.
    pub fn discovered(&self) -> Catalog {
        let versions = locked(&self.0.discovered.versions);
        catalog(
            versions
                .iter()
                .filter_map(|(version, answer)| Some((version, answer.get()?.clone()))),
        )
    }

    /// What is served under every version of these groups. The core group is `""`.
    pub async fn discover_groups(&self, groups: &[&str]) -> Result<Catalog> {
        let versions = self.preferred_versions().await?;
        let catalog = self.discover(
            groups
                .iter()
                .filter_map(|group| versions.get(*group))
                .flatten()
                .map(String::as_str),
        );
        Ok(catalog.await)
    }

    /// Each group's `apiVersion`s, the preferred one first.
    pub async fn preferred_versions(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let ask = async || {
            let list: GroupList = self.describe("/apis", "cannot list the API groups").await?;
            let core = (String::new(), vec!["v1".to_owned()]);
            Ok(list
                .groups
                .into_iter()
                .map(Group::into_entry)
                .chain([core])
                .collect())
        };
        let groups = locked(&self.0.discovered.groups).clone();
        groups.get_or_try_init(ask).await.cloned()
    }

    async fn describe<Shape: serde::de::DeserializeOwned>(
        &self,
        path: &str,
        attempt: &str,
    ) -> Result<Shape> {
        let answer = self.send(&Call::get(Purpose::Read, path.to_owned())).await;
        answer
            .and_then(|answer| answer.parse())
            .map_err(|error| self.explain(attempt, &error))
    }

    async fn served(&self, api_version: &str) -> Served {
        let answer = locked(&self.0.discovered.versions)
            .entry(api_version.to_owned())
            .or_default()
            .clone();
        answer
            .get_or_init(|| self.ask_served(api_version))
            .await
            .clone()
    }

    async fn ask_served(&self, api_version: &str) -> Served {
        let call = Call::get(Purpose::Discovery, version_path(api_version).ok()?);
        match self
            .send(&call)
            .await
            .and_then(|answer| answer.parse::<ResourceList>())
        {
            Ok(list) => Some(Ok(list.into_resources(api_version))),
            Err(ApiError::Refused(refusal)) if refusal.code == 404 => None,
            Err(error) => Some(Err(error.to_string())),
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn catalog<'a>(answers: impl Iterator<Item = (&'a String, Served)>) -> Catalog {
    let mut catalog = Catalog::default();
    for (api_version, answer) in answers.filter_map(|(version, it)| Some((version, it?))) {
        for (resource, names) in answer.iter().flatten() {
            catalog.insert_short_names(names.iter().map(|it| (resource.clone(), it.clone())));
        }
        catalog.insert(
            api_version,
            answer.map(|it| it.into_iter().map(|(resource, _)| resource).collect()),
        );
    }
    catalog
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServerVersion {
    #[serde(default)]
    minor: String,
    git_version: String,
}

impl ServerVersion {
    /// Clouds write `29+`, and some builds leave `minor` empty.
    fn minor(&self) -> Option<u32> {
        let number = |text: &str| {
            text.split(|character: char| !character.is_ascii_digit())
                .next()?
                .parse()
                .ok()
        };
        number(&self.minor).or_else(|| number(self.git_version.split('.').nth(1)?))
    }
}

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    name: String,
    versions: Option<Vec<GroupVersion>>,
    preferred_version: Option<GroupVersion>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct GroupVersion {
    group_version: String,
}

impl Group {
    fn into_entry(self) -> (String, Vec<String>) {
        let mut versions = self.versions.unwrap_or_default();
        versions.sort_by_key(|version| Some(version) != self.preferred_version.as_ref());
        (
            self.name,
            versions
                .into_iter()
                .map(|version| version.group_version)
                .collect(),
        )
    }
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Option<Vec<ListedResource>>,
}

#[derive(Deserialize)]
struct ListedResource {
    name: String,
    kind: String,
    namespaced: bool,
    #[serde(rename = "shortNames")]
    short_names: Option<Vec<String>>,
}

impl ResourceList {
    fn into_resources(self, api_version: &str) -> Vec<(Resource, Vec<String>)> {
        let without_subresources = self
            .resources
            .into_iter()
            .flatten()
            .filter(|listed| !listed.name.contains('/'));
        without_subresources
            .map(|it| {
                (
                    Resource::new(api_version, &it.kind, &it.name, it.namespaced),
                    it.short_names.unwrap_or_default(),
                )
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_minor_version_is_found_in_what_clouds_report() {
        let minor = |minor: &str, full: &str| {
            ServerVersion {
                minor: minor.into(),
                git_version: full.into(),
            }
            .minor()
        };
        assert_eq!(minor("29+", "v1.29.3-eks-adc7111"), Some(29));
        assert_eq!(minor("", "v1.21.14+k3s1"), Some(21));
        assert_eq!(minor("", "unknown"), None);
    }
}
