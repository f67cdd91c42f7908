//! The ownership marks of one live object, which is all that a backup holds of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::k8s::api::{PatchKind, Request, Resource, Target, Verb};
use crate::k8s::object::{annotation, label, text_at};
use crate::release::ownership::{MANAGED_BY, Owner, RELEASE_NAME, RELEASE_NAMESPACE};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marks {
    api_version: String,
    kind: String,
    plural: String,
    namespace: Option<String>,
    name: String,
    pub uid: String,
    managed_by: Option<String>,
    release_name: Option<String>,
    release_namespace: Option<String>,
}

impl Marks {
    pub fn of(target: &Target, live: &Value) -> Self {
        let Target {
            resource,
            namespace,
            name,
        } = target.clone();
        Self {
            api_version: resource.api_version,
            kind: resource.kind,
            plural: resource.plural,
            namespace,
            name,
            uid: text_at(live, "/metadata/uid")
                .unwrap_or_default()
                .to_owned(),
            managed_by: label(live, MANAGED_BY).map(String::from),
            release_name: annotation(live, RELEASE_NAME).map(String::from),
            release_namespace: annotation(live, RELEASE_NAMESPACE).map(String::from),
        }
    }

    #[must_use]
    pub fn given_to(&self, owner: Owner<'_>) -> Self {
        Self {
            managed_by: Some("Helm".to_owned()),
            release_name: Some(owner.release.to_owned()),
            release_namespace: Some(owner.namespace.to_owned()),
            ..self.clone()
        }
    }

    /// The label stays if the chart states it, since a selector may then rely on it.
    #[must_use]
    pub fn removed(&self, stated: &Value) -> Self {
        Self {
            managed_by: self
                .managed_by
                .clone()
                .filter(|_| label(stated, MANAGED_BY).is_some()),
            release_name: None,
            release_namespace: None,
            ..self.clone()
        }
    }

    /// As `namespace/name`.
    pub fn owner(&self) -> Option<String> {
        Some(format!(
            "{}/{}",
            self.release_namespace.as_deref().unwrap_or_default(),
            self.release_name.as_ref()?
        ))
    }

    pub fn target(&self) -> Target {
        let resource = Resource::new(
            &self.api_version,
            &self.kind,
            &self.plural,
            self.namespace.is_some(),
        );
        resource.named(self.namespace.as_deref().unwrap_or_default(), &self.name)
    }

    /// Sets these marks and nothing else, on this very object.
    pub fn request(&self) -> Request {
        let annotations =
            json!({RELEASE_NAME: self.release_name, RELEASE_NAMESPACE: self.release_namespace});
        let metadata = json!({"uid": self.uid, "labels": {MANAGED_BY: self.managed_by}, "annotations": annotations});
        Request::as_helm(
            &self.target(),
            Verb::Patch(PatchKind::Merge, json!({"metadata": metadata})),
        )
    }

    /// One side of a backup's line.
    pub fn to_json(&self) -> Value {
        json!({"marks": self})
    }

    pub fn read(side: &Value) -> Option<Self> {
        Self::deserialize(side.get("marks")?).ok()
    }
}
