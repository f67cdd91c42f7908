//! Which kinds a cluster serves.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use crate::k8s::object::{ObjectId, group_of, text_at};
use serde::Serialize;

/// A kind at one version, as the server serves it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

/// The address of one object.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Target {
    pub resource: Resource,
    /// Set exactly when the resource is namespaced.
    pub namespace: Option<String>,
    pub name: String,
}

impl Resource {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural.into(),
            namespaced,
        }
    }

    pub fn secrets() -> Self {
        Self::new("v1", "Secret", "secrets", true)
    }

    pub fn config_maps() -> Self {
        Self::new("v1", "ConfigMap", "configmaps", true)
    }

    pub fn pods() -> Self {
        Self::new("v1", "Pod", "pods", true)
    }

    pub fn services() -> Self {
        Self::new("v1", "Service", "services", true)
    }

    pub fn service_accounts() -> Self {
        Self::new("v1", "ServiceAccount", "serviceaccounts", true)
    }

    pub fn claims() -> Self {
        Self::new(
            "v1",
            "PersistentVolumeClaim",
            "persistentvolumeclaims",
            true,
        )
    }

    pub fn quotas() -> Self {
        Self::new("v1", "ResourceQuota", "resourcequotas", true)
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "Namespace", "namespaces", false)
    }

    pub fn crds() -> Self {
        Self::new(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
            false,
        )
    }

    /// The resource under which a CRD's objects can be listed: its storage version, if that is
    /// served.
    pub fn of_crd(crd: &Value) -> Option<Self> {
        let served = || {
            crd["spec"]["versions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|version| version["served"] == true)
        };
        let version = served()
            .find(|version| version["storage"] == true)
            .or_else(|| served().next())?;
        let api_version = format!(
            "{}/{}",
            text_at(crd, "/spec/group")?,
            version["name"].as_str()?
        );
        let (kind, plural) = (
            text_at(crd, "/spec/names/kind")?,
            text_at(crd, "/spec/names/plural")?,
        );
        Some(Self::new(
            &api_version,
            kind,
            plural,
            crd["spec"]["scope"] == "Namespaced",
        ))
    }

    /// `namespace` is dropped for a cluster-scoped resource.
    pub fn named(&self, namespace: &str, name: &str) -> Target {
        Target {
            resource: self.clone(),
            namespace: self.namespaced.then(|| namespace.to_owned()),
            name: name.to_owned(),
        }
    }
}

impl Target {
    pub fn id(&self) -> ObjectId {
        ObjectId {
            api_version: self.resource.api_version.clone(),
            kind: self.resource.kind.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }
}

/// What discovery says of a kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookup<'a> {
    Served(&'a Resource),
    NotServed,
    /// Its API did not answer, for this reason. That says nothing about whether it is served.
    Unavailable(&'a str),
}

/// The answers of discovery, by `apiVersion`. A version that is not served has no entry.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    versions: BTreeMap<String, Result<Vec<Resource>, String>>,
    short_names: Vec<(Resource, String)>,
}

impl Catalog {
    pub fn insert(&mut self, api_version: &str, answer: Result<Vec<Resource>, String>) {
        self.versions.insert(api_version.to_owned(), answer);
    }

    pub fn insert_short_names(&mut self, names: impl IntoIterator<Item = (Resource, String)>) {
        self.short_names.extend(names);
    }

    /// The plural and the short names of the object's kind.
    pub fn other_names(&self, id: &ObjectId) -> impl Iterator<Item = &str> {
        let is_its = |it: &Resource| id.is(group_of(&it.api_version), &it.kind);
        let short = self
            .short_names
            .iter()
            .filter(move |(resource, _)| is_its(resource));
        let plurals = self
            .resources()
            .filter(move |it| is_its(it))
            .map(|it| it.plural.as_str());
        plurals.chain(short.map(|(_, name)| name.as_str()))
    }

    pub fn lookup(&self, api_version: &str, kind: &str) -> Lookup<'_> {
        match self.versions.get(api_version) {
            None => Lookup::NotServed,
            Some(Err(reason)) => Lookup::Unavailable(reason),
            Some(Ok(resources)) => resources
                .iter()
                .find(|resource| resource.kind == kind)
                .map_or(Lookup::NotServed, Lookup::Served),
        }
    }

    /// Where the object lives, with `namespace` for one that states none.
    pub fn target(&self, id: &ObjectId, namespace: &str) -> Option<Target> {
        match self.lookup(&id.api_version, &id.kind) {
            Lookup::Served(resource) => {
                Some(resource.named(id.namespace.as_deref().unwrap_or(namespace), &id.name))
            }
            Lookup::NotServed | Lookup::Unavailable(_) => None,
        }
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.versions.values().flatten().flatten()
    }

    /// The versions that did not answer.
    pub fn unavailable(&self) -> impl Iterator<Item = &str> {
        self.versions
            .iter()
            .filter(|(_, answer)| answer.is_err())
            .map(|(version, _)| version.as_str())
    }
}

/// What the cluster serves, and the objects that exist.
#[derive(Debug, Default)]
pub struct Live {
    pub catalog: Catalog,
    pub objects: HashMap<Target, Arc<Value>>,
}
