//! Gathers what decides a repair: discovery, and the mappings from flags, the config and
//! ConfigMaps.

use std::path::PathBuf;

use crate::clients::cluster::Cluster;
use crate::config::{Config, Mapping, MappingSource, read_text};
use crate::k8s::api::Resource;
use crate::repair::{Rules, mapfile};
use crate::util::error::{Error, Result};

pub fn read_files(paths: &[PathBuf]) -> Result<Vec<Mapping>> {
    let files = paths
        .iter()
        .map(|path| mapfile::parse(&read_text(path)?, &path.display().to_string()));
    Ok(files.collect::<Result<Vec<_>>>()?.concat())
}

/// `mappings` and `sources` come from flags, and so go ahead of the config's.
pub async fn gather(
    cluster: &Cluster,
    config: &Config,
    mut mappings: Vec<Mapping>,
    sources: &[MappingSource],
) -> Result<Rules> {
    for source in sources {
        mappings.extend(read_config_map(cluster, source).await?);
    }
    mappings.extend(config.mappings.iter().cloned());
    for source in &config.mappings_from {
        mappings.extend(read_config_map(cluster, source).await?);
    }
    let versions = cluster.preferred_versions().await?;
    let catalog = cluster
        .discover(versions.values().flatten().map(String::as_str))
        .await;
    Ok(Rules {
        catalog,
        versions,
        mappings,
        ..Rules::default()
    })
}

async fn read_config_map(cluster: &Cluster, source: &MappingSource) -> Result<Vec<Mapping>> {
    let namespace = source.namespace.as_deref().unwrap_or(cluster.namespace());
    let name = format!("ConfigMap {namespace}/{}", source.name);
    let target = Resource::config_maps().named(namespace, &source.name);
    let found = cluster.get(&target).await;
    let found = found
        .map_err(|error| cluster.explain(&format!("cannot read the mappings in {name}"), &error))?;
    match found
        .as_ref()
        .map(|object| (object, object["data"][&source.key].as_str()))
    {
        Some((_, Some(text))) => mapfile::parse(text, &format!("{name}, key {}", source.key)),
        _ if source.optional => Ok(Vec::new()),
        None => Err(
            Error::cluster(format!("there is no {name} to read mappings from")).hint(
                "Name its namespace, or mark it `optional: true` under mappingsFrom in the config.",
            ),
        ),
        Some((object, None)) => {
            let keys: Vec<&str> = object["data"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| &**key)
                .collect();
            Err(
                Error::cluster(format!("{name} has no key {:?}", source.key))
                    .hint(format!("Its keys: {}.", keys.join(", "))),
            )
        }
    }
}
