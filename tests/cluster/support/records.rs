//! Helm's stored releases, read straight from the cluster.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Id, Sandbox};

impl Sandbox {
    /// The decoded records of a release in this namespace, oldest first, from either storage driver.
    pub fn records(&self, release: &str) -> Vec<Value> {
        let mut records = Vec::new();
        for (storage, encodings) in [("secrets", 2), ("configmaps", 1)] {
            let selector = format!("labelSelector=owner%3Dhelm,name%3D{release}");
            let path = format!("/api/v1/namespaces/{}/{storage}?{selector}", self.namespace);
            for item in self.api.request("GET", &path, None).1["items"].as_array().unwrap() {
                let encoded = item["data"]["release"].as_str().unwrap().as_bytes().to_vec();
                let compressed = (0..encodings).fold(encoded, |bytes, _| BASE64_STANDARD.decode(bytes).unwrap());
                let mut text = String::new();
                flate2::read::GzDecoder::new(&compressed[..]).read_to_string(&mut text).unwrap();
                records.push(serde_json::from_str::<Value>(&text).unwrap());
            }
        }
        records.sort_by_key(|record| record["version"].as_u64());
        records
    }

    /// Changes a record that the secret driver stored, to stage a state that takes Helm a crash or years to reach.
    pub fn rewrite_record(&self, release: &str, revision: u64, change: impl FnOnce(&mut Value)) {
        let mut record = self.records(release).into_iter().find(|record| record["version"] == revision).unwrap();
        change(&mut record);
        let mut compressor = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        serde_json::to_writer(&mut compressor, &record).unwrap();
        let encoded = BASE64_STANDARD.encode(compressor.finish().unwrap());
        let patch =
            json!({"metadata": {"labels": {"status": record["info"]["status"]}}, "stringData": {"release": encoded}});
        self.api.patch("helm", &self.id("v1", "Secret", &format!("sh.helm.release.v1.{release}.v{revision}")), patch);
    }
}

/// The objects that a record's manifest names.
pub(super) fn manifest_ids(record: &Value) -> Vec<Id> {
    /// Only the identity is parsed, so that oddities elsewhere in a document do not matter.
    #[derive(Default, serde::Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Document {
        api_version: String,
        kind: String,
        metadata: Metadata,
        items: Vec<Document>,
    }
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct Metadata {
        name: String,
        namespace: Option<String>,
    }

    let parse = |text: &str| serde_yaml::from_str::<Option<Document>>(text).unwrap_or_else(|e| panic!("{e}\n{text}"));
    let manifest = format!("\n{}", record["manifest"].as_str().unwrap_or_default());
    let documents = manifest.split("\n---").filter_map(parse);
    let objects = documents.flat_map(|it| if it.kind.ends_with("List") { it.items } else { vec![it] });
    let id = |object: Document| {
        let namespace = object.metadata.namespace.as_deref().or(record["namespace"].as_str()).unwrap();
        Id::new(&object.api_version, &object.kind, namespace, &object.metadata.name)
    };
    objects.filter(|object| !object.kind.is_empty()).map(id).collect()
}
