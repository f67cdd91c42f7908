//! Fills a cluster with thousands of releases. Helm installs one, and the others are copies made
//! through the API.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, TryStreamExt, stream};
use helm_drift::internal::{Record, manifest};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use crate::Result;

/// The release and the namespace that are copied. No other text in a record has these words.
pub const MODEL: (&str, &str) = ("model-release", "model-namespace");
const REVISIONS: u64 = 5;
const RELEASES_IN_A_NAMESPACE: usize = 10;
/// One release in this many has a live edit, and a removed API in its first revision.
const FLAWED_EVERY: usize = 20;
const AT_ONCE: usize = 16;

pub struct Fleet {
    runtime: tokio::runtime::Runtime,
    seeder: Arc<Seeder>,
}

struct Seeder {
    client: kube::Client,
    model: Record,
}

impl Fleet {
    /// Reads the model's record and deletes it, so that only copies are listed.
    pub fn from_model(kubeconfig: &Path) -> Result<Self> {
        let runtime = tokio::runtime::Runtime::new()?;
        let seeder = runtime.block_on(async {
            let (file, options) = (
                Kubeconfig::read_from(kubeconfig)?,
                KubeConfigOptions::default(),
            );
            let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
            config.proxy_url = None;
            let client = kube::Client::try_from(config)?;
            let path = format!(
                "/api/v1/namespaces/{}/secrets/sh.helm.release.v1.{}.v1",
                MODEL.1, MODEL.0
            );
            let stored: Value = client
                .request(http::Request::get(&path).body(Vec::new())?)
                .await?;
            client
                .request_text(http::Request::delete(&path).body(Vec::new())?)
                .await?;
            Result::Ok(Seeder {
                client,
                model: Record::from_storage(&stored)?,
            })
        })?;
        Ok(Self {
            runtime,
            seeder: Arc::new(seeder),
        })
    }

    pub fn record_bytes(&self) -> Result<usize> {
        Ok(pack(&self.seeder.model.to_json())?.len())
    }

    /// Both ends of `numbers` are multiples of ten.
    pub fn add(&self, numbers: Range<usize>) -> Result<()> {
        self.runtime.block_on(async {
            let firsts = stream::iter(numbers.step_by(RELEASES_IN_A_NAMESPACE));
            let namespaces = firsts.map(|first| tokio::spawn(self.seeder.clone().namespace(first)));
            namespaces
                .buffer_unordered(AT_ONCE)
                .map(|outcome| outcome?)
                .try_collect()
                .await
        })
    }
}

impl Seeder {
    async fn namespace(self: Arc<Self>, first: usize) -> Result<()> {
        let namespace = format!("team-{}", first / RELEASES_IN_A_NAMESPACE);
        self.create(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": namespace}}),
        )
        .await?;
        for number in first..first + RELEASES_IN_A_NAMESPACE {
            self.release(
                &format!("app-{number}"),
                &namespace,
                number % FLAWED_EVERY == 0,
            )
            .await?;
        }
        Ok(())
    }

    async fn release(&self, name: &str, namespace: &str, is_flawed: bool) -> Result<()> {
        let rename = |text: &str| text.replace(MODEL.0, name).replace(MODEL.1, namespace);
        let mut record: Value = serde_json::from_str(&rename(&self.model.to_json()))?;
        let current = rename(self.model.manifest());
        for revision in 1..=REVISIONS {
            let status = if revision == REVISIONS {
                "deployed"
            } else {
                "superseded"
            };
            let api = if is_flawed && revision == 1 {
                "apps/v1beta2"
            } else {
                "apps/v1"
            };
            record["version"] = revision.into();
            record["info"]["status"] = status.into();
            record["manifest"] = current.replace("apps/v1", api).into();
            let labels = json!({"owner": "helm", "name": name, "status": status, "version": revision.to_string()});
            let secret = json!({
                "metadata": {"name": format!("sh.helm.release.v1.{name}.v{revision}"), "labels": labels},
                "type": "helm.sh/release.v1",
                "data": {"release": BASE64_STANDARD.encode(pack(&record.to_string())?)},
            });
            self.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &secret)
                .await?;
        }
        for mut object in manifest::objects(&current)? {
            object["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
            object["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace});
            self.create(&collection(&object, namespace), &object)
                .await?;
        }
        if is_flawed {
            let address = format!(
                "/api/v1/namespaces/{namespace}/configmaps/{name}-0?fieldManager=kubectl-edit"
            );
            let request = http::Request::patch(address)
                .header("content-type", "application/merge-patch+json");
            self.client
                .request_text(request.body(br#"{"data": {"level": "debug"}}"#.to_vec())?)
                .await?;
        }
        Ok(())
    }

    async fn create(&self, collection: &str, object: &Value) -> Result<()> {
        let request = http::Request::post(format!("{collection}?fieldManager=helm"));
        let request = request
            .header("content-type", "application/json")
            .body(serde_json::to_vec(object)?)?;
        self.client.request_text(request).await?;
        Ok(())
    }
}

fn collection(object: &Value, namespace: &str) -> String {
    let [version, kind] = ["apiVersion", "kind"]
        .map(|field| object[field].as_str().unwrap_or_default().to_lowercase());
    let root = if version.contains('/') { "apis" } else { "api" };
    let ending = if kind.ends_with('s') { "es" } else { "s" };
    format!("/{root}/{version}/namespaces/{namespace}/{kind}{ending}")
}

/// The plugin's own packing compresses as hard as Helm's, which takes minutes for 25,000 records.
fn pack(json: &str) -> Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(2));
    gzip.write_all(json.as_bytes())?;
    Ok(BASE64_STANDARD.encode(gzip.finish()?))
}
