//! The label and annotations by which Helm marks an object as a release's.
//!
//! See `setMetadataVisitor` and `checkOwnership` in Helm's `pkg/action/validate.go`.

use serde_json::{Map, Value};

use crate::k8s::object::{ObjectId, Path, annotation, label};

/// The annotation that saves an object from deletion.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const METADATA_MAPS: [&str; 2] = ["labels", "annotations"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owner<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
}

impl<'a> Owner<'a> {
    pub fn of(object: &'a Value) -> Option<Self> {
        let namespace = annotation(object, RELEASE_NAMESPACE).unwrap_or_default();
        Some(Self {
            release: annotation(object, RELEASE_NAME)?,
            namespace,
        })
    }

    /// Helm's own check, which an object must pass to join a release unasked.
    pub fn owns(self, object: &Value) -> bool {
        Owner::of(object) == Some(self) && label(object, MANAGED_BY) == Some("Helm")
    }

    /// The release, other than this one, that the object is marked for.
    pub fn rival(self, object: &Value) -> Option<Owner<'_>> {
        Owner::of(object)
            .filter(|other| (other.release, other.namespace) != (self.release, self.namespace))
    }

    /// Marks the object as Helm does. `drops` says whether a map of labels or annotations with a
    /// null is lost whole.
    pub fn mark(self, object: &mut Value, drops: impl Fn(&str, &Map<String, Value>) -> bool) {
        let Some(metadata) = object
            .get_mut("metadata")
            .filter(|metadata| metadata.is_object())
        else {
            return;
        };
        for name in METADATA_MAPS {
            let mut entries = metadata[name].as_object().cloned().unwrap_or_default();
            if entries.values().any(Value::is_null) && drops(name, &entries) {
                entries.clear();
            }
            entries
                .values_mut()
                .filter(|value| value.is_null())
                .for_each(|value| *value = "".into());
            metadata[name] = Value::Object(entries);
        }
        metadata["labels"][MANAGED_BY] = "Helm".into();
        metadata["annotations"][RELEASE_NAME] = self.release.into();
        metadata["annotations"][RELEASE_NAMESPACE] = self.namespace.into();
    }
}

impl std::fmt::Display for Owner<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "release {} in {}", self.release, self.namespace)
    }
}

/// Gives the object the policy that saves it from Helm's deletion.
pub fn keep(object: &mut Value) {
    Path::of_fields(&["metadata", "annotations", RESOURCE_POLICY]).set(object, "keep".into());
}

/// Gives the object the namespace that it will live in, or none if it is cluster-scoped.
pub fn place(object: &mut Value, id: &ObjectId) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    match &id.namespace {
        Some(namespace) => metadata.insert("namespace".into(), namespace.as_str().into()),
        None => metadata.remove("namespace"),
    };
}

/// A label or annotation that is not a string, which Helm cannot read.
pub fn unreadable_entry(object: &Value) -> Option<String> {
    METADATA_MAPS.into_iter().find_map(|name| {
        let entries = object["metadata"][name].as_object()?;
        let (key, _) = entries
            .iter()
            .find(|(_, value)| !value.is_string() && !value.is_null())?;
        Some(format!("metadata.{name}[{key}]"))
    })
}

/// Takes Helm's marks off, and the maps that held nothing else.
pub fn unmark(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
        return;
    };
    metadata.retain(|name, entries| match entries {
        Value::Object(entries) if METADATA_MAPS.contains(&name.as_str()) => {
            entries.retain(|key, _| {
                ![MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE].contains(&key.as_str())
            });
            !entries.is_empty()
        }
        _ => true,
    });
}
