//! Reads one object, or a whole list.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Cluster;
use super::wire::{Answer, Call, JSON, Purpose, collection_path, object_path, unreadable};
use crate::k8s::api::{ApiError, Resource, Target};
use crate::k8s::object::ObjectId;

pub const PAGE_SIZE: usize = 500;
/// An aggregated API may not know the short form, and then sends whole objects.
pub const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// How often a list starts over because its continue token expired.
const RESTARTS: usize = 3;

/// What to list.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub resource: &'a Resource,
    pub namespace: Option<&'a str>,
    pub selector: &'a str,
    pub field_selector: &'a str,
    pub accept: &'static str,
}

impl<'a> Listing<'a> {
    pub fn all(resource: &'a Resource, namespace: Option<&'a str>) -> Self {
        Self {
            resource,
            namespace,
            selector: "",
            field_selector: "",
            accept: JSON,
        }
    }
}

/// Items stay text until someone wants them: as values they take ten times the memory.
#[derive(Deserialize)]
pub struct Page<'a> {
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    items: Option<Vec<&'a RawValue>>,
    #[serde(default)]
    metadata: PageMetadata,
}

#[derive(Deserialize, Default)]
struct PageMetadata {
    #[serde(default, rename = "continue")]
    next: String,
}

impl<'a> Page<'a> {
    pub fn items(&self) -> &[&'a RawValue] {
        self.items.as_deref().unwrap_or_default()
    }

    /// The continue token. Empty on the last page.
    pub fn next(&self) -> &str {
        &self.metadata.next
    }
}

/// The server leaves `apiVersion` and `kind` off the items of built-in lists.
pub fn listed_object(item: &RawValue, resource: &Resource) -> Result<Value, ApiError> {
    let mut object: serde_json::Map<String, Value> =
        serde_json::from_str(item.get()).map_err(unreadable)?;
    object.insert(
        "apiVersion".to_owned(),
        resource.api_version.as_str().into(),
    );
    object.insert("kind".to_owned(), resource.kind.as_str().into());
    Ok(object.into())
}

impl Cluster {
    /// `None` only when the API server itself says that there is no such object.
    pub async fn get(&self, target: &Target) -> Result<Option<Value>, ApiError> {
        self.get_unparsed(target)
            .await?
            .map(|answer| answer.parse().map(Value::Object))
            .transpose()
    }

    /// Without a namespace, the objects of every namespace.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, ApiError> {
        self.list_as(Listing::all(resource, namespace), Some).await
    }

    /// The objects that match a label selector.
    pub async fn list_labelled(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Value>, ApiError> {
        self.list_as(
            Listing {
                selector,
                ..Listing::all(resource, Some(namespace))
            },
            Some,
        )
        .await
    }

    pub async fn warning_events(&self, namespace: &str) -> Result<Vec<Value>, ApiError> {
        let events = Resource::new("v1", "Event", "events", true);
        self.list_as(
            Listing {
                field_selector: "type=Warning",
                ..Listing::all(&events, Some(namespace))
            },
            Some,
        )
        .await
    }

    /// Like [`Self::list`], with only the `metadata` of each object.
    pub async fn list_metadata(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Result<Vec<Value>, ApiError> {
        self.list_as(
            Listing {
                accept: METADATA_ONLY,
                ..Listing::all(resource, namespace)
            },
            Some,
        )
        .await
    }

    /// The address of every object of a kind, in all namespaces.
    pub async fn list_names(&self, resource: &Resource) -> Result<Vec<Target>, ApiError> {
        let listing = Listing {
            accept: METADATA_ONLY,
            ..Listing::all(resource, None)
        };
        let address = |object: Value| {
            let id = ObjectId::of(&object);
            Some(resource.named(&id.namespace.unwrap_or_default(), &id.name))
        };
        self.list_as(listing, address).await
    }

    pub(super) async fn get_unparsed(&self, target: &Target) -> Result<Option<Answer>, ApiError> {
        match self
            .send(&Call::get(Purpose::Read, object_path(target)?))
            .await
        {
            Err(ApiError::Refused(refusal))
                if refusal.code == 404 && refusal.reason == "NotFound" =>
            {
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Lists every page, holding on only to what `keep` makes of each object.
    pub(in crate::clients) async fn list_as<Kept>(
        &self,
        listing: Listing<'_>,
        keep: impl Fn(Value) -> Option<Kept>,
    ) -> Result<Vec<Kept>, ApiError> {
        let (mut kept, mut token, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let answer = match self.page(listing, PAGE_SIZE, &token).await {
                Err(error) if error.code() == Some(410) && restarts < RESTARTS => {
                    (kept, token, restarts) = (Vec::new(), String::new(), restarts + 1);
                    continue;
                }
                other => other?,
            };
            let page: Page = answer.parse()?;
            for item in page.items() {
                kept.extend(keep(listed_object(item, listing.resource)?));
            }
            if page.next().is_empty() {
                return Ok(kept);
            }
            token = page.next().to_owned();
        }
    }

    pub(in crate::clients) async fn page(
        &self,
        listing: Listing<'_>,
        size: usize,
        token: &str,
    ) -> Result<Answer, ApiError> {
        let call = Call::get(
            Purpose::Read,
            collection_path(listing.resource, listing.namespace)?,
        )
        .accept(listing.accept)
        .query("labelSelector", listing.selector)
        .query("fieldSelector", listing.field_selector)
        .query("limit", &size.to_string())
        .query("continue", token);
        self.send(&call).await
    }
}
