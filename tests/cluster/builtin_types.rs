//! The table of built-in types, held against what a real API server publishes.

use std::collections::BTreeSet;

use helm_drift::internal::{ObjectId, Shape};
use serde_json::Value;

use crate::support::{Helm, Sandbox};

struct Walk<'a> {
    definitions: &'a Value,
    seen: BTreeSet<&'a str>,
    wrong: Vec<String>,
}

impl<'a> Walk<'a> {
    fn definition(&mut self, name: &'a str, shape: Shape<'_>) {
        if !self.seen.insert(name) {
            return;
        }
        let fields = self.definitions[name]["properties"]
            .as_object()
            .into_iter()
            .flatten();
        for (field, schema) in
            fields.filter(|(field, _)| !["status", "managedFields"].contains(&field.as_str()))
        {
            let Some(shape) = shape.field(field) else {
                self.wrong.push(format!("{name}.{field} is missing"));
                continue;
            };
            let (rule, strategy) = (
                shape.patch_rule(),
                schema["x-kubernetes-patch-strategy"].as_str().unwrap_or(""),
            );
            let published = (strategy.contains("merge"), strategy.contains("retainKeys"));
            let key = schema["x-kubernetes-patch-merge-key"]
                .as_str()
                .filter(|_| published.0);
            if (rule.merges, rule.retains_keys) != published || rule.merge_key != key {
                self.wrong.push(format!(
                    "{name}.{field} is {rule:?}, not {strategy:?} by {key:?}"
                ));
            }
            let (schema, shape) = schema
                .get("items")
                .map_or((schema, shape), |items| (items, shape.item()));
            if let Some(inner) = schema["$ref"]
                .as_str()
                .and_then(|path| path.strip_prefix("#/definitions/"))
            {
                self.definition(inner, shape);
            }
        }
    }
}

#[test]
fn every_field_and_merge_key_that_the_server_publishes_is_in_the_table() {
    let (_, document) = Sandbox::new(Helm::V3_19)
        .api
        .request("GET", "/openapi/v2", None);
    let mut walk = Walk {
        definitions: &document["definitions"],
        seen: BTreeSet::new(),
        wrong: Vec::new(),
    };
    for (name, definition) in document["definitions"].as_object().unwrap() {
        let kind = &definition["x-kubernetes-group-version-kind"][0];
        let [group, version, kind] =
            ["group", "version", "kind"].map(|key| kind[key].as_str().unwrap_or(""));
        let api_version = format!("{group}/{version}")
            .trim_start_matches('/')
            .to_owned();
        let id = ObjectId {
            api_version,
            kind: kind.into(),
            namespace: None,
            name: String::new(),
        };
        if let Some(shape) = Shape::compiled(&id, 34) {
            walk.definition(name, shape);
        }
    }
    assert!(
        walk.seen.len() > 200,
        "only {} types were reached",
        walk.seen.len()
    );
    assert_eq!(walk.wrong, [""; 0]);
}
