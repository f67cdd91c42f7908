//! The reasons for a warning, and which findings the user has asked to fail on.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize};

use super::scalar::parsed;
use crate::util::error::Error;

/// Why the service, or the user's intent, may suffer although Helm succeeds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WarningReason {
    PodsRefused,
    MissingReference,
    NoEndpoints,
    StaleConfig,
    RotatedSecret,
    Downtime,
    EmptyVolume,
    LostAddress,
    DroppedValues,
    UnusedValues,
    NoEffect,
    Leftover,
    FailedRevision,
    DeprecatedApi,
    ServerSideConflict,
    ManagedElsewhere,
}

/// One word of `--fail-on`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailOn {
    Warning(WarningReason),
    All,
    /// Stands alone, to override the variable or the config.
    None,
    Blockers,
    Risks,
}

impl FailOn {
    pub fn choices() -> impl Iterator<Item = Self> {
        let warnings = WarningReason::value_variants()
            .iter()
            .copied()
            .map(Self::Warning);
        warnings.chain([Self::All, Self::None, Self::Blockers, Self::Risks])
    }

    /// Reads a list with commas.
    pub fn list(text: &str) -> Result<Vec<Self>, Error> {
        text.split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
            .map(str::parse)
            .collect()
    }
}

impl fmt::Display for WarningReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl fmt::Display for FailOn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Warning(reason) => return reason.fmt(formatter),
            Self::All => "all",
            Self::None => "none",
            Self::Blockers => "blockers",
            Self::Risks => "risks",
        })
    }
}

impl FromStr for FailOn {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self, Error> {
        Self::choices()
            .find(|it| it.to_string() == word)
            .ok_or_else(|| {
                let choices: Vec<_> = Self::choices().map(|it| it.to_string()).collect();
                Error::usage(format!(
                    "{word:?} is no reason for a warning; choose from {}",
                    choices.join(", ")
                ))
            })
    }
}

impl<'de> Deserialize<'de> for FailOn {
    fn deserialize<Source: Deserializer<'de>>(source: Source) -> Result<Self, Source::Error> {
        parsed(source, "the reason of a warning, or all", str::parse)
    }
}

impl JsonSchema for FailOn {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "FailOn".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": Self::choices().map(|it| it.to_string()).collect::<Vec<_>>()})
    }
}
