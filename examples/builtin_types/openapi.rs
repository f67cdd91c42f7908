//! What one API server's OpenAPI v2 document says, as a table.

use serde_json::Value;

use crate::Result;
use crate::table::{Field, Kind, Table};

/// The packages whose kinds Helm is compiled with. That leaves out APIService and custom resources.
const PACKAGES: [&str; 2] = ["io.k8s.api.", "io.k8s.apiextensions-apiserver."];

/// The minor version of the packages in Helm 3.14. No supported Helm has the alpha kinds that ended
/// before it.
const OLDEST_HELM_MINOR: u32 = 29;

pub fn read(document: &Value, minor: u32) -> Result<Table> {
    // Servers say "v1.30.3" or, from 1.31 on, "1.31". The copy in Kubernetes' repository says
    // "unversioned".
    let version = text(&document["info"]["version"]);
    if version
        .split('.')
        .nth(1)
        .is_some_and(|published| published != minor.to_string())
    {
        return Err(format!(
            "it is from Kubernetes {version}, not 1.{minor}; name that version"
        ));
    }

    let patchable = patchable_kinds(document);
    let mut reader = Reader {
        definitions: &document["definitions"],
        table: Table::default(),
    };
    for (name, definition) in entries(&document["definitions"]) {
        let id = &definition["x-kubernetes-group-version-kind"][0];
        let [group, version, kind] = ["group", "version", "kind"].map(|key| text(&id[key]));
        let api_version = if group.is_empty() {
            version.into()
        } else {
            format!("{group}/{version}")
        };
        if patchable.contains(&id) && helm_patches_by_type(name, &api_version, minor) {
            let described = Kind {
                type_name: reader.add_type(name)?,
                first: minor,
                last: minor,
            };
            reader
                .table
                .kinds
                .insert((api_version, kind.into()), described);
        }
    }
    if reader.table.kinds.is_empty() {
        return Err(
            "it has no built-in kinds; give what an API server answers at /openapi/v2".into(),
        );
    }
    Ok(reader.table)
}

/// Leaves out lists, reviews, options and subresources such as Scale, which are no objects of a
/// release.
fn patchable_kinds(document: &Value) -> Vec<&Value> {
    let objects = entries(&document["paths"]).filter(|(path, _)| path.ends_with("/{name}"));
    objects
        .filter_map(|(_, operations)| operations["patch"].get("x-kubernetes-group-version-kind"))
        .collect()
}

fn helm_patches_by_type(definition: &str, api_version: &str, minor: u32) -> bool {
    PACKAGES.iter().any(|package| definition.starts_with(package))
        && (minor >= OLDEST_HELM_MINOR || !api_version.contains("alpha"))
        // Helm knows this one, but sends it a JSON merge patch.
        && api_version != "apiextensions.k8s.io/v1beta1"
}

struct Reader<'a> {
    definitions: &'a Value,
    table: Table,
}

