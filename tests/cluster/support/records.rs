//! Helm's stored releases, read straight from the cluster.

use std::io::Read;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::report::text;
use super::{Id, Sandbox, wait_for};

const STORAGE: [&str; 2] = ["secrets", "configmaps"];

/// A record that is being followed until it is deleted.
pub(super) struct Purged(LazyLock<Value, Box<dyn FnOnce() -> Value + Send>>);

impl Purged {
    /// Its last state. Call this only once it is gone.
    pub fn record(&self) -> Value {
        self.0.clone()
    }
}

impl Sandbox {
    /// The decoded records of a release in this namespace, oldest first, from either storage
    /// driver.
    pub fn records(&self, release: &str) -> Vec<Value> {
        let stored = STORAGE
            .iter()
            .flat_map(|storage| self.stored_records(storage, release));
        let mut records: Vec<_> = stored.map(|object| decode(&object)).collect();
        records.sort_by_key(|record| record["version"].as_u64());
        records
    }

    fn stored_records(&self, storage: &str, release: &str) -> Vec<Value> {
        let path = format!(
            "/api/v1/namespaces/{}/{storage}?labelSelector=owner%3Dhelm,name%3D{release}",
            self.namespace
        );
        self.api.request("GET", &path, None).1["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub(super) fn follow_to_purge(&self, record: &Value) -> Purged {
        let release = text(&record["name"]);
        let storage = STORAGE
            .iter()
            .find(|storage| !self.stored_records(storage, release).is_empty())
            .unwrap();
        let selector = format!(
            "labelSelector=owner%3Dhelm,name%3D{release},version%3D{}",
            record["version"]
        );
        let (api, path) = (
            self.api.clone(),
            format!("/api/v1/namespaces/{}/{storage}?{selector}", self.namespace),
        );
        let watch =
            move |since: &str| api.watch(&format!("{path}&watch=true&resourceVersion={since}"));
        let (mut events, mut latest) = wait_for("a watch on the record", || {
            let mut events = watch("0");
            let first = events.next().filter(|event| event["type"] == "ADDED")?;
            Some((events, first))
        });
        let last_state = move || {
            while latest["type"] != "DELETED" {
                assert!(
                    latest["type"] != "ERROR",
                    "the watch on the record failed: {latest}"
                );
                match events.next() {
                    Some(event) => latest = event,
                    // A busy server may end a watch.
                    None => events = watch(text(&latest["object"]["metadata"]["resourceVersion"])),
                }
            }
            decode(&latest["object"])
        };
        Purged(LazyLock::new(Box::new(last_state)))
    }

    /// Changes a record that the secret driver stored, to stage a state that takes Helm a crash or
    /// years to reach.
    pub fn rewrite_record(&self, release: &str, revision: u64, change: impl FnOnce(&mut Value)) {
        let mut record = self
            .records(release)
            .into_iter()
            .find(|record| record["version"] == revision)
            .unwrap();
        change(&mut record);
        let mut compressor = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        serde_json::to_writer(&mut compressor, &record).unwrap();
        let encoded = BASE64_STANDARD.encode(compressor.finish().unwrap());
        let patch = json!({"metadata": {"labels": {"status": record["info"]["status"]}}, "stringData": {"release": encoded}});
        self.api.patch(
            "helm",
            &self.id(
                "v1",
                "Secret",
                &format!("sh.helm.release.v1.{release}.v{revision}"),
            ),
            patch,
        );
    }
}

fn decode(stored: &Value) -> Value {
    // A Secret, which alone has a type, encodes Helm's base64 once more.
    let encodings = if stored["type"].is_string() { 2 } else { 1 };
    let encoded = text(&stored["data"]["release"]).as_bytes().to_vec();
    let compressed =
        (0..encodings).fold(encoded, |bytes, _| BASE64_STANDARD.decode(bytes).unwrap());
    let mut json = String::new();
    flate2::read::GzDecoder::new(&compressed[..])
        .read_to_string(&mut json)
        .unwrap();
    serde_json::from_str(&json).unwrap()
}

/// The objects that a record's manifest names.
pub(super) fn manifest_ids(record: &Value) -> Vec<Id> {
    document_ids(text(&record["manifest"]), text(&record["namespace"]))
}

/// The objects of one of a record's hooks.
pub(super) fn hook_ids(record: &Value, hook: &Value) -> Vec<Id> {
    document_ids(text(&hook["manifest"]), text(&record["namespace"]))
}

pub(super) fn document_ids(manifest: &str, namespace: &str) -> Vec<Id> {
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

    let parse = |text: &str| {
        serde_yaml::from_str::<Option<Document>>(text).unwrap_or_else(|e| panic!("{e}\n{text}"))
    };
    let manifest = format!("\n{manifest}");
    let documents = manifest.split("\n---").filter_map(parse);
    let objects = documents.flat_map(|it| {
        if it.kind.ends_with("List") {
            it.items
        } else {
            vec![it]
        }
    });
    let id = |object: Document| {
        let namespace = object.metadata.namespace.as_deref().unwrap_or(namespace);
        Id::new(
            &object.api_version,
            &object.kind,
            namespace,
            &object.metadata.name,
        )
    };
    objects
        .filter(|object| !object.kind.is_empty())
        .map(id)
        .collect()
}
