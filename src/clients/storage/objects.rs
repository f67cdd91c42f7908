//! Records that are kept in Secrets or ConfigMaps. See `pkg/storage/driver/secrets.go` in Helm.

use serde_json::Value;

use crate::clients::cluster::Cluster;
use crate::clients::cluster::read::{Listing, METADATA_ONLY, Page, listed_object};
use crate::k8s::api::{ApiError, Resource};
use crate::release::Entry;

pub async fn entries(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Result<Vec<Entry>, ApiError> {
    let Some(selector) = records_of(name) else {
        return Ok(Vec::new());
    };
    let listing = Listing {
        selector: &selector,
        accept: METADATA_ONLY,
        ..Listing::all(resource, namespace)
    };
    cluster
        .list_as(listing, |object| Entry::from_metadata(&object))
        .await
}

pub async fn deployed(
    cluster: &Cluster,
    resource: &Resource,
    namespace: &str,
    name: &str,
) -> Option<Value> {
    let selector = records_of(Some(name))? + ",status=deployed";
    let listing = Listing {
        selector: &selector,
        ..Listing::all(resource, Some(namespace))
    };
    let answer = cluster.page(listing, 1, "").await.ok()?;
    listed_object(answer.parse::<Page>().ok()?.items().first()?, resource).ok()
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