impl Reader<'_> {
    /// Adds a definition and all that it refers to, and returns its name in the table.
    fn add_type(&mut self, definition: &str) -> Result<String> {
        let segments: Vec<_> = definition.split('.').collect();
        let name = segments[segments.len().saturating_sub(3)..].join(".");
        if !self.table.types.contains_key(&name) {
            // Entered before its fields, since JSONSchemaProps contains itself.
            self.table.types.insert(name.clone(), Vec::new());
            let fields = entries(&self.definitions[definition]["properties"])
                .map(|(field, schema)| {
                    self.field(field, schema)
                        .map_err(|cause| format!("{name}.{field}: {cause}"))
                })
                .collect::<Result<_>>()?;
            self.table.types.insert(name.clone(), fields);
        }
        Ok(name)
    }

    fn field(&mut self, name: &str, schema: &Value) -> Result<Field> {
        // The server writes these, and no plan looks inside them.
        if name == "managedFields" || (name == "status" && reference(schema).is_some()) {
            return Ok(Field {
                name: name.into(),
                shape: "any".into(),
                ..Field::default()
            });
        }
        Ok(Field {
            name: name.into(),
            shape: self.shape(schema)?,
            patch_traits: patch_traits(schema),
            apply_traits: self.apply_trait(schema).into_iter().collect(),
            ..Field::default()
        })
    }

    fn shape(&mut self, schema: &Value) -> Result<String> {
        if let Some(definition) = reference(schema) {
            return self.named_shape(definition);
        }
        Ok(match text(&schema["type"]) {
            "array" => format!("[]{}", self.shape(&schema["items"])?),
            "object" => format!("{{}}{}", self.shape(&schema["additionalProperties"])?),
            "string" if schema["format"] == "byte" => "bytes".into(),
            "string" => "string".into(),
            "integer" | "number" => "number".into(),
            "boolean" => "bool".into(),
            _ => {
                return Err(format!(
                    "the table has no shape for {schema}; add one to openapi.rs"
                ));
            }
        })
    }

    fn named_shape(&mut self, name: &str) -> Result<String> {
        let definition = self
            .definitions
            .get(name)
            .ok_or_else(|| format!("{name} is undefined; fetch it again"))?;
        Ok(
            match (
                name.rsplit_once('.').unwrap_or_default(),
                text(&definition["type"]),
            ) {
                ((_, "Quantity"), _) => "quantity".into(),
                ((_, "IntOrString" | "RawExtension"), _) => "any".into(),
                // OpenAPI v2 has no unions, so these are published without a type. They nearly
                // always hold a schema.
                ((package, "JSONSchemaPropsOrArray" | "JSONSchemaPropsOrBool"), _) => {
                    self.add_type(&format!("{package}.JSONSchemaProps"))?
                }
                (_, "object") => self.add_type(name)?,
                (_, "string") => "string".into(),
                _ => "any".into(),
            },
        )
    }

    /// Leaves out what `merge` implies: that a list is a set, or is keyed by its merge key.
    fn apply_trait(&self, schema: &Value) -> Option<String> {
        let merges = has_strategy(schema, "merge");
        if let Some(keys) = schema["x-kubernetes-list-map-keys"].as_array() {
            let keys = keys.iter().map(text).collect::<Vec<_>>().join("+");
            return (!merges || schema["x-kubernetes-patch-merge-key"] != keys)
                .then(|| format!("keys={keys}"));
        }
        if schema["x-kubernetes-list-type"] == "set" {
            return (!merges).then(|| "set".into());
        }
        // A field can overrule its type.
        let of_type = || self.definitions[reference(schema)?].get("x-kubernetes-map-type");
        (schema.get("x-kubernetes-map-type").or_else(of_type)? == "atomic").then(|| "atomic".into())
    }
}

fn patch_traits(schema: &Value) -> Vec<String> {
    let merge = schema["x-kubernetes-patch-merge-key"]
        .as_str()
        .map_or("merge".into(), |key| format!("merge={key}"));
    let traits = [
        ("merge", merge),
        ("retainKeys", "retain".into()),
        ("replace", "replace".into()),
    ];
    traits
        .into_iter()
        .filter(|(strategy, _)| has_strategy(schema, strategy))
        .map(|(_, word)| word)
        .collect()
}

fn has_strategy(schema: &Value, strategy: &str) -> bool {
    text(&schema["x-kubernetes-patch-strategy"])
        .split(',')
        .any(|word| word == strategy)
}

