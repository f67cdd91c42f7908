//! What is known about the value at some place in an object: from the built-in types, or from a
//! CRD's schema.

use serde_json::Value;

use super::builtin::{self, Field};
use super::{ObjectId, Path, Step};

#[derive(Debug, Clone, Copy)]
pub struct Shape<'a>(Node<'a>);

#[derive(Debug, Clone, Copy)]
enum Node<'a> {
    /// `text` is in the table's notation. Fields that came after Kubernetes 1.`minor` are unknown.
    Builtin {
        text: &'static str,
        field: Option<&'static Field>,
        minor: u32,
    },
    /// A value of a built-in `{}SHAPE`.
    MapEntry {
        text: &'static str,
        minor: u32,
    },
    /// The top of a custom resource, with its schema if that could be read.
    CustomRoot(Option<&'a Value>),
    Custom(&'a Value),
    /// Under `limits` or `requests` in a custom resource whose schema says nothing.
    Quantities,
    Quantity,
    Unknown,
}

/// How the server tells the items of a list apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ListKind<'a> {
    Atomic,
    Set,
    Keyed(Vec<&'a str>),
}

/// How a strategic merge patch treats a field.
#[derive(Debug, Clone, Copy, Default)]
pub struct PatchRule {
    pub merges: bool,
    pub merge_key: Option<&'static str>,
    pub retains_keys: bool,
    pub replaces: bool,
}

impl<'a> Shape<'a> {
    pub const UNKNOWN: Self = Self(Node::Unknown);

    /// The kind as a Helm built with the packages of Kubernetes 1.`minor` knows it, if it does.
    pub fn compiled(id: &ObjectId, minor: u32) -> Option<Self> {
        let text = builtin::type_of(&id.api_version, &id.kind, Some(minor))?;
        Some(Self(Node::Builtin {
            text,
            field: None,
            minor,
        }))
    }

    /// The kind as a server at 1.`minor` stores it.
    pub fn served(id: &ObjectId, minor: u32, crd: Option<&'a Value>) -> Self {
        if let Some(text) = builtin::type_of(&id.api_version, &id.kind, None) {
            return Self(Node::Builtin {
                text,
                field: None,
                minor,
            });
        }

        let versions = crd
            .filter(|crd| crd["spec"]["preserveUnknownFields"] != true)
            .map(|crd| &crd["spec"]["versions"]);
        let served = versions
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .find(|it| it["name"] == id.version());
        Self(Node::CustomRoot(served.and_then(|version| {
            version["schema"].get("openAPIV3Schema")
        })))
    }

    /// The kind as the newest known server stores it, without a CRD.
    pub fn of(id: &ObjectId) -> Self {
        Self::served(id, u32::MAX, None)
    }

    pub fn is_builtin(self) -> bool {
        matches!(self.0, Node::Builtin { .. } | Node::MapEntry { .. })
    }

    /// Whether this is a custom resource whose schema could be read, or a part that it describes.
    pub fn has_schema(self) -> bool {
        matches!(self.0, Node::CustomRoot(Some(_)) | Node::Custom(_))
    }

    /// The shape of a field, or `None` if the server has no place for it.
    pub fn field(self, name: &str) -> Option<Self> {
        let node = match self.0 {
            Node::Builtin { text, minor, .. } | Node::MapEntry { text, minor } => match text
                .strip_prefix("{}")
            {
                Some(text) => Node::MapEntry { text, minor },
                None if text.starts_with("[]") || !text.contains('.') => Node::Unknown,
                None => {
                    let field = builtin::field(text, name).filter(|field| field.since <= minor)?;
                    Node::Builtin {
                        text: field.shape,
                        field: Some(field),
                        minor,
                    }
                }
            },
            Node::CustomRoot(_) if name == "metadata" => Node::Builtin {
                text: "meta.v1.ObjectMeta",
                field: None,
                minor: u32::MAX,
            },
            Node::CustomRoot(_) if name == "apiVersion" || name == "kind" => Node::Unknown,
            Node::CustomRoot(Some(schema)) | Node::Custom(schema) => custom_field(schema, name)?,
            Node::Quantities => Node::Quantity,
            Node::CustomRoot(None) | Node::Quantity | Node::Unknown => unknown_field(name),
        };
        Some(Self(node))
    }

    /// Whether the schema names this field, as opposed to taking any key here.
    pub fn declares(self, name: &str) -> bool {
        match self.0 {
            Node::CustomRoot(Some(schema)) | Node::Custom(schema) => {
                schema["properties"].get(name).is_some()
            }
            _ => self
                .field(name)
                .is_some_and(|field| field.traits().is_some()),
        }
    }

    pub fn field_or_unknown(self, name: &str) -> Self {
        self.field(name).unwrap_or(Self::UNKNOWN)
    }

    pub fn item(self) -> Self {
        Self(match self.0 {
            Node::Builtin { text, minor, .. } | Node::MapEntry { text, minor } => Node::Builtin {
                text: text.strip_prefix("[]").unwrap_or(text),
                field: None,
                minor,
            },
            Node::Custom(schema) => schema.get("items").map_or(Node::Unknown, Node::Custom),
            _ => Node::Unknown,
        })
    }

    /// The shape one step further in.
    pub fn step(self, step: &Step) -> Self {
        match step {
            Step::Field(name) => self.field_or_unknown(name),
            Step::Item { .. } => self.item(),
        }
    }

    pub fn at(self, path: &Path) -> Self {
        path.steps().iter().fold(self, Self::step)
    }

    pub fn list_kind(self) -> ListKind<'a> {
        match self.0 {
            Node::Builtin {
                field: Some(field), ..
            } if !field.apply_keys.is_empty() => ListKind::Keyed(field.apply_keys.clone()),
            Node::Builtin {
                field: Some(field), ..
            } if field.merges || field.is_set => ListKind::Set,
            Node::Custom(schema) if schema["x-kubernetes-list-type"] == "set" => ListKind::Set,
            Node::Custom(schema) => match schema["x-kubernetes-list-map-keys"].as_array() {
                Some(keys) => ListKind::Keyed(keys.iter().filter_map(Value::as_str).collect()),
                None => ListKind::Atomic,
            },
            _ => ListKind::Atomic,
        }
    }

    pub fn patch_rule(self) -> PatchRule {
        self.traits()
            .map_or_else(PatchRule::default, |field| PatchRule {
                merges: field.merges,
                merge_key: field.merge_key,
                retains_keys: field.retains_keys,
                replaces: field.replaces,
            })
    }

    /// Whether server-side apply owns and replaces this map whole.
    pub fn is_atomic(self) -> bool {
        match self.0 {
            Node::Custom(schema) => schema["x-kubernetes-map-type"] == "atomic",
            _ => self.traits().is_some_and(|field| field.is_atomic),
        }
    }

    /// Whether 0, false or "" here is sure to be stored, so that its absence means that someone
    /// removed it.
    pub fn keeps_zero(self) -> bool {
        self.is_map_entry() || self.traits().is_some_and(|field| field.keeps_zero)
    }

    /// Whether the server knows this field, but by default has its feature gate off.
    pub fn is_gated(self) -> bool {
        matches!(self.0, Node::Builtin { field: Some(field), minor, .. } if minor < field.gated_before)
    }

    /// Whether a CRD's schema has a type here that null does not fit, and no default to put in its
    /// place.
    pub fn refuses_null(self) -> bool {
        let Node::Custom(schema) = self.0 else {
            return false;
        };
        let is_typed = schema["type"].is_string() || schema["x-kubernetes-int-or-string"] == true;
        is_typed && schema["nullable"] != true && self.default_value().is_none()
    }

    pub fn is_map_entry(self) -> bool {
        matches!(self.0, Node::MapEntry { .. })
    }

    pub fn is_quantity(self) -> bool {
        match self.0 {
            Node::Custom(schema) => schema["pattern"]
                .as_str()
                .is_some_and(|pattern| pattern.contains("KMGTPE")),
            Node::Quantity => true,
            _ => self.text() == Some("quantity"),
        }
    }

    pub fn is_bytes(self) -> bool {
        self.text() == Some("bytes")
    }

    /// The default that a CRD's schema gives.
    pub fn default_value(self) -> Option<&'a Value> {
        match self.0 {
            Node::Custom(schema) => schema.get("default"),
            _ => None,
        }
    }

    fn traits(self) -> Option<&'static Field> {
        match self.0 {
            Node::Builtin { field, .. } => field,
            _ => None,
        }
    }

    fn text(self) -> Option<&'static str> {
        match self.0 {
            Node::Builtin { text, .. } | Node::MapEntry { text, .. } => Some(text),
            _ => None,
        }
    }
}

