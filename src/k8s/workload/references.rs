//! The other objects that a pod needs. See `VisitPodSecretNames` in Kubernetes'
//! `pkg/api/v1/pod/util.go`.

use serde_json::Value;

use super::Workload;
use crate::k8s::api::Resource;
use crate::k8s::object::items;

/// An object that another one names, or one key of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference<'a> {
    pub resource: Resource,
    pub name: &'a str,
    /// `None` for the whole object.
    pub key: Option<&'a str>,
    pub is_optional: bool,
    pub reading: Reading,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// Through the environment or a `subPath`, which the kubelet never refreshes.
    AtStart,
    Continuous,
}

impl<'a> Reference<'a> {
    pub fn to(resource: Resource, name: &'a str) -> Self {
        Self {
            resource,
            name,
            key: None,
            is_optional: false,
            reading: Reading::Continuous,
        }
    }

    /// `source` has a field that names a ConfigMap or a Secret, as a volume or a variable does.
    fn in_source(source: &'a Value, reading: Reading) -> Option<(Self, &'a Value)> {
        let kinds = [
            (
                Resource::config_maps(),
                ["configMap", "configMapRef", "configMapKeyRef"],
            ),
            (Resource::secrets(), ["secret", "secretRef", "secretKeyRef"]),
        ];
        kinds.into_iter().find_map(|(resource, fields)| {
            let named = fields
                .iter()
                .map(|it| &source[it])
                .find(|it| it.is_object())?;
            let name = named["name"].as_str().or(named["secretName"].as_str())?;
            let (key, is_optional) = (named["key"].as_str(), named["optional"] == true);
            Some((
                Self {
                    resource,
                    name,
                    key,
                    is_optional,
                    reading,
                },
                named,
            ))
        })
    }
}

impl<'a> Workload<'a> {
    pub fn references(self) -> Vec<Reference<'a>> {
        let spec = &self.template()["spec"];
        let variables = self.containers().flat_map(|container| {
            let single = items(&container["env"]).iter().map(|it| &it["valueFrom"]);
            single.chain(items(&container["envFrom"]))
        });
        let mut found: Vec<_> = variables
            .filter_map(|it| Some(Reference::in_source(it, Reading::AtStart)?.0))
            .collect();
        // A claim template takes the place of a volume of its name.
        let is_replaced = |volume: &&Value| {
            self.claim_templates()
                .iter()
                .any(|it| it["metadata"]["name"] == volume["name"])
        };
        for volume in items(&spec["volumes"]).iter().filter(|it| !is_replaced(it)) {
            found.extend(self.through(volume));
        }
        let account = ["serviceAccountName", "serviceAccount"]
            .iter()
            .find_map(|it| spec[it].as_str().filter(|it| !it.is_empty()));
        found.extend(account.map(|name| Reference::to(Resource::service_accounts(), name)));
        found
    }

    fn through(self, volume: &'a Value) -> Vec<Reference<'a>> {
        let mounts = self.containers().flat_map(|it| items(&it["volumeMounts"]));
        let mounts: Vec<_> = mounts
            .filter(|mount| mount["name"] == volume["name"])
            .collect();
        // The kubelet sets up only the volumes that a container uses.
        let mut devices = self.containers().flat_map(|it| items(&it["volumeDevices"]));
        let claim = volume["persistentVolumeClaim"]["claimName"].as_str();
        if mounts.is_empty() && claim.is_none() && !devices.any(|it| it["name"] == volume["name"]) {
            return Vec::new();
        }
        let mut found = Vec::from_iter(claim.map(|name| Reference::to(Resource::claims(), name)));
        let sources = items(&volume["projected"]["sources"])
            .iter()
            .chain([volume]);
        for (whole, named) in sources.filter_map(|it| Reference::in_source(it, Reading::Continuous))
        {
            let listed = items(&named["items"]);
            for file in mounts
                .iter()
                .filter_map(|it| it["subPath"].as_str().filter(|it| !it.is_empty()))
            {
                let key = match listed.iter().find(|item| item["path"] == file) {
                    Some(item) => item["key"].as_str(),
                    None => listed.is_empty().then_some(file),
                };
                // A `subPath` that names no key becomes an empty folder, and the pod starts.
                found.extend(key.map(|key| Reference {
                    key: Some(key),
                    is_optional: true,
                    reading: Reading::AtStart,
                    ..whole.clone()
                }));
            }
            found.extend(listed.iter().map(|item| Reference {
                key: item["key"].as_str(),
                ..whole.clone()
            }));
            found.extend(listed.is_empty().then_some(whole));
        }
        found
    }
}