fn reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix("#/definitions/")
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn add_kind(document: &mut Value, definition: &str, group: &str, path: &str) {
        let mut segments = definition.rsplit('.');
        let id = json!({"kind": segments.next(), "version": segments.next(), "group": group});
        document["paths"][path] = json!({"patch": {"x-kubernetes-group-version-kind": id}});
        document["definitions"][definition] =
            json!({"type": "object", "x-kubernetes-group-version-kind": [id]});
    }

    fn pod_with(name: &str, schema: Value) -> Value {
        let mut document = json!({"info": {"version": "v1.34.3"}, "definitions": {
            "resource.Quantity": {"type": "string"},
            "intstr.IntOrString": {"type": "string"},
            "runtime.RawExtension": {"type": "object"},
            "meta.v1.Time": {"type": "string"},
            "meta.v1.LabelSelector": {"type": "object", "x-kubernetes-map-type": "atomic"},
            "ext.v1.JSON": {},
            "ext.v1.JSONSchemaPropsOrBool": {},
            "ext.v1.JSONSchemaProps": {"type": "object", "properties": {"not": to("ext.v1.JSONSchemaProps")}},
        }});
        add_kind(&mut document, "io.k8s.api.core.v1.Pod", "", "/pods/{name}");
        document["definitions"]["io.k8s.api.core.v1.Pod"]["properties"] = json!({name: schema});
        document
    }

    fn to(definition: &str) -> Value {
        json!({"$ref": format!("#/definitions/{definition}")})
    }

    fn described(name: &str, schema: Value) -> String {
        read(&pod_with(name, schema), 34).unwrap().types["core.v1.Pod"][0].to_string()
    }

    #[test]
    fn schemas_become_shapes() {
        for (schema, expected) in [
            (json!({"type": "integer"}), "a:number"),
            (
                json!({"type": "array", "items": {"type": "string", "format": "byte"}}),
                "a:[]bytes",
            ),
            (
                json!({"type": "object", "additionalProperties": to("resource.Quantity")}),
                "a:{}quantity",
            ),
            (to("meta.v1.Time"), "a:string"),
            (to("intstr.IntOrString"), "a:any"),
            (to("runtime.RawExtension"), "a:any"),
            (to("ext.v1.JSON"), "a:any"),
            (
                to("ext.v1.JSONSchemaPropsOrBool"),
                "a:ext.v1.JSONSchemaProps",
            ),
        ] {
            assert_eq!(described("a", schema), expected);
        }
        assert_eq!(
            described("status", to("meta.v1.LabelSelector")),
            "status:any"
        );
        assert_eq!(
            described("status", json!({"type": "string"})),
            "status:string"
        );
    }

    #[test]
    fn a_list_has_the_apply_traits_that_its_patch_strategy_does_not_imply() {
        let list = |strategy: &str, key: Option<&str>, keys: Option<&[&str]>| {
            let schema = json!({"type": "array", "items": {"type": "boolean"},
                "x-kubernetes-patch-strategy": strategy, "x-kubernetes-patch-merge-key": key,
                "x-kubernetes-list-type": if keys.is_some() { "map" } else { "set" },
                "x-kubernetes-list-map-keys": keys});
            described("a", schema)
        };
        assert_eq!(
            list("merge,retainKeys", Some("name"), Some(&["name"])),
            "a:[]bool,merge=name,retain"
        );
        assert_eq!(
            list("merge", Some("port"), Some(&["port", "protocol"])),
            "a:[]bool,merge=port,keys=port+protocol"
        );
        assert_eq!(
            list("", Some("name"), Some(&["name"])),
            "a:[]bool,keys=name"
        );
        assert_eq!(list("merge", None, None), "a:[]bool,merge");
        assert_eq!(list("", None, None), "a:[]bool,set");
    }

    #[test]
    fn a_field_is_as_atomic_as_its_type_unless_it_says_otherwise() {
        let mut selector = to("meta.v1.LabelSelector");
        assert_eq!(
            described("a", selector.clone()),
            "a:meta.v1.LabelSelector,atomic"
        );
        selector["x-kubernetes-map-type"] = "granular".into();
        assert_eq!(described("a", selector), "a:meta.v1.LabelSelector");
    }

    #[test]
    fn only_kinds_that_helm_patches_by_type_are_read() {
        let mut document = json!({});
        for (definition, group, path) in [
            ("io.k8s.api.core.v1.Pod", "", "/pods/{name}"),
            (
                "io.k8s.api.node.v1alpha1.RuntimeClass",
                "node.k8s.io",
                "/runtimeclasses/{name}",
            ),
            (
                "io.k8s.api.autoscaling.v1.Scale",
                "autoscaling",
                "/deployments/{name}/scale",
            ),
            (
                "io.k8s.kube-aggregator.v1.APIService",
                "apiregistration.k8s.io",
                "/apiservices/{name}",
            ),
            (
                "io.k8s.apiextensions-apiserver.v1beta1.CustomResourceDefinition",
                "apiextensions.k8s.io",
                "/c/{name}",
            ),
        ] {
            add_kind(&mut document, definition, group, path);
        }
        let api_versions = |minor| {
            read(&document, minor)
                .unwrap()
                .kinds
                .into_keys()
                .map(|id| id.0)
                .collect::<Vec<_>>()
        };
        assert_eq!(api_versions(28), ["v1"]);
        assert_eq!(api_versions(29), ["node.k8s.io/v1alpha1", "v1"]);
    }

    #[test]
    fn an_unusable_document_is_refused() {
        for (document, minor, cause) in [
            (json!([]), 34, "no built-in kinds"),
            (
                pod_with("a", json!({"type": "string"})),
                3,
                "from Kubernetes v1.34.3, not 1.3",
            ),
            (
                json!({"info": {"version": "1.34"}}),
                33,
                "from Kubernetes 1.34, not 1.33",
            ),
            (
                pod_with("a", to("Lost")),
                34,
                "core.v1.Pod.a: Lost is undefined",
            ),
            (
                pod_with("a", json!({"type": "tuple"})),
                34,
                "core.v1.Pod.a: the table has no shape",
            ),
        ] {
            let error = read(&document, minor).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
