//! One revision of a release.

use std::fmt;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::raw::RawObject;
use super::{Status, codec};
use crate::k8s::object::{items, secret, text_at};
use crate::util::error::{Error, Result};

const MAX_HOOKS: usize = 10_000;
/// Even an empty one takes time and memory.
const MAX_DOCUMENTS: usize = 100_000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    /// The template that it came from.
    pub path: String,
    pub manifest: String,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
}

impl Hook {
    fn read(fields: &RawObject) -> Result<Self> {
        Ok(Self {
            name: fields.read("name")?,
            kind: fields.read("kind")?,
            path: fields.read("path")?,
            manifest: fields.read("manifest")?,
            events: fields.read("events")?,
            weight: fields.read("weight")?,
            delete_policies: fields.read("delete_policies")?,
        })
    }
}

/// What is not read here stays the JSON text it was. Copies share their large parts.
#[derive(Clone)]
pub struct Record {
    pub(super) fields: Arc<RawObject>,
    pub(super) info: RawObject,
    name: String,
    namespace: String,
    revision: u64,
    pub(super) status: Status,
    pub(super) manifest: Arc<String>,
    pub(super) hooks: Vec<Hook>,
    chart: OnceLock<ChartMetadata>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chart {
    metadata: ChartMetadata,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ChartMetadata {
    name: String,
    version: String,
}

impl Record {
    /// Decodes a Secret or a ConfigMap.
    pub fn from_storage(object: &Value) -> Result<Self> {
        let name = text_at(object, "/metadata/name").unwrap_or_default();
        codec::unpack(object)
            .and_then(|json| Self::read(&json))
            .map_err(|error| error.context(format!("the record {name} is damaged")))
    }

    pub fn from_json(json: &str) -> Result<Self> {
        Self::read(json).map_err(|error| error.context("cannot read the release"))
    }

    fn read(json: &str) -> Result<Self> {
        let fields: RawObject = serde_json::from_str(json).map_err(|error| {
            Error::input(format!(
                "it is not a release in JSON (line {}, column {})",
                error.line(),
                error.column()
            ))
        })?;
        let name: String = fields.read("name")?;
        if name.is_empty() {
            return Err(Error::input("it names no release"));
        }
        if fields.read::<Vec<IgnoredAny>>("hooks")?.len() > MAX_HOOKS {
            return Err(Error::input(format!(
                "it has more hooks than the limit of {MAX_HOOKS}"
            )));
        }
        let manifest: String = fields.read("manifest")?;
        let hooks = fields
            .read::<Vec<RawObject>>("hooks")?
            .iter()
            .map(Hook::read)
            .collect::<Result<Vec<_>>>()?;
        let texts = hooks.iter().map(|hook| &hook.manifest).chain([&manifest]);
        if texts
            .flat_map(|text| text.matches("\n---"))
            .nth(MAX_DOCUMENTS)
            .is_some()
        {
            return Err(Error::input(format!(
                "it has more YAML documents than the limit of {MAX_DOCUMENTS}"
            )));
        }
        let info: RawObject = fields.read("info")?;
        Ok(Self {
            name,
            namespace: fields.read("namespace")?,
            revision: fields.read("version")?,
            status: Status::from_name(&info.read::<String>("status")?),
            manifest: manifest.into(),
            hooks,
            chart: OnceLock::new(),
            info,
            fields: fields.into(),
        })
    }

    /// How many bytes it takes in storage, if that is more than Kubernetes allows.
    pub fn oversize(&self) -> Result<Option<usize>> {
        codec::oversize(&self.to_json())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    #[must_use]
    pub fn with_revision(&self, revision: u64) -> Self {
        let mut record = Self {
            revision,
            ..self.clone()
        };
        Arc::make_mut(&mut record.fields).set("version", &revision);
        record
    }

    #[must_use]
    pub fn with_name(&self, name: &str) -> Self {
        let mut record = Self {
            name: name.to_owned(),
            ..self.clone()
        };
        Arc::make_mut(&mut record.fields).set("name", name);
        record
    }

    /// Whether its operation did not go through. A failed rollback marks the revision before it
    /// superseded, even one that had failed too, and then only its description tells.
    pub fn has_failed(&self) -> bool {
        let is_described_so = || {
            let description = self.description();
            ["Upgrade", "Rollback", "Release"]
                .iter()
                .any(|verb| description.starts_with(&format!("{verb} \"{}\" failed", self.name)))
        };
        self.status == Status::Failed
            || self.status.is_pending()
            || self.status == Status::Superseded && is_described_so()
    }

    /// The body's, which is the one that Helm checks for a pending operation.
    pub fn status(&self) -> Status {
        self.status
    }

    pub fn manifest(&self) -> &str {
        &self.manifest
    }

    pub fn hooks(&self) -> &[Hook] {
        &self.hooks
    }

    /// The manifest, then each hook's.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        [self.manifest()]
            .into_iter()
            .chain(self.hooks.iter().map(|hook| hook.manifest.as_str()))
    }

    pub fn is_server_side(&self) -> bool {
        self.fields
            .read::<String>("apply_method")
            .is_ok_and(|method| method == "ssa")
    }

    pub fn chart_name(&self) -> &str {
        &self.chart().name
    }

    pub fn chart_version(&self) -> &str {
        &self.chart().version
    }

    /// The values that the user gave.
    pub fn values(&self) -> Value {
        self.fields.read("config").unwrap_or_default()
    }

    /// The chart's `values.yaml`.
    pub fn default_values(&self) -> Value {
        self.chart_part("values")
    }

    /// The name and the text of each of the chart's own templates. A record holds no subchart.
    pub fn templates(&self) -> Vec<(String, String)> {
        let decoded = |it: &Value| {
            Some((
                it["name"].as_str()?.to_owned(),
                secret::decode(it["data"].as_str()?)?,
            ))
        };
        items(&self.chart_part("templates"))
            .iter()
            .filter_map(decoded)
            .collect()
    }

    /// The chart without the times of its files and of its schema, which Helm 4 stores too.
    pub fn chart_content(&self) -> Value {
        let chart: Value = self.fields.read("chart").unwrap_or_default();
        let files = ["templates", "files"].map(|part| {
            let files = items(&chart[part]).iter();
            files
                .map(|it| [&it["name"], &it["data"]])
                .collect::<Vec<_>>()
        });
        let defaults = chart["values"].as_object().filter(|it| !it.is_empty());
        json!([chart["metadata"], defaults, chart["schema"], files])
    }

    fn chart_part(&self, name: &str) -> Value {
        self.fields
            .read::<RawObject>("chart")
            .and_then(|chart| chart.read(name))
            .unwrap_or_default()
    }

    /// The chart is most of a record, so it is scanned again only on request.
    fn chart(&self) -> &ChartMetadata {
        self.chart.get_or_init(|| {
            self.fields
                .read::<Chart>("chart")
                .unwrap_or_default()
                .metadata
        })
    }

    pub fn last_deployed(&self) -> Option<Timestamp> {
        self.time("last_deployed")
    }

    /// When an uninstall began.
    pub fn deleted(&self) -> Option<Timestamp> {
        self.time("deleted")
    }

    pub fn description(&self) -> String {
        self.info.read("description").unwrap_or_default()
    }

    /// The hooks that were started and have no recorded end.
    pub fn running_hooks(&self) -> impl Iterator<Item = &Hook> {
        let is_running = |fields: &RawObject| {
            fields
                .read::<RawObject>("last_run")
                .and_then(|run| run.read("phase"))
                == Ok("Running".to_owned())
        };
        self.hooks
            .iter()
            .zip(self.raw_hooks())
            .filter(move |(_, fields)| is_running(fields))
            .map(|(hook, _)| hook)
    }

    pub(super) fn raw_hooks(&self) -> Vec<RawObject> {
        self.fields.read("hooks").unwrap_or_default()
    }

    fn time(&self, field: &str) -> Option<Timestamp> {
        self.info.read::<String>(field).ok()?.parse().ok()
    }

    /// A top-level field, such as `chart` or `config`.
    pub fn raw(&self, field: &str) -> Option<&RawValue> {
        self.fields.raw(field)
    }
}

/// A record holds values and Secrets, so only its name is shown.
impl fmt::Debug for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "Record({}/{} revision {})",
            self.namespace, self.name, self.revision
        )
    }
}
