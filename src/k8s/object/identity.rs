//! What names an object.

use std::fmt;

use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    /// `None` for a cluster-scoped object, and for one whose manifest leaves the namespace to Helm.
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    /// The identity as the object itself states it. Missing parts are empty.
    pub fn of(object: &Value) -> Self {
        let part = |pointer| text_at(object, pointer).unwrap_or_default().to_owned();
        Self {
            api_version: part("/apiVersion"),
            kind: part("/kind"),
            namespace: Some(part("/metadata/namespace")).filter(|namespace| !namespace.is_empty()),
            name: part("/metadata/name"),
        }
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn version(&self) -> &str {
        version_of(&self.api_version)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// Whether deleting it deletes data.
    pub fn holds_data(&self) -> bool {
        self.is_crd()
            || ["PersistentVolumeClaim", "PersistentVolume", "Namespace"]
                .iter()
                .any(|kind| self.is("", kind))
    }

    /// The same for every API version of one object.
    #[must_use]
    pub fn without_version(&self) -> Self {
        Self {
            api_version: self.group().to_owned(),
            ..self.clone()
        }
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

/// The group of an `apiVersion`; empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An `apiVersion` without its group.
pub fn version_of(api_version: &str) -> &str {
    api_version.rsplit('/').next().unwrap_or_default()
}

/// Whether the object has been deleted, and waits for its finalizers.
pub fn is_being_deleted(object: &Value) -> bool {
    object["metadata"].get("deletionTimestamp").is_some()
}

pub fn text_at<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str()
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
