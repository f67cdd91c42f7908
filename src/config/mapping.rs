//! The user's own mappings of removed APIs.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::scalar::{parsed, switch};
use crate::util::error::Error;

/// What takes the place of an API that is no longer served.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a mapping with from and to"
)]
pub struct Mapping {
    pub from: ApiKind,
    /// Absent when nothing takes its place.
    pub to: Option<ApiKind>,
    /// The first Kubernetes version without it, such as 1.25.
    pub removed_in: Option<KubeVersion>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map with apiVersion and kind"
)]
pub struct ApiKind {
    pub api_version: String,
    /// In any letter case. Absent in from, it means every kind; absent in to, the same kind.
    pub kind: Option<String>,
}

/// A mapping file that is kept in a ConfigMap.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a map with the ConfigMap's name and key"
)]
pub struct MappingSource {
    pub name: String,
    pub namespace: Option<String>,
    /// The key of the ConfigMap's data that holds the file.
    #[serde(default = "MappingSource::default_key")]
    pub key: String,
    /// Carry on when the ConfigMap or the key does not exist.
    #[serde(default, deserialize_with = "switch")]
    pub optional: bool,
}

impl MappingSource {
    pub const DEFAULT_KEY: &str = "map";

    fn default_key() -> String {
        Self::DEFAULT_KEY.to_owned()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KubeVersion {
    pub major: u32,
    pub minor: u32,
}

impl FromStr for KubeVersion {
    type Err = Error;

    /// Reads `1.25`, `v1.25`, `v1.25.0` and `v1.25.3-eks-1`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let release = text
            .trim()
            .trim_start_matches(['v', 'V'])
            .split(['-', '+'])
            .next()
            .unwrap_or_default();
        let numbers: Option<Vec<u32>> = release
            .split('.')
            .map(|number| number.parse().ok())
            .collect();
        match numbers.as_deref() {
            Some(&[major, minor] | &[major, minor, _]) => Ok(Self { major, minor }),
            _ => Err(Error::input(format!(
                "{text:?} is not a Kubernetes version such as 1.25"
            ))),
        }
    }
}

impl fmt::Display for KubeVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

impl<'de> Deserialize<'de> for KubeVersion {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        parsed(source, "a Kubernetes version", str::parse)
    }
}

impl JsonSchema for KubeVersion {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "KubeVersion".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["string", "number"]})
    }
}
