//! Mapping files: ours, mapkubeapis's Map.yaml and pluto's versions.yaml.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::removals;
use crate::config::{ApiKind, KubeVersion, Mapping, parse_yaml};
use crate::util::error::{Error, Result};

/// Tells the formats apart by their keys. `name` is what errors call the text.
pub fn parse(text: &str, name: &str) -> Result<Vec<Mapping>> {
    let outline: Outline = parse_yaml(text, name)?;
    match (outline.mappings, outline.pluto) {
        (Some(_), Some(_)) => Err(Error::input(format!(
            "{name} has both `mappings` and `deprecated-versions`"
        ))
        .hint("Keep each format in a file of its own.")),
        (Some(entries), None) if entries.iter().any(|entry| entry.deprecated.is_some()) => {
            let file: File<MapKubeApis> = parse_yaml(text, name)?;
            Ok(file.mappings.into_iter().map(Mapping::from).collect())
        }
        (Some(_), None) => Ok(parse_yaml::<File<Mapping>>(text, name)?.mappings),
        (None, Some(_)) => Ok(parse_yaml::<Pluto>(text, name)?
            .entries
            .into_iter()
            .filter_map(PlutoEntry::read)
            .collect()),
        (None, None) => Err(Error::input(format!("{name} holds no mappings"))
            .hint("A mapping file has a `mappings` list, or pluto's `deprecated-versions`.")),
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a map with a `mappings` list")]
struct Outline {
    mappings: Option<Vec<OutlineEntry>>,
    #[serde(rename = "deprecated-versions")]
    pluto: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(expecting = "a mapping")]
struct OutlineEntry {
    #[serde(rename = "deprecatedAPI")]
    deprecated: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct File<Entry> {
    mappings: Vec<Entry>,
}

/// Unknown keys are refused, since a misspelt `newAPI` would mean "drop the object".
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct MapKubeApis {
    #[serde(rename = "deprecatedAPI")]
    deprecated: Header,
    #[serde(rename = "newAPI")]
    new: Option<OrBlank<Header>>,
    #[serde(rename = "deprecatedInVersion")]
    _deprecated_in: Option<IgnoredAny>,
    removed_in_version: Option<OrBlank<KubeVersion>>,
}

impl From<MapKubeApis> for Mapping {
    fn from(entry: MapKubeApis) -> Self {
        Self {
            from: entry.deprecated.0,
            to: entry.new.and_then(|new| new.0).map(|header| header.0),
            removed_in: entry.removed_in_version.and_then(|version| version.0),
        }
    }
}

/// The `apiVersion` and `kind` lines of a manifest, as one string.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Header(ApiKind);

impl std::str::FromStr for Header {
    type Err = &'static str;

    fn from_str(lines: &str) -> Result<Self, Self::Err> {
        let field = |name: &str| {
            let value = lines.lines().find_map(|line| {
                line.trim()
                    .strip_prefix(name)?
                    .trim_start()
                    .strip_prefix(':')
            })?;
            Some(
                value
                    .split_whitespace()
                    .next()?
                    .trim_matches(['"', '\''])
                    .to_owned(),
            )
        };
        match (field("apiVersion"), field("kind")) {
            (Some(api_version), kind) => Ok(Self(ApiKind { api_version, kind })),
            (None, _) => Err("expected an `apiVersion:` line and a `kind:` line"),
        }
    }
}

impl TryFrom<String> for Header {
    type Error = &'static str;

    fn try_from(lines: String) -> Result<Self, Self::Error> {
        lines.parse()
    }
}

/// These formats write an empty string for "none".
struct OrBlank<Parsed>(Option<Parsed>);

impl<'de, Parsed: std::str::FromStr<Err: std::fmt::Display>> Deserialize<'de> for OrBlank<Parsed> {
    fn deserialize<Source: serde::Deserializer<'de>>(
        source: Source,
    ) -> Result<Self, Source::Error> {
        let text = String::deserialize(source)?;
        let parsed = Some(text.trim())
            .filter(|text| !text.is_empty())
            .map(str::parse)
            .transpose();
        parsed.map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Deserialize)]
struct Pluto {
    #[serde(rename = "deprecated-versions")]
    entries: Vec<PlutoEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PlutoEntry {
    version: String,
    kind: Option<String>,
    removed_in: Option<String>,
    replacement_api: Option<String>,
    component: Option<String>,
}

impl PlutoEntry {
    fn read(self) -> Option<Mapping> {
        let stated = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let (kind, removed_in) = (stated(self.kind), stated(self.removed_in));
        let to = stated(self.replacement_api).map(|api_version| ApiKind {
            api_version,
            kind: None,
        });
        // pluto only warns, so there a blank replacement is often just a gap. It must not drop what
        // has a successor.
        let known = removals::step(&self.version, kind.as_deref().unwrap_or_default());
        if to.is_none() && (removed_in.is_none() || known.is_some()) {
            return None;
        }
        // The versions are the component's own.
        let is_kubernetes = stated(self.component).is_none_or(|component| component == "k8s");
        let removed_in = removed_in
            .filter(|_| is_kubernetes)
            .and_then(|version| version.parse().ok());
        Some(Mapping {
            from: ApiKind {
                api_version: self.version,
                kind,
            },
            to,
            removed_in,
        })
    }
}