fn custom_field<'a>(schema: &'a Value, name: &str) -> Option<Node<'a>> {
    let additional = &schema["additionalProperties"];
    if let Some(described) = schema["properties"]
        .get(name)
        .or(additional.is_object().then_some(additional))
    {
        return Some(Node::Custom(described));
    }
    let is_embedded_header = schema["x-kubernetes-embedded-resource"] == true
        && ["apiVersion", "kind", "metadata"].contains(&name);
    let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true || *additional == true;
    (is_open || is_embedded_header).then(|| unknown_field(name))
}

fn unknown_field(name: &str) -> Node<'static> {
    if name == "limits" || name == "requests" {
        Node::Quantities
    } else {
        Node::Unknown
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(api_version: &str, kind: &str) -> ObjectId {
        ObjectId::of(&json!({"apiVersion": api_version, "kind": kind}))
    }

    #[test]
    fn a_field_is_unknown_to_a_helm_older_than_it() {
        let profile = |minor| {
            Shape::compiled(&id("v1", "Pod"), minor)?
                .field("spec")?
                .field("securityContext")?
                .field("appArmorProfile")
        };
        assert!(profile(29).is_none());
        assert!(profile(30).is_some());
    }

    #[test]
    fn patches_and_applies_key_ports_differently() {
        let ports = Shape::of(&id("v1", "Service"))
            .field_or_unknown("spec")
            .field_or_unknown("ports");
        assert_eq!(ports.patch_rule().merge_key, Some("port"));
        assert_eq!(ports.list_kind(), ListKind::Keyed(vec!["port", "protocol"]));
    }

    #[test]
    fn a_crd_says_which_fields_are_pruned() {
        let crd = json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": {"properties": {
            "spec": {"properties": {"free": {"x-kubernetes-preserve-unknown-fields": true}}}}}}}]}});
        let spec =
            Shape::served(&id("example.com/v1", "Widget"), 34, Some(&crd)).field_or_unknown("spec");
        assert!(spec.field("typo").is_none());
        assert!(
            spec.field("free")
                .and_then(|free| free.field("anything"))
                .is_some()
        );
    }
}
